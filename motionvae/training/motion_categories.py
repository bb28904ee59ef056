"""Categories of locomotion, by which the data is stratified and rebalanced.

Speeds are for an adult, and scale with `Rig.size`.
"""

import numpy as np
from scipy.ndimage import uniform_filter1d

from mocap.geometry.rotations import Array
from mocap.motion import FPS
from motionvae.character.features import FeatureLayout

SMOOTHING_FRAMES = 15  # about one step
SPEED_EDGES = (0.2, 0.8, 2.0, 3.0)  # m/s between standing, a stroll, a walk, a jog and a run
DIRECTION_EDGES = (0.9, 2.2)  # radians between forward, sideways and backward
YAW_RATE_EDGES = (1.0, 2.5)  # rad/s between straight on, a turn and a sharp turn
ACCELERATION_EDGES = (-1.0, 1.0)  # m/s² between braking, steady travel and speeding up
SATURATION_FRAMES = 120 * FPS  # of one category, beyond which more data has diminishing returns


def categorize_frames(layout: FeatureLayout, poses: Array) -> Array:
    """Return (T,) category indices from the speed, direction, yaw rate and acceleration.

    `poses` is (T, D) unnormalised features. A frame and its mirror image have the same category.
    """
    root_rates = uniform_filter1d(poses[:, :4], SMOOTHING_FRAMES, axis=0, mode="nearest") * FPS
    leftward_velocity, _, forward_velocity, yaw_rate = root_rates.T
    lateral = np.abs(leftward_velocity) / layout.rig.size
    forward = forward_velocity / layout.rig.size
    speed = np.hypot(lateral, forward)

    speed_bin = np.digitize(speed, SPEED_EDGES)
    direction_bin = np.digitize(np.arctan2(lateral, forward), DIRECTION_EDGES)
    direction_bin[speed_bin == 0] = 0  # standing has no direction
    yaw_rate_bin = np.digitize(np.abs(yaw_rate), YAW_RATE_EDGES)
    acceleration_bin = np.digitize(np.gradient(speed) * FPS, ACCELERATION_EDGES)
    all_edges = (SPEED_EDGES, DIRECTION_EDGES, YAW_RATE_EDGES, ACCELERATION_EDGES)
    return np.ravel_multi_index(
        (speed_bin, direction_bin, yaw_rate_bin, acceleration_bin),
        [len(edges) + 1 for edges in all_edges],
    )


def compute_repeat_counts(categories: Array) -> Array:
    """Return each frame's oversampling factor, so that hours of walking do not hide one sidestep.

    Beyond SATURATION_FRAMES, a category's total weight grows as the square root of its length.
    """
    frame_counts = np.bincount(categories).clip(min=SATURATION_FRAMES)
    return np.sqrt(frame_counts.max() / frame_counts).round().astype(int)[categories]
