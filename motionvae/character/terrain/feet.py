"""Steering each swinging foot to a foothold, and lifting the feet onto the ground.

Pairs are x and z along the world's axes, relative to the root. Lengths are in metres for an
adult, and are multiplied by the character's `size`.
"""

from typing import NamedTuple

from torch import Tensor

from mocap.geometry.vectors import dot, lerp
from motionvae.character.state import State
from motionvae.character.terrain.footholds import EDGE_SLOPE, FootholdPlanner
from motionvae.character.terrain.probes import (
    HEEL_PROBE_SCALE,
    SIDE_PROBE_DISTANCE,
    TOE_TIP_LENGTH,
    get_foot_heights,
    get_foot_probes,
)
from motionvae.character.terrain.state import (
    LINE_PROBE_COUNT,
    SETTLING_FRAMES,
    TerrainState,
    smooth_stages,
)
from motionvae.character.terrain.swing import FootMotion
from motionvae.character.terrain.walls import Walls
from motionvae.geometry import compute_planar_length, rotate_quarter_turn

MIDDLE_PROBE = LINE_PROBE_COUNT // 2  # index of the line's probe at the last frame's foothold
MAX_DETOUR = 0.3  # m from the gait's landing position to the foothold
MAX_DEPENETRATION_STEP = 0.06  # m per frame by which a planted foot steps out of a wall
MAX_TOE_DISTANCE = 0.6  # m from the hips, beyond which a planted toe is dragged

# The fraction of the distance to its target that each smoothing stage covers in a frame.
TOE_SMOOTHING_RATE = 0.38
PLANTED_TOE_SMOOTHING_RATE = 0.6  # blends that rate toward 1 once the toe has landed
HEEL_SMOOTHING_RATE = 0.45
TILT_SMOOTHING_RATE = 0.25


class FootPlan(NamedTuple):
    """Where each foot will land."""

    footholds: Tensor  # (B, legs, 2)
    heights: Tensor  # (B, legs, 1) of the ground there
    slopes: Tensor  # (B, legs, 2) gradient of the ground there
    depenetration: Tensor  # (B, legs, 1) m by which a planted foot leaves a wall, and is lifted


def steer_feet(
    terrain: TerrainState,
    feet: FootMotion,
    root_displacement: Tensor,
    contacts: Tensor,
    planner: FootholdPlanner,
) -> tuple[TerrainState, FootPlan]:
    """Plan each foot's foothold, and move `terrain.toe_offsets` toward it.

    `root_displacement` is (B, 2), since the probes were placed. `contacts` are (B, legs).
    """
    size = planner.size
    walls = Walls.unpack(terrain.walls)
    landings = feet.toes + feet.direction * feet.remaining
    targets = _correct_landings(terrain, feet, landings)
    footholds, heights, slopes = _choose_footholds(
        terrain, feet, targets, root_displacement, planner
    )
    footholds = walls.project_toes(footholds)

    toes = feet.toes + lerp(terrain.toe_offsets, footholds - landings, feet.step_fraction)
    toes, depenetration = _depenetrate_toes(toes, walls, feet, contacts, size)
    max_distance = compute_planar_length(feet.toes).clamp(min=MAX_TOE_DISTANCE * size)
    toes = toes / (compute_planar_length(toes) / max_distance).clamp(min=1)
    plan = FootPlan(footholds, heights, slopes, depenetration)
    return terrain._replace(toe_offsets=toes - feet.toes), plan


def _correct_landings(terrain: TerrainState, feet: FootMotion, landings: Tensor) -> Tensor:
    """Shorten the gait's `landings` by the blocked travel, and add the hip and avatar offsets."""
    loss = terrain.travel_loss[:, None]
    shortened = landings - loss * dot(landings, loss) / compute_planar_length(loss)
    return shortened + terrain.hip_offset[:, None] + feet.avatar_offsets


def _choose_footholds(
    terrain: TerrainState,
    feet: FootMotion,
    targets: Tensor,
    root_displacement: Tensor,
    planner: FootholdPlanner,
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the footholds near `targets`, with the ground's height and gradient at each."""
    size = planner.size
    probes = get_foot_probes(terrain)
    heights = get_foot_heights(terrain, size)
    line_middle = probes[:, :, MIDDLE_PROBE]
    line_direction = (probes[:, :, MIDDLE_PROBE + 1] - line_middle) * (1 / planner.spacing)
    other_foot_height = terrain.toe_floors[..., :1].flip(1)
    target_on_line = dot(targets + root_displacement[:, None] - line_middle, line_direction)
    detour, height, slope = planner(heights.line, target_on_line, feet.progress, other_foot_height)
    max_detour = MAX_DETOUR * size
    footholds = targets + line_direction * detour.clamp(-max_detour, max_detour)

    lateral_rise = heights.side - heights.line[..., MIDDLE_PROBE, None]
    lateral_slope = lateral_rise * (1 / SIDE_PROBE_DISTANCE / size)
    is_smooth = lateral_slope.abs() < EDGE_SLOPE
    lateral_gradient = rotate_quarter_turn(line_direction) * lateral_slope * is_smooth
    return footholds, height, line_direction * slope + lateral_gradient


def _depenetrate_toes(
    toes: Tensor, walls: Walls, feet: FootMotion, contacts: Tensor, size: float
) -> tuple[Tensor, Tensor]:
    """Move `toes` out of `walls`, and return them with the distance that planted ones moved.

    A swinging toe moves at once. A planted one moves gradually, and only while all are planted.
    """
    correction = walls.project_toes(toes) - toes
    step = compute_planar_length(correction).clamp(max=MAX_DEPENETRATION_STEP * size)
    step = step * contacts.amin(1)[:, None, None]
    fraction = feet.swing_weight + step / compute_planar_length(correction)
    return toes + correction * fraction, step


def lift_feet(
    terrain: TerrainState, feet: FootMotion, plan: FootPlan, state: State, size: float
) -> TerrainState:
    """Update the height of each toe and heel, and the tilt of each foot.

    A swinging toe rises toward the highest ground on its path. A heel drops once it is clear of a
    step. Until the state has settled, each jumps to its target.
    """
    heights = get_foot_heights(terrain, size)
    is_settling = (terrain.settled_frames < SETTLING_FRAMES)[:, None].float()

    tip_rise = dot(plan.slopes, feet.direction).relu() * (TOE_TIP_LENGTH * size)
    path_height = heights.path.amax(2, keepdim=True) - tip_rise
    planted_weight = PLANTED_TOE_SMOOTHING_RATE * (1 - feet.swing_weight)
    landing_weight = feet.step_fraction.square().maximum(planted_weight)
    toe_rate = (TOE_SMOOTHING_RATE + (1 - TOE_SMOOTHING_RATE) * landing_weight).maximum(is_settling)
    toe_target = lerp(heights.toe, path_height, feet.swing_weight) + plan.depenetration
    toe_floors = smooth_stages(terrain.toe_floors, toe_target, toe_rate)
    toe_floors = toe_floors.maximum(heights.toe - state.toes[..., 1:2].relu())

    # The heel's probe is behind the heel, so its height is extrapolated along the slope.
    sole_probes = get_foot_probes(terrain)[:, :, -2:]
    heel_to_toe = sole_probes[:, :, 0] - sole_probes[:, :, 1]
    heel_target = heights.heel + dot(terrain.slopes, heel_to_toe) * (1 - 1 / HEEL_PROBE_SCALE)
    heel_rate = is_settling.clamp(min=HEEL_SMOOTHING_RATE)
    heel_floors = smooth_stages(terrain.heel_floors, heel_target, heel_rate).maximum(heel_target)

    tilt_rate = (TILT_SMOOTHING_RATE * feet.swing_weight).maximum(is_settling)
    slopes = lerp(terrain.slopes, plan.slopes, tilt_rate)
    return terrain._replace(toe_floors=toe_floors, heel_floors=heel_floors, slopes=slopes)
