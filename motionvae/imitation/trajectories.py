"""The root's future trajectory: as recorded in a clip, and as predicted from a command."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from torch import Tensor

from mocap.analysis.coverage import STRIDE_SMOOTHING_FRAMES
from mocap.geometry.rotations import Array, yaw_to_matrix
from mocap.motion import FPS

ROOT_FEATURE_COUNT = 4  # a pose's first features: the root's travel (3) and its turn (1)
SAMPLE_FRAMES = (7, 15, 26)  # frames ahead at which trajectories are compared
# A frame's command is inferred in hindsight, from the clip's travel between these frames ahead.
COMMAND_START_FRAME = 16
COMMAND_STOP_FRAME = 36
ACCELERATION_DECAY_SECONDS = 0.5  # time constant of a clip's last acceleration, in extrapolation
SPEED_EPSILON = 1e-9  # m per frame; avoids dividing by zero at a standstill
# The springs that approach a command are about as quick as people are.
VELOCITY_HALF_LIFE = 0.25  # s
FACING_HALF_LIFE = 0.2  # s
HALF_LIFE_TIME_CONSTANTS = 1.678  # after which a critically damped spring has gone half way


class FutureTrajectory(NamedTuple):
    """The future of each frame of a clip in its root's space: leftward, forward, and yaw left."""

    positions: Array  # (T, len(SAMPLE_FRAMES), 2) metres
    facings: Array  # (T, len(SAMPLE_FRAMES)) radians
    commands: Array  # (T, 3) inferred velocity in m/s, and facing in radians


def integrate_root_path(root_features: Array) -> tuple[Array, Array]:
    """Integrate (T, 4) features of travel and turn into (T, 3) positions and (T,) headings."""
    headings = root_features[:, 3].cumsum(dtype=float)
    world_steps = (yaw_to_matrix(headings) @ root_features[:, :3, None])[..., 0]
    return world_steps.cumsum(0), headings


def extract_trajectory(positions: Array, headings: Array) -> FutureTrajectory:
    """Return the future trajectory of each frame of a path, from `integrate_root_path`."""
    path, facings = _extrapolate_path(positions, headings, COMMAND_STOP_FRAME)
    frames = np.arange(len(positions))[:, None]
    root_axes = yaw_to_matrix(headings)
    future_positions = ((path[frames + SAMPLE_FRAMES] - positions[:, None]) @ root_axes)[..., ::2]
    future_facings = facings[frames + SAMPLE_FRAMES] - headings[:, None]

    command_frames = np.arange(COMMAND_START_FRAME, COMMAND_STOP_FRAME)
    displacement = path[frames + COMMAND_STOP_FRAME] - path[frames + COMMAND_START_FRAME]
    command_velocity = (displacement @ root_axes)[:, 0, ::2] * FPS / len(command_frames)
    command_facing = facings[frames + command_frames].mean(1) - headings
    commands = np.column_stack([command_velocity, command_facing])
    return FutureTrajectory(future_positions, future_facings, commands)


def _extrapolate_path(positions: Array, headings: Array, extra_frames: int) -> tuple[Array, Array]:
    """Return a clip's positions and smoothed facings, extended by `extra_frames`.

    A clip that ends while braking goes on braking. At a constant speed it would pass for a jog.
    """
    fit_frames = min(len(positions) - 1, 2 * STRIDE_SMOOTHING_FRAMES)
    last_velocities = np.gradient(positions, axis=0)[-fit_frames - 1 :]
    acceleration, velocity = np.polyfit(np.arange(-fit_frames, 1), last_velocities, 1)
    speed = np.linalg.norm(velocity[::2]) + SPEED_EPSILON
    tangential_acceleration = acceleration[::2] @ velocity[::2] / speed
    decay_frames = ACCELERATION_DECAY_SECONDS * FPS
    decay_integral = decay_frames * -np.expm1(-np.arange(1, extra_frames + 1) / decay_frames)
    speeds = (speed + tangential_acceleration * decay_integral).clip(min=0)
    extension = positions[-1] + np.outer(speeds.cumsum(), velocity / speed)
    facings = np.pad(headings, (0, extra_frames), "mean", stat_length=fit_frames)
    facings = gaussian_filter1d(facings, STRIDE_SMOOTHING_FRAMES / 2, mode="nearest")
    return np.concatenate([positions, extension]), facings


def predict_trajectory(
    velocity: Tensor, target_velocity: Tensor, turn: Tensor
) -> tuple[Tensor, Tensor]:
    """Predict (B, samples, 2) positions and (B, samples) facings at SAMPLE_FRAMES.

    Critically damped springs take the (B, 2) `velocity` to `target_velocity`, in m/s, and the
    facing through the (B,) `turn`, in radians.
    """
    times = turn.new_tensor(SAMPLE_FRAMES) / FPS
    decay_rate = HALF_LIFE_TIME_CONSTANTS / VELOCITY_HALF_LIFE
    lag_seconds = (2 - (2 + decay_rate * times) * torch.exp(-decay_rate * times)) / decay_rate
    positions = (
        target_velocity[:, None] * times[:, None]
        + (velocity - target_velocity)[:, None] * lag_seconds[:, None]
    )
    facing_decay = times * (HALF_LIFE_TIME_CONSTANTS / FACING_HALF_LIFE)
    return positions, turn[:, None] * (1 - (1 + facing_decay) * torch.exp(-facing_decay))
