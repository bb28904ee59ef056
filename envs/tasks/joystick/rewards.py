"""The terms of the joystick task's reward. The path task shares the steering error."""

from torch import Tensor

from mocap.geometry.vectors import compute_safe_norm
from mocap.motion import FPS
from motionvae.character.state import State
from motionvae.geometry import wrap_angle

MAX_REWARD = 2.0  # per frame, before the errors; good steering stays positive

VELOCITY_WEIGHT = 1.5  # steering error per m/s
FACING_WEIGHT = 0.8  # steering error per radian
VELOCITY_SMOOTHING = 0.2  # m/s; errors are smoothed below the sway of a natural stride
FACING_SMOOTHING = 0.15  # radians; likewise

TOE_SPEED_WEIGHT = 0.2  # fidget penalty per m/s of a toe
TOE_HEIGHT_WEIGHT = 5.0  # fidget penalty per m of a toe above TOE_HEIGHT_TOLERANCE
TOE_HEIGHT_TOLERANCE = 0.01  # m
TOE_STEP_SMOOTHING = 1e-3  # m per frame


def compute_steering_error(
    body: State,
    velocity: Tensor,
    facing: Tensor,
    size: float,
    velocity_weight: float = VELOCITY_WEIGHT,
) -> Tensor:
    """Return (B,) errors from a (B, 2) world `velocity` in m/s and a (B,) `facing` in radians."""
    velocity_error = compute_safe_norm((body.ground_velocity - velocity) / size, VELOCITY_SMOOTHING)
    facing_error = compute_safe_norm(wrap_angle(facing - body.heading)[:, None], FACING_SMOOTHING)
    return velocity_weight * velocity_error + FACING_WEIGHT * facing_error


def compute_fidget_penalty(body: State) -> Tensor:
    """Return (B,) penalties for moving or raising the toes."""
    speed_penalty = TOE_SPEED_WEIGHT * FPS * compute_safe_norm(body.toe_steps, TOE_STEP_SMOOTHING)
    height_penalty = TOE_HEIGHT_WEIGHT * (body.toes[..., 1] - TOE_HEIGHT_TOLERANCE).relu()
    return (speed_penalty + height_penalty).sum(1)
