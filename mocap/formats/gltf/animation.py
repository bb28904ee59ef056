"""Adding clips to a complete copy of the user's avatar."""

from collections.abc import Mapping

import numpy as np

from mocap.formats.gltf.builder import GltfBuilder
from mocap.formats.gltf.embedding import embed_document
from mocap.formats.gltf.file import Json
from mocap.formats.gltf.nodes import (
    SCENE_NODE,
    Tracks,
    compose_matrix,
    extract_rotation,
    extract_scale,
)
from mocap.formats.gltf.reader import Document
from mocap.geometry.rotations import Array, invert_rotation, to_quaternions
from mocap.motion import Motion
from mocap.rigging.rig import Rig

# A joint that stays this close to its saved translation gets no translation track.
RELATIVE_TRANSLATION_TOLERANCE = 1e-5  # fraction of the bone's length
ABSOLUTE_TRANSLATION_TOLERANCE = 1e-7  # in the parent node's units


def build_animated_avatar(avatar: Document, clips: Mapping[str, Motion], rig: Rig) -> GltfBuilder:
    """Copy `avatar` and add `clips`, by name. They are on its skeleton, in its units."""
    builder = embed_document(avatar.gltf)
    moving_joints = set(find_moving_joints(avatar, rig))
    for name, motion in clips.items():
        tracks = _compute_tracks(avatar, motion, moving_joints)
        for index in {node for node, _ in tracks}:
            _replace_matrix_with_trs(
                builder.json["nodes"][index], avatar.nodes.get_local_matrix(index)
            )
        builder.add_animation(tracks, len(motion), motion.fps, name)
    return builder


def find_moving_joints(avatar: Document, rig: Rig) -> list[int]:
    """Find the joints to animate, as indices in the file's order: the body and its root bones.

    Nodes above those only structure the scene. A node that is hidden by a scale of zero has no
    frame to pose, so it is left out.
    """
    nodes = [avatar.nodes.joints[joint] for joint in rig.file_order]
    bones = avatar.nodes.skinned or set(nodes) - {SCENE_NODE}
    hips_ancestors = rig.skeleton.get_ancestors(rig.anatomy.hips)
    root = next((joint for joint in hips_ancestors if nodes[joint] in bones), rig.anatomy.hips)
    return sorted(
        rig.file_order[joint]
        for joint in rig.skeleton.get_subtree(root)
        if np.linalg.det(avatar.bind_pose[nodes[joint]])
    )


def get_bind_scale(avatar: Document, node: int) -> Array:
    """Return the (3, 3) scale and skew of a node's world matrix in the bind pose."""
    bind_matrix = avatar.bind_pose[node]
    return invert_rotation(extract_rotation(bind_matrix)) @ bind_matrix[:3, :3]


def get_scale_signs(avatar: Document, node: int) -> Array:
    """Return the (3,) signs of a node's local scale."""
    matrix_scale = extract_scale(avatar.nodes.get_local_matrix(node))
    return np.sign(avatar.nodes.items[node].get("scale", matrix_scale))


def _compute_tracks(avatar: Document, motion: Motion, moving_joints: set[int]) -> Tracks:
    """Compute the rotation and translation tracks of `moving_joints`. Nodes keep their scale."""
    nodes = avatar.nodes
    orientations, positions = motion.world
    world = nodes.compute_world_matrices()
    tracks: Tracks = {}
    for joint, node in enumerate(nodes.joints):
        if joint in moving_joints:
            linear = orientations[:, joint] @ get_bind_scale(avatar, node)
            world[node] = compose_matrix(linear, positions[:, joint])
            local = np.linalg.inv(world[nodes.parent_nodes[node]]) @ world[node]
            tracks |= _decompose_into_tracks(avatar, node, local)
        elif node != SCENE_NODE:
            world[node] = world[nodes.parent_nodes[node]] @ nodes.get_local_matrix(node)
    return tracks


def _decompose_into_tracks(avatar: Document, node: int, local: Array) -> Tracks:
    """Convert (T, 4, 4) `local` matrices to a rotation track, and if needed a translation track."""
    rotations = extract_rotation(local[:, :3, :3] * get_scale_signs(avatar, node))
    tracks: Tracks = {(node, "rotation"): to_quaternions(rotations)}
    translations = local[:, :3, 3]
    saved_translation = avatar.nodes.get_local_matrix(node)[:3, 3]
    tolerance = (
        RELATIVE_TRANSLATION_TOLERANCE * np.linalg.norm(saved_translation)
        + ABSOLUTE_TRANSLATION_TOLERANCE
    )
    if np.abs(translations - saved_translation).max() > tolerance:
        tracks[node, "translation"] = translations
    return tracks


def _replace_matrix_with_trs(node: Json, matrix: Array) -> None:
    """Replace a node's matrix with a translation, rotation and scale, as animated nodes need."""
    if node.pop("matrix", None):
        node["translation"] = matrix[:3, 3].tolist()
        node["scale"] = extract_scale(matrix).tolist()
        node["rotation"] = to_quaternions(extract_rotation(matrix[None]))[0].tolist()
