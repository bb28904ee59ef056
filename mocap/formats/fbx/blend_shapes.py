"""FBX's blend shapes as glTF's morph targets."""

from typing import Any, NamedTuple

import numpy as np

from mocap.formats.gltf.builder import GltfBuilder
from mocap.formats.gltf.file import Json
from mocap.geometry.rotations import Array


class BlendShape(NamedTuple):
    """The N vertices of a mesh that one blend channel moves, at its full weight."""

    name: str
    default_weight: float  # 1 is the full shape
    vertex_indices: Array  # (N,)
    offsets: dict[str, Array]  # (N, 3) for POSITION, in metres, and for NORMAL


def list_channels(mesh: Any) -> list[Any]:
    """List the blend channels of `mesh` that have a shape."""
    return [
        channel
        for deformer in mesh.blend_deformers
        for channel in deformer.channels
        if len(channel.keyframes)
    ]


def read_blend_shapes(mesh: Any, linear: Array) -> list[BlendShape]:
    """Read the shapes of `mesh`. `linear` is the (3, 3) transform applied to its vertices."""
    return [_read_channel(channel, mesh.num_vertices, linear) for channel in list_channels(mesh)]


def add_morph_targets(
    builder: GltfBuilder, shapes: list[BlendShape], vertex_indices: Array
) -> list[Json]:
    """Add a primitive's targets. `vertex_indices` is the mesh vertex of each of its vertices."""
    # three.js misreads a primitive in which only some targets have normals.
    has_normals = any(shape.offsets["NORMAL"].any() for shape in shapes)
    attributes = ("POSITION", "NORMAL") if has_normals else ("POSITION",)
    targets = []
    for shape in shapes:
        target = {}
        for attribute in attributes:
            offsets = np.zeros((vertex_indices.max() + 1, 3))
            in_range = shape.vertex_indices < len(offsets)
            offsets[shape.vertex_indices[in_range]] = shape.offsets[attribute][in_range]
            target[attribute] = builder.add_sparse_accessor(offsets[vertex_indices])
        targets.append(target)
    return targets


def _read_channel(channel: Any, vertex_count: int, linear: Array) -> BlendShape:
    keyframe = channel.keyframes[len(channel.keyframes) - 1]  # earlier ones are in-between shapes
    shape = keyframe.shape
    vertex_indices = np.fromiter(shape.offset_vertices, int)
    positions = _read_vectors(shape.position_offsets, len(vertex_indices)) @ linear.T
    normal_matrix = np.linalg.pinv(linear) * np.cbrt(abs(np.linalg.det(linear)))  # without scale
    normals = _read_vectors(shape.normal_offsets, len(vertex_indices)) @ normal_matrix
    if len(shape.offset_weights) == len(vertex_indices):  # Blender's vertex group of a shape key
        positions *= np.fromiter(shape.offset_weights, float)[:, None]
    exists = vertex_indices < vertex_count
    # Maya puts the deformer's name before a channel's: "blendShape1.smile".
    name = shape.name if channel.name.endswith(f".{shape.name}") else channel.name or shape.name
    return BlendShape(
        name,
        channel.weight / (keyframe.target_weight or 1),
        vertex_indices[exists],
        {"POSITION": positions[exists], "NORMAL": normals[exists]},
    )


def _read_vectors(vectors: Any, count: int) -> Array:
    """Return (count, 3) values, which are zero if the file has none."""
    if len(vectors) != count:
        return np.zeros((count, 3))
    return np.array(vectors, float).reshape(count, 3)
