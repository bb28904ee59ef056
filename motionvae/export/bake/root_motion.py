"""Putting baked clips on a rig, with their paths on a root bone: the rig's own, or a new one."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mocap.export import build_animated_gltf
from mocap.formats.gltf.animation import find_moving_joints
from mocap.formats.gltf.builder import GltfBuilder
from mocap.formats.gltf.nodes import compose_matrix
from mocap.formats.gltf.root_bone import add_root_bones
from mocap.geometry.rotations import Array, yaw_to_matrix
from mocap.rig_file import RigFile
from mocap.rigging.rig import Rig
from mocap.rigging.root_motion import RootedMotion
from motionvae.export.bake.clips import BakedClip


def build_clips(
    clips: Mapping[str, BakedClip], rig: Rig, avatar: RigFile | None, root_motion: bool
) -> GltfBuilder:
    """Return the avatar, or else the mannequin, with `clips`, which are on `rig`.

    With `root_motion` a root bone follows each clip's path and heading; otherwise it is still.
    """
    if not root_motion:
        motions = {name: _keep_in_place(clip, np.zeros(3)) for name, clip in clips.items()}
        return build_animated_gltf(motions, rig, avatar)
    if _has_root_bone(rig, avatar):
        motions = {
            name: RootedMotion.from_motion(clip.motion, clip.path, clip.heading)
            for name, clip in clips.items()
        }
        return build_animated_gltf(motions, rig, avatar)
    return _build_with_new_root_bone(clips, rig, avatar)


def _build_with_new_root_bone(
    clips: Mapping[str, BakedClip], rig: Rig, avatar: RigFile | None
) -> GltfBuilder:
    top_nodes, origin = _find_root_bone_site(rig, avatar)
    metres_per_unit = rig.metres_per_unit if avatar and avatar.document else 1.0
    # The body is keyed over the bone's rest position, and the bone takes it from there to the path.
    motions = {name: _keep_in_place(clip, origin * metres_per_unit) for name, clip in clips.items()}
    builder = build_animated_gltf(motions, rig, avatar)
    from_origin = compose_matrix(np.eye(3), -origin)
    transforms = [
        compose_matrix(yaw_to_matrix(clip.heading), clip.path / metres_per_unit) @ from_origin
        for clip in clips.values()
    ]
    add_root_bones(builder, top_nodes, transforms)
    return builder


def _find_root_bone_site(rig: Rig, avatar: RigFile | None) -> tuple[list[int], Array]:
    """Return the topmost animated nodes, the hips' first, and where a root bone above them rests.

    That position is (3,), in the file's unit.
    """
    if not (avatar and avatar.document):
        return [0], np.zeros(3)
    nodes = avatar.document.nodes
    moving_nodes = [nodes.joints[joint] for joint in find_moving_joints(avatar.document, rig)]
    hips_ancestors = nodes.get_ancestors(nodes.joints[rig.file_order[rig.anatomy.hips]])
    top_nodes = [node for node in moving_nodes if nodes.parent_nodes[node] not in moving_nodes]
    top_nodes.sort(key=lambda node: node not in hips_ancestors)
    return top_nodes, nodes.compute_world_matrices()[nodes.parent_nodes[top_nodes[0]]][:3, 3]


def _has_root_bone(rig: Rig, avatar: RigFile | None) -> bool:
    """Return whether clips key a root bone. An armature's node on the floor is not one."""
    root_count = rig.hierarchy.root_bones if rig.hierarchy else 0
    roots = {
        rig.file_order[joint] for joint in rig.skeleton.get_ancestors(rig.anatomy.hips)[:root_count]
    }
    if avatar and avatar.document:
        roots.intersection_update(find_moving_joints(avatar.document, rig))
    return bool(roots)


def _keep_in_place(clip: BakedClip, origin: Array) -> RootedMotion:
    """Return `clip` without its travel and turn, over the (3,) point `origin`, in metres."""
    motion = clip.remove_root_motion()
    motion = replace(motion, root=motion.root + origin)
    positions = np.tile(origin, (len(motion), 1))
    return RootedMotion.from_motion(motion, positions, np.zeros(len(motion)))
