"""The penalty for unnatural motion, which tasks subtract from their reward.

Weights are in reward per frame; a task's best reward is 1 or 2. Distances and speeds are an
adult's, and scale with the leg length.
"""

import torch
from torch import Tensor

from mocap.geometry.vectors import compute_safe_norm
from mocap.motion import FPS
from motionvae.character.character import Character
from motionvae.character.state import State
from motionvae.models import ACTION_SCALE

PENALTY_NAMES = ("effort", "lock", "skate", "support", "shake")

EFFORT_WEIGHT = 0.002  # per squared latent norm; keeps the latent where the decoder was trained
SHAKE_WEIGHT = 0.01  # per m/s^2 of hip acceleration
LOCK_WEIGHT = 3.0  # per m of foot-lock correction
SLIDE_WEIGHT = 1.0  # per m/s of the slower toe
SKATE_WEIGHT = 0.3  # per m/s of any toe at floor level
HOVER_WEIGHT = 2.0  # per m of the lower toe's height

WALK_FADE_SPEED = 1 / 3  # m/s below the flight speed over which the walking terms fade out
RUNNING_SHAKE_FRACTION = 0.3  # of SHAKE_WEIGHT at a run, since real runners bounce
MAX_SKATE_HEIGHT = 1 / 30  # m up to which a moving toe skates; near the foot skate metric's
HOVER_TOLERANCE = 0.015  # m by which the lower toe may hover, as that of a rolling foot does

# Norms are smoothed below these values, so that small errors are nearly free and differentiable.
LOCK_SMOOTHING = 0.02  # m
STEP_SMOOTHING = 1e-3  # m per frame
SHAKE_SMOOTHING = 1.0  # m/s^2


def compute_motion_penalties(character: Character, body: State, action: Tensor) -> Tensor:
    """Return one frame's (B, 5) penalties, in the order of `PENALTY_NAMES`.

    A run has a flight phase, so the support penalty applies only at a walk.
    """
    size = character.rig.size
    walking_weight = compute_walking_weight(character, body)
    toe_slides = compute_safe_norm(body.toe_steps[..., ::2], STEP_SMOOTHING)
    toe_heights = body.toes[..., 1]
    lock = compute_lock_penalty(body.lock).sum(1)
    skate = compute_skate_penalty(toe_slides, toe_heights, size).sum(1)
    support = compute_support_penalty(toe_slides, toe_heights) * walking_weight
    shake = compute_shake_penalty(body.acceleration, walking_weight)
    effort = compute_effort_penalty(action[:, : character.recipe.latent]) * size
    return torch.stack([effort, lock, skate, support, shake], 1) / size


def compute_walking_weight(character: Character, body: State) -> Tensor:
    """Return (B,) weights that are 1 at a walk, and 0 at the flight speed and above.

    The speed is detached, so that no gradient favours running to avoid a penalty.
    """
    flight_speed = character.foot_lock.options.flight_speed
    speed = compute_safe_norm(body.velocity[:, ::2]).detach()
    slope = 1 / WALK_FADE_SPEED / character.rig.size
    return (flight_speed / WALK_FADE_SPEED - speed * slope).clamp(0, 1)


def compute_effort_penalty(action: Tensor) -> Tensor:
    """Return (B,) penalties for the squared norm of the latent. `action` is (B, latent)."""
    return action.square().sum(1) * (EFFORT_WEIGHT * ACTION_SCALE**2)


def compute_lock_penalty(lock: Tensor) -> Tensor:
    """Return (B, legs) penalties for the foot lock's (B, legs, 3) corrections in metres."""
    return (compute_safe_norm(lock, LOCK_SMOOTHING) - LOCK_SMOOTHING) * LOCK_WEIGHT


def compute_skate_penalty(toe_slides: Tensor, toe_heights: Tensor, size: float) -> Tensor:
    """Return (B, legs) penalties for moving along the floor. `toe_slides` is in m per frame."""
    contact_weight = (1 - toe_heights * (1 / MAX_SKATE_HEIGHT / size)).relu()
    return toe_slides * contact_weight * (SKATE_WEIGHT * FPS)


def compute_support_penalty(toe_slides: Tensor, toe_heights: Tensor) -> Tensor:
    """Return (B,) penalties for having no stationary toe, and no toe on the floor."""
    sliding = toe_slides.amin(1) * (SLIDE_WEIGHT * FPS)
    hovering = (toe_heights.amin(1) - HOVER_TOLERANCE).relu() * HOVER_WEIGHT
    return sliding + hovering


def compute_shake_penalty(acceleration: Tensor, walking_weight: Tensor) -> Tensor:
    """Return (B,) penalties for the hips' (B, 3) `acceleration` in m/s^2."""
    gait_factor = RUNNING_SHAKE_FRACTION + (1 - RUNNING_SHAKE_FRACTION) * walking_weight
    return compute_safe_norm(acceleration, SHAKE_SMOOTHING) * gait_factor * SHAKE_WEIGHT
