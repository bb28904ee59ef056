"""Metrics of how natural a gait is, each computed over half a second or more.

docs/quality.md defines them. They apply equally to mocap and to generated motion.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from mocap.analysis.contacts import compute_velocities, label_contacts
from mocap.analysis.coverage import MAX_STANDING_SPEED, compute_steady_velocity
from mocap.analysis.runs import find_runs
from mocap.geometry.rotations import Array, to_unit_vectors, yaw_to_matrix
from mocap.motion import FPS, Motion
from mocap.rigging.rig import Rig

CENTIMETRES_PER_METRE = 100

SWING_SPEED_MARGIN = 0.5  # of the hips' speed, by which the swinging toe is faster than the other
MIN_STEP_COUNT = 3  # changes of the swinging leg that delimit one stride

# Fractions of the body's mass, rounded from the standard anthropometric tables.
LEG_MASS_FRACTIONS = (0.10, 0.06)  # thigh, lower leg
ARM_MASS_FRACTIONS = (0.03, 0.02)  # upper arm, forearm
HEAD_MASS_FRACTION = 0.08

ENVELOPE_PERCENTILE = 99.9  # excludes isolated spikes
VELOCITY_SMOOTHING_FRAMES = 9  # 0.3 s
YAW_SMOOTHING_FRAMES = 5  # 0.17 s

MIN_STANDING_FRAMES = FPS  # a shorter stop is not a standing segment
MAX_STANDING_TOE_SPEED = 0.1  # m/s, for an adult
STANDING_FILTER_FRAMES = 5  # window in which every frame must be still

WINDOW_FRAMES = FPS // 2 + 1  # spans half a second
WINDOW_POSE_STRIDE = 3  # frames between the poses of a window that are compared
QUERY_CHUNK_SIZE = 512  # windows per nearest-neighbour query, which bounds the memory


class Gait(NamedTuple):
    """One value for each frame of steady travel. NaN where a motion is too short to measure."""

    speed: Array  # m/s
    bearing: Array  # rad from the facing direction, 0 to pi
    cadence: Array  # steps/min
    balance: Array  # cm, from `compute_balance`

    @staticmethod
    def from_motions(rig: Rig, motions: Sequence[Motion]) -> Gait:
        """Measure and concatenate the frames of steady travel in `motions`."""
        tables = [np.zeros((0, len(Gait._fields)))]
        for motion in motions:
            centre = rig.get_hip_centre(motion)
            speed, bearing, is_steady = compute_steady_velocity(centre, rig.compute_heading(motion))
            cadence = compute_cadence(rig.get_toe_positions(motion), speed)
            table = np.stack([speed, abs(bearing), cadence, compute_balance(rig, motion)], 1)
            tables.append(table[is_steady & (speed > MAX_STANDING_SPEED)])
        return Gait(*np.concatenate(tables).T)


def compute_cadence(toes: Array, speed: Array) -> Array:
    """Return the (T,) cadence in steps/min, from the times at which the swinging leg changes.

    `toes` is (T, legs, 3) positions, and `speed` the hips' (T,) speed in m/s. The result is NaN
    before the first change and after the last.
    """
    left_speed, right_speed = np.linalg.norm(compute_velocities(toes[:, :2, ::2]), axis=-1).T
    # Above 1 the left leg swings, and below -1 the right.
    swing = (left_speed - right_speed) / (SWING_SPEED_MARGIN * speed.clip(min=MAX_STANDING_SPEED))
    swing_frames = np.flatnonzero(np.abs(swing) > 1)
    sides = np.sign(swing[swing_frames])
    step_frames = swing_frames[1:][sides[1:] != sides[:-1]]
    if len(step_frames) < MIN_STEP_COUNT:
        return np.full(len(toes), np.nan)
    # Interpolate each threshold crossing to a fraction of a frame.
    after = swing[step_frames]
    before = swing[step_frames - 1]
    step_times = step_frames - (after - np.sign(after)) / (after - before)
    # A stride is two steps, so a limp does not make the cadence oscillate.
    stride_durations = step_times[2:] - step_times[:-2]
    cadence = np.interp(np.arange(len(toes)), step_times[1:-1], 2 * 60 * FPS / stride_durations)
    cadence[: step_frames[0]] = np.nan
    cadence[step_frames[-1] :] = np.nan
    return cadence


def compute_centre_of_mass(rig: Rig, motion: Motion) -> Array:
    """Return the (T, 3) centre of mass.

    The mass outside the limbs and the head is placed midway between the hips and the chest.
    """
    masses = np.zeros(len(rig.skeleton))
    limb_groups = ((rig.legs, LEG_MASS_FRACTIONS), (rig.anatomy.arms, ARM_MASS_FRACTIONS))
    for limbs, (upper_fraction, lower_fraction) in limb_groups:
        for limb in limbs:
            masses[list(limb.joints[:2])] += upper_fraction / 2
            masses[list(limb.joints[1:3])] += lower_fraction / 2
    masses[rig.anatomy.head] += HEAD_MASS_FRACTION
    trunk = (rig.get_hip_centre(motion) + motion.positions[:, rig.chest]) / 2
    return masses @ motion.positions + (1 - masses.sum()) * trunk


def compute_balance(rig: Rig, motion: Motion) -> Array:
    """Return the (T,) distance in cm of the centre of mass ahead of the planted toes.

    It is averaged over one second, and is NaN where that second has no contact.
    """
    mass_centre = compute_centre_of_mass(rig, motion)[:, ::2]
    contacts = label_contacts(rig, motion).astype(float)
    velocity = uniform_filter1d(compute_velocities(mass_centre), FPS, axis=0, mode="nearest")
    offsets = mass_centre[:, None] - rig.get_toe_positions(motion)[..., ::2]
    distances = (offsets * to_unit_vectors(velocity)[:, None]).sum(2)
    distance_sum = uniform_filter1d((distances * contacts).sum(1), FPS)
    contact_count = uniform_filter1d(contacts.sum(1), FPS)
    has_contact = contact_count > 0.5 / FPS  # one contact in the window gives 1 / FPS
    return CENTIMETRES_PER_METRE * distance_sum / np.where(has_contact, contact_count, np.nan)


def compute_acceleration_envelope(paths: Sequence[tuple[Array, Array]]) -> tuple[float, float]:
    """Return the `ENVELOPE_PERCENTILE` of the acceleration in m/s^2 and the yaw rate in rad/s.

    Each of `paths` is the (T, 3) hip positions and (T,) headings of one motion.
    """
    accelerations = []
    yaw_rates = []
    for centre, heading in paths:
        velocity = np.diff(centre[:, ::2], axis=0) * FPS
        velocity = uniform_filter1d(velocity, VELOCITY_SMOOTHING_FRAMES, axis=0, mode="nearest")
        accelerations.append(np.linalg.norm(np.diff(velocity, axis=0), axis=1) * FPS)
        yaw_steps = uniform_filter1d(np.diff(heading), YAW_SMOOTHING_FRAMES, mode="nearest")
        yaw_rates.append(yaw_steps * FPS)
    return _compute_envelope(accelerations), _compute_envelope(yaw_rates)


def _compute_envelope(series: Sequence[Array]) -> float:
    magnitudes = np.abs(np.concatenate([[0], *series]))
    return float(np.percentile(magnitudes, ENVELOPE_PERCENTILE))


def find_standing_segments(rig: Rig, motions: Sequence[Motion]) -> list[Motion]:
    """Return the segments of `motions` in which the hips and all toes are stationary."""
    segments = []
    for motion in motions:
        hip_speed = np.linalg.norm(compute_velocities(rig.get_hip_centre(motion)), axis=-1)
        toe_speeds = np.linalg.norm(compute_velocities(rig.get_toe_positions(motion)), axis=-1)
        speed_ratio = np.maximum(
            hip_speed / MAX_STANDING_SPEED, toe_speeds.max(1) / MAX_STANDING_TOE_SPEED
        )
        is_still = maximum_filter1d(speed_ratio, STANDING_FILTER_FRAMES) < rig.size
        for start, stop in find_runs(is_still):
            if stop - start >= MIN_STANDING_FRAMES:
                segments.append(motion[start:stop])
    return segments


def compute_idle_movement(rig: Rig, standing: Motion) -> float:
    """Return the mean distance in cm of the body's joints from their mean positions."""
    positions = standing.positions[:, rig.body]
    distances = np.linalg.norm(positions - positions.mean(0), axis=-1)
    return float(distances.mean() * CENTIMETRES_PER_METRE)


def compute_stance(rig: Rig, standing: Motion) -> Array:
    """Return the (T, 2) offset in cm from the right toe to the left: lateral, absolute forward."""
    world_offset = -np.diff(rig.get_toe_positions(standing)[:, :2], axis=1)
    offset = (world_offset @ yaw_to_matrix(rig.compute_heading(standing)))[:, 0]
    return np.stack([offset[:, 0], np.abs(offset[:, 2])], 1) * CENTIMETRES_PER_METRE


def extract_windows(rig: Rig, motion: Motion, stride: int = 1) -> Array:
    """Return (N, poses, body joints, 3) half-second windows that start `stride` frames apart.

    Each window's positions are relative to the root of its first frame.
    """
    starts = np.arange(0, len(motion) - WINDOW_FRAMES + 1, stride)
    frame_indices = starts[:, None] + np.arange(0, WINDOW_FRAMES, WINDOW_POSE_STRIDE)
    origins = rig.get_hip_centre(motion)[starts] * [1, 0, 1]
    rotations = yaw_to_matrix(rig.compute_heading(motion)[starts])
    positions = motion.positions[:, rig.body][frame_indices] - origins[:, None, None]
    return (positions @ rotations[:, None]).astype("f4")


def compute_window_distances(queries: Array, library: Array) -> Array:
    """Return the RMS joint distance in cm from each of `queries` to the nearest in `library`.

    Both are results of `extract_windows`.
    """
    point_count = library[0].size // 3
    # Without centring, float32 would lose the difference of two large squared norms.
    mean_window = library.mean(0)
    queries = (queries - mean_window).reshape(len(queries), -1)
    library = (library - mean_window).reshape(len(library), -1)
    library_norms = np.square(library).sum(1)
    squared_distances = [
        (library_norms - 2 * chunk @ library.T).min(1) + np.square(chunk).sum(1)
        for chunk in np.split(queries, range(QUERY_CHUNK_SIZE, len(queries), QUERY_CHUNK_SIZE))
    ]
    mean_squares = np.concatenate(squared_distances).clip(min=0) / point_count
    return CENTIMETRES_PER_METRE * np.sqrt(mean_squares)
