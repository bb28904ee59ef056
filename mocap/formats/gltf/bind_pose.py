"""Recovering the pose in which a glTF mesh was bound.

Nodes are often saved in some frame of a clip. The inverse bind matrices keep the true rest pose,
but in the mesh's own space, which may be rotated, scaled or quantised.
"""

import numpy as np

from mocap.formats.gltf.file import GltfFile, Json
from mocap.formats.gltf.nodes import (
    SCENE_NODE,
    Matrices,
    Nodes,
    compose_matrix,
    extract_rotation,
    extract_scale,
)
from mocap.geometry.rotations import Array

ROTATION_TOLERANCE = 0.02  # largest difference between the entries of two equal rotation matrices
POSITION_TOLERANCE = 0.02  # fraction of a joint's distance from the origin
BONE_LENGTH_TOLERANCE = 0.5  # relative to the node's; beyond it a leaf's bind matrix is invalid


def read_inverse_bind_matrices(gltf: GltfFile, skin: Json) -> Matrices:
    """Read the invertible (4, 4) inverse bind matrices of `skin`, by node."""
    if "inverseBindMatrices" not in skin:
        return {}
    matrices = gltf.read_accessor(skin["inverseBindMatrices"]).reshape(-1, 4, 4).mT
    pairs = zip(skin["joints"], matrices, strict=False)
    return {node: matrix for node, matrix in pairs if np.linalg.det(matrix)}


def compute_bind_pose(nodes: Nodes) -> Matrices:
    """Compute the bind-pose world matrices of the joints and their ancestors.

    Each keeps the scale of its node.
    """
    saved_pose = nodes.compute_world_matrices()
    skins = [read_inverse_bind_matrices(nodes.gltf, skin) for skin in nodes.gltf.get_items("skins")]
    mesh_spaces: dict[int, Array] = {}  # the mesh-to-world matrix, by skin index
    pose = {SCENE_NODE: np.eye(4)}
    for node in nodes.list_posed_nodes():
        parent_matrix = pose[nodes.parent_nodes[node]]
        saved_local = nodes.get_local_matrix(node)
        pose[node] = parent_matrix @ saved_local
        inverse_binds = {index: skin[node] for index, skin in enumerate(skins) if node in skin}
        if not inverse_binds:
            continue
        if not mesh_spaces:
            first_index = min(inverse_binds)
            mesh_spaces[first_index] = _estimate_mesh_space(saved_pose, skins[first_index])
        bind_world = _compute_bind_matrix(inverse_binds, mesh_spaces, pose[node])
        bind_local = np.linalg.pinv(parent_matrix) @ bind_world
        if not _is_invalid_leaf(nodes, node, bind_local, saved_local):
            linear = extract_rotation(bind_local) * extract_scale(saved_local)
            pose[node] = parent_matrix @ compose_matrix(linear, bind_local[:3, 3])
        for index, inverse_bind in inverse_binds.items():
            mesh_spaces.setdefault(index, bind_world @ inverse_bind)
    return pose


def _estimate_mesh_space(saved_pose: Matrices, inverse_binds: Matrices) -> Array:
    """Estimate the mesh-to-world matrix of a skin.

    If most joints are saved in the bind pose, they agree on it. Otherwise it is taken to be the
    nearest axis-aligned rotation, at the origin.
    """
    candidates = np.array([saved_pose[node] @ matrix for node, matrix in inverse_binds.items()])
    rotations = extract_rotation(candidates)
    differences = np.abs(rotations[:, None] - rotations).max((2, 3))
    agreeing_fractions = (differences < ROTATION_TOLERANCE).mean(1)
    scales = np.array([extract_scale(candidate) for candidate in candidates])
    median_scale = np.median(scales, axis=0)
    best = np.argmax(agreeing_fractions - np.abs(scales / median_scale - 1).max(1).round(2))
    is_level = np.abs(rotations[best, 1]).max() > 1 - ROTATION_TOLERANCE**2
    if agreeing_fractions[best] > 0.5 and is_level:
        return candidates[best]
    return compose_matrix(_snap_to_axes(rotations.mean(0)) * median_scale, np.zeros(3))


def _snap_to_axes(rotation: Array) -> Array:
    """Return the nearest of the 24 rotations that map axes to axes."""
    from scipy.spatial.transform import Rotation

    axis_aligned = Rotation.create_group("O").as_matrix().round()
    return axis_aligned[(axis_aligned * rotation).sum((1, 2)).argmax()]


def _compute_bind_matrix(
    inverse_binds: dict[int, Array], mesh_spaces: dict[int, Array], saved_world: Array
) -> Array:
    """Compute one node's bind-pose world matrix. Both dictionaries are by skin index."""
    for index, inverse_bind in inverse_binds.items():
        if index in mesh_spaces:
            return mesh_spaces[index] @ np.linalg.inv(inverse_bind)
    inverse_bind = inverse_binds[min(inverse_binds)]
    return _choose_mesh_space(mesh_spaces, inverse_bind, saved_world) @ np.linalg.inv(inverse_bind)


def _choose_mesh_space(
    mesh_spaces: dict[int, Array], inverse_bind: Array, saved_world: Array
) -> Array:
    """Choose the space of a skin that shares no joint with the skins so far, from its top joint.

    It is another skin's space, if that puts the joint at its saved position.
    """
    for mesh_space in mesh_spaces.values():
        position = (mesh_space @ np.linalg.inv(inverse_bind))[:3, 3]
        error = np.linalg.norm(position - saved_world[:3, 3])
        if error < POSITION_TOLERANCE * np.linalg.norm(position):
            return mesh_space
    return saved_world @ inverse_bind


def _is_invalid_leaf(nodes: Nodes, node: int, bind_local: Array, saved_local: Array) -> bool:
    """Detect the arbitrary matrices that converters give to the unweighted ends of chains."""
    grandparent = nodes.parent_nodes.get(nodes.parent_nodes[node])
    if nodes.items[node].get("children") or grandparent not in nodes.skinned:
        return False
    bind_length = np.linalg.norm(bind_local[:3, 3])
    saved_length = np.linalg.norm(saved_local[:3, 3])
    return bool(abs(bind_length - saved_length) > BONE_LENGTH_TOLERANCE * saved_length)
