"""Metrics of feet on uneven ground and at walls. docs/scenes.md defines each."""

from collections.abc import Sequence

import numpy as np

from mocap.analysis.coverage import MIN_RUNNING_SPEED
from mocap.analysis.motion_metrics import (
    FLOOR_TOLERANCE,
    GROUND_RAY_HEIGHT,
    Metrics,
    Trajectory,
    compute_foot_metrics,
    compute_mean,
)
from mocap.geometry.rotations import UP, Array, rotate
from mocap.motion import FPS, Motion
from mocap.retargeting.terrain_ik import compute_heel_offsets
from mocap.rigging.rig import Rig
from motionvae.ground.surface import Ground

PENETRATION_TOLERANCE = 0.02  # m below the ground, beyond which a foot counts as inside it
WALL_PROXIMITY = 1.0  # m from the hips to a wall, within which the character is at the wall


def compute_foot_points(rig: Rig, motion: Motion) -> Array:
    """Return the (T, 2 * legs, 3) positions of the toes, and then of the heels."""
    toes = rig.get_toe_positions(motion)
    ankle_rotations = motion.world[0][:, [leg.end for leg in rig.legs]]
    heels = toes + rotate(ankle_rotations, compute_heel_offsets(rig))
    return np.concatenate([toes, heels], 1)


def compute_ground_metrics(rig: Rig, motions: Sequence[Motion], ground: Ground) -> Metrics:
    """Return the foot metrics, and the percent of frames "inside" `ground` and "floating"."""
    trajectories = [Trajectory.from_motion(rig, motion, ground) for motion in motions]
    inside_masks = []
    floating_masks = []
    for motion, trajectory in zip(motions, trajectories, strict=True):
        points = compute_foot_points(rig, motion)
        heights = points[..., 1] - ground.query_heights(points + UP * GROUND_RAY_HEIGHT)
        lowest_heights = heights.min(1)
        is_walking = trajectory.speed < MIN_RUNNING_SPEED
        inside_masks.append(lowest_heights < -PENETRATION_TOLERANCE)
        floating_masks.append((lowest_heights[1:] > FLOOR_TOLERANCE)[is_walking])
    return {
        "inside": compute_mean(inside_masks, 100),
        "floating": compute_mean(floating_masks, 100),
        **compute_foot_metrics(trajectories),
    }


def compute_wall_metrics(rig: Rig, motions: Sequence[Motion], plane: Array) -> Metrics:
    """Return the planted-foot speed from first reaching a wall, and the cm that a toe enters it.

    `plane` is (4,): the unit normal that points into the wall, and its distance from the origin.
    """
    normal = plane[:3]
    distance = plane[3]
    planted_slides = []
    penetrations = []
    for motion in motions:
        trajectory = Trajectory.from_motion(rig, motion)
        is_near = trajectory.centre[1:] @ normal > distance - WALL_PROXIMITY
        has_arrived = np.maximum.accumulate(is_near)
        is_walking = trajectory.speed < MIN_RUNNING_SPEED
        planted_slides.append(trajectory.toe_displacements.min(1)[has_arrived & is_walking])
        penetrations.append((trajectory.toes @ normal).max() - distance)
    return {
        "planted_foot_speed": compute_mean(planted_slides, 100 * FPS),
        "through": 100 * max(0.0, *penetrations),
    }
