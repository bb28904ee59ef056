"""Copying a glTF document, with the files that it links to, into one GLB.

The document's own data is copied whole. From other files, only images and the bytes that meshes,
skins and animations use are copied, because people publish the result.
"""

import warnings
from collections.abc import Sequence
from copy import deepcopy

from mocap.errors import wrap_read_errors
from mocap.formats.gltf import meshopt
from mocap.formats.gltf.builder import GltfBuilder
from mocap.formats.gltf.byte_ranges import (
    ByteRange,
    find_used_accessors,
    find_used_ranges,
    keep_ranges,
    list_accessor_views,
)
from mocap.formats.gltf.file import GltfFile, Json, get_meshopt_extension, is_external
from mocap.formats.gltf.textures import embed_images

MAX_LISTED_ITEMS = 8  # in a warning, which must stay one readable line
# The top-level key under which a converter, such as FBX's, lists what it left out. The warnings
# are raised by `embed_document`, because they do not matter where only the skeleton is used.
LOSSES_KEY = "motionvaeLosses"


def embed_document(gltf: GltfFile) -> GltfBuilder:
    """Copy `gltf` with all its data in buffer 0, and warn of whatever is left out.

    Compressed data stays compressed, and everything keeps its index except the buffers.
    """
    with wrap_read_errors(gltf.file, "avatar"):
        builder = GltfBuilder(_copy_document(gltf))
        buffers = [gltf.read_buffer(index) for index in range(len(gltf.get_items("buffers")))]
        losses = list(builder.json.pop(LOSSES_KEY, []))
        losses += _clear_unused_external_data(gltf, builder, buffers)
        _merge_buffers(gltf, builder, buffers)
        losses += _require_meshopt_without_fallback(builder)
        losses += embed_images(gltf, builder)
    for loss in losses:
        warnings.warn(f"{gltf.file}: {loss}", stacklevel=2)
    return builder


def _copy_document(gltf: GltfFile) -> Json:
    """Copy the parts of the JSON that are edited later. A deep copy of many clips would be slow."""
    edited = {key: deepcopy(gltf.get_items(key)) for key in ("nodes", "images", "textures")}
    edited["bufferViews"] = [
        deepcopy(view) if get_meshopt_extension(view) else {**view}
        for view in gltf.get_items("bufferViews")
    ]
    edited |= {key: list(gltf.get_items(key)) for key in ("accessors", "animations")}
    return gltf.json | {key: items for key, items in edited.items() if items} | {"buffers": [{}]}


def _clear_unused_external_data(
    gltf: GltfFile, builder: GltfBuilder, buffers: list[bytes | None]
) -> list[str]:
    """Set the unused bytes of external `buffers` to zero. Return warnings of what referred to them.

    Images are cleared too; `embed_images` puts back those that decode.
    """
    external = {
        index: data
        for index, data in enumerate(buffers)
        if data is not None and is_external(gltf.json["buffers"][index])
    }
    if not external:
        return []
    used_accessors = find_used_accessors(gltf)
    ranges_by_view = find_used_ranges(gltf, used_accessors)
    ranges_by_buffer: dict[int, list[ByteRange]] = {index: [] for index in range(len(buffers))}
    for ranges in ranges_by_view.values():
        for byte_range in ranges:
            ranges_by_buffer[byte_range.buffer_index].append(byte_range)
    for index, data in external.items():
        buffers[index] = keep_ranges(data, ranges_by_buffer[index])

    external_views = {
        index
        for index, view in enumerate(gltf.get_items("bufferViews"))
        if any(span["buffer"] in external for span in _list_spans(view))
    }
    image_views = {image.get("bufferView") for image in gltf.get_items("images")}
    cleared_views = sorted(external_views - ranges_by_view.keys() - image_views)
    cleared_accessors = [
        index
        for index, accessor in enumerate(gltf.get_items("accessors"))
        if index not in used_accessors and external_views & list_accessor_views(accessor)
    ]
    _detach_cleared_items(builder, cleared_accessors, cleared_views)
    return [
        f"the data of {label} {format_items(indices)} is left out: it lies in another file, "
        "and no mesh, skin, animation or image uses it"
        for label, indices in (("accessor", cleared_accessors), ("buffer view", cleared_views))
        if indices
    ]


def _detach_cleared_items(
    builder: GltfBuilder, accessor_indices: list[int], view_indices: list[int]
) -> None:
    """Keep the document valid: zeros meet no stated bounds, and are not a meshopt stream."""
    for index in accessor_indices:
        accessor = builder.json["accessors"][index]
        builder.json["accessors"][index] = {
            key: accessor[key] for key in ("componentType", "count", "type")
        }
    for index in view_indices:
        if stream := get_meshopt_extension(builder.json["bufferViews"][index]):
            builder.json["bufferViews"][index] = {
                key: stream.get(key, 0) for key in ("buffer", "byteOffset", "byteLength")
            }


def _merge_buffers(gltf: GltfFile, builder: GltfBuilder, buffers: list[bytes | None]) -> None:
    """Append `buffers` to buffer 0 and move the views. A buffer with no data stays separate."""
    locations = []
    for buffer, data in zip(gltf.get_items("buffers"), buffers, strict=True):
        if data is None:
            placeholder = {key: value for key, value in buffer.items() if key != "uri"}
            locations.append((builder.add("buffers", placeholder), 0))
        else:
            locations.append((0, builder.append_data(data)))
    for view in builder.json.get("bufferViews", []):
        for span in _list_spans(view):
            span["buffer"], offset = locations[span["buffer"]]
            span["byteOffset"] = offset + span.get("byteOffset", 0)


def _require_meshopt_without_fallback(builder: GltfBuilder) -> list[str]:
    """Mark meshopt as required if a view has no uncompressed data. Return a warning if so."""
    required = builder.json.get("extensionsRequired", [])
    newly_required = {
        name
        for view in builder.json.get("bufferViews", [])
        for name in view.get("extensions", {})
        if view["buffer"] != 0 and name in meshopt.EXTENSIONS and name not in required
    }
    if newly_required:
        builder.json["extensionsRequired"] = [*required, *sorted(newly_required)]
    return [
        f"its uncompressed fallback buffer is missing, so only programs with {name} open the result"
        for name in sorted(newly_required)
    ]


def _list_spans(view: Json) -> list[Json]:
    """List the objects that locate a view's data: itself, and its meshopt extension if any."""
    stream = get_meshopt_extension(view)
    return [view, stream] if stream else [view]


def format_items(items: Sequence[int | str]) -> str:
    """Format indices or names for a warning, and count those that do not fit."""
    listed = ", ".join(map(repr, items[:MAX_LISTED_ITEMS]))
    remaining_count = len(items) - MAX_LISTED_ITEMS
    return f"{listed} and {remaining_count} more" if remaining_count > 0 else listed
