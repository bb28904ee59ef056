"""Metrics of an avatar's performance of the routine, from the animation that three.js played."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from mocap.geometry.rotations import Array

from .attachments import infer_attachments, measure_twists
from .player import SkinnedAnimation
from .routine import FPS, HEADING_DEGREES, RUN_SAMPLES, STAND_SAMPLES, WALK_SAMPLES, Routine

CM_PER_METRE = 100
SOLE_THICKNESS = 0.03  # fraction of the height, within which a foot's lowest vertices are its sole
CONTACT_HEIGHT = 0.01  # m above a foot's floor, within which a vertex is in contact
FLOOR_PERCENTILE = 10  # of a sole's lowest height in each frame, which is taken as its floor
HEADING = np.radians(HEADING_DEGREES)


@dataclass(frozen=True)
class Limit:
    """The column title and the acceptable range of one metric."""

    title: str
    maximum: float = np.inf
    minimum: float = -np.inf

    def contains(self, value: float) -> bool:
        """Return whether `value` is in the range."""
        return self.minimum <= value <= self.maximum


LIMITS = {
    "pelvis": Limit("Pelvis, °", 15),
    "shoulders": Limit("Shoulders, %", 10, -10),
    "height": Limit("Height, %", 4, -4),
    "sole_stand": Limit("Sole, cm", 2, -2),
    "sole_walk": Limit("walking", 2, -2),
    "facing": Limit("Facing, °", 15),
    "arms_hang": Limit("Arms hang, °", 35),
    "arms_swing": Limit("swing", minimum=10),
    "slide_walk": Limit("Slide, cm/s", 2.5),
    "slide_run": Limit("running", 2.5),
    "mean_slide_walk": Limit("Mean slide, cm/s"),
    "mean_slide_run": Limit("running"),
    "twist": Limit("Twist, °", 90),  # where skin shared by two bones loses half its cross-section
    "gap": Limit("Gap, cm", 2),
    "stretch": Limit("Stretch, %", 10),
    "travel": Limit("Travel, %", 10, -10),
    "root": Limit("Root, cm", 10),
    "ik": Limit("IK bones, cm", 2),
    "new_errors": Limit("New errors", 0),
    "lost_clips": Limit("Lost clips", 0),
}


def find_failures(metrics: dict[str, float]) -> dict[str, float]:
    """Return the `metrics` that are outside their limits."""
    return {key: value for key, value in metrics.items() if not LIMITS[key].contains(value)}


def compute_metrics(animation: SkinnedAnimation, routine: Routine) -> dict[str, float]:
    """Return metrics by the keys of LIMITS. `animation` is sampled at the routine's times."""
    soles = find_sole_vertices(animation)
    sole_vertices = np.concatenate(soles)
    sole_heights = animation.vertices[:, sole_vertices, 1].min(1)
    attachments = infer_attachments(animation)
    metrics: dict[str, float | None] = {
        "pelvis": measure_pelvis_tilt(animation),
        "shoulders": measure_shoulder_width_change(animation),
        "height": measure_height_change(animation, sole_vertices),
        "sole_stand": CM_PER_METRE * sole_heights[STAND_SAMPLES].mean(),
        "sole_walk": CM_PER_METRE * np.median(sole_heights[WALK_SAMPLES]),  # a foot is always down
        "facing": measure_facing_error(animation),
        "arms_hang": measure_arm_elevation(animation),
        "arms_swing": measure_arm_swing(animation),
        "slide_walk": measure_foot_slide(animation, soles, WALK_SAMPLES, np.median),
        "slide_run": measure_foot_slide(animation, soles, RUN_SAMPLES, np.median),
        "mean_slide_walk": measure_foot_slide(animation, soles, WALK_SAMPLES, np.mean),
        "mean_slide_run": measure_foot_slide(animation, soles, RUN_SAMPLES, np.mean),
        "twist": measure_twists(animation, attachments).max(),
        "gap": CM_PER_METRE * attachments.gaps.max(),
        "stretch": measure_edge_stretch(animation),
        "travel": measure_speed_error(animation, routine),
        "root": measure_root_bone_error(animation),
        "ik": measure_ik_bone_error(animation),
    }
    return {key: float(value) for key, value in metrics.items() if value is not None}


def compute_heading(animation: SkinnedAnimation) -> Array:
    """Return the (T,) yaw in radians that the line across the hip joints faces."""
    left, right = animation.joints[:, animation.find_bone_pair("thigh")].swapaxes(0, 1)
    return np.arctan2((right - left)[:, 2], (left - right)[:, 0])


def compute_hip_centre(animation: SkinnedAnimation) -> Array:
    """Return the (T, 3) midpoint of the hip joints."""
    return animation.joints[:, animation.find_bone_pair("thigh")].mean(1)


def compute_arm_directions(animation: SkinnedAnimation) -> Array:
    """Return the (T, 2, 3) unit vectors from each shoulder to its hand."""
    hands = animation.joints[:, animation.find_bone_pair("hand")]
    shoulders = animation.joints[:, animation.find_bone_pair("shoulder")]
    return (hands - shoulders) / _compute_norm(hands - shoulders)[..., None]


def find_sole_vertices(animation: SkinnedAnimation) -> list[Array]:
    """Return, for each foot, the indices of the lowest bind vertices of bones below the ankle."""
    points = animation.bind_vertices
    ankles = animation.bind_joints[animation.find_bone_pair("foot")]
    nearest_side = _compute_norm(points[:, None] - ankles).argmin(1)
    margin = SOLE_THICKNESS * animation.height
    is_on_foot = animation.bind_joints[animation.vertex_bones, 1] < ankles[:, 1].max() + margin
    feet = [np.flatnonzero(is_on_foot & (nearest_side == side)) for side in range(2)]
    return [foot[points[foot, 1] < points[foot, 1].min() + margin] for foot in feet]


def measure_pelvis_tilt(animation: SkinnedAnimation) -> float:
    """Return the degrees between the standing pelvis and its bind pose, apart from the heading."""
    matrices = animation.skinning_matrices[STAND_SAMPLES, animation.find_bone("pelvis"), :3, :3]
    yaw = Rotation.from_euler("y", compute_heading(animation)[STAND_SAMPLES, None])
    tilt = yaw.inv() * Rotation.from_matrix(matrices)
    return np.degrees(tilt.magnitude().max())


def measure_shoulder_width_change(animation: SkinnedAnimation) -> float:
    """Return the percent change, from bind pose to standing, of the shoulder joints' distance."""
    left, right = animation.find_bone_pair("shoulder")
    standing_joints = animation.joints[STAND_SAMPLES]
    standing_width = _compute_norm(standing_joints[:, left] - standing_joints[:, right]).mean()
    bind_width = _compute_norm(animation.bind_joints[left] - animation.bind_joints[right])
    return 100 * (standing_width / bind_width - 1)


def measure_height_change(animation: SkinnedAnimation, sole_vertices: Array) -> float:
    """Return the percent change, from bind pose to standing, of the height from soles to crown."""
    bind_y = animation.bind_vertices[:, 1]
    standing_y = animation.vertices[STAND_SAMPLES, :, 1]
    is_head = animation.vertex_bones == animation.vertex_bones[bind_y.argmax()]
    standing_height = (standing_y[:, is_head].max(1) - standing_y[:, sole_vertices].min(1)).mean()
    bind_height = bind_y.max() - bind_y[sole_vertices].min()
    return 100 * (standing_height / bind_height - 1)


def measure_facing_error(animation: SkinnedAnimation) -> float:
    """Return the degrees between the hips' mean heading and the command, in the worst gait."""
    heading = compute_heading(animation)
    commands = [(STAND_SAMPLES, 0.0), (WALK_SAMPLES, HEADING), (RUN_SAMPLES, HEADING)]
    mean_errors = [np.exp(1j * (heading[samples] - yaw)).mean() for samples, yaw in commands]
    return np.abs(np.angle(mean_errors, deg=True)).max()


def measure_arm_elevation(animation: SkinnedAnimation) -> float:
    """Return the largest angle in degrees between a standing arm and straight down."""
    return np.degrees(np.arccos(-compute_arm_directions(animation)[STAND_SAMPLES, :, 1])).max()


def measure_arm_swing(animation: SkinnedAnimation) -> float:
    """Return the degrees that the arm which moves less swings forward and back, in the walk."""
    forward = _yaw_to_direction(compute_heading(animation))
    sines = np.einsum("tad,td->ta", compute_arm_directions(animation), forward)[WALK_SAMPLES]
    return np.degrees(np.ptp(np.arcsin(sines), axis=0)).min()


def compute_contact_speeds(animation: SkinnedAnimation, sole: Array, samples: Array) -> Array:
    """Return the horizontal m/s of the slowest contact vertex, for each frame pair that has one.

    A foot that rolls or pivots has a vertex at rest, and one that slides has none. The floor is
    the height that the foot comes down to, so that a floating avatar is measured too.
    """
    points = animation.vertices[samples][:, sole]
    floor_height = np.percentile(points[..., 1].min(1), FLOOR_PERCENTILE)
    in_contact = points[..., 1] < floor_height + CONTACT_HEIGHT
    stays_in_contact = in_contact[:-1] & in_contact[1:]
    speeds = FPS * _compute_norm(np.diff(points[..., ::2], axis=0))
    return np.where(stays_in_contact, speeds, np.inf).min(1)[stays_in_contact.any(1)]


def measure_foot_slide(
    animation: SkinnedAnimation,
    soles: list[Array],
    samples: Array,
    average: Callable[[Array], Any],
) -> float:
    """Return the worse foot's `average` contact speed in cm/s, or infinity if it has no contact.

    The limit is on the median, since the mean includes the swinging foot where it skims the floor.
    """
    speeds_by_foot = [compute_contact_speeds(animation, sole, samples) for sole in soles]
    averages = [average(speeds) if len(speeds) else np.inf for speeds in speeds_by_foot]
    return CM_PER_METRE * max(averages)


def measure_edge_stretch(animation: SkinnedAnimation) -> float:
    """Return the most that an edge between two bones grows, in percent of the avatar's height."""
    edges = np.stack([animation.faces, np.roll(animation.faces, 1, axis=1)]).reshape(2, -1)
    start, end = edges[:, animation.vertex_bones[edges[0]] != animation.vertex_bones[edges[1]]]
    bind_lengths = _compute_norm(animation.bind_vertices[start] - animation.bind_vertices[end])
    lengths = _compute_norm(animation.vertices[:, start] - animation.vertices[:, end])
    return 100 * (lengths - bind_lengths).max(initial=0) / animation.height


def measure_speed_error(animation: SkinnedAnimation, routine: Routine) -> float:
    """Return the signed percent error of the speed along the heading, in the worse gait."""
    progress = compute_hip_centre(animation) @ _yaw_to_direction(HEADING)
    commands = [(WALK_SAMPLES, routine.walk_speed), (RUN_SAMPLES, routine.run_speed)]
    errors = [FPS * np.diff(progress[samples]).mean() / speed - 1 for samples, speed in commands]
    return 100 * max(errors, key=abs)


def measure_root_bone_error(animation: SkinnedAnimation) -> float | None:
    """Return the most cm from a bone named "root", if there is one, to the floor under the hips."""
    if "root" not in animation.normalized_names:
        return None
    root = animation.joints[:, animation.normalized_names.index("root")]
    return CM_PER_METRE * _compute_norm(root - compute_hip_centre(animation) * [1, 0, 1]).max()


def measure_ik_bone_error(animation: SkinnedAnimation) -> float | None:
    """Return the most cm that an engine's `ik_` bones, if any, drift from their hands and feet."""
    errors = []
    for bone, name in enumerate(animation.normalized_names):
        if match := re.fullmatch("ik(foot|hand)([lr])", name):
            role, side = match.groups()
            limb = animation.find_bone_pair(role)["lr".index(side)]
            bind_distance = _compute_norm(animation.bind_joints[bone] - animation.bind_joints[limb])
            distances = _compute_norm(animation.joints[:, bone] - animation.joints[:, limb])
            errors.append(distances.max() - bind_distance)
    return CM_PER_METRE * max(errors) if errors else None


def _compute_norm(vectors: Array) -> Array:
    return np.linalg.norm(vectors, axis=-1)


def _yaw_to_direction(yaw: Array | float) -> Array:
    return np.stack([np.sin(yaw), np.zeros_like(yaw), np.cos(yaw)], -1)
