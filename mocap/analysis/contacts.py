"""Foot contact labels: the frames in which each toe is planted."""

import numpy as np
from scipy.ndimage import median_filter

from mocap.geometry.rotations import Array
from mocap.motion import FPS, Motion
from mocap.rigging.rig import Rig

# Lengths and speeds are for an adult, and scale with the rig's size.
MAX_CONTACT_SPEED = 0.25  # m/s at rest; real planted toes slide at about half of this
HIP_SPEED_FRACTION = 0.15  # of the hips' speed is added to it, since a runner's toes slide more
MAX_CONTACT_HEIGHT = 0.06  # m above the floor
MEDIAN_FILTER_FRAMES = 3  # removes labels that last one frame


def compute_velocities(points: Array) -> Array:
    """Differentiate (T, ...) values at 30 Hz by central differences, per second."""
    return np.gradient(points, axis=0) * FPS


def compute_contact_speed(rig: Rig, centre: Array) -> Array:
    """Return the (T, 1) speed in m/s below which a toe is planted, given (T, 3) hip positions."""
    hip_speed = np.linalg.norm(compute_velocities(centre)[:, ::2], axis=-1, keepdims=True)
    return MAX_CONTACT_SPEED * rig.size + HIP_SPEED_FRACTION * hip_speed


def label_contacts(rig: Rig, motion: Motion) -> Array:
    """Return (T, legs) flags of the toes that are near the floor and horizontally almost still."""
    toes = rig.get_toe_positions(motion)
    speeds = np.linalg.norm(np.diff(toes[..., ::2], axis=0), axis=-1) * FPS
    speeds = np.concatenate([speeds[:1], speeds])
    is_slow = speeds < compute_contact_speed(rig, rig.get_hip_centre(motion))
    is_low = toes[..., 1] < MAX_CONTACT_HEIGHT * rig.size
    return median_filter(is_slow & is_low, size=(MEDIAN_FILTER_FRAMES, 1), mode="nearest")
