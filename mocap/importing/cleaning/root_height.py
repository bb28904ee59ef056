"""Restoration of the vertical motion of the hips in a take that has no root translation."""

import numpy as np
from scipy import sparse

from mocap.geometry.rotations import UP, Array
from mocap.importing.cleaning.changes import Change, ChangeKind
from mocap.importing.cleaning.in_place import find_in_place_repair
from mocap.importing.cleaning.robust_fitting import compute_robust_weight
from mocap.importing.cleaning.root_transform import RootTransform
from mocap.importing.cleaning.tempo import GRAVITY
from mocap.importing.cleaning.tracks import Repair, Tracks
from mocap.motion import FPS

# Lengths are for an adult, and scale with the rig's size.
MAX_FIXED_DEVIATION = 1e-6  # m; a root that moves less is constant, wherever it is
MAX_ORIGIN_DISTANCE = 0.02  # m on average; a root this near the origin moves only through noise
MIN_HEIGHT_RANGE = 0.02  # m that the lower toe rises and falls; less needs no correction
# These costs are relative to that of a planted toe's distance from the floor.
SUPPORT_SMOOTHNESS = 0.5  # of the hips' acceleration while a toe is planted
FLIGHT_STIFFNESS = 10.0  # of its difference from gravity while none is
MIN_SUPPORT = 0.02  # of any toe's distance, which bounds the height where no stance is found
ITERATION_COUNT = 2  # stance is found from the travel, and the travel from the heights


def find_root_height_repair(tracks: Tracks) -> Repair | None:
    """Find the vertical translation that keeps the feet under a fixed root on the floor.

    Returns None if the root moves, or if the clip needs no correction.
    """
    size = tracks.rig.size
    is_constant = tracks.hips.std(0).max() < MAX_FIXED_DEVIATION
    is_at_origin = np.linalg.norm(tracks.hips, axis=1).mean() < MAX_ORIGIN_DISTANCE * size
    if not (is_constant or is_at_origin):
        return None
    toe_heights = tracks.toes[..., 1].min(1)
    floor_offsets = -np.where(tracks.is_on_feet, toe_heights, tracks.lowest_point[:, 1])
    if np.ptp(floor_offsets) < MIN_HEIGHT_RANGE * size:
        return None
    offsets = floor_offsets
    for _ in range(ITERATION_COUNT):
        restored = tracks.apply_transform(_create_vertical_transform(offsets))
        if travel_repair := find_in_place_repair(restored):
            restored = restored.apply_transform(travel_repair[0])
        elif not is_at_origin:  # a seated figure's root is constant too
            return None
        offsets = _solve_vertical_offsets(floor_offsets, _compute_support_weights(restored))
    description = "restored the height of the hips to a take with no root translation"
    return _create_vertical_transform(offsets), Change(ChangeKind.ROOT_MOTION_RESTORED, description)


def _compute_support_weights(tracks: Tracks) -> Array:
    """Return (T,) weights, near 1 while the slowest toe is planted and near 0 in flight."""
    slides = np.linalg.norm(np.gradient(tracks.toes[..., ::2], axis=0), axis=-1).min(1) * FPS
    return compute_robust_weight((slides / tracks.contact_speed[:, 0]) ** 2)


def _solve_vertical_offsets(floor_offsets: Array, support: Array) -> Array:
    """Return (T,) offsets that equal `floor_offsets` in support and are ballistic in flight."""
    from scipy.sparse.linalg import spsolve

    frame_count = len(floor_offsets)
    second_difference = sparse.diags_array(
        [1.0, -2, 1], offsets=[0, 1, 2], shape=(frame_count - 2, frame_count)
    )
    flight = 1 - support[1:-1]
    stiffness = SUPPORT_SMOOTHNESS + FLIGHT_STIFFNESS * flight**2
    weights = support + MIN_SUPPORT
    penalty = second_difference.T @ sparse.diags_array(stiffness)
    matrix = sparse.diags_array(weights) + penalty @ second_difference
    right_hand_side = weights * floor_offsets + penalty @ (-GRAVITY / FPS**2 * flight)
    return spsolve(matrix.tocsc(), right_hand_side)


def _create_vertical_transform(offsets: Array) -> RootTransform:
    return RootTransform.from_translations(np.outer(offsets, UP))
