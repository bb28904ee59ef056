"""Detection of ramps, stairs and rough ground, which the import excludes."""

from dataclasses import replace

import numpy as np

from mocap.analysis.contacts import compute_velocities
from mocap.analysis.runs import find_runs
from mocap.geometry.rotations import Array
from mocap.importing.cleaning.floor import FLOOR_SLOPE_RIDGE
from mocap.importing.cleaning.footholds import MAX_HOVER_HEIGHT, RAMP_SLOPE_RIDGE, Footholds
from mocap.importing.cleaning.robust_fitting import Plane, fit_plane
from mocap.importing.cleaning.tracks import Tracks, compute_horizontal_extent
from mocap.motion import FPS

# Lengths and speeds are for an adult, and scale with the rig's size.
MIN_CLIMB_TRAVEL = 0.35  # m that the hips move horizontally in a step onto another level
MAX_FLOOR_DEGREES = 2.5  # short takes in real studios reach 1.8, and ramps start at 3
MAX_STRIDE_DEGREES = 3.5  # higher, because one stride is weaker evidence than a whole walk
MIN_STRIDE_LENGTH = 0.6  # m, for its slope to count
MIN_RISE_TO_RESIDUAL = 3  # a stride's rise, over the middle step's distance from its slope
MIN_RAMP_RISE = 0.08  # m; a planted toe's height varies by a few centimetres
MIN_RAMP_LENGTH = 1.0  # m
MIN_STAIR_HEIGHT = 0.10  # m that both feet climb; higher than a gym mat, and lower than a kerb
MAX_TIPTOE_HEIGHT = 0.16  # m; one foot alone must stand higher than this to count
MAX_CALIBRATION_DEGREES = 1.0  # the tilt of a badly calibrated floor
MIN_CLIMB_CONTACTS = 20  # planted feet, summed over the frames of an in-place climb
MIN_SUPPORT_FRACTION = 0.5  # of the frames have a planted foot; fewer is a run, whose feet roll
MIN_CLIMB_SPEED = 0.022  # vertical m/s of 75% of the planted feet; level clips reach 0.013
MAX_CLIMB_HIP_RANGE = 0.2  # m that the hips rise and fall in an in-place climb; jumps exceed it
LEVEL_TOLERANCE = 0.035  # m from the main floor, for the footholds of a segment that is kept
FLOOR_REFIT_COUNT = 5  # each fit includes the footholds that were near the previous one
MIN_SEGMENT_FRAMES = 2 * FPS  # a shorter level segment is only the approach to a stair
MIN_SEGMENT_EXTENT = 1.5  # m; the same limit on its footholds


def describe_uneven_ground(tracks: Tracks) -> str | None:
    """Describe the evidence that a clip's ground is not one level floor, or return None."""
    if _is_in_place_climb(tracks):
        return "the planted feet keep sinking or rising, as on stairs or a ramp taken in place"
    size = tracks.rig.size
    footholds = Footholds.from_tracks(tracks)
    if len(footholds) < 2 or _is_stationary(tracks, footholds):
        return None
    ground = footholds.estimate_ground_points(size)
    plane = fit_plane(ground, RAMP_SLOPE_RIDGE * size**2)
    if _is_ramp(plane, ground, size):
        return f"the ground slopes by {plane.tilt_degrees:.0f} degrees, as on a ramp or stairs"
    leg_indices = footholds.leg_indices
    if degrees := _measure_steepest_stride(ground, leg_indices, size):
        return f"the ground slopes by {degrees:.0f} degrees in places, as on a ramp or stairs"
    heights = _clamp_tilt(plane).compute_heights(ground)
    height_range = np.ptp(heights)
    min_leg_range = min(np.ptp(heights[leg_indices == index]) for index in set(leg_indices))
    if min_leg_range > MIN_STAIR_HEIGHT * size or height_range > MAX_TIPTOE_HEIGHT * size:
        return (
            f"the feet stand {height_range * 100:.0f} cm apart in height, "
            "as on stairs, a ramp or rough ground"
        )
    return None


def find_level_segments(tracks: Tracks) -> list[slice]:
    """Return the frame ranges of the walks on the main floor of a clip with uneven ground."""
    size = tracks.rig.size
    footholds = Footholds.from_tracks(tracks)
    if len(footholds) < 2:
        return []
    is_on_floor = _detect_main_floor(footholds.estimate_ground_points(size), size)
    segments = []
    for start, stop in find_runs(is_on_floor):
        # During the first and last foothold, the other foot comes from or goes to another level.
        start_frame = footholds.spans[start, 1] if start else 0
        stop_frame = footholds.spans[stop - 1, 0] if stop < len(footholds) else len(tracks)
        extent = compute_horizontal_extent(footholds.positions[start:stop])
        if stop_frame - start_frame >= MIN_SEGMENT_FRAMES and extent > MIN_SEGMENT_EXTENT * size:
            segments.append(slice(int(start_frame), int(stop_frame)))
    return [frames for frames in segments if not describe_uneven_ground(tracks[frames])]


def _is_in_place_climb(tracks: Tracks) -> bool:
    """Detect planted feet that move vertically, as when a climb is removed from the root's path."""
    size = tracks.rig.size
    # The shape is (2, T, legs, 3).
    velocities = np.stack([compute_velocities(tracks.toes), compute_velocities(tracks.ankles)])
    is_slow = np.linalg.norm(velocities[..., ::2], axis=-1) < tracks.contact_speed
    is_planted = is_slow.all(0) & tracks.is_on_feet[:, None]
    hips_climb = np.ptp(tracks.centre[:, 1]) > MAX_CLIMB_HIP_RANGE * size
    is_run = is_planted.any(1).mean() < MIN_SUPPORT_FRACTION
    if hips_climb or is_run or is_planted.sum() < MIN_CLIMB_CONTACTS:
        return False
    lower_quartile, upper_quartile = np.percentile(velocities[..., 1][:, is_planted], [25, 75])
    return bool(max(lower_quartile, -upper_quartile) > MIN_CLIMB_SPEED * size)


def _clamp_tilt(plane: Plane) -> Plane:
    """Limit the tilt to a real floor's, so that a fit does not average a floor and a ramp."""
    degrees = max(MAX_CALIBRATION_DEGREES, plane.tilt_degrees)
    return replace(plane, slope=plane.slope * MAX_CALIBRATION_DEGREES / degrees)


def _is_stationary(tracks: Tracks, footholds: Footholds) -> bool:
    """Return whether the clip travels too little to change level.

    A keyed jump can pause in the air, which would otherwise count as a higher foothold.
    """
    size = tracks.rig.size
    stays_in_place = compute_horizontal_extent(tracks.centre) < MIN_CLIMB_TRAVEL * size
    return bool(stays_in_place and np.ptp(footholds.positions[:, 1]) < MAX_HOVER_HEIGHT * size)


def _is_ramp(plane: Plane, ground: Array, rig_size: float) -> bool:
    residuals = plane.compute_heights(ground)
    rise = np.ptp(ground[:, 1] - residuals)
    is_steep = plane.tilt_degrees > MAX_FLOOR_DEGREES
    is_high = rise > MIN_RAMP_RISE * rig_size
    is_long = rise > MIN_RAMP_LENGTH * rig_size * np.linalg.norm(plane.slope)
    is_planar = rise > 2 * np.ptp(residuals)
    return bool(is_steep and is_high and is_long and is_planar)


def _measure_steepest_stride(ground: Array, leg_indices: Array, rig_size: float) -> float:
    """Return the slope in degrees of the steepest stride, or 0 if none climbs or descends.

    A stride counts only if the other foot's step between its ends is near the same slope.
    """
    first = ground[:-2]
    middle = ground[1:-1]
    last = ground[2:]
    is_stride = (leg_indices[:-2] == leg_indices[2:]) & (leg_indices[:-2] != leg_indices[1:-1])
    rise = np.abs(last - first)[:, 1]
    length = np.linalg.norm((last - first)[:, ::2], axis=1)
    degrees = np.degrees(np.arctan2(rise, length))
    is_linear = np.abs(middle - (first + last) / 2)[:, 1] < rise / MIN_RISE_TO_RESIDUAL
    is_steep = (rise > MIN_RAMP_RISE * rig_size) & (degrees > MAX_STRIDE_DEGREES)
    is_long = length > MIN_STRIDE_LENGTH * rig_size
    return float(degrees[is_stride & is_linear & is_steep & is_long].max(initial=0))


def _detect_main_floor(ground: Array, rig_size: float) -> Array:
    """Flag the (N, 3) `ground` points on the most common level, following its slight tilt."""
    tolerance = LEVEL_TOLERANCE * rig_size
    heights = np.sort(ground[:, 1])
    upper_indices = np.searchsorted(heights, heights + tolerance)
    neighbour_counts = upper_indices - np.searchsorted(heights, heights - tolerance)
    floor = Plane.from_height(heights[neighbour_counts.argmax()])
    for _ in range(FLOOR_REFIT_COUNT):
        is_inlier = np.abs(floor.compute_heights(ground)) < tolerance
        if is_inlier.any():
            floor = _clamp_tilt(fit_plane(ground[is_inlier], FLOOR_SLOPE_RIDGE * rig_size**2))
    return np.abs(floor.compute_heights(ground)) < tolerance
