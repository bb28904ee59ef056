"""Find the head joint from geometry, once the limbs are known."""

from collections.abc import Sequence

import numpy as np

from mocap.motion import Motion, Skeleton, Skin
from mocap.rig_inference.landmarks import find_nearest_joint, find_skinned_joints
from mocap.rigging.anatomy import Limb, compute_centroid, compute_leg_axis, compute_limb_length
from mocap.rigging.bone_names import parse_names
from mocap.rigging.symmetry import find_mirrored_branches
from mocap.rigging.twins import COINCIDENCE_TOLERANCE, find_coincident_joints

HEAD_OFFSET = 0.3  # trunk lengths from the shoulders to a typical head joint


def find_head(poses: Motion, legs: Sequence[Limb], arms: Sequence[Limb]) -> int:
    """Return the head, from the chain of central joints that runs where a head is expected."""
    if arms:
        return _find_head_above_arms(poses, legs, arms)
    return _find_armless_head(poses, legs)


def _find_head_above_arms(poses: Motion, legs: Sequence[Limb], arms: Sequence[Limb]) -> int:
    """Return the neck chain's joint with the skull's mesh or the face's joints, or its last."""
    skeleton = poses.skeleton
    shoulder_joints = [arm.upper for arm in arms]
    chest = skeleton.find_common_ancestor(*shoulder_joints)
    excluded = _collect_limb_joints(skeleton, [*legs, *arms])
    excluded.update(*map(skeleton.get_ancestors, shoulder_joints))
    central_joints = _list_central_joints(poses, excluded)
    candidates = [*central_joints, chest]  # a headless rig ends at the chest

    hip_centre = compute_centroid(poses, [leg.upper for leg in legs])
    shoulder_centre = compute_centroid(poses, shoulder_joints)
    expected_positions = shoulder_centre + HEAD_OFFSET * (shoulder_centre - hip_centre)
    nearest = find_nearest_joint(poses, candidates, expected_positions)
    chain_end = _find_chain_end(skeleton, nearest, candidates)

    neck = [joint for joint in skeleton.get_ancestors(chain_end) if joint in central_joints]
    neck = _remove_chest_copies(poses, neck, chest, compute_limb_length(poses, legs))
    if neck and poses.binding and poses.binding.skin:
        return _find_largest_mesh_joint(poses.binding.skin, neck, len(skeleton))
    return next((joint for joint in neck if len(skeleton.children[joint]) > 1), chain_end)


def _find_armless_head(poses: Motion, legs: Sequence[Limb]) -> int:
    """Return the end of the unpaired chain that is nearest to one leg length above the hips."""
    skeleton = poses.skeleton
    excluded = _collect_limb_joints(skeleton, legs)
    for match in find_mirrored_branches(skeleton, find_skinned_joints(poses)):
        excluded.update(*match.pairs)
    candidates = _list_central_joints(poses, excluded)
    hip_centre = compute_centroid(poses, [leg.upper for leg in legs])
    expected_positions = hip_centre + compute_leg_axis(poses, legs)
    nearest = find_nearest_joint(poses, candidates or [0], expected_positions)
    return _find_chain_end(skeleton, nearest, candidates)


def _collect_limb_joints(skeleton: Skeleton, limbs: Sequence[Limb]) -> set[int]:
    return {joint for limb in limbs for joint in skeleton.get_subtree(limb.upper)}


def _list_central_joints(poses: Motion, excluded: set[int]) -> list[int]:
    """List the skinned joints outside `excluded` whose names have no side."""
    names = parse_names(poses.skeleton.names)
    joints = sorted(find_skinned_joints(poses) - excluded)
    return [joint for joint in joints if not names[joint].side]


def _find_chain_end(skeleton: Skeleton, joint: int, candidates: list[int]) -> int:
    """Descend from `joint` for as long as exactly one child is among `candidates`."""
    while True:
        children = [child for child in skeleton.children[joint] if child in candidates]
        if len(children) != 1:
            return joint
        joint = children[0]


def _remove_chest_copies(
    poses: Motion, neck: list[int], chest: int, leg_length: float
) -> list[int]:
    """Return the chain `neck` above `chest`, where it starts in a copy of the arms' spine."""
    copies = find_coincident_joints(poses, [chest], COINCIDENCE_TOLERANCE * leg_length)[chest]
    copies.difference_update(poses.skeleton.get_subtree(chest))
    start = next((index + 1 for index, joint in enumerate(neck) if joint in copies), 0)
    return neck[start:]


def _find_largest_mesh_joint(skin: Skin, joints: list[int], joint_count: int) -> int:
    """Return the one of `joints` with the most mesh. A skull has more than a neck or a hat."""
    vertex_distances = np.linalg.norm(skin.points, axis=1)
    mesh_sizes = np.bincount(skin.joints, vertex_distances, joint_count)
    return joints[int(mesh_sizes[joints].argmax())]
