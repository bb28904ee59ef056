"""Check by geometry that the joints chosen for a body are plausible."""

from itertools import pairwise

import numpy as np

from mocap.errors import require
from mocap.motion import Motion
from mocap.rig_inference.landmarks import sort_arms_by_side
from mocap.rigging.anatomy import (
    Body,
    Limb,
    compute_distances,
    compute_leg_axis,
    compute_limb_length,
)

MIN_LEG_LENGTH = 1e-6  # in the file's unit; anything less is zero
MAX_LENGTH_RATIO = 3.0  # between a limb's two bones, and between a limb and its counterpart
MAX_STRETCH = 0.2  # the fraction by which a bone's length may vary as it moves
MIN_HIP_SEPARATION = 0.01  # leg lengths between the two hip joints
MAX_HIP_SEPARATION = 2  # likewise
MIN_LEG_AXIS_LENGTH = 0.2  # leg lengths; that of outstretched arms, mistaken for legs, is shorter


def validate_body(poses: Motion, body: Body) -> None:
    """Raise `InputError` unless the two-legged `body` has a plausible geometry in `poses`."""
    leg_length = compute_limb_length(poses, body.legs)
    require(leg_length > MIN_LEG_LENGTH, "the legs have no length")
    for pair in (body.legs, body.arms):
        for limb in pair:
            _validate_limb(poses, limb, body.hips, compute_limb_length(poses, pair))
    _validate_hip_joints(poses, body, leg_length)
    if body.arms:
        is_same_order = sort_arms_by_side(poses, body.arms, body.legs) == body.arms
        require(is_same_order, "the left arm is on the side of the right leg")
        require(body.head != body.hips, "found no spine between the legs and the arms")


def _validate_limb(poses: Motion, limb: Limb, hips: int, mean_limb_length: float) -> None:
    skeleton = poses.skeleton
    joints = [limb.upper, limb.middle, limb.end]
    joint_names = ", ".join(repr(skeleton.names[joint]) for joint in joints)
    bone_lengths = [compute_distances(poses, *bone) for bone in pairwise(joints)]
    typical_lengths = [*(np.median(lengths) for lengths in bone_lengths), mean_limb_length / 2]
    require(
        max(typical_lengths) < MAX_LENGTH_RATIO * min(typical_lengths),
        f"{joint_names} are too uneven to be a limb: "
        f"bone lengths must differ by less than a factor of {MAX_LENGTH_RATIO:g}",
    )
    stretch = max(np.median(np.abs(lengths / np.median(lengths) - 1)) for lengths in bone_lengths)
    require(
        stretch < MAX_STRETCH,
        f"{joint_names} are not a rigid limb: "
        f"their distances vary by {stretch:.0%}, and the limit is {MAX_STRETCH:.0%}",
    )
    is_inverted = any(
        inner in skeleton.get_subtree(outer) for inner, outer in pairwise([hips, *joints])
    )
    require(not is_inverted, f"{joint_names} do not run outward from {skeleton.names[hips]!r}")


def _validate_hip_joints(poses: Motion, body: Body, leg_length: float) -> None:
    left_hip, right_hip = (leg.upper for leg in body.legs)
    joint_names = f"{poses.skeleton.names[left_hip]!r} and {poses.skeleton.names[right_hip]!r}"
    separation = np.median(compute_distances(poses, left_hip, right_hip)) / leg_length
    require(
        MIN_HIP_SEPARATION < separation < MAX_HIP_SEPARATION,
        f"{joint_names} are not one body's two hips: they are {separation:.3g} leg lengths apart, "
        f"expected {MIN_HIP_SEPARATION} to {MAX_HIP_SEPARATION}",
    )
    axis_length = np.linalg.norm(compute_leg_axis(poses, body.legs), axis=1).max() / leg_length
    require(
        axis_length > MIN_LEG_AXIS_LENGTH,
        f"{joint_names} point in opposite directions in every frame, so they are not legs",
    )
