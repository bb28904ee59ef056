"""A glTF file as its JSON and its buffers. Unknown properties and extensions are preserved."""

import base64
import json
import struct
from functools import cached_property
from typing import Any
from urllib.parse import unquote

import numpy as np

from mocap.errors import InputError, require
from mocap.formats.gltf import draco, meshopt
from mocap.formats.linked_files import quote_path, read_buffer_file
from mocap.geometry.rotations import Array
from mocap.io.archives import MAX_BYTES, File

Json = dict[str, Any]
# By an accessor's `componentType` and `type`.
COMPONENT_DTYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
COMPONENT_COUNTS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}
ALIGNMENT = 4  # bytes; GLB chunks and buffer views start at a multiple of this

_MAX_ACCESSOR_VALUES = MAX_BYTES // 8  # they are decoded to float64
_GLB_MAGIC = b"glTF"
_GLB_VERSION = 2
_GLB_HEADER = struct.Struct("<4sII")  # magic, version and total length
_CHUNK_HEADER = struct.Struct("<I4s")  # length and type
_JSON_CHUNK = b"JSON"
_BINARY_CHUNK = b"BIN\0"


def pack_glb(document: Json, binary: bytes) -> bytes:
    """Pack a glTF `document` and its buffer 0 as a GLB file."""
    text = json.dumps(document, separators=(",", ":")).encode()
    chunks = _pack_chunk(_JSON_CHUNK, text, b" ") + _pack_chunk(_BINARY_CHUNK, binary, b"\0")
    return _GLB_HEADER.pack(_GLB_MAGIC, _GLB_VERSION, _GLB_HEADER.size + len(chunks)) + chunks


def _pack_chunk(chunk_type: bytes, data: bytes, padding_byte: bytes) -> bytes:
    padding = padding_byte * (-len(data) % ALIGNMENT)
    return _CHUNK_HEADER.pack(len(data) + len(padding), chunk_type) + data + padding


def _unpack_chunks(data: bytes) -> dict[bytes, bytes]:
    """Return the first chunk of each type in a GLB file."""
    _, version, size = _GLB_HEADER.unpack_from(data)
    require(version == _GLB_VERSION, f"is glTF {version}; only glTF {_GLB_VERSION} is read")
    require(size <= len(data), f"is cut short: {len(data):,} of {size:,} bytes")
    chunks: dict[bytes, bytes] = {}
    offset = _GLB_HEADER.size
    while offset + _CHUNK_HEADER.size <= size:
        length, chunk_type = _CHUNK_HEADER.unpack_from(data, offset)
        offset += _CHUNK_HEADER.size
        chunks.setdefault(chunk_type, data[offset : offset + length])
        offset += length
    return chunks


def get_meshopt_extension(item: Json) -> Json | None:
    """Return the meshopt extension of a buffer or a buffer view, if it has one."""
    extensions = item.get("extensions", {})
    return next((extensions[name] for name in meshopt.EXTENSIONS if name in extensions), None)


def is_external(item: Json) -> bool:
    """Check whether the data of a buffer or an image lies in another file."""
    return "uri" in item and not item["uri"].startswith("data:")


def decode_data_uri(uri: str) -> bytes:
    """Decode the content of a base64 `data:` URI."""
    return base64.b64decode(uri.partition(",")[2])


class GltfFile:
    """A parsed .gltf or .glb. `file` is its location, against which linked buffers are resolved."""

    def __init__(self, file: File, data: bytes) -> None:
        chunks = _unpack_chunks(data) if data.startswith(_GLB_MAGIC) else {_JSON_CHUNK: data}
        self.file = file
        self.json: Json = json.loads(chunks[_JSON_CHUNK].rstrip(b"\0"))
        self.buffers = [
            self._load_buffer(index, buffer, chunks.get(_BINARY_CHUNK))
            for index, buffer in enumerate(self.get_items("buffers"))
        ]
        # Caches of decompressed data, by buffer view index.
        self._meshopt_views: dict[int, bytes] = {}
        self._draco_streams: dict[int, dict[int, Array]] = {}

    def _load_buffer(self, index: int, buffer: Json, binary_chunk: bytes | None) -> bytes | None:
        """Load a buffer. A meshopt fallback gives None: the compressed data is read instead."""
        if "uri" not in buffer:
            return binary_chunk if index == 0 else None
        if self._is_fallback(index):
            return None
        data = self._load_uri(buffer)
        if data is None:
            raise InputError(f"needs {quote_path(unquote(buffer['uri']))} beside it")
        return data

    def get_items(self, collection: str) -> list[Json]:
        """Return a top-level array of the JSON, such as "nodes". It is empty if missing."""
        return self.json.get(collection) or []

    def read_buffer(self, index: int) -> bytes | None:
        """Read a buffer, even a meshopt fallback. Return None if it has no data."""
        buffer = self.json["buffers"][index]
        if self.buffers[index] is None and "uri" in buffer:
            return self._load_uri(buffer)
        return self.buffers[index]

    def _is_fallback(self, buffer_index: int) -> bool:
        """Check whether a buffer holds only uncompressed copies. Marking it so is optional."""
        if (get_meshopt_extension(self.json["buffers"][buffer_index]) or {}).get("fallback"):
            return True
        return buffer_index in self._unmarked_fallbacks

    @cached_property
    def _unmarked_fallbacks(self) -> set[int]:
        views = self.get_items("bufferViews")
        buffers_read = {(get_meshopt_extension(view) or view)["buffer"] for view in views}
        return {view["buffer"] for view in views} - buffers_read

    def _load_uri(self, buffer: Json) -> bytes | None:
        """Read the data URI or the file that a buffer names. Return None if the file is missing."""
        if not is_external(buffer):
            return decode_data_uri(buffer["uri"])
        return read_buffer_file(self.file, unquote(buffer["uri"]), buffer["byteLength"])

    def read_accessor(self, index: int) -> Array:
        """Decode an accessor as (count, width) floats. One with no data of its own is zeros."""
        accessor = self.json["accessors"][index]
        shape = (accessor["count"], COMPONENT_COUNTS[accessor["type"]])
        require(
            0 < shape[0] * shape[1] <= _MAX_ACCESSOR_VALUES,
            f"accessor {index} is empty or too long: its count is {shape[0]}",
        )
        dtype = np.dtype(COMPONENT_DTYPES[accessor["componentType"]])
        if "bufferView" in accessor:
            values = self._read_rows(accessor, shape, dtype).astype(float)
        elif index in self._draco_sources:
            values = self._read_draco_rows(index, shape[1]).astype(float)
        else:
            values = np.zeros(shape)
        if sparse := accessor.get("sparse"):
            count = sparse["count"]
            index_dtype = np.dtype(COMPONENT_DTYPES[sparse["indices"]["componentType"]])
            row_indices = self._read_rows(sparse["indices"], (count, 1), index_dtype)[:, 0]
            values[row_indices] = self._read_rows(sparse["values"], (count, shape[1]), dtype)
        require(np.isfinite(values).all(), f"accessor {index} is not all finite numbers")
        return values / np.iinfo(dtype).max if accessor.get("normalized") else values

    @cached_property
    def _draco_sources(self) -> dict[int, draco.DracoSource]:
        return draco.find_sources(self.get_items("meshes"))

    def _read_draco_rows(self, accessor_index: int, width: int) -> Array:
        """Return (count, width) values. The stream's count overrides the accessor's."""
        view_index, attribute_id = self._draco_sources[accessor_index]
        if view_index not in self._draco_streams:
            data = bytes(self.get_view_data(self.json["bufferViews"][view_index]))
            self._draco_streams[view_index] = draco.decode_stream(data)
        rows = self._draco_streams[view_index].get(attribute_id)
        if rows is None or rows.shape[1] != width:
            raise InputError(f"accessor {accessor_index} does not match its Draco mesh")
        return rows

    def _read_rows(self, source: Json, shape: tuple[int, int], dtype: np.dtype[Any]) -> Array:
        """View the rows that `source`, an accessor or a part of a sparse one, locates."""
        view_index = source["bufferView"]
        view = self.json["bufferViews"][view_index]
        extension = get_meshopt_extension(view)
        if extension and view_index not in self._meshopt_views:
            stream = bytes(self.get_view_data(extension))
            self._meshopt_views[view_index] = meshopt.decode_view(stream, extension)
        data = self._meshopt_views[view_index] if extension else self.get_view_data(view)
        strides = (max(view.get("byteStride", 0), shape[1] * dtype.itemsize), dtype.itemsize)
        return np.ndarray(shape, dtype, data, source.get("byteOffset", 0), strides)

    def get_view_data(self, view: Json) -> memoryview:
        """Return the bytes of a buffer view, or of the stream that a meshopt extension names."""
        buffer = self.buffers[view["buffer"]]
        start = view.get("byteOffset", 0)
        require(buffer, f"buffer {view['buffer']} holds no data")
        return memoryview(buffer or b"")[start : start + view["byteLength"]]
