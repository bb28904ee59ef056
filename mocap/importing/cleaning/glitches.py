"""Segmentation of a take at glitches, without its leading T-pose and its frozen segments."""

from functools import partial
from itertools import pairwise

import numpy as np

from mocap.errors import require
from mocap.geometry.rotations import Array
from mocap.importing.cleaning.changes import Change, ChangeKind
from mocap.importing.cleaning.held_frames import (
    MAX_HOLD_SECONDS,
    MAX_REPEAT_DISTANCE,
    HeldFrames,
    find_held_frames,
)
from mocap.importing.cleaning.lazy_motion import LazyMotion
from mocap.motion import Motion
from mocap.rigging.rig import Rig

# Lengths and speeds are for an adult, and scale with the rig's size.
# A step is a joint's displacement from one frame to the next.
MIN_CLIP_SECONDS = 0.4  # shorter segments are dropped
MIN_CLIP_FRAMES = 3  # the same limit at very low frame rates
MEDIAN_RADIUS = 2  # steps on each side, whose median is the expected step
MAX_NOISE_DISTANCE = 0.04  # m by which noise may move a joint at any frame rate
MAX_SPEED_CHANGE = 5.0  # m/s that a kick or a punch can gain or lose within a frame
REFERENCE_FPS = 24  # at lower rates a frame is long enough for a larger change of speed
LIMB_STEP_MULTIPLE = 1.5  # times the fastest limb's step; keyed sprints reverse that abruptly
NOISE_MULTIPLE = 2.5  # times the median change of step; a noisy take exceeds its median by less
MIN_NOISE_STEPS = 45  # in a shorter take, one keyed kick can set that median
TRAVEL_SPEED_PERCENTILE = 75  # of the root's speeds, which ignores isolated teleports
MAX_TRAVEL_SPEED = 10.0  # m/s at that percentile; a faster root is in the wrong unit
MIN_T_POSE_SPREAD = 0.93  # distance between the wrists, as a fraction of its maximum
MAX_LOWERED_SPREAD = 0.7  # the fraction at which a T-pose has ended
MAX_T_POSE_SWAY = 0.15  # m that the hips may move during a T-pose
MAX_LISTED_GLITCHES = 12  # frame numbers in the description of the change


def find_usable_segments(
    rig: Rig, take: LazyMotion
) -> tuple[list[slice], HeldFrames | None, list[Change]]:
    """Return the usable frame ranges of `take`, its held frames if any, and what was dropped.

    `take` is in metres with Y up, at its own frame rate. Raises InputError if none is usable.
    """
    min_frame_count = max(MIN_CLIP_FRAMES, MIN_CLIP_SECONDS * take.fps)
    require(
        len(take) >= min_frame_count,
        f"lasts {len(take) / take.fps:.2f} s; a clip needs {MIN_CLIP_SECONDS} s",
    )
    distances, is_glitch, arm_spread, centre = take.compute_per_frame(
        partial(_measure_frames, rig), MEDIAN_RADIUS + 1
    )
    is_new_pose = distances > MAX_REPEAT_DISTANCE
    require(is_new_pose.any(), "nothing moves: every frame is the same pose")
    if held := find_held_frames(distances, take.fps, rig.size):
        margin = (MEDIAN_RADIUS + 1) * int(np.diff(held.keys).max())
        (is_glitch,) = take.compute_per_frame(partial(_detect_glitches_between_keys, rig), margin)

    t_pose_frames = _count_t_pose_frames(rig, arm_spread, centre)
    glitch_frames = [frame for frame in np.flatnonzero(is_glitch).tolist() if frame > t_pose_frames]
    segments = [
        slice(start, stop)
        for start, stop in pairwise([t_pose_frames, *glitch_frames, len(take)])
        if stop - start >= min_frame_count and is_new_pose[start + 1 : stop].any()
    ]
    if held:  # interpolation ends at the last key
        segments = [
            frames
            for frames in segments
            if held.slice_frames(frames).keys[-1] + 1 >= min_frame_count
        ]
    require(segments, f"no stretch of {MIN_CLIP_SECONDS} s is free of glitches and T-poses")
    kept_count = sum(frames.stop - frames.start for frames in segments)
    dropped_count = len(take) - t_pose_frames - kept_count
    return segments, held, _describe_changes(t_pose_frames, glitch_frames, dropped_count)


def _measure_frames(rig: Rig, motion: Motion) -> tuple[Array, ...]:
    """Return each frame's largest joint step, glitch flag, arm spread and hip centre."""
    steps = np.diff(motion.positions[:, rig.body], axis=0)
    distances = np.insert(np.abs(steps).max((1, 2)), 0, 0)
    is_glitch = np.insert(_detect_glitches(rig, steps, motion.fps), 0, False)
    return distances, is_glitch, _compute_arm_spread(rig, motion), rig.get_hip_centre(motion)


def _detect_glitches_between_keys(rig: Rig, motion: Motion) -> tuple[Array]:
    """Return (T,) glitch flags for a take with held frames, by comparing only its new poses."""
    steps = np.diff(motion.positions[:, rig.body], axis=0)
    keys = np.flatnonzero(np.abs(steps).max((1, 2)) > MAX_REPEAT_DISTANCE)
    is_glitch = np.zeros(len(motion), bool)
    if len(keys):
        intervals = np.diff(keys, prepend=-1).clip(max=MAX_HOLD_SECONDS * motion.fps)
        mean_interval = intervals.mean()
        # A step after a long hold is scaled down to the mean interval.
        scales = mean_interval / intervals.clip(min=mean_interval)
        key_steps = steps[keys] * scales[:, None, None]
        is_glitch[keys + 1] = _detect_glitches(rig, key_steps, motion.fps / mean_interval)
    return (is_glitch,)


def _detect_glitches(rig: Rig, steps: Array, fps: float) -> Array:
    """Flag the body's (T, J, 3) `steps` that are too abrupt for motion or for its noise."""
    root_steps = steps[:, rig.body.index(rig.anatomy.hips), None]
    root_distance = np.percentile(np.linalg.norm(root_steps, axis=-1), TRAVEL_SPEED_PERCENTILE)
    root_speed = root_distance * fps / rig.size**0.5
    if root_speed > MAX_TRAVEL_SPEED:
        steps = steps - root_steps * (1 - MAX_TRAVEL_SPEED / root_speed)
    speed_change = MAX_SPEED_CHANGE * (rig.size * max(1, REFERENCE_FPS / fps)) ** 0.5
    return _detect_outlier_steps(steps, MAX_NOISE_DISTANCE * rig.size + speed_change / fps)


def _detect_outlier_steps(steps: Array, min_threshold: float) -> Array:
    """Flag the (T, J, 3) `steps` that deviate from the median of their neighbours.

    The threshold is `min_threshold` metres, or more in noisy or fast motion.
    """
    padded = np.pad(steps, ((MEDIAN_RADIUS, MEDIAN_RADIUS), (0, 0), (0, 0)), mode="reflect")
    step_changes = np.abs(np.diff(padded[1:-1], axis=0)).max((1, 2))
    threshold = min_threshold
    if len(steps) >= MIN_NOISE_STEPS:
        threshold = max(threshold, NOISE_MULTIPLE * np.median(step_changes))
    # Medians are slow, so they are computed only on either side of an abrupt change.
    is_abrupt = step_changes > threshold / 2
    candidates = np.flatnonzero(is_abrupt[:-1] | is_abrupt[1:])
    windows = padded[candidates[:, None] + np.arange(2 * MEDIAN_RADIUS + 1)]
    deviations = np.linalg.norm(steps[candidates] - np.median(windows, axis=1), axis=-1)
    limb_steps = np.linalg.norm(windows - windows.mean(2, keepdims=True), axis=-1).max(2)
    thresholds = np.maximum(threshold, LIMB_STEP_MULTIPLE * np.median(limb_steps, axis=1))
    is_outlier = np.zeros(len(steps), bool)
    is_outlier[candidates] = deviations.max(1) > thresholds
    return is_outlier


def _compute_arm_spread(rig: Rig, motion: Motion) -> Array:
    """Return the (T,) distance between the wrists, as a fraction of its maximum."""
    if not rig.anatomy.arms:
        return np.zeros(len(motion))
    left, right = rig.anatomy.arms
    positions = motion.positions

    def compute_distance(first_joint: int, second_joint: int) -> Array:
        return np.linalg.norm(positions[:, first_joint] - positions[:, second_joint], axis=1)

    arm_length = compute_distance(left.upper, left.middle) + compute_distance(left.middle, left.end)
    arm_span = compute_distance(left.upper, right.upper) + 2 * arm_length
    return compute_distance(left.end, right.end) / arm_span


def _count_t_pose_frames(rig: Rig, arm_spread: Array, centre: Array) -> int:
    """Count the leading frames that stand with spread arms. Return 0 if all frames do."""
    is_stationary = np.linalg.norm(centre - centre[0], axis=1) < MAX_T_POSE_SWAY * rig.size
    is_t_pose = (arm_spread > MAX_LOWERED_SPREAD) & is_stationary
    return int(np.argmin(is_t_pose)) if arm_spread[0] > MIN_T_POSE_SPREAD else 0


def _describe_changes(
    t_pose_frames: int, glitch_frames: list[int], dropped_count: int
) -> list[Change]:
    changes = []
    if t_pose_frames:
        changes.append(Change(ChangeKind.TRIMMED, f"dropped a T-pose of {t_pose_frames} frames"))
    if glitch_frames:
        frame_list = ", ".join(map(str, glitch_frames[:MAX_LISTED_GLITCHES]))
        changes.append(Change(ChangeKind.SPLIT, f"split at glitches in frames {frame_list}"))
    if dropped_count:
        description = f"dropped {dropped_count} frames that were frozen or between glitches"
        changes.append(Change(ChangeKind.TRIMMED, description))
    return changes
