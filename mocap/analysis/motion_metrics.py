"""Quality metrics of motion, from forward kinematics alone. docs/quality.md defines each.

A metric is None if the motion has no frames to which it applies.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.spatial.distance import pdist

from mocap.analysis.coverage import MIN_RUNNING_SPEED
from mocap.analysis.gait import CENTIMETRES_PER_METRE
from mocap.analysis.runs import find_interior_runs
from mocap.geometry.rotations import UP, Array, to_unit_vectors, wrap_radians, yaw_to_matrix
from mocap.motion import FPS, Motion
from mocap.rigging.rig import Rig

Metrics = dict[str, float | None]

PERCENT = 100

COMMAND_HOLD_FRAMES = 5 * FPS  # duration of each command
SETTLING_FRAMES = 2 * FPS  # allowed for reaching a speed, and scored at the end of a command
FACING_TOLERANCE = np.radians(5)  # rad of error within which a turn is complete
VELOCITY_TOLERANCE = 0.3  # m/s of error within which the velocity has settled

MIN_WALKING_SPEED = 0.4  # m/s; at lower speeds, double support lasts long enough to hide sliding
SKATE_HEIGHT = 0.033  # m at which a moving toe no longer counts as skating, as in the paper
FLOOR_TOLERANCE = 0.03  # m between the lower toe and the floor
GROUND_RAY_HEIGHT = 0.5  # m above a toe at which the ray to the ground starts
POP_PERCENTILE = 99  # knee pops are rare, so a mean would hide them
LOCK_CORRECTION_PERCENTILE = 95  # large corrections are rare too
MIN_SWING_FRAMES = 3  # a shorter swing is jitter
CANDIDATE_POSE_COUNT = 16  # library poses to which each query's exact distance is computed
POSE_CHUNK_SIZE = 256  # poses per nearest-neighbour query, which bounds the memory
HEIGHT_TOLERANCE = 0.5  # fraction of the standing hip height, beyond which a rollout has diverged


class HeightSource(Protocol):
    """The interface of the ground that the metrics use."""

    def query_heights(self, points: Array) -> Array:
        """Return the (...) heights of the first surface below (..., 3) points."""


@dataclass(frozen=True)
class Trajectory:
    """The per-frame quantities of one motion that the metrics use."""

    centre: Array  # (T, 3) m, between the hip joints
    heading: Array  # (T,) rad
    toes: Array  # (T, legs, 3) m, with heights relative to the ground
    knee_angles: Array  # (T, legs) flexion in rad

    @staticmethod
    def from_motion(rig: Rig, motion: Motion, ground: HeightSource | None = None) -> Trajectory:
        """Extract the trajectory of `motion`. Without `ground`, the floor is at height 0."""
        leg_joints = motion.positions[:, [[leg.upper, leg.middle, leg.end] for leg in rig.legs]]
        thighs, shins = np.moveaxis(to_unit_vectors(np.diff(leg_joints, axis=2)), 2, 0)
        knees = np.arccos((thighs * shins).sum(-1).clip(-1, 1))
        toes = rig.get_toe_positions(motion)
        if ground:
            toes = toes - UP * ground.query_heights(toes + UP * GROUND_RAY_HEIGHT)[..., None]
        return Trajectory(rig.get_hip_centre(motion), rig.compute_heading(motion), toes, knees)

    @property
    def velocity(self) -> Array:
        """Return the (T - 1, 2) horizontal velocity of the hips in m/s."""
        return np.diff(self.centre[:, ::2], axis=0) * FPS

    @property
    def speed(self) -> Array:
        """Return the (T - 1,) horizontal speed of the hips in m/s."""
        return np.linalg.norm(self.velocity, axis=1)

    @property
    def toe_displacements(self) -> Array:
        """Return the (T - 1, legs) horizontal displacement of each toe in metres per frame."""
        return np.linalg.norm(np.diff(self.toes[..., ::2], axis=0), axis=-1)


def compute_mean(arrays: Sequence[Array], scale: float = 1.0) -> float | None:
    """Return `scale` times the mean of all elements of `arrays`, or None if there are none."""
    values = np.concatenate([np.zeros(0), *(np.ravel(array) for array in arrays)])
    return float(values.mean() * scale) if len(values) else None


def compute_foot_metrics(trajectories: Sequence[Trajectory]) -> Metrics:
    """Return the metrics of foot sliding, floor contact and leg smoothness.

    `planted_foot_speed` is in cm/s, `foot_skate` in cm per frame, `off_floor` in percent of the
    frames, `hip_shake` in m/s^2 and `knee_pop` in degrees per frame squared.
    """
    planted_slides = []
    skate_distances = []
    off_floor_flags = []
    hip_accelerations = []
    knee_accelerations = []
    for trajectory in trajectories:
        speed = trajectory.speed
        slides = trajectory.toe_displacements
        heights = trajectory.toes[..., 1]
        is_walking = (speed >= MIN_WALKING_SPEED) & (speed <= MIN_RUNNING_SPEED)
        planted_slides.append(slides.min(1)[is_walking])
        skate_distances.append(slides * _compute_skate_weights(heights))
        is_off_floor = np.abs(heights[1:].min(1)) > FLOOR_TOLERANCE
        off_floor_flags.append(is_off_floor[speed < MIN_RUNNING_SPEED])
        hip_acceleration = np.linalg.norm(np.diff(trajectory.centre, 2, axis=0), axis=1)
        hip_accelerations.append(hip_acceleration[is_walking[1:]])
        knee_acceleration = np.abs(np.diff(trajectory.knee_angles, 2, axis=0))
        knee_accelerations.append(knee_acceleration[is_walking[1:]].ravel())
    return {
        "planted_foot_speed": compute_mean(planted_slides, CENTIMETRES_PER_METRE * FPS),
        "foot_skate": compute_mean(skate_distances, CENTIMETRES_PER_METRE),
        "off_floor": compute_mean(off_floor_flags, PERCENT),
        "hip_shake": compute_mean(hip_accelerations, FPS**2),
        "knee_pop": _compute_knee_pop(np.concatenate(knee_accelerations)),
    }


def _compute_skate_weights(toe_heights: Array) -> Array:
    """Return (T - 1, legs) weights that fall from 1 on the floor to 0 at `SKATE_HEIGHT`."""
    heights = np.maximum(toe_heights[1:], toe_heights[:-1])
    return 2 - 2 ** np.clip(heights / SKATE_HEIGHT, 0, 1)


def _compute_knee_pop(knee_accelerations: Array) -> float | None:
    if not len(knee_accelerations):
        return None
    return float(np.degrees(np.percentile(knee_accelerations, POP_PERCENTILE)))


def compute_lock_correction(locked: Sequence[Trajectory], unlocked: Sequence[Trajectory]) -> float:
    """Return the 95th percentile of the distance in cm by which the foot lock moves a toe."""
    distances = [
        np.linalg.norm(with_lock.toes - without_lock.toes, axis=-1)
        for with_lock, without_lock in zip(locked, unlocked, strict=True)
    ]
    correction = np.percentile(np.concatenate(distances), LOCK_CORRECTION_PERCENTILE)
    return float(correction * CENTIMETRES_PER_METRE)


def compute_steering_metrics(trajectories: Sequence[Trajectory], commands: Array) -> Metrics:
    """Return the response times in s, the velocity error in m/s and the facing error in degrees.

    `commands` is (trajectories, N, 3): heading, speed and facing, each held for
    `COMMAND_HOLD_FRAMES`.
    """
    turn_seconds = []
    left_turn_flags = []
    settling_frame_counts = []
    velocity_errors = []
    facing_errors = []
    for trajectory, trajectory_commands in zip(trajectories, commands, strict=True):
        velocity = trajectory.velocity
        for index, (heading, speed, facing) in enumerate(trajectory_commands):
            start = index * COMMAND_HOLD_FRAMES
            stop = start + COMMAND_HOLD_FRAMES
            facing_error = wrap_radians(facing - trajectory.heading[start : stop + 1])
            turn_seconds.append(_count_turn_frames(facing_error) / FPS)
            left_turn_flags.append(facing_error[0] > 0)
            facing_errors.append(np.abs(facing_error[-SETTLING_FRAMES:]).mean())
            target_velocity = speed * np.array([np.sin(heading), np.cos(heading)])
            settling_frame_counts.append(_count_settling_frames(velocity[:stop], target_velocity))
            final_velocity = velocity[stop - SETTLING_FRAMES : stop].mean(0)
            velocity_errors.append(np.linalg.norm(final_velocity - target_velocity))
    turn_times = np.array(turn_seconds)
    is_left_turn = np.array(left_turn_flags)
    return {
        "turn_time": compute_mean([turn_times]),
        "turn_time_left": compute_mean([turn_times[is_left_turn]]),
        "turn_time_right": compute_mean([turn_times[~is_left_turn]]),
        "settle_time": compute_mean([np.array(settling_frame_counts)], 1 / FPS),
        "velocity_error": compute_mean([np.array(velocity_errors)]),
        "facing_error": compute_mean([np.degrees(facing_errors)]),
    }


def _count_turn_frames(facing_errors: Array) -> int:
    aligned_frames = np.flatnonzero(np.abs(facing_errors) <= FACING_TOLERANCE)
    return int(aligned_frames[0]) if len(aligned_frames) else COMMAND_HOLD_FRAMES


def _count_settling_frames(velocity: Array, target_velocity: Array) -> int:
    """Count the frames of the last command until the velocity stays within tolerance.

    `velocity` is (T, 2), ends with that command, and is averaged over a centred second.
    """
    average = uniform_filter1d(velocity[-COMMAND_HOLD_FRAMES - FPS :], FPS, axis=0, mode="nearest")
    # The windows of the last half second would extend into the next command.
    average = average[-COMMAND_HOLD_FRAMES : -FPS // 2]
    is_unsettled = np.linalg.norm(average - target_velocity, axis=1) > VELOCITY_TOLERANCE
    if is_unsettled[-1]:
        return COMMAND_HOLD_FRAMES
    return int(np.flatnonzero(is_unsettled).max(initial=-1)) + 1


def compute_gait_asymmetry(trajectories: Sequence[Trajectory]) -> float | None:
    """Return the largest left-right difference in step time, stance time or peak toe height.

    The result is in percent. Each of `trajectories` must be steady, straight travel. They are
    measured separately, so that opposite limps do not cancel.
    """
    differences = []
    for trajectory in trajectories:
        left_swings = _find_swings(trajectory, 0)
        right_swings = _find_swings(trajectory, 1)
        if min(len(left_swings), len(right_swings)) < 2:
            continue
        left = _measure_stride(left_swings, right_swings, trajectory.toes[:, 0, 1])
        right = _measure_stride(right_swings, left_swings, trajectory.toes[:, 1, 1])
        differences.append(np.abs(right - left) / np.maximum((left + right) / 2, 1e-9))
    return float(np.mean(differences, axis=0).max() * PERCENT) if differences else None


def _find_swings(trajectory: Trajectory, leg_index: int) -> Array:
    """Return (N, 2) lift-off and landing frames. A swinging toe exceeds half the hips' speed."""
    is_swinging = trajectory.toe_displacements[:, leg_index] > trajectory.speed.mean() / FPS / 2
    runs = find_interior_runs(is_swinging)
    return np.array([(start, stop) for start, stop in runs if stop - start >= MIN_SWING_FRAMES])


def _measure_stride(swings: Array, other_swings: Array, toe_heights: Array) -> Array:
    """Return one leg's mean step time and stance time in frames, and its mean peak toe height.

    A step lasts from the other leg's landing to this leg's.
    """
    lift_offs, landings = swings.T
    other_landings = other_swings[:, 1]
    step_times = [
        landing - other_landings[other_landings < landing].max()
        for landing in landings
        if (other_landings < landing).any()
    ]
    stance_times = lift_offs[1:] - landings[:-1]
    peak_heights = [toe_heights[lift_off : landing + 1].max() for lift_off, landing in swings]
    return np.array([np.mean(step_times or [0]), np.mean(stance_times), np.mean(peak_heights)])


def compute_root_relative_poses(rig: Rig, motion: Motion) -> Array:
    """Return (T, body joints, 3) joint positions in the root's coordinate frame."""
    origins = rig.get_hip_centre(motion) * [1, 0, 1]
    offsets = motion.positions[:, rig.body] - origins[:, None]
    return (offsets @ yaw_to_matrix(rig.compute_heading(motion))).astype("f4")


def compute_pose_distance(poses: Array, library: Array) -> float:
    """Return the mean joint distance in cm from `poses` to their nearest poses in `library`.

    Both are (N, joints, 3).
    """
    flat_library = library.reshape(len(library), -1)
    library_norms = (flat_library**2).sum(1)
    candidate_count = min(CANDIDATE_POSE_COUNT, len(library))
    min_distances = []
    for chunk in np.array_split(poses, math.ceil(len(poses) / POSE_CHUNK_SIZE)):
        # The squared distance takes one matrix product, so it selects the candidates.
        scores = library_norms - 2 * chunk.reshape(len(chunk), -1) @ flat_library.T
        candidates = np.argpartition(scores, candidate_count - 1, axis=1)[:, :candidate_count]
        distances = np.linalg.norm(library[candidates] - chunk[:, None], axis=-1).mean(-1)
        min_distances.append(distances.min(1))
    return float(np.concatenate(min_distances).mean() * CENTIMETRES_PER_METRE)


def find_diverged_rollouts(hip_heights: Array, standing_height: float) -> Array:
    """Flag the rows of (rollouts, T) `hip_heights` that are non-finite or out of tolerance."""
    # The comparison is negated so that NaN counts as diverged.
    return ~(np.abs(hip_heights / standing_height - 1).max(axis=1) < HEIGHT_TOLERANCE)


def compute_diversity(rollouts: Array) -> float:
    """Return the average pairwise distance (APD) in cm of (rollouts, T, joints, 3) poses."""
    point_sets = rollouts.reshape(len(rollouts), -1, 3).swapaxes(0, 1)
    return float(np.mean([pdist(points).mean() for points in point_sets]) * CENTIMETRES_PER_METRE)


def compute_prediction_errors(rollouts: Array, reference: Array) -> tuple[float, float]:
    """Return the average and final displacement errors (ADE, FDE) of the best rollout, in cm.

    `rollouts` is (rollouts, T or more, joints, 3), and `reference` is (T, joints, 3).
    """
    distances = np.linalg.norm(rollouts[:, : len(reference)] - reference, axis=-1)
    errors = distances.mean(-1) * CENTIMETRES_PER_METRE
    best_errors = errors[errors.mean(1).argmin()]
    return float(best_errors.mean()), float(best_errors[-1])
