"""Assigning each vertex of a glTF file's meshes to the joint that moves it most."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mocap.formats.gltf.bind_pose import read_inverse_bind_matrices
from mocap.formats.gltf.file import GltfFile, Json
from mocap.formats.gltf.nodes import Matrices, Nodes, extract_rotation
from mocap.geometry.rotations import Array, invert_rotation, rotate
from mocap.motion import Skin

MIN_WEIGHT = 0.05  # a joint with no greater weight on any vertex counts as unweighted


class _Vertices(NamedTuple):
    """The V vertices of one primitive. Joints are indices into `Nodes.joints`."""

    joints: Array  # (V,)
    points: Array  # (V, 3), each in its joint's frame
    weighted_joints: Array  # every joint that moves the primitive


def read_skin(nodes: Nodes, bind_pose: Matrices) -> Skin | None:
    """Read the vertices that the skeleton moves. Return None if the file has no such mesh."""
    primitives = list(_iterate_primitives(nodes))
    if not primitives:
        return None
    joints, points, weighted_joints = map(np.concatenate, zip(*primitives, strict=True))
    matrices = np.array([bind_pose[node] for node in nodes.joints])
    scales = invert_rotation(extract_rotation(matrices)) @ matrices[:, :3, :3]
    has_weights = np.isin(np.arange(len(nodes.joints)), weighted_joints)
    return Skin(joints, rotate(scales[joints], points), has_weights)


def _iterate_primitives(nodes: Nodes) -> Iterator[_Vertices]:
    """Yield the vertices of each primitive that is skinned, or parented to a joint."""
    gltf = nodes.gltf
    joint_indices = {node: joint for joint, node in enumerate(nodes.joints)}
    for index, node in enumerate(nodes.items):
        if "mesh" not in node:
            continue
        for primitive in gltf.json["meshes"][node["mesh"]]["primitives"]:
            attributes = primitive["attributes"]
            if "POSITION" not in attributes:
                continue
            if "skin" in node and "JOINTS_0" in attributes:
                skin = gltf.json["skins"][node["skin"]]
                yield _read_skinned_vertices(gltf, attributes, skin, joint_indices)
            elif attachment := _find_parent_joint(nodes, index, joint_indices):
                joint, mesh_to_joint = attachment  # a rigid part, as robots have
                points = _transform_points(
                    mesh_to_joint, gltf.read_accessor(attributes["POSITION"])
                )
                yield _Vertices(np.full(len(points), joint), points, np.array([joint]))


def _read_skinned_vertices(
    gltf: GltfFile, attributes: Json, skin: Json, joint_indices: dict[int, int]
) -> _Vertices:
    """Read a skinned primitive. A slot is an index into the joints of `skin`."""
    points = gltf.read_accessor(attributes["POSITION"])
    joints_by_slot = np.array([joint_indices[node] for node in skin["joints"]])
    slots = gltf.read_accessor(attributes["JOINTS_0"]).astype(int)
    weights = gltf.read_accessor(attributes["WEIGHTS_0"])
    dominant_slots = np.take_along_axis(slots, weights.argmax(1, keepdims=True), 1)[:, 0]
    inverse_binds = read_inverse_bind_matrices(gltf, skin)
    matrices_by_slot = np.array([inverse_binds.get(node, np.eye(4)) for node in skin["joints"]])
    return _Vertices(
        joints=joints_by_slot[dominant_slots],
        points=_transform_points(matrices_by_slot[dominant_slots], points),
        weighted_joints=joints_by_slot[np.unique(slots[weights > MIN_WEIGHT])],
    )


def _find_parent_joint(
    nodes: Nodes, node: int, joint_indices: dict[int, int]
) -> tuple[int, Array] | None:
    """Find the nearest joint at or above `node`, and the node's matrix in that joint's frame."""
    matrix = np.eye(4)
    for ancestor in reversed(nodes.get_ancestors(node)[1:]):
        if ancestor in joint_indices:
            return joint_indices[ancestor], matrix
        matrix = nodes.get_local_matrix(ancestor) @ matrix
    return None


def _transform_points(matrices: Array, points: Array) -> Array:
    return rotate(matrices[..., :3, :3], points) + matrices[..., :3, 3]
