"""The per-character state of terrain adaptation, including the ground queries for the host.

Lengths are in metres for an adult, and are multiplied by the character's `size`.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from mocap.geometry.vectors import lerp
from motionvae.geometry import compute_planar_length, yaw_to_vector
from motionvae.ground.surface import WALL_COUNT

# A probe is a point at which the host measures the height of the ground.
BODY_PROBE_COUNT = 3  # under the body and ahead of it
LINE_PROBE_COUNT = 9  # on a line through a foot's landing position
PATH_PROBE_COUNT = 3  # along a foot's swing
PROBES_PER_FOOT = LINE_PROBE_COUNT + PATH_PROBE_COUNT + 3  # beside the landing, toe, and heel

SETTLING_FRAMES = 3.0  # after a start or a teleport, until the heights are the new location's
FORWARD_BIAS = 0.1  # m/s along the heading, which gives a standing character a travel direction


class TerrainState(NamedTuple):
    """The parts of `State.footing`. Their order is the layout of saved and exported states.

    Pairs are x and z along the world's axes, relative to the root. Stages are those of
    `smooth_stages`, and the last is the output.
    """

    heights: Tensor  # (B, probes) ground heights at the probes, from the host
    probes: Tensor  # (B, probes, 2) positions whose heights the next step needs
    pelvis: Tensor  # (B, 3) vertical offset of the hips, in three stages
    walls: Tensor  # (B, WALL_COUNT, 6) packed `Walls`
    toe_offsets: Tensor  # (B, legs, 2) of each toe from its position in the gait
    hip_offset: Tensor  # (B, 2) of the hips from the root, away from a wall
    swing: Tensor  # (B, legs, 3) a packed `Swing`
    toe_floors: Tensor  # (B, legs, 3) vertical offset of each toe, in three stages
    heel_floors: Tensor  # (B, legs, 2) ground height under each heel, in two stages
    slopes: Tensor  # (B, legs, 2) gradient of the ground that each foot is tilted to
    travel_loss: Tensor  # (B, 2) direction of the gait's blocked travel, times the blocked fraction
    steepness: Tensor  # (B, 1) absolute rise over run of the ground ahead
    lean: Tensor  # (B, 2) horizontal part of the torso's up vector
    root: Tensor  # (B, 3) world x, z and heading after the last step, to detect a push by the host
    settled_frames: Tensor  # (B, 1) since the start or a teleport, up to SETTLING_FRAMES
    travel: Tensor  # (B, 2) displacement of the root in the last frame
    velocity: Tensor  # (B, 2) smoothed velocity of the gait, m/s

    @staticmethod
    def get_shapes(leg_count: int) -> dict[str, tuple[int, ...]]:
        """Return the shape of each field, without the batch dimension, in field order."""
        probe_count = BODY_PROBE_COUNT + leg_count * PROBES_PER_FOOT
        return {
            "heights": (probe_count,),
            "probes": (probe_count, 2),
            "pelvis": (3,),
            "walls": (WALL_COUNT, 6),
            "toe_offsets": (leg_count, 2),
            "hip_offset": (2,),
            "swing": (leg_count, 3),
            "toe_floors": (leg_count, 3),
            "heel_floors": (leg_count, 2),
            "slopes": (leg_count, 2),
            "travel_loss": (2,),
            "steepness": (1,),
            "lean": (2,),
            "root": (3,),
            "settled_frames": (1,),
            "travel": (2,),
            "velocity": (2,),
        }

    @staticmethod
    def get_columns(leg_count: int) -> dict[str, slice]:
        """Return the columns of each field in a packed state."""
        columns = {}
        start = 0
        for name, shape in TerrainState.get_shapes(leg_count).items():
            columns[name] = slice(start, start + math.prod(shape))
            start = columns[name].stop
        return columns

    @staticmethod
    def get_size(leg_count: int) -> int:
        """Return the number of columns in a packed state."""
        return sum(map(math.prod, TerrainState.get_shapes(leg_count).values()))

    @staticmethod
    def unpack(packed: Tensor, leg_count: int) -> TerrainState:
        """Split a (B, size) tensor into fields."""
        shapes = TerrainState.get_shapes(leg_count).values()
        parts = packed.split([math.prod(shape) for shape in shapes], 1)
        return TerrainState(
            *(part.reshape(-1, *shape) for part, shape in zip(parts, shapes, strict=True))
        )

    def pack(self) -> Tensor:
        """Concatenate the fields into a (B, size) tensor."""
        return torch.cat([part.flatten(1) for part in self], 1)

    def compute_travel_direction(self, heading: Tensor, size: float) -> Tensor:
        """Return the (B, 2) unit direction of travel, which is `heading` at a standstill."""
        direction = self.velocity + yaw_to_vector(heading) * (FORWARD_BIAS * size)
        return direction / compute_planar_length(direction)


def smooth_stages(stages: Tensor, target: Tensor, rate: Tensor | float) -> Tensor:
    """Advance a cascade of first-order filters, which lie along the last axis of `stages`.

    The first moves the fraction `rate` toward `target`, and each other toward its predecessor, so
    that the last starts to move gradually.
    """
    updated = []
    for stage in stages.split(1, -1):
        target = lerp(stage, target, rate)
        updated.append(target)
    return torch.cat(updated, -1)


def broadcast_like(value: Tensor | float, template: Tensor) -> Tensor:
    """Broadcast `value` to the shape of `template`.

    The product with zero lets a traced graph take the batch size from `template` with no shape
    operators.
    """
    return value + 0 * template
