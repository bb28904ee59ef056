"""Restoration of the root translation and rotation of an in-place or treadmill clip.

A planted foot is at rest on the ground. Where stance feet slide, the ground is therefore moving
relative to the body, and the opposite root motion plants them again.
"""

import numpy as np
from scipy.linalg import solveh_banded
from scipy.ndimage import minimum_filter1d, uniform_filter1d

from mocap.geometry.rotations import Array, rotate, yaw_to_matrix
from mocap.importing.cleaning.changes import Change, ChangeKind
from mocap.importing.cleaning.robust_fitting import compute_robust_weight
from mocap.importing.cleaning.root_transform import RootTransform
from mocap.importing.cleaning.tracks import Repair, Tracks, compute_horizontal_extent
from mocap.motion import FPS

# Lengths and speeds are for an adult, and scale with the rig's size.
FLOOR_WINDOW_FRAMES = 21  # always includes a stance, and is too short for a floor's tilt to matter
STANCE_HEIGHT_SCALE = 0.025  # m above the floor at which a point's stance weight is 0.25
STANCE_VERTICAL_SPEED_SCALE = 0.2  # m/s upward or downward at which it is 0.25
STANCE_SLIDE_FRACTION = 0.1  # of its horizontal speed is added; keyed sprints only graze the floor
ANKLE_WEIGHT = 0.1  # relative to a toe; an ankle rolls over a planted foot and shortens the path
# In m/s, for successive iterations. Points whose residual exceeds the tolerance lose their weight,
# which excludes a swinging foot that passes just above the floor.
TRAVEL_TOLERANCES = (2.0, 1.0, 0.5, 0.3, 0.2, 0.1)
TURN_TOLERANCES = (1.0, 0.5, 0.3, 0.2, 0.1, 0.05)
TRAVEL_STIFFNESS = 0.15  # cost of a change in velocity, relative to a planted toe's weight of 1
INITIAL_STIFFNESS = 10 * TRAVEL_STIFFNESS  # so that the first estimate is near the solution
TURN_STIFFNESS = 0.01  # cost of a change in yaw rate, relative to the feet's inertia in m^2

MIN_DISPLACEMENT = 0.6  # leg lengths; swaying, boxing and treading water end nearer their start
MIN_PATH_EXTENT = 1.2  # leg lengths; they also stay within this range
MAX_HIP_DRIFT_FRACTION = 0.25  # of the ground's travel that the hips may have, as on a treadmill
MAX_STEADY_VARIATION = 0.3  # standard deviation of a steady velocity, over its mean
MIN_UPRIGHT_FRACTION = 0.75  # of the frames; in a fall or a roll, feet slide for other reasons
MAX_RESIDUAL_SLIDE_FRACTION = 0.7  # of the stance slide; more remains in a spin or a shuffle
MIN_TURN_ANGLE = np.radians(40)  # rad; feet that only pivot mostly give a smaller estimate
MAX_HIP_TURN_FRACTION = 0.3  # of the ground's rotation that the hips may have
MIN_FOOT_LIFT = 0.015  # m that each foot rises in a turn that is stepped rather than skidded


def find_in_place_repair(tracks: Tracks) -> Repair | None:
    """Find the root motion that plants the feet of an in-place clip. Return None for any other."""
    if tracks.is_upright.mean() < MIN_UPRIGHT_FRACTION:
        return None
    candidates = (_find_travel_repair(tracks), _find_turn_repair(tracks))
    repairs = [repair for repair in candidates if repair]
    if not repairs:
        return None
    slides = [_measure_stance_slide(tracks.apply_transform(transform)) for transform, _ in repairs]
    if min(slides) > MAX_RESIDUAL_SLIDE_FRACTION * _measure_stance_slide(tracks):
        return None
    return repairs[int(np.argmin(slides))]


def _find_travel_repair(tracks: Tracks) -> Repair | None:
    velocity = _estimate_missing_velocity(tracks)
    path = _integrate_rates(velocity)
    leg_length = tracks.rig.leg_length
    path_extent = compute_horizontal_extent(path)
    is_displaced = np.linalg.norm(path[-1]) > MIN_DISPLACEMENT * leg_length
    if not (is_displaced or path_extent > MIN_PATH_EXTENT * leg_length):
        return None
    hip_path = tracks.centre[:, ::2]
    is_stationary = compute_horizontal_extent(hip_path) < MAX_HIP_DRIFT_FRACTION * path_extent
    if not (is_stationary or _is_on_treadmill(hip_path, velocity, path)):
        return None
    speed = np.linalg.norm(velocity, axis=1).mean()
    description = f"restored {speed:.2f} m/s of travel to an in-place clip"
    change = Change(ChangeKind.ROOT_MOTION_RESTORED, description)
    return RootTransform.from_ground_path(path), change


def _is_on_treadmill(hip_path: Array, missing_velocity: Array, missing_path: Array) -> bool:
    """Return whether the hips drift on ground that moves steadily.

    A clip from which only the mean velocity was subtracted is equivalent.
    """
    deviation = np.linalg.norm(missing_velocity.std(0))
    is_steady = deviation < MAX_STEADY_VARIATION * np.linalg.norm(missing_velocity.mean(0))
    # Hips that are displaced further than the ground belong to a runner whose toes slide a little.
    drifts_less = np.linalg.norm(hip_path[-1] - hip_path[0]) < np.linalg.norm(missing_path[-1])
    restored_extent = compute_horizontal_extent(hip_path + missing_path)
    return bool(is_steady and drifts_less and restored_extent > compute_horizontal_extent(hip_path))


def _find_turn_repair(tracks: Tracks) -> Repair | None:
    """Find the rotation that was removed from a stepped turn without travel.

    In a walk, the single planted foot pivots too freely to determine a turn.
    """
    rig = tracks.rig
    is_stationary = compute_horizontal_extent(tracks.centre) < MIN_DISPLACEMENT * rig.leg_length
    lifts_feet = np.ptp(tracks.toes[..., 1], axis=0).min() > MIN_FOOT_LIFT * rig.size
    if not (is_stationary and lifts_feet and tracks.is_on_feet.all()):
        return None
    yaws = _estimate_missing_yaw(tracks)
    turn_angle = abs(yaws[-1])
    if turn_angle < MIN_TURN_ANGLE or np.ptp(tracks.heading) > MAX_HIP_TURN_FRACTION * turn_angle:
        return None
    pivots = tracks.centre * [1, 0, 1]
    pivot_offsets = pivots - rotate(yaw_to_matrix(yaws), pivots)
    turn = RootTransform.from_ground_path(pivot_offsets[:, ::2], yaws)
    path = _integrate_rates(_estimate_missing_velocity(tracks.apply_transform(turn)))
    if compute_horizontal_extent(path) > MIN_PATH_EXTENT * rig.leg_length:
        return None
    description = f"restored a turn of {np.degrees(yaws[-1]):+.0f} degrees to an in-place clip"
    change = Change(ChangeKind.ROOT_MOTION_RESTORED, description)
    return turn.compose(RootTransform.from_ground_path(path)), change


def _estimate_missing_velocity(tracks: Tracks) -> Array:
    """Return the (T - 1, 2) root velocity in m/s that cancels the slide of the stance feet.

    It is interpolated linearly during flight, and is zero while the body is not upright.
    """
    _, velocities = _compute_foot_kinematics(tracks)
    stance = compute_stance_weights(tracks) * np.repeat([1, ANKLE_WEIGHT], len(tracks.rig.legs))
    root_velocity = _solve_smooth_mean(-velocities, stance, INITIAL_STIFFNESS)
    for tolerance in TRAVEL_TOLERANCES:
        residuals = velocities + root_velocity[:, None]
        weights = stance * _compute_inlier_weights(residuals, tolerance, tracks.rig.size)
        root_velocity = _solve_smooth_mean(-velocities, weights, TRAVEL_STIFFNESS)
    return root_velocity * tracks.is_upright[1:, None]


def _estimate_missing_yaw(tracks: Tracks) -> Array:
    """Return the (T,) yaw that cancels the rotation of the planted points about their centroid."""
    size = tracks.rig.size
    positions, velocities = _compute_foot_kinematics(tracks)
    stance = compute_stance_weights(tracks)
    weights = stance
    for tolerance in TURN_TOLERANCES:
        offsets = _subtract_weighted_mean(positions, weights)
        relative_velocities = _subtract_weighted_mean(velocities, weights)
        tangents = offsets[..., ::-1] * [1, -1]  # each point's velocity at 1 rad/s
        squared_radii = (offsets**2).sum(-1)
        point_rates = -(tangents * relative_velocities).sum(-1) / (squared_radii + 1e-12)
        inertia = weights * squared_radii / size**2
        yaw_rate = _solve_smooth_mean(point_rates[..., None], inertia, TURN_STIFFNESS)
        residuals = relative_velocities + yaw_rate[:, None] * tangents
        weights = stance * _compute_inlier_weights(residuals, tolerance, size)
    return _integrate_rates(yaw_rate)[:, 0]


def _measure_stance_slide(tracks: Tracks) -> float:
    """Return the mean weighted horizontal speed of each frame's most probable stance toe."""
    leg_count = len(tracks.rig.legs)
    _, velocities = _compute_foot_kinematics(tracks)
    speeds = np.linalg.norm(velocities[:, :leg_count], axis=-1)
    stance = compute_stance_weights(tracks)[:, :leg_count]
    is_most_probable = stance == stance.max(1, keepdims=True)
    return float((speeds * stance)[is_most_probable].mean())


def _compute_foot_kinematics(tracks: Tracks) -> tuple[Array, Array]:
    """Return the (T - 1, 2 * legs, 2) horizontal positions and velocities of toes, then ankles."""
    points = np.concatenate([tracks.toes, tracks.ankles], axis=1)[..., ::2]
    return (points[1:] + points[:-1]) / 2, np.diff(points, axis=0) * FPS


def compute_stance_weights(tracks: Tracks) -> Array:
    """Return the (T - 1, 2 * legs) likelihood, 0 to 1, that each toe and then ankle is planted."""
    toe_weights = _compute_point_weights(tracks.toes, tracks.rig.size)
    ankle_weights = _compute_point_weights(tracks.ankles, tracks.rig.size)
    return np.concatenate([toe_weights, ankle_weights], axis=1) * tracks.is_upright[1:, None]


def _compute_point_weights(points: Array, rig_size: float) -> Array:
    """Return (T - 1, legs) stance weights from the height and vertical speed of `points`."""
    heights = (points[1:, :, 1] + points[:-1, :, 1]) / 2
    floor_heights = minimum_filter1d(heights.min(1), FLOOR_WINDOW_FRAMES)
    floor_heights = uniform_filter1d(floor_heights, FLOOR_WINDOW_FRAMES)
    clearances = (heights - floor_heights[:, None]).clip(min=0)
    height_ratios = clearances / (STANCE_HEIGHT_SCALE * rig_size)
    velocities = np.diff(points, axis=0) * FPS
    slides = np.linalg.norm(velocities[..., ::2], axis=-1)
    speed_scales = STANCE_VERTICAL_SPEED_SCALE * rig_size**0.5 + STANCE_SLIDE_FRACTION * slides
    return compute_robust_weight(np.hypot(height_ratios, velocities[..., 1] / speed_scales))


def _compute_inlier_weights(residuals: Array, tolerance: float, rig_size: float) -> Array:
    return compute_robust_weight(np.linalg.norm(residuals, axis=-1) / (tolerance * rig_size**0.5))


def _solve_smooth_mean(values: Array, weights: Array, stiffness: float) -> Array:
    """Return the (T, D) means of (T, N, D) `values` with (T, N) `weights`, smoothed over time.

    This is least squares with a cost of `stiffness` on the change between frames, so frames with
    no weight are interpolated.
    """
    off_diagonal = np.full(len(values), -stiffness)
    diagonal = weights.sum(1) + 2 * stiffness + 1e-9
    diagonal[[0, -1]] -= stiffness
    return solveh_banded([off_diagonal, diagonal], (weights[..., None] * values).sum(1))


def _subtract_weighted_mean(values: Array, weights: Array) -> Array:
    normalized_weights = weights / (weights.sum(1, keepdims=True) + 1e-12)
    return values - (normalized_weights[..., None] * values).sum(1, keepdims=True)


def _integrate_rates(rates: Array) -> Array:
    """Integrate (T - 1, D) per-second `rates` to (T, D) values that start at 0."""
    return np.cumsum(np.insert(rates, 0, 0, axis=0), axis=0) / FPS
