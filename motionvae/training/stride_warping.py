"""Stride and orientation warping: a gait with another stride or direction, and planted feet.

`contacts` is always (T, 2) booleans, one for each leg. Lengths are for an adult.
"""

import numpy as np
from scipy.ndimage import gaussian_filter1d, uniform_filter1d

from mocap.analysis.coverage import STRIDE_SMOOTHING_FRAMES
from mocap.analysis.runs import find_runs
from mocap.geometry import ik
from mocap.geometry.rotations import Array, from_axes, invert_rotation, rotate, yaw_to_matrix
from mocap.motion import FPS, Motion
from mocap.retargeting.retiming import place_toes
from mocap.rigging.rig import Rig

SWING_EXPONENT = 0.8  # on the stride's scale; short strides keep relatively more limb swing
MIN_TRAVEL_SPEED = 0.1  # m/s; slower travel has no direction, and is not warped
UNSCALED_TOE_HEIGHT = 0.03  # m of a toe's lift that are kept, or a short step would scrape
HIP_SMOOTHING_FRAMES = 2  # over which the hips' height passes from one leg's reach to the other's
MAX_LEG_EXTENSION = 0.995  # fraction of a straight leg; a knee that locks would snap
# Fraction of the legs' slack, from short strides, by which a run's hips rise. A walk's take it all.
RUN_RISE_FRACTION = 0.5
FLAT_FOOT_PERCENTILE = 25  # of a planted ankle's height, up to which the foot lies flat


def warp_strides(
    rig: Rig,
    motion: Motion,
    contacts: Array,
    stride_scale: float,
    turn_angle: float,
    run_weight: float,
) -> Motion:
    """Scale the travel by `stride_scale` and turn it left by `turn_angle`, keeping the facing.

    `run_weight` is 0 for a walk and 1 for a run. A walker's weight is over the ankle and a runner's
    over the toe, so that is the point whose distance from the hip is scaled: balance is kept.
    """
    hip_centre = rig.get_hip_centre(motion)
    direction = _compute_travel_direction(rig, hip_centre)
    # The displacement that the warp adds for each metre along `direction`.
    warp = direction @ (stride_scale * yaw_to_matrix(np.array(turn_angle)) - np.eye(3)).T
    hip_steps = np.diff(hip_centre, axis=0, prepend=hip_centre[:1])
    hip_offset = np.cumsum(warp * (hip_steps * direction).sum(1, keepdims=True), 0)

    toe_targets = rig.get_toe_positions(motion)
    for index, leg in enumerate(rig.legs):
        hip = motion.positions[:, leg.upper]
        ankle = motion.positions[:, leg.end]
        hip_to_support = ankle + run_weight * (toe_targets[:, index] - ankle) - hip
        toe_offsets = hip_offset + warp * (hip_to_support * direction).sum(1, keepdims=True)
        toe_targets[:, index] += _hold_during_contacts(toe_offsets, contacts[:, index])
    swing_scale = stride_scale**SWING_EXPONENT
    scaled_heights = (toe_targets[..., 1] - UNSCALED_TOE_HEIGHT * rig.size).clip(min=0)
    toe_targets[..., 1] += (swing_scale - 1) * scaled_heights

    orientations = _scale_swing(rig, motion, contacts, swing_scale)
    warped = rig.create_motion(orientations, hip_centre + hip_offset, FPS)
    rise_fraction = 1 + (RUN_RISE_FRACTION - 1) * run_weight
    warped = _solve_legs(rig, warped, toe_targets, motion, contacts, rise_fraction)
    return place_toes(rig, warped, toe_targets)


def _compute_travel_direction(rig: Rig, hip_centre: Array) -> Array:
    """Return the (T, 3) horizontal direction of travel, which fades to zero at a standstill."""
    velocity = np.gradient(hip_centre, axis=0) * [FPS, 0, FPS]
    velocity = gaussian_filter1d(velocity, STRIDE_SMOOTHING_FRAMES, axis=0, mode="nearest")
    speed = np.linalg.norm(velocity, axis=1, keepdims=True)
    return velocity / np.hypot(speed, MIN_TRAVEL_SPEED * rig.size)


def _hold_during_contacts(offsets: Array, is_planted: Array) -> Array:
    """Make (T, 3) `offsets` constant within each contact, and continuous at its ends."""
    if not is_planted.any():
        return offsets
    held_offsets = offsets.copy()
    for start, stop in find_runs(is_planted):
        held_offsets[start:stop] = offsets[start:stop].mean(0)
    frames = np.arange(len(offsets))
    corrections = [
        np.interp(frames, frames[is_planted], correction[is_planted])
        for correction in (held_offsets - offsets).T
    ]
    return offsets + np.stack(corrections, 1)


def _scale_swing(rig: Rig, motion: Motion, contacts: Array, swing_scale: float) -> Array:
    """Return world orientations whose swing is scaled about each second's mean orientation.

    The feet are scaled about their flat orientation instead.
    """
    facing = gaussian_filter1d(rig.compute_heading(motion), STRIDE_SMOOTHING_FRAMES, mode="nearest")
    facing_rotations = yaw_to_matrix(facing)[:, None]
    local = invert_rotation(facing_rotations) @ motion.world[0]
    neutral = uniform_filter1d(local, FPS + 1, axis=0, mode="mirror")
    for leg, is_planted in zip(rig.legs, contacts.T, strict=True):
        if is_planted.any():
            ankle_height = motion.positions[:, leg.end, 1]
            max_flat_height = np.percentile(ankle_height[is_planted], FLAT_FOOT_PERCENTILE)
            is_flat = is_planted & (ankle_height <= max_flat_height)
            foot_joints = list(rig.skeleton.get_subtree(leg.end))
            neutral[:, foot_joints] = local[is_flat][:, foot_joints].mean(0)
    scaled = neutral + swing_scale * (local - neutral)
    return facing_rotations @ from_axes(scaled[..., 0], scaled[..., 1])


def _solve_legs(
    rig: Rig,
    motion: Motion,
    toe_targets: Array,
    original: Motion,
    contacts: Array,
    rise_fraction: float,
) -> Motion:
    """Translate the feet to (T, 2, 3) `toe_targets`, and solve the knees and the hips' height."""
    hip, knee, ankle = (
        motion.positions[:, [leg.joints[index] for leg in rig.legs]] for index in range(3)
    )
    thigh = knee - hip
    shin = ankle - knee
    hip_to_ankle = ankle + (toe_targets - rig.get_toe_positions(motion)) - hip
    hip_lift = _compute_hip_lift(rig, hip_to_ankle, original, contacts, rise_fraction)
    hip_to_ankle[..., 1] -= hip_lift[:, None]

    thigh_length = np.linalg.norm(thigh, axis=-1, keepdims=True)
    shin_length = np.linalg.norm(shin, axis=-1, keepdims=True)
    max_reach = MAX_LEG_EXTENSION * (thigh_length + shin_length)
    hip_to_ankle *= np.minimum(1, max_reach / np.linalg.norm(hip_to_ankle, axis=-1)[..., None])
    pole = np.cross(_compute_knee_axes(rig, motion), hip_to_ankle)
    pole *= np.sign((pole * (thigh - shin)).sum(2, keepdims=True).sum(0))  # toward the knee's bend
    new_thigh = ik.solve_two_bone(hip_to_ankle, thigh_length, shin_length, pole)

    orientations = np.array(motion.world[0])
    _swing_leg_bones(rig, orientations, 0, thigh, new_thigh)
    _swing_leg_bones(rig, orientations, 1, shin, hip_to_ankle - new_thigh)
    hip_centre = rig.get_hip_centre(motion) + np.outer(hip_lift, [0, 1, 0])
    return rig.create_motion(orientations, hip_centre, FPS)


def _compute_knee_axes(rig: Rig, motion: Motion) -> Array:
    """Return the (T, 2, 3) world axes of the knees' hinges."""
    axes = [
        rotate(motion.world[0][:, leg.upper], rig.bone_frames[leg.upper, :, 2]) for leg in rig.legs
    ]
    return np.stack(axes, 1)


def _swing_leg_bones(
    rig: Rig, orientations: Array, bone_index: int, source: Array, target: Array
) -> None:
    """Rotate each thigh (`bone_index` 0) or shin (1) from `source` to `target`, in place.

    `source` and `target` are (T, 2, 3) bone vectors.
    """
    for leg_index, leg in enumerate(rig.legs):
        joints = rig.skeleton.get_joints_between(leg.joints[bone_index], leg.joints[bone_index + 1])
        axes = ik.rotate_by_swing(
            invert_rotation(orientations[:, joints]),
            source[:, leg_index, None, None],
            target[:, leg_index, None, None],
        )
        orientations[:, joints] = invert_rotation(axes)


def _compute_hip_lift(
    rig: Rig, hip_to_ankle: Array, original: Motion, contacts: Array, rise_fraction: float
) -> Array:
    """Return the hips' (T,) rise in metres that keeps planted legs as straight as in `original`.

    A rise is scaled by `rise_fraction`, and a drop is not.
    """
    is_supported = contacts.any(1)
    if not is_supported.any():
        return np.zeros(len(contacts))
    leg_ends = original.positions[:, [[leg.upper, leg.end] for leg in rig.legs]]
    leg_lengths = np.linalg.norm(leg_ends[:, :, 1] - leg_ends[:, :, 0], axis=-1)
    squared_ground_distances = np.square(hip_to_ankle[..., ::2]).sum(2)
    hip_heights = np.sqrt((leg_lengths**2 - squared_ground_distances).clip(min=0))
    lifts = np.where(contacts, hip_heights + hip_to_ankle[..., 1], np.inf).min(1)
    frames = np.arange(len(lifts))
    lifts = np.interp(frames, frames[is_supported], lifts[is_supported])
    lifts = np.minimum(lifts, rise_fraction * lifts)
    return gaussian_filter1d(lifts, HIP_SMOOTHING_FRAMES, mode="nearest")
