"""The time warp that keeps a task's metres and seconds true on a rig of another size.

Retargeting scales every distance by the leg length, so the character must travel correspondingly
further. Its clock is scaled too: short legs step faster, as a short pendulum swings faster.
"""

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from mocap.geometry.rotations import Array
from mocap.motion import FPS

from ..task import Task

TEMPO_SMOOTHING_FRAMES = FPS // 2
MIN_TOP_SPEED = 1e-3  # m/s; avoids a division by zero for data that never moves


def compute_character_clock(task: Task, scale: float, frame_count: int) -> Array:
    """Return the character's time, in its own frames, at each frame of a rig `scale` times as big.

    The tempo is the one at which gravity looks right at that scale. It is higher where the
    character could not otherwise reach the requested speed.
    """
    top_speed = max(task.top_speed, MIN_TOP_SPEED)
    requested_speeds = np.minimum(task.asked_speeds(frame_count), top_speed)
    speed_tempo = maximum_filter1d(requested_speeds / (scale * top_speed), TEMPO_SMOOTHING_FRAMES)
    gravity_tempo = scale**-0.5
    tempo = uniform_filter1d(np.maximum(speed_tempo, gravity_tempo), TEMPO_SMOOTHING_FRAMES)
    return np.cumsum(tempo) - tempo[0]
