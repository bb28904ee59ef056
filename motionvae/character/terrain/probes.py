"""Where the host measures the ground's height for the next frame, and reading its results.

The body's probes come first. Then each foot has a line through its foothold, a path along its
swing, and one probe each beside the foothold, under the toe and under the heel. Lengths are in
metres for an adult, and are multiplied by the character's `size`.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from motionvae.character.terrain.state import (
    BODY_PROBE_COUNT,
    LINE_PROBE_COUNT,
    PATH_PROBE_COUNT,
    PROBES_PER_FOOT,
    TerrainState,
)
from motionvae.character.terrain.swing import FootMotion
from motionvae.geometry import compute_planar_length, rotate_2d, rotate_quarter_turn, yaw_to_vector

BODY_PROBE_SPACING = 0.56  # m at a standstill
BODY_PROBE_SECONDS = 0.15  # of travel, added to that spacing
SIDE_PROBE_DISTANCE = 0.08  # m from a foothold to the probe that measures the lateral slope
PATH_PROBE_FRAMES = (2.0, 5.0, 8.0)  # each path probe is where the toe will be after this time
PATH_PROBE_LEADS = (0.0, 0.06, 0.14)  # m added to that at lift-off, fading over the swing
PATH_DIRECTION_SOFTNESS = 0.02  # m; nearer to the foothold, the path shrinks to the toe
TOE_TIP_LENGTH = 0.07  # m from a toe joint to the tip of the foot
HEEL_PROBE_SCALE = 1.12  # distance from the toe to the heel's probe, in foot lengths
MAX_FOOT_HEIGHT_DIFFERENCE = 0.75  # m above or below the body's ground; no foot goes further


class FootHeights(NamedTuple):
    """The ground's heights at each foot's probes."""

    line: Tensor  # (B, legs, LINE_PROBE_COUNT)
    path: Tensor  # (B, legs, PATH_PROBE_COUNT)
    side: Tensor  # (B, legs, 1)
    toe: Tensor  # (B, legs, 1)
    heel: Tensor  # (B, legs, 1)


def get_foot_probes(terrain: TerrainState) -> Tensor:
    """Return the (B, legs, PROBES_PER_FOOT, 2) positions of the feet's probes."""
    leg_count = terrain.swing.shape[1]
    return terrain.probes[:, BODY_PROBE_COUNT:].reshape(-1, leg_count, PROBES_PER_FOOT, 2)


def get_foot_heights(terrain: TerrainState, size: float) -> FootHeights:
    """Return the heights at the feet's probes, limited to what a foot can reach.

    Ground that is too high is replaced by the body's, and ground that is too low is clamped.
    """
    leg_count = terrain.swing.shape[1]
    heights = terrain.heights[:, BODY_PROBE_COUNT:]
    floor = terrain.heights[:, :1]
    reach = MAX_FOOT_HEIGHT_DIFFERENCE * size
    heights = torch.where(heights < floor + reach, heights.maximum(floor - reach), floor)
    heights = heights.reshape(-1, leg_count, PROBES_PER_FOOT)
    return FootHeights(*heights.split([LINE_PROBE_COUNT, PATH_PROBE_COUNT, 1, 1, 1], 2))


def compute_body_probe_spacing(terrain: TerrainState, size: float) -> Tensor:
    """Return the (B, 1) metres between the body's probes, which grow with its speed."""
    return BODY_PROBE_SPACING * size + BODY_PROBE_SECONDS * compute_planar_length(terrain.velocity)


def compute_body_probes(
    terrain: TerrainState, heading: Tensor, indices: Tensor, size: float
) -> Tensor:
    """Return the body's (B, probes, 2) probes. `indices` are (probes, 1) and count from 0."""
    direction = terrain.compute_travel_direction(heading, size)
    return (direction * compute_body_probe_spacing(terrain, size))[:, None] * indices


def compute_foothold_probes(
    footholds: Tensor, heading: Tensor, line_offsets: Tensor, size: float
) -> tuple[Tensor, Tensor]:
    """Return the line's and the side's (B, legs, probes, 2) probes, for (B, legs, 2) `footholds`.

    The line runs along `heading`, with probes at `line_offsets` metres from the foothold.
    """
    forward = yaw_to_vector(heading)[:, None, None]
    line = footholds[:, :, None] + forward * line_offsets[:, None]
    side = footholds[:, :, None] + rotate_quarter_turn(forward) * (SIDE_PROBE_DISTANCE * size)
    return line, side


def compute_path_probes(
    toes: Tensor, to_footholds: Tensor, feet: FootMotion, schedule: Tensor, size: float
) -> Tensor:
    """Return (B, legs, probes, 2) probes from `toes` along `to_footholds`, for the foot's tip.

    The two rows of `schedule` are `PATH_PROBE_FRAMES` and the scaled `PATH_PROBE_LEADS`.
    """
    step = compute_planar_length(to_footholds) * feet.step_fraction
    distances = step * schedule[0] + schedule[1] * (1 - feet.progress)
    max_distance = compute_planar_length(to_footholds) - TOE_TIP_LENGTH / 2 * size
    distances = distances.minimum(max_distance) + TOE_TIP_LENGTH * size
    direction = to_footholds / compute_planar_length(to_footholds, PATH_DIRECTION_SOFTNESS)
    return toes[:, :, None] + direction[:, :, None] * distances[..., None]


def compute_sole_probes(toes: Tensor, heels: Tensor, slopes: Tensor, heading: Tensor) -> Tensor:
    """Return (B, legs, 2, 2) probes under `toes`, and under the heels once tilted to `slopes`.

    `heels` are (B, legs, 3) offsets from the toes, in the root's frame.
    """
    heel_offsets = rotate_2d(heels[..., ::2], heading) - slopes * heels[..., 1:2]
    secant = compute_planar_length(slopes, 1)  # of the tilt: sqrt(1 + slope^2)
    return torch.stack([toes, toes + heel_offsets / secant], 2)
