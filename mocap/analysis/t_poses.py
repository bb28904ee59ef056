"""Detection and removal of calibration T-poses, which are not part of an actor's motion."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import maximum_filter1d

from mocap.analysis.coverage import MAX_STANDING_SPEED, compute_root_velocity
from mocap.analysis.runs import find_runs
from mocap.geometry.rotations import Array, to_unit_vectors
from mocap.motion import FPS, Motion
from mocap.rigging.rig import Rig

MIN_SPREAD_COSINE = np.cos(np.radians(25))  # between a spread arm and the shoulder axis
T_POSE_TRANSITION_FRAMES = FPS  # on each side of a T-pose, in which the arms are raised or lowered
MAX_SPREAD_TRAVEL_FRACTION = 0.25  # of the moving frames; with more, spread arms are the style
MIN_SEGMENT_FRAMES = 4  # a shorter segment between T-poses is discarded


def detect_spread_arms(rig: Rig, motion: Motion) -> Array:
    """Return (T,) flags of the frames in which both arms point straight out to the sides."""
    if len(rig.anatomy.arms) != 2:
        return np.zeros(len(motion), bool)
    left_arm, right_arm = rig.anatomy.arms
    positions = motion.positions
    leftward = to_unit_vectors(positions[:, left_arm.upper] - positions[:, right_arm.upper])
    left_direction = to_unit_vectors(positions[:, left_arm.end] - positions[:, left_arm.upper])
    right_direction = to_unit_vectors(positions[:, right_arm.end] - positions[:, right_arm.upper])
    left_cosine = (left_direction * leftward).sum(1)
    right_cosine = -(right_direction * leftward).sum(1)
    return (left_cosine > MIN_SPREAD_COSINE) & (right_cosine > MIN_SPREAD_COSINE)


def remove_t_poses(rig: Rig, motions: Sequence[Motion]) -> list[Motion]:
    """Return the segments of `motions` between T-poses.

    T-poses are often the only standing in a data set, and would become its character's idle.
    `motions` are returned whole if the actor travels with spread arms, or if nothing would remain.
    """
    spread_masks = [detect_spread_arms(rig, motion) for motion in motions]
    travel_masks = [_detect_travel(rig, motion) for motion in motions]
    spread_in_travel = np.concatenate(spread_masks)[np.concatenate(travel_masks)]
    if spread_in_travel.sum() > MAX_SPREAD_TRAVEL_FRACTION * len(spread_in_travel):
        return list(motions)
    segments = []
    for motion, is_spread, is_moving in zip(motions, spread_masks, travel_masks, strict=True):
        is_t_pose = maximum_filter1d(is_spread & ~is_moving, 2 * T_POSE_TRANSITION_FRAMES + 1)
        if not is_t_pose.any():
            segments.append(motion)
            continue
        for start, stop in find_runs(~is_t_pose):
            if stop - start >= MIN_SEGMENT_FRAMES:
                segments.append(motion[start:stop])
    return segments or list(motions)


def _detect_travel(rig: Rig, motion: Motion) -> Array:
    speed = compute_root_velocity(rig.get_hip_centre(motion), rig.compute_heading(motion))[:, 0]
    return speed > MAX_STANDING_SPEED * rig.size
