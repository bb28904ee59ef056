"""Finding the bytes of a glTF document's buffers that its meshes, skins and animations use."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mocap.errors import require
from mocap.formats.gltf import draco, meshopt
from mocap.formats.gltf.file import (
    COMPONENT_COUNTS,
    COMPONENT_DTYPES,
    GltfFile,
    Json,
    get_meshopt_extension,
)

_MATRIX_SIZES = {"MAT2": 2, "MAT3": 3, "MAT4": 4}
_COLUMN_ALIGNMENT = 4  # bytes; glTF pads each column of a matrix to a multiple of this


class ByteRange(NamedTuple):
    """`row_count` rows of `row_size` bytes in a buffer, `stride` bytes apart from `offset`."""

    buffer_index: int
    offset: int
    row_size: int
    row_count: int = 1
    stride: int = 0
    signatures: tuple[bytes, ...] = (b"",)  # the range must start with one of these

    @staticmethod
    def from_view(view: Json, signatures: tuple[bytes, ...] = (b"",)) -> ByteRange:
        """Cover a whole buffer view, or the stream that a meshopt extension describes."""
        offset = view.get("byteOffset", 0)
        return ByteRange(view["buffer"], offset, view["byteLength"], signatures=signatures)


def find_used_accessors(gltf: GltfFile) -> set[int]:
    """Find the accessors of meshes, skins, animations and instanced nodes."""
    indices: set[int | None] = set()
    for primitive in _list_primitives(gltf):
        for attributes in [primitive["attributes"], *primitive.get("targets", [])]:
            indices.update(attributes.values())
        indices.add(primitive.get("indices"))
    indices.update(skin.get("inverseBindMatrices") for skin in gltf.get_items("skins"))
    for animation in gltf.get_items("animations"):
        for sampler in animation["samplers"]:
            indices.update((sampler["input"], sampler["output"]))
    for node in gltf.get_items("nodes"):
        instancing = node.get("extensions", {}).get("EXT_mesh_gpu_instancing", {})
        indices.update(instancing.get("attributes", {}).values())
    return {index for index in indices if index is not None}


def find_used_ranges(gltf: GltfFile, accessor_indices: set[int]) -> dict[int, list[ByteRange]]:
    """Find the ranges that these accessors and the Draco meshes read, by buffer view index."""
    views = gltf.get_items("bufferViews")
    ranges: dict[int, list[ByteRange]] = {}
    for accessor_index in accessor_indices:
        for source, row_count, row_size in _list_sources(gltf.json["accessors"][accessor_index]):
            view = views[source["bufferView"]]
            offset = source.get("byteOffset", 0)
            stride = max(view.get("byteStride", 0), row_size)
            require(
                0 <= offset <= view["byteLength"] - (row_count - 1) * stride - row_size,
                f"accessor {accessor_index} does not fit in its buffer view",
            )
            offset += view.get("byteOffset", 0)
            byte_range = ByteRange(view["buffer"], offset, row_size, row_count, stride)
            ranges.setdefault(source["bufferView"], []).append(byte_range)
    for view_index, view_ranges in ranges.items():
        if stream := get_meshopt_extension(views[view_index]):
            view_ranges.append(ByteRange.from_view(stream, meshopt.SIGNATURES))
    for view_index in {view for view, _ in draco.find_sources(gltf.get_items("meshes")).values()}:
        byte_range = ByteRange.from_view(views[view_index], (draco.MAGIC,))
        ranges.setdefault(view_index, []).append(byte_range)
    return ranges


def list_accessor_views(accessor: Json) -> set[int]:
    """List the indices of the buffer views that an accessor reads."""
    return {source["bufferView"] for source, _, _ in _list_sources(accessor)}


def keep_ranges(data: bytes, ranges: list[ByteRange]) -> bytes:
    """Copy a buffer's `data` with every byte outside `ranges` set to zero."""
    kept = bytearray(len(data))
    for buffer_index, offset, row_size, row_count, stride, signatures in ranges:
        require(
            0 <= offset <= len(data) - (row_count - 1) * stride - row_size,
            f"a buffer view does not fit in buffer {buffer_index}",
        )
        require(
            data.startswith(signatures, offset),
            f"buffer {buffer_index} has no compressed stream at byte {offset}",
        )
        layout = np.dtype((np.void, row_size))
        rows = np.ndarray(row_count, layout, data, offset, (stride,))
        np.ndarray(row_count, layout, kept, offset, (stride,))[:] = rows
    return bytes(kept)


def _list_primitives(gltf: GltfFile) -> list[Json]:
    return [primitive for mesh in gltf.get_items("meshes") for primitive in mesh["primitives"]]


def _list_sources(accessor: Json) -> Iterator[tuple[Json, int, int]]:
    """Yield each part of an accessor that names a buffer view, its row count and its row size."""
    row_size = _compute_row_size(accessor["type"], accessor["componentType"])
    if "bufferView" in accessor:
        yield accessor, accessor["count"], row_size
    if sparse := accessor.get("sparse"):
        index_size = _compute_row_size("SCALAR", sparse["indices"]["componentType"])
        yield sparse["indices"], sparse["count"], index_size
        yield sparse["values"], sparse["count"], row_size


def _compute_row_size(accessor_type: str, component_type: int) -> int:
    """Compute the size of one element, in bytes."""
    component_size = np.dtype(COMPONENT_DTYPES[component_type]).itemsize
    if accessor_type not in _MATRIX_SIZES:
        return COMPONENT_COUNTS[accessor_type] * component_size
    column_count = _MATRIX_SIZES[accessor_type]
    column_size = column_count * component_size
    return column_count * (column_size + -column_size % _COLUMN_ALIGNMENT)
