"""Estimation of the floor under a clip, and the transform that moves it to height 0."""

import numpy as np

from mocap.analysis.contacts import MAX_CONTACT_SPEED
from mocap.geometry.rotations import UP, Array
from mocap.importing.cleaning.changes import Change, ChangeKind
from mocap.importing.cleaning.lazy_motion import LazyMotion
from mocap.importing.cleaning.robust_fitting import Plane, fit_plane
from mocap.importing.cleaning.root_transform import RootTransform, compute_upright_rotation
from mocap.importing.cleaning.tracks import Repair, Tracks, compute_horizontal_extent
from mocap.motion import Motion
from mocap.rigging.rig import Rig

# Lengths and speeds are for an adult, and scale with the rig's size.
MIN_ON_FEET_FRAMES = 6  # fewer occur while a body rolls over, and do not locate the floor
LOW_TOE_PERCENTILE = 10  # of the toe heights, as a first estimate of the floor
MAX_PLANTED_HEIGHT = 0.12  # m above that estimate
SLOWEST_TOE_PERCENTILE = 15  # of the low toes' speeds count as planted, even if all toes slide
FLOOR_SLOPE_RIDGE = 0.1  # m^2; toes much less than a stride apart do not determine the slope
MIN_ON_FEET_FRACTION = 0.9  # with less, a slope measured at the feet would tilt a lying body
MIN_WALK_EXTENT = 2.0  # m; planted toes this far apart give a slope that holds for the whole take
MAX_LYING_JOINT_HEIGHT = 0.05  # m between the floor and the lowest joint of a lying body
MAX_LYING_JOINT_DEPTH = 0.02  # m by which that joint may be below the planted toes
MIN_SEAT_HEIGHT = 0.2  # m above the typical floor; a higher body is on a bed, a seat or in water


def find_floor_repair(tracks: Tracks, typical_floor_height: float | None = None) -> Repair:
    """Find the transform that puts planted toes, or a body that is off its feet, on height 0.

    `typical_floor_height` is the floor's height in metres in most takes of this skeleton.
    """
    if tracks.is_on_feet.sum() < min(MIN_ON_FEET_FRAMES, len(tracks) / 4):
        floor = _estimate_floor_under_body(tracks, typical_floor_height)
        description = f"kept a take that is off its feet untilted, moved {_format_offset(floor)}"
        change = Change(ChangeKind.KEPT_ON_FLOOR, description)
    else:
        floor = _estimate_floor_under_feet(tracks)
        description = (
            f"levelled the floor by {_format_offset(floor)} and {floor.tilt_degrees:.1f} degrees"
        )
        change = Change(ChangeKind.LEVELLED, description)
    rotation = compute_upright_rotation(floor.normal)
    translation = -UP * (rotation @ floor.point)[1]
    return RootTransform.from_constant(rotation, translation, len(tracks)), change


def level_motion(rig: Rig, motion: Motion) -> Motion:
    """Move the floor of `motion` to height 0. It must be at 30 Hz and have at least two frames."""
    transform, _ = find_floor_repair(Tracks.from_motion(rig, LazyMotion.from_motion(motion)))
    return transform.apply_to_motion(motion)


def _format_offset(floor: Plane) -> str:
    return f"{-floor.point[1] * 100:+.1f} cm"


def _estimate_floor_under_feet(tracks: Tracks) -> Plane:
    size = tracks.rig.size
    planted_toes = _select_planted_toes(tracks)
    is_walk = compute_horizontal_extent(planted_toes) > MIN_WALK_EXTENT * size
    if is_walk or tracks.is_on_feet.mean() > MIN_ON_FEET_FRACTION:
        return fit_plane(planted_toes, FLOOR_SLOPE_RIDGE * size**2)
    # In a crouch the toes are higher than the floor on which the body later lies.
    toe_height = np.median(planted_toes[:, 1])
    lying_height = np.median(tracks.lowest_point[~tracks.is_on_feet, 1])
    return Plane.from_height(min(toe_height, lying_height + MAX_LYING_JOINT_DEPTH * size))


def _select_planted_toes(tracks: Tracks) -> Array:
    """Return the (N, 3) positions of low, slow toes in the frames that are on the feet."""
    size = tracks.rig.size
    toes = tracks.toes[tracks.is_on_feet]
    speeds = tracks.toe_speeds[tracks.is_on_feet]
    heights = toes[..., 1]
    is_low = heights < np.percentile(heights, LOW_TOE_PERCENTILE) + MAX_PLANTED_HEIGHT * size
    max_speed = max(MAX_CONTACT_SPEED * size, np.percentile(speeds[is_low], SLOWEST_TOE_PERCENTILE))
    return toes[is_low & (speeds <= max_speed)]


def _estimate_floor_under_body(tracks: Tracks, typical_floor_height: float | None) -> Plane:
    """Return the plane at height 0, unless the body would penetrate it or float above it."""
    size = tracks.rig.size
    max_height = float(np.median(tracks.lowest_point[:, 1]))
    if (
        typical_floor_height is not None
        and max_height > typical_floor_height + MIN_SEAT_HEIGHT * size
    ):
        max_height = typical_floor_height
    min_height = max_height - MAX_LYING_JOINT_HEIGHT * size
    return Plane.from_height(np.clip(0, min_height, max_height))
