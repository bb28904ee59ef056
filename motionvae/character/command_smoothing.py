"""Smoothing joystick commands with a half-life, which sets how responsive a character is.

The controller receives a command that halves its distance to the user's in that time. Velocity is
smoothed relative to the facing, so a slow-responding character runs through a curve rather than
sidestep through it, and it slows down while much of the turn remains.
"""

import math
from numbers import Real

import torch
from torch import Tensor

from mocap.errors import require
from mocap.geometry.vectors import compute_safe_norm
from mocap.motion import FPS
from motionvae.character.state import State
from motionvae.geometry import vector_to_yaw, wrap_angle, yaw_to_vector

MAX_HALF_LIFE = 5.0  # s; a longer one is most likely in the wrong unit
MIN_HALF_LIFE = 1e-6  # s; avoids division by zero


def check_half_life(seconds: float) -> float:
    """Return the half-life `seconds` as a float, or raise `InputError` if it is out of range."""
    require(
        isinstance(seconds, Real) and 0 <= float(seconds) <= MAX_HALF_LIFE,
        f"the half-life must be 0 to {MAX_HALF_LIFE:g} seconds, not {seconds!r}",
    )
    return float(seconds)


def get_current_command(state: State) -> Tensor:
    """Return the (B, 3) command that continues the motion of `state`, where smoothing starts."""
    velocity = state.ground_velocity
    return torch.stack([vector_to_yaw(velocity), compute_safe_norm(velocity), state.heading], 1)


def smooth_command(previous: Tensor, target: Tensor, half_life: Tensor) -> Tensor:
    """Move the (B, 3) `previous` commands one frame toward `target`.

    `half_life` is (B, 1) seconds. Where it is 0, the result is `target`.
    """
    decay = (-math.log(2) / FPS / half_life.clamp(min=MIN_HALF_LIFE)).exp()
    remaining_turn = wrap_angle(target[:, 2:] - previous[:, 2:]) * decay
    previous_velocity = _compute_local_velocity(previous)
    target_velocity = _compute_local_velocity(target)
    target_weight = (1 - decay) * (1 + remaining_turn.cos()) / 2
    velocity = previous_velocity * decay + target_velocity * target_weight
    facing = target[:, 2:] - remaining_turn
    heading = facing + vector_to_yaw(velocity)[:, None]
    smoothed = torch.cat([heading, compute_safe_norm(velocity)[:, None], facing], 1)
    return torch.where(half_life > 0, smoothed, target)


def _compute_local_velocity(command: Tensor) -> Tensor:
    """Return the (B, 2) velocity of `command`, relative to its facing."""
    return yaw_to_vector(command[:, 0] - command[:, 2]) * command[:, 1:2]
