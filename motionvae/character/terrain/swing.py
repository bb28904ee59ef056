"""Predicting how far each swinging foot will travel before it lands.

Lengths are in metres for an adult, and are multiplied by the character's `size`.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from mocap.geometry.vectors import lerp
from mocap.motion import FPS
from motionvae.character.state import State
from motionvae.character.terrain.state import TerrainState, broadcast_like
from motionvae.geometry import compute_planar_length, rotate_2d

# A stride's length is a factor times the square root of the speed.
DEFAULT_STRIDE_FACTOR = 1.15  # until the character's own strides are measured
MIN_STRIDE_FACTOR = 0.5  # bounds on a measured factor
MAX_STRIDE_FACTOR = 2.2
STRIDE_UPDATE_RATE = 0.5  # weight of the latest stride in the estimate
MIN_MEASURED_SPEED = 0.3  # m/s; a slower stride does not predict the next

# Bounds on the frames that a foot has yet to travel at its current speed. They hold at its peak
# speed, and shrink in proportion as it slows.
MIN_REMAINING_FRAMES = 2.0
MAX_REMAINING_FRAMES = 6.0
EARLY_SWING_FRACTION = 0.45  # of a stride, during which the upper bound is relaxed

MIN_SWING_WEIGHT = 0.01  # a foot with a lower weight is planted
MIN_DIRECTION_SPEED = 0.1  # m/s; least weight of the body's direction in a swing's direction
TOE_VELOCITY_WEIGHT = 0.2  # of the toe's own velocity in a swing's direction
DISTANCE_EPSILON = 1e-3  # m; avoids division by zero for a foot that does not move


class Swing(NamedTuple):
    """The state of each foot's swing between frames. Each field is (B, legs, 1)."""

    distance: Tensor  # m since lift-off
    peak_step: Tensor  # m per frame; the toe's highest speed since lift-off
    stride_bias: Tensor  # the measured stride factor, minus DEFAULT_STRIDE_FACTOR

    def advance(
        self, step: Tensor, is_swinging: Tensor, speed: Tensor, size: float
    ) -> tuple[Swing, Tensor]:
        """Return the state after a toe moves `step` metres, and the metres until it lands.

        `speed` is the body's, in m/s. A planted foot has a whole stride remaining.
        """
        stride_unit = (speed * size).sqrt()
        has_landed = ~is_swinging & (self.distance > 0) & (speed > MIN_MEASURED_SPEED * size)
        factor = (self.distance / stride_unit).clamp(MIN_STRIDE_FACTOR, MAX_STRIDE_FACTOR)
        measured_bias = factor - DEFAULT_STRIDE_FACTOR
        stride_bias = lerp(self.stride_bias, measured_bias, STRIDE_UPDATE_RATE * has_landed)
        stride = (DEFAULT_STRIDE_FACTOR + stride_bias) * stride_unit

        distance = (self.distance + step) * is_swinging
        # The peak is reset on landing only afterwards, so that `damped_step` is at most `step`.
        peak_step = self.peak_step.maximum(step)
        damped_step = step * step / (peak_step + 1e-6)
        early_slack = (EARLY_SWING_FRACTION * stride - distance).relu() * (1 / EARLY_SWING_FRACTION)
        max_remaining = MAX_REMAINING_FRAMES * damped_step + early_slack
        remaining = (stride - distance).minimum(max_remaining)
        remaining = remaining.maximum(MIN_REMAINING_FRAMES * damped_step)
        return Swing(distance, peak_step * is_swinging, stride_bias), remaining


class FootMotion(NamedTuple):
    """The feet in one frame of the gait. Pairs are along the world's axes, from the root."""

    toes: Tensor  # (B, legs, 2) positions in the gait
    swing_weight: Tensor  # (B, legs, 1) from 0 planted to 1 in the air
    direction: Tensor  # (B, legs, 2) unit direction of the swing
    remaining: Tensor  # (B, legs, 1) metres until the landing
    step_fraction: Tensor  # (B, legs, 1) of the remaining distance, covered in this frame
    progress: Tensor  # (B, legs, 1) fraction of the whole swing that is complete
    avatar_offsets: Tensor  # (B, legs, 2) from the gait's toes to those of the displayed rig


def track_swings(
    terrain: TerrainState, state: State, avatar_offsets: Tensor, size: float
) -> tuple[TerrainState, FootMotion]:
    """Update `terrain.swing` from the gait's new `state`, and describe each foot's motion.

    `avatar_offsets` are (1, legs, 2), leftward and forward from the gait's toes to the avatar's.
    """
    toes = rotate_2d(state.toes[..., ::2], state.heading)
    toe_steps = rotate_2d(state.toe_steps[..., ::2], state.heading)
    swing_weight = 1 - state.contacts[..., None]
    velocity = terrain.velocity[:, None]
    step = compute_planar_length(toe_steps)
    swing, remaining = Swing(*terrain.swing.split(1, 2)).advance(
        step, swing_weight > MIN_SWING_WEIGHT, compute_planar_length(velocity), size
    )
    body_direction = terrain.compute_travel_direction(state.heading, size)[:, None]
    body_velocity = body_direction * compute_planar_length(velocity, MIN_DIRECTION_SPEED)
    direction = body_velocity + toe_steps * (TOE_VELOCITY_WEIGHT * FPS)
    feet = FootMotion(
        toes=toes,
        swing_weight=swing_weight,
        direction=direction / compute_planar_length(direction),
        remaining=remaining,
        step_fraction=swing_weight * step / (step + remaining + DISTANCE_EPSILON),
        progress=swing.distance / (swing.distance + remaining + DISTANCE_EPSILON),
        avatar_offsets=rotate_2d(broadcast_like(avatar_offsets, toes), state.heading),
    )
    return terrain._replace(swing=torch.cat(swing, 2)), feet
