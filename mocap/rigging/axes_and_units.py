"""Infer the up axis and the unit of length of a skeleton, from all its takes."""

from collections.abc import Sequence

import numpy as np

from mocap.geometry.rotations import Array, to_unit_vectors
from mocap.motion import Motion
from mocap.rigging.anatomy import (
    TO_Y_UP,
    Body,
    Limb,
    compute_centroid,
    compute_distances,
    compute_leg_axis,
    compute_limb_length,
    get_up_vector,
)

HUMAN_LEG_LENGTH = 0.84  # m from hip to ankle, of a typical adult
QUADRUPED_LEG_LENGTH = 0.45  # m from hip to ankle, of a large dog
MAX_QUADRUPED_SIZE_RATIO = 4  # either way from that length, for a metric unit to be accepted
# Metres per unit.
UNITS = {"m": 1.0, "dm": 0.1, "cm": 0.01, "mm": 0.001, "inch": 0.0254, "cmu": 0.0254 / 0.45}
ADULT_LEG_RANGE = (0.62, 1.02)  # m; only adults are captured in the unusual units
ANY_LEG_RANGE = (0.25, 1.4)  # m; a child or a toy may come in any metric unit
# The leg lengths that make each unit plausible. The first unit that fits is taken.
PLAUSIBLE_LEG_RANGES = {
    "m": ANY_LEG_RANGE,
    "dm": ADULT_LEG_RANGE,
    "cmu": ADULT_LEG_RANGE,
    "inch": ADULT_LEG_RANGE,
    "cm": ANY_LEG_RANGE,
    "mm": ANY_LEG_RANGE,
}
TAKE_LEG_RANGE = (0.1, 3.0)  # m; outside it, a format's declared unit is an exporter's error
AVATAR_LEG_RANGE = (0.025, 15.0)  # m; likewise, but wide enough for a game's elves and giants
MIN_ADULT_LEG_RATIO = 1.1  # leg length over the distance from hips to head; a toddler's is less

UPRIGHT_COSINE = np.cos(np.radians(35))  # legs within this angle of an axis stand along it
MIN_FLOOR_HEIGHT = -0.07  # leg lengths, of the lowest joint over a floor at zero
MAX_FLOOR_HEIGHT = 0.11  # leg lengths, likewise
MIN_HIP_HEIGHT = 0.04  # leg lengths, even when lying
MAX_ROOT_NOISE = 0.03  # leg lengths; a root that stays this near the origin is not translated
MAX_PELVIS_SIZE = 0.3  # leg lengths; hips further from such a root have a translation of their own
MIN_WALK_DEVIATION = 0.15  # leg lengths, of the hips and of the stride; one step gives more
MAX_RUNNING_LEAN = np.sin(np.radians(25))  # legs that lean further along the path crawl or climb
STEADY_FRACTION = 0.9  # of the frames, in which walking or standing legs keep one direction
MIN_SWAY = 0.005  # leg lengths of deviation; breathing moves a lying body's hips less
SWAY_RATIO = 2.0  # standing hips move at least this much more across the legs than along them

# Weights in an axis's score, in which legs that are upright in all frames count 1.
FLOOR_WEIGHT = 1.2  # above 1, so that a take of lying on the floor is not rotated upright
REST_POSE_WEIGHT = 0.5  # for the axis that the rest pose stands along
AXIS_PRIORS = {"Y": 0.1, "Z": 0.05}  # ties go to the common conventions


def find_standing_axis(poses: Motion, legs: Sequence[Limb]) -> str:
    """Return the axis that is nearest to the mean direction of `legs`."""
    return _find_nearest_axis(compute_leg_axis(poses, legs).mean(0))


def find_up_axis(poses: Motion, legs: Sequence[Limb], rest_pose: Motion | None) -> str:
    """Return the axis that `legs` walk along, or else the one with the best score.

    Frames count for the axis that their legs stand along, and for one that puts the floor at zero.
    `rest_pose` counts too, and must be None unless it is a standing pose.
    """
    leg_length = compute_limb_length(poses, legs)
    leg_directions = to_unit_vectors(compute_leg_axis(poses, legs))
    hips = compute_centroid(poses, [leg.upper for leg in legs]) / leg_length
    leg_positions = poses.positions[:, [joint for leg in legs for joint in leg.joints]] / leg_length
    stride = (poses.positions[:, legs[0].end] - poses.positions[:, legs[1].end]) / leg_length
    if walking_axis := _find_walking_axis(hips, leg_directions, stride):
        return walking_axis

    # A take with no root translation has no information on its floor.
    is_root_at_origin = np.linalg.norm(poses.root, axis=1).mean() < MAX_ROOT_NOISE * leg_length
    has_floor = not is_root_at_origin or np.linalg.norm(hips, axis=1).max() > MAX_PELVIS_SIZE
    rest_axis = None if rest_pose is None else find_standing_axis(rest_pose, legs)

    def score_axis(axis: str) -> float:
        up = get_up_vector(axis)
        min_heights = (leg_positions @ up).min(1)
        is_on_floor = (min_heights > MIN_FLOOR_HEIGHT) & (min_heights < MAX_FLOOR_HEIGHT)
        is_on_floor &= hips @ up > MIN_HIP_HEIGHT
        is_on_floor &= has_floor and not _has_sway_along(up, hips, leg_directions)
        score = np.mean(leg_directions @ up > UPRIGHT_COSINE) + FLOOR_WEIGHT * is_on_floor.mean()
        score -= min(min_heights.std(), 1)  # people travel along the floor, not through it
        if axis == rest_axis:
            score += REST_POSE_WEIGHT
        return float(score + AXIS_PRIORS.get(axis, 0))

    return max(TO_Y_UP, key=score_axis)


def _find_nearest_axis(direction: Array) -> str:
    return max(TO_Y_UP, key=lambda axis: float(get_up_vector(axis) @ direction))


def _find_steady_leg_axis(leg_directions: Array) -> Array | None:
    """Return the unit mean of (T, 3) `leg_directions`, or None if too many deviate from it."""
    leg_axis = to_unit_vectors(leg_directions.mean(0))
    is_steady = np.mean(leg_directions @ leg_axis > UPRIGHT_COSINE) > STEADY_FRACTION
    return leg_axis if is_steady else None


def _find_walking_axis(hips: Array, leg_directions: Array, stride: Array) -> str | None:
    """Return the up axis if the feet step and the hips travel across the legs, or else None.

    All are (T, 3) in leg lengths. `stride` is the vector from one ankle to the other.
    """
    leg_axis = _find_steady_leg_axis(leg_directions)
    if leg_axis is None:
        return None
    hip_deviation = np.linalg.norm(np.cross(hips, leg_axis).std(0))
    stride_deviation = np.linalg.norm(np.cross(stride, leg_axis).std(0))
    if min(hip_deviation, stride_deviation) < MIN_WALK_DEVIATION:
        return None
    path_direction = np.linalg.eigh(np.cov(hips.T))[1][:, -1]
    lean = leg_axis @ path_direction
    if abs(lean) > MAX_RUNNING_LEAN:
        return None
    return _find_nearest_axis(leg_axis - lean * path_direction)


def _has_sway_along(up: Array, hips: Array, leg_directions: Array) -> bool:
    """Return whether the hips sway along `up` and across the legs, as a lying body's cannot."""
    leg_axis = _find_steady_leg_axis(leg_directions)
    if leg_axis is None:
        return False
    min_sway = max(MIN_SWAY, SWAY_RATIO * float((hips @ leg_axis).std()))
    return bool(abs(up @ leg_axis) < UPRIGHT_COSINE and (hips @ up).std() > min_sway)


def find_metres_per_unit(poses: Motion, body: Body, is_avatar: bool) -> float:
    """Return the unit that the file declares if it is plausible, or else guess it from the legs."""
    leg_length = compute_limb_length(poses, body.legs)
    declared_unit = poses.metres_per_unit
    min_length, max_length = AVATAR_LEG_RANGE if is_avatar else TAKE_LEG_RANGE
    if declared_unit is not None and min_length < leg_length * declared_unit < max_length:
        return declared_unit
    if len(body.legs) > 2:
        return _estimate_quadruped_unit(leg_length)
    return _estimate_biped_unit(leg_length, compute_distances(poses, body.hips, body.head).mean())


def _estimate_quadruped_unit(leg_length: float) -> float:
    metric_units = (UNITS[name] for name in ("m", "cm", "mm"))
    unit = min(metric_units, key=lambda unit: abs(np.log(leg_length * unit / QUADRUPED_LEG_LENGTH)))
    size_ratio = leg_length * unit / QUADRUPED_LEG_LENGTH
    if 1 / MAX_QUADRUPED_SIZE_RATIO < size_ratio < MAX_QUADRUPED_SIZE_RATIO:
        return unit
    return QUADRUPED_LEG_LENGTH / leg_length


def _estimate_biped_unit(leg_length: float, trunk_length: float) -> float:
    # An adult's legs in inches equal a toddler's in centimetres, and only proportions differ.
    is_toddler = leg_length < MIN_ADULT_LEG_RATIO * trunk_length
    for name, (min_length, max_length) in PLAUSIBLE_LEG_RANGES.items():
        if name == "inch" and is_toddler:
            continue
        if min_length <= leg_length * UNITS[name] <= max_length:
            return UNITS[name]
    return HUMAN_LEG_LENGTH / leg_length
