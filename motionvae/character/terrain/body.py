"""Adapting the root's travel, the torso's lean and the height of the hips to the ground.

Pairs are x and z along the world's axes, relative to the root. Lengths are in metres for an
adult, and are multiplied by the character's `size`.
"""

import torch
from torch import Tensor

from mocap.geometry.vectors import dot, lerp
from mocap.motion import FPS
from motionvae.character.state import State
from motionvae.character.terrain.probes import compute_body_probe_spacing
from motionvae.character.terrain.state import (
    BODY_PROBE_COUNT,
    SETTLING_FRAMES,
    TerrainState,
    broadcast_like,
    smooth_stages,
)
from motionvae.character.terrain.swing import FootMotion
from motionvae.character.terrain.walls import Walls
from motionvae.geometry import compute_planar_length, rotate_2d

# The fraction of the distance to its target that each quantity covers in a frame.
VELOCITY_SMOOTHING_RATE = 0.2
TRAVEL_LOSS_SMOOTHING_RATE = 0.4
POSTURE_SMOOTHING_RATE = 0.1  # for the steepness, the lean and the hips' offset from a wall
PELVIS_SMOOTHING_RATE = 0.3  # for each stage

TRAVEL_LOSS_SOFTNESS = 0.1  # m/s; in a slower gait, the blocked fraction fades to 0
FOOT_SPACING = 0.45  # m; the run assumed when the steepness is estimated from the feet's heights
MAX_STEEPNESS = 0.7  # rise over run; steeper ground is clamped to it
LEDGE_STEEPNESS = 2 * MAX_STEEPNESS  # steeper ground is a wall or a ledge, and is ignored

# On steep ground the speed v becomes v / (1 + SLOPE_SLOWDOWN v steepness^2), and the stride is
# shortened too. A walk then takes stairs one at a time, as people do.
SLOPE_SLOWDOWN = 1.6  # s/m
SLOPE_STRIDE_REDUCTION = 0.5  # fraction of the stride, per unit of steepness
UPHILL_LEAN = 0.35  # forward, per unit of slope
DOWNHILL_LEAN = 0.05  # backward, per unit of slope

MIN_HIP_HEIGHT = 0.5  # m above a toe, when the reach of its leg is estimated
LIFT_OFF_SLACK = 0.3  # m by which the hips may stay above a foot that has just lifted off
CLIMB_LEAD_FRAMES = 9.0  # of climbing by which the hips may lead the lower foot, to offset lag
CROUCH_DEPTH = 0.04  # m per unit of steepness, which keeps the knees from snapping straight


def limit_slope_speed(terrain: TerrainState, speed: Tensor, size: float) -> Tensor:
    """Reduce the (B, 1) commanded `speed`, in m/s, on steep ground."""
    return speed / (1 + (SLOPE_SLOWDOWN / size) * speed * terrain.steepness.square())


def move_root(
    terrain: TerrainState,
    before: State,
    after: State,
    push: Tensor,
    is_continuous: Tensor,
    avatar_offsets: Tensor,
    size: float,
) -> TerrainState:
    """Limit the gait's travel from `before` to `after` by the slope and the walls.

    The toes are offset so that they keep their world positions. `push` is the (B, 2) displacement
    by the host since the last step. Where the (B, 1) `is_continuous` is false, the character has
    started or teleported: its toes are reset to the (1, legs, 2) `avatar_offsets`, and it forgets
    inferred walls.
    """
    is_continuous_by_item = is_continuous[:, None]  # broadcasts over legs and over walls
    walls = Walls.unpack(terrain.walls).infer_from_push(push, terrain.travel)
    is_wall_kept = is_continuous_by_item | (walls.toe_margin > 0)
    walls = walls._replace(lifetime=walls.lifetime * is_wall_kept)

    gait_travel = after.ground_velocity * (1 / FPS)
    slope_travel = gait_travel * (1 - SLOPE_STRIDE_REDUCTION * terrain.steepness)
    travel, walls = walls.limit_travel(slope_travel, size)
    lost_travel = gait_travel - travel - push

    toes = before.toes[..., ::2]
    held_offsets = (
        terrain.toe_offsets
        + lost_travel[:, None]
        + rotate_2d(toes, terrain.root[:, 2])
        - rotate_2d(toes, before.heading)
    )
    reset_offsets = rotate_2d(broadcast_like(avatar_offsets, toes), after.heading)
    hip_offset = walls.compute_hip_offset(size)
    travel_loss = _compute_travel_loss(gait_travel, lost_travel)
    return terrain._replace(
        settled_frames=(terrain.settled_frames * is_continuous + 1).clamp(max=SETTLING_FRAMES),
        walls=walls.pack(),
        toe_offsets=torch.where(is_continuous_by_item, held_offsets, reset_offsets),
        hip_offset=lerp(terrain.hip_offset * is_continuous, hip_offset, POSTURE_SMOOTHING_RATE),
        travel=travel,
        velocity=lerp(terrain.velocity, gait_travel * FPS, VELOCITY_SMOOTHING_RATE),
        travel_loss=lerp(
            terrain.travel_loss * is_continuous, travel_loss, TRAVEL_LOSS_SMOOTHING_RATE
        ),
    )


def _compute_travel_loss(gait_travel: Tensor, lost_travel: Tensor) -> Tensor:
    """Return the direction of `lost_travel`, times its fraction of `gait_travel` along it."""
    projection = dot(gait_travel, lost_travel) / compute_planar_length(lost_travel)
    soft_reciprocal = projection.relu() / (projection.square() + (TRAVEL_LOSS_SOFTNESS / FPS) ** 2)
    return lost_travel * soft_reciprocal.minimum(1 / compute_planar_length(lost_travel))


def estimate_slope(terrain: TerrainState, heading: Tensor, size: float) -> TerrainState:
    """Update `terrain.steepness` and `terrain.lean` from the heights at the body's probes."""
    heights = terrain.heights[:, :BODY_PROBE_COUNT]
    direction = terrain.compute_travel_direction(heading, size)
    slopes = (heights[:, 1:] - heights[:, :-1]) / compute_body_probe_spacing(terrain, size)
    slopes = slopes * (slopes.abs() < LEDGE_STEEPNESS) * (terrain.settled_frames >= SETTLING_FRAMES)
    # The ground counts as steep until the feet are level again.
    toe_floors = terrain.toe_floors[..., 2]
    slope_between_feet = (toe_floors[:, :1] - toe_floors[:, 1:2]) * (1 / FOOT_SPACING / size)
    steepness = torch.cat([slopes, slope_between_feet], 1).abs().amax(1, keepdim=True)
    steepness = steepness.clamp(max=MAX_STEEPNESS)
    slope = slopes[:, :1].clamp(-MAX_STEEPNESS, MAX_STEEPNESS)
    lean = direction * (UPHILL_LEAN * slope.relu() - DOWNHILL_LEAN * (-slope).relu())
    return terrain._replace(
        steepness=lerp(terrain.steepness, steepness, POSTURE_SMOOTHING_RATE),
        lean=lerp(terrain.lean, lean, POSTURE_SMOOTHING_RATE),
    )


def update_pelvis(
    terrain: TerrainState, feet: FootMotion, foothold_heights: Tensor, state: State, size: float
) -> TerrainState:
    """Move the hips toward the feet's mean height, but no further from a foot than in the gait.

    `foothold_heights` are (B, legs, 1). A foot that is stepping down counts as having arrived by
    the middle of its swing.
    """
    floors = terrain.toe_floors[..., :1]
    floors = floors.minimum(lerp(floors, foothold_heights, (2 * feet.progress).clamp(max=1)))
    slack = _compute_leg_slack(terrain, feet, state, size)
    uphill_travel = dot(terrain.travel, terrain.lean).relu()[:, None]  # UPHILL_LEAN times the rise
    climb_lead = uphill_travel * (CLIMB_LEAD_FRAMES / UPHILL_LEAN)
    slack = slack + climb_lead.minimum((floors.flip(1) - floors).relu())
    target = floors.mean(1).minimum((floors + slack).amin(1))
    target = target - CROUCH_DEPTH * size * terrain.steepness
    rate = (terrain.settled_frames < SETTLING_FRAMES).float().clamp(min=PELVIS_SMOOTHING_RATE)
    return terrain._replace(pelvis=smooth_stages(terrain.pelvis, target, rate))


def _compute_leg_slack(
    terrain: TerrainState, feet: FootMotion, state: State, size: float
) -> Tensor:
    """Return the (B, legs, 1) metres that the hips may rise, at the gait's hip-to-toe distance."""
    gait_height = state.height[:, None, None] - state.toes[..., 1:2]
    toes = feet.toes + terrain.toe_offsets - terrain.hip_offset[:, None] - feet.avatar_offsets
    squared_height = gait_height.square() + dot(feet.toes, feet.toes) - dot(toes, toes)
    adapted_height = squared_height.clamp(min=MIN_HIP_HEIGHT**2 * size**2).sqrt()
    slack = adapted_height - gait_height.clamp(min=MIN_HIP_HEIGHT * size)
    return slack + feet.swing_weight * (1 - feet.progress) * (LIFT_OFF_SLACK * size)
