"""Find a body's hips, its left side and its posture, once its limbs are known."""

from collections.abc import Collection, Sequence

import numpy as np

from mocap.geometry.rotations import Array, to_unit_vectors
from mocap.motion import Motion, Skeleton
from mocap.rigging.anatomy import (
    Body,
    Limb,
    compute_centroid,
    compute_leg_axis,
    compute_limb_length,
)
from mocap.rigging.bone_names import parse_names

MAX_HIPS_DISTANCE = 0.45  # leg lengths from the centre of the hip joints
SIDE_PRIOR_WEIGHT = 0.005  # leg lengths; any real knee bend or foot outweighs it
STRAIGHT_COSINE = np.cos(np.radians(35))  # between the legs and the trunk, standing or lying


def find_skinned_joints(poses: Motion) -> set[int]:
    """Return the joints that move the mesh, or all if there is none. Control bones move none."""
    skin = poses.binding.skin if poses.binding else None
    return set(np.flatnonzero(skin.has_weights).tolist() if skin else range(len(poses.skeleton)))


def find_related_joints(skeleton: Skeleton, joints: Collection[int]) -> set[int]:
    """Return `joints` with all their ancestors and descendants."""
    return {
        relative
        for joint in joints
        for relative in (*skeleton.get_ancestors(joint), *skeleton.get_subtree(joint))
    }


def find_nearest_joint(poses: Motion, joints: list[int], targets: Array) -> int:
    """Return the one of `joints` with the least mean distance from the (T, 3) `targets`."""
    distances = np.linalg.norm(poses.positions[:, joints] - targets[:, None], axis=-1).mean(0)
    return joints[int(distances.argmin())]


def find_hips(poses: Motion, legs: Sequence[Limb], head: int) -> int:
    """Return the common ancestor of `legs` and `head`, if it lies at the hip joints.

    Otherwise, return the ancestor of `head` that is nearest to them.
    """
    hip_joints = [leg.upper for leg in legs]
    hip_centre = compute_centroid(poses, hip_joints)
    ancestor = poses.skeleton.find_common_ancestor(head, *hip_joints)
    distance = np.linalg.norm(poses.positions[:, ancestor] - hip_centre, axis=1).max()
    if distance < MAX_HIPS_DISTANCE * compute_limb_length(poses, legs):
        return ancestor
    return find_nearest_joint(poses, poses.skeleton.get_ancestors(head), hip_centre)


def find_straight_frames(poses: Motion, body: Body) -> Array:
    """Return the (T,) mask of frames whose trunk is in line with the legs, unlike a quadruped's."""
    hind_legs = body.legs[:2]
    hip_centre = compute_centroid(poses, [leg.upper for leg in hind_legs])
    trunk_directions = to_unit_vectors(poses.positions[:, body.head] - hip_centre)
    leg_directions = to_unit_vectors(compute_leg_axis(poses, hind_legs))
    return (trunk_directions * leg_directions).sum(1) > STRAIGHT_COSINE


def measure_forward_offset(poses: Motion, legs: Sequence[Limb], include_knees: bool) -> float:
    """Return how far the toes point forward, in leg lengths, if the first of `legs` is the left.

    `include_knees` adds how far the knees bend forward. The result is negative for swapped sides.
    """
    positions = poses.positions
    left_leg, right_leg = legs
    left = positions[:, left_leg.upper] - positions[:, right_leg.upper]
    forward = to_unit_vectors(np.cross(left, compute_leg_axis(poses, legs)))
    offsets = sum(poses.tip_positions[:, leg.toe] - positions[:, leg.end] for leg in legs)
    if include_knees:
        for leg in legs:
            straight_knee = compute_centroid(poses, [leg.upper, leg.end])
            offsets = offsets + positions[:, leg.middle] - straight_knee
    return float((offsets * forward).sum(1).mean()) / 2 / compute_limb_length(poses, legs)


def sort_legs_by_side(poses: Motion, legs: tuple[Limb, ...]) -> tuple[Limb, ...]:
    """Return two `legs` with the left one first, by the direction of their toes and knees.

    For straight legs with no feet, names decide, or else +X is the left.
    """
    named_side = parse_names(poses.skeleton.names)[legs[0].upper].side
    x_offsets = poses.positions[:, legs[0].upper, 0] - poses.positions[:, legs[1].upper, 0]
    prior = {"left": 1, "right": -1}.get(named_side, np.sign(x_offsets.mean()))
    score = measure_forward_offset(poses, legs, include_knees=True) + SIDE_PRIOR_WEIGHT * prior
    return legs if score > 0 else legs[::-1]


def sort_arms_by_side(
    poses: Motion, arms: tuple[Limb, ...], legs: Sequence[Limb]
) -> tuple[Limb, ...]:
    """Return two `arms` in the order of two `legs`."""
    shoulder_axis = poses.positions[:, arms[0].upper] - poses.positions[:, arms[1].upper]
    hip_axis = poses.positions[:, legs[0].upper] - poses.positions[:, legs[1].upper]
    return arms if (shoulder_axis * hip_axis).sum() > 0 else arms[::-1]
