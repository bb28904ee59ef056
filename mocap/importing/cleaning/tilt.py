"""Estimation of the true vertical of a clip whose world is tilted, as by an uncalibrated camera.

Over a clip, the centre of mass is above the supporting feet, apart from the lean that its change
of velocity needs. That gives the direction of gravity. In a tilted world the floor is
perpendicular to it; on a ramp it is not.
"""

from dataclasses import replace

import numpy as np

from mocap.analysis.contacts import compute_velocities
from mocap.geometry.rotations import UP, Array, invert_rotation, to_unit_vectors
from mocap.importing.cleaning.changes import Change, ChangeKind
from mocap.importing.cleaning.in_place import find_in_place_repair
from mocap.importing.cleaning.robust_fitting import compute_robust_weight, fit_plane
from mocap.importing.cleaning.root_height import find_root_height_repair
from mocap.importing.cleaning.root_transform import RootTransform, compute_upright_rotation
from mocap.importing.cleaning.tempo import GRAVITY
from mocap.importing.cleaning.tracks import Repair, Tracks, compute_horizontal_extent
from mocap.motion import FPS

# Lengths and speeds are for an adult, and scale with the rig's size.
MIN_TILT_DEGREES = 3.5  # level takes that travel are measured at up to 3
MIN_STATIONARY_TILT_DEGREES = 6.0  # without travel, footholds do not confirm the estimate
IN_PLACE_ERROR_DEGREES = 2.0  # more per m/s, since a stance foot's path shows the floor poorly
MAX_TILT_DEGREES = 40.0  # near 45 degrees, another axis may be the vertical
MIN_SECONDS = 0.8  # about a stride; a body need not be balanced over less
MIN_STANDING_SECONDS = 2.0  # a keyed gesture may lean throughout a shorter clip
MIN_ON_FEET_FRACTION = 0.75  # of the frames; a crawling or seated body is not balanced on its feet
MIN_TRAVEL = 1.5  # leg lengths; footholds that are closer together do not show the floor's slope
MAX_BALANCE_ERROR_DEGREES = 9.0  # between the estimate of gravity and a level floor's normal
MAX_RAMP_EVIDENCE = 0.75  # gravity's angle from the floor's normal, over its angle from the Y axis
# The centre of pressure moves toward the toes with speed. These are the median forward leans of
# the mass centre over the middle of the foot in level takes.
LEAN_SPEEDS = (0.0, 1.2, 3.5, 5.0)  # m/s
LEAN_DEGREES = (-1.0, 0.2, 7.0, 10.5)
END_FRAMES = 3  # averaged for the first and last velocity
FULL_SUPPORT = 0.5  # summed weight of the foot points from which a frame counts in full
FLOOR_RIDGE = 0.03  # m^2; across a walk's narrow track, the estimate of gravity sets the slope
SLOWEST_PERCENTILE = 15  # of the toes' speeds, which count as planted even if all of them slide
MIN_SEGMENT_TILT = 0.4  # fraction of the tilt that both the trunk and the legs must show
MAX_BEND_DEGREES = 14.0  # between the trunk and the legs; a body that bends more may be leaning
MAX_SCATTER = 0.045  # m of deviation in the footholds' heights; more is not one floor
MAX_SCATTER_GAIN = 0.015  # m that a correction may add to it, as toes differ in height
MAX_CLEARANCE_GAIN = 0.008  # m by which a correction may raise the lower toe above the floor
SLOPE_ITERATION_COUNT = 5  # of the robust fit to the vertical speeds of planted toes
SLOPE_TOLERANCE = 0.05  # m/s of vertical speed above which a planted toe loses weight in that fit


def find_tilt_repair(tracks: Tracks) -> Repair | None:
    """Find the rotation that makes a biped's tilted world upright. Return None for other clips."""
    if len(tracks.rig.legs) != 2 or len(tracks) < MIN_SECONDS * FPS:
        return None
    has_travel = compute_horizontal_extent(tracks.centre) > MIN_TRAVEL * tracks.rig.leg_length
    up = _find_floor_normal(tracks) if has_travel else _find_up_without_travel(tracks)
    if up is None:
        return None
    tilt_degrees = _measure_degrees(up, UP)
    if not MIN_TILT_DEGREES < tilt_degrees < MAX_TILT_DEGREES:
        return None
    transform = _create_upright_transform(up, len(tracks))
    if tracks.apply_transform(transform).is_upright.mean() < MIN_ON_FEET_FRACTION:
        return None
    description = f"rotated a world that was tilted by {tilt_degrees:.0f} degrees"
    return transform, Change(ChangeKind.TILT_CORRECTED, description)


def _find_floor_normal(tracks: Tracks) -> Array | None:
    """Return the (3,) normal of a clip's floor, if gravity is nearer to it than to the Y axis."""
    size = tracks.rig.size
    gravity_axis = _estimate_gravity_axis(tracks)
    gravity_tilt = _measure_degrees(gravity_axis, UP)
    if gravity_tilt < MIN_TILT_DEGREES / 2:
        return None
    rotation = compute_upright_rotation(gravity_axis)
    slowest_speed = np.percentile(tracks.toe_speeds, SLOWEST_PERCENTILE)
    planted_toes = tracks.toes[tracks.toe_speeds <= tracks.contact_speed.clip(min=slowest_speed)]
    floor = fit_plane(planted_toes @ rotation.T, FLOOR_RIDGE * size**2)
    if floor.tilt_degrees > min(MAX_BALANCE_ERROR_DEGREES, MAX_RAMP_EVIDENCE * gravity_tilt):
        return None
    normal = to_unit_vectors(floor.normal) @ rotation
    max_scatter = min(MAX_SCATTER * size, planted_toes[:, 1].std() + MAX_SCATTER_GAIN * size)
    return normal if (planted_toes @ normal).std() < max_scatter else None


def _estimate_gravity_axis(tracks: Tracks) -> Array:
    """Return the (3,) unit vector opposite to gravity, independently of the file's axes."""
    axis = _compute_support_axis(tracks)
    lean = _estimate_expected_lean(tracks, axis)
    return to_unit_vectors(axis - (lean - axis * (lean @ axis)))


def _compute_support_axis(tracks: Tracks) -> Array:
    """Return the mean (3,) direction from the planted toes and ankles to the centre of mass."""
    points = np.concatenate([tracks.toes, tracks.ankles], axis=1)
    lateral_velocities = np.cross(compute_velocities(points), _compute_body_axis(tracks))
    slides = np.linalg.norm(lateral_velocities, axis=-1)
    weights = compute_robust_weight(slides / tracks.contact_speed)
    support = weights.sum(1, keepdims=True)
    weights *= np.minimum(support, FULL_SUPPORT) / support
    return to_unit_vectors(np.einsum("tp,tpd->d", weights, tracks.mass_centre[:, None] - points))


def _estimate_expected_lean(tracks: Tracks, axis: Array) -> Array:
    """Return the (3,) mean lean in radians that the clip's acceleration and speed require."""
    velocity = compute_velocities(tracks.mass_centre)
    velocity_change = velocity[-END_FRAMES:].mean(0) - velocity[:END_FRAMES].mean(0)
    lean = velocity_change * FPS / (len(tracks) - END_FRAMES) / GRAVITY
    facing = to_unit_vectors(np.cross(tracks.left_hip - tracks.centre, axis))
    speeds = np.linalg.norm(velocity, axis=1) / tracks.rig.size**0.5
    lean += np.radians(np.interp(speeds, LEAN_SPEEDS, LEAN_DEGREES)) @ facing / len(tracks)
    return lean


def _find_up_without_travel(tracks: Tracks) -> Array | None:
    """Return the (3,) vertical of an in-place or standing clip, if it is clearly not the Y axis."""
    body_axis = _compute_body_axis(tracks)
    if _measure_degrees(body_axis, UP) < MIN_TILT_DEGREES:
        return None
    transform = _create_upright_transform(body_axis, len(tracks))
    upright = tracks.apply_transform(transform)
    inverse = replace(transform, rotations=invert_rotation(transform.rotations))
    if travelling := _restore_root_translation(upright):
        # This clip's floor is inferred, so it cannot confirm the estimate.
        up = _estimate_gravity_axis(travelling.apply_transform(inverse))
        return up if _measure_degrees(up, UP) > _compute_min_degrees(travelling) else None
    travelling = _restore_travel_on_slope(upright)
    normal = _find_floor_normal(travelling.apply_transform(inverse) if travelling else tracks)
    if normal is None or _measure_degrees(normal, UP) < _compute_min_degrees(travelling):
        return None
    if not travelling and not _is_straight_along(tracks, normal):
        return None
    clearance_gain = _measure_clearance(tracks, normal) - _measure_clearance(tracks, UP)
    return normal if clearance_gain < MAX_CLEARANCE_GAIN else None


def _compute_min_degrees(travelling: Tracks | None) -> float:
    """Return the smallest tilt that is trusted in a standing clip, or in one given its travel."""
    if travelling is None:
        return MIN_STATIONARY_TILT_DEGREES
    speeds = np.linalg.norm(compute_velocities(travelling.centre), axis=1)
    adult_speed = float(speeds.mean() / travelling.rig.size)
    return MIN_STATIONARY_TILT_DEGREES + IN_PLACE_ERROR_DEGREES * adult_speed


def _restore_root_translation(tracks: Tracks) -> Tracks | None:
    """Restore the height and travel of a gait with a fixed root. Return None for any other clip."""
    height_repair = find_root_height_repair(tracks)
    if height_repair is None:
        return None
    grounded = tracks.apply_transform(height_repair[0])
    travel_repair = find_in_place_repair(grounded)
    return grounded.apply_transform(travel_repair[0]) if travel_repair else None


def _is_straight_along(tracks: Tracks, up: Array) -> bool:
    """Return whether the trunk and the legs are in line, and both lean from Y toward `up`."""
    if len(tracks) < MIN_STANDING_SECONDS * FPS:
        return False
    trunk = to_unit_vectors((tracks.head - tracks.centre).mean(0))
    legs = to_unit_vectors((tracks.centre[:, None] - tracks.ankles).mean((0, 1)))
    lean = up * [1, 0, 1]
    both_lean = min(trunk @ lean, legs @ lean) > MIN_SEGMENT_TILT * (lean @ lean)
    return bool(both_lean and _measure_degrees(trunk, legs) < MAX_BEND_DEGREES)


def _compute_body_axis(tracks: Tracks) -> Array:
    """Return the mean (3,) direction from between the feet to the centre of mass."""
    feet = (tracks.toes + tracks.ankles).mean(1) / 2
    return to_unit_vectors((tracks.mass_centre - feet).mean(0))


def _measure_clearance(tracks: Tracks, up: Array) -> float:
    """Return the mean height of the lower toe above its lowest, in metres for an adult."""
    heights = (tracks.toes @ up).min(1)
    return float(heights.mean() - heights.min()) / tracks.rig.size


def _restore_travel_on_slope(tracks: Tracks) -> Tracks | None:
    """Plant the toes of an in-place gait on an inclined plane. Return None for any other clip."""
    repair = find_in_place_repair(tracks)
    if repair is None:
        return None
    travel, _ = repair
    if compute_horizontal_extent(travel.translations) < MIN_TRAVEL * tracks.rig.leg_length:
        return None
    travelling = tracks.apply_transform(travel)
    toe_velocities = compute_velocities(travelling.toes)
    slides = np.linalg.norm(toe_velocities[..., ::2], axis=-1)
    frame_indices, leg_indices = np.nonzero(slides < travelling.contact_speed)
    ground_velocities = compute_velocities(travel.translations)[frame_indices, ::2]
    slope = _fit_slope(ground_velocities, -toe_velocities[frame_indices, leg_indices, 1])
    rise = np.outer(travel.translations[:, ::2] @ slope, UP)
    return tracks.apply_transform(replace(travel, translations=travel.translations + rise))


def _fit_slope(ground_velocities: Array, climb_rates: Array) -> Array:
    """Fit the (2,) slope that maps (N, 2) `ground_velocities` to (N,) `climb_rates`, robustly."""
    weights = np.ones(len(climb_rates))
    for _ in range(SLOPE_ITERATION_COUNT):
        weighted = ground_velocities.T * weights
        ridge = SLOPE_TOLERANCE * (weights.sum() + 1) * np.eye(2)
        slope = np.linalg.solve(weighted @ ground_velocities + ridge, weighted @ climb_rates)
        weights = 1 / np.hypot(1, (ground_velocities @ slope - climb_rates) / SLOPE_TOLERANCE)
    return slope


def _create_upright_transform(up: Array, frame_count: int) -> RootTransform:
    return RootTransform.from_constant(compute_upright_rotation(up), np.zeros(3), frame_count)


def _measure_degrees(first: Array, second: Array) -> float:
    """Return the angle between two (3,) unit vectors."""
    return float(np.degrees(np.arccos(np.clip(first @ second, -1, 1))))
