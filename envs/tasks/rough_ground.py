"""The rough ground task: reach targets over hills, where the straight line is not the best route.

Beside `target`, the goal holds the observed `heights`, and the `position` and `floor` height from
which the next frame's progress is measured. Lengths are an adult's.
"""

import torch
from torch import Tensor

from mocap.geometry.vectors import compute_safe_norm
from mocap.motion import FPS
from motionvae.character.character import Character
from motionvae.character.state import State
from motionvae.draws import Draws
from motionvae.geometry import rotate_2d, vector_to_yaw, yaw_to_vector
from motionvae.ground.course import HeightField, generate_noise
from motionvae.ground.surface import RAY_ORIGIN_HEIGHT

from ..core import keywords
from ..core.hierarchical_task import HierarchicalTask
from ..task import Goal
from .target import ARRIVAL_BONUS, Target

TERRAIN_PERIOD = 48.0  # m after which the hills repeat
GRID_SPACING = 0.4  # m between height samples
HILL_WIDTH = 7.0  # m
MAX_HILL_HEIGHT = 5  # m; the limit of the `hills` keyword
BUMP_WIDTH = 1.4  # m
BUMP_HEIGHT = 0.12  # m

SCAN_RADII = (1.0, 2.5)  # m from the character at which the ground's height is observed
SCAN_DIRECTION_COUNT = 8
CLIMBING_WEIGHT = 1.5  # per m/s upward, relative to progress


class RoughGround(HierarchicalTask, Target):
    """The target task on hills up to `hills` metres high, unless the character has a scene."""

    name = "rough"

    def __init__(self, character: Character, hills: float = 1.5, terrain_seed: int = 0) -> None:
        hill_height = keywords.parse_number("hills", hills, 0, MAX_HILL_HEIGHT)
        seed = keywords.parse_integer("terrain_seed", terrain_seed, 0)
        size = character.rig.size
        terrain = None if character.ground else _generate_hills(hill_height, seed, size)
        super().__init__(character.with_terrain(terrain))
        direction_indices = torch.arange(SCAN_DIRECTION_COUNT, device=character.device)
        directions = yaw_to_vector(direction_indices * (2 * torch.pi / SCAN_DIRECTION_COUNT))
        self.scan_offsets = torch.cat([directions * radius * size for radius in SCAN_RADII])

    def _add_height_scan(self, body: State, goal: Goal) -> Goal:
        """Return `goal` with the ground's heights around `body`, relative to the floor under it."""
        ground = self.character.ground
        assert ground
        floor = self.character.terrain.get_floor_height(body)[:, None]
        offsets = rotate_2d(self.scan_offsets.expand(len(floor), -1, 2), body.heading)
        x, z = (offsets + body.position[:, None]).unbind(2)
        ray_origins = torch.stack([x, floor.expand_as(x) + RAY_ORIGIN_HEIGHT * self.size, z], 2)
        heights = (ground.query_heights(ray_origins) - floor) / self.size
        return goal | {"heights": heights, "position": body.position, "floor": floor[:, 0]}

    def reset(self, body: State, draws: Draws) -> Goal:
        return self._add_height_scan(body, {"target": self.sample_targets(body, draws)})

    def advance(self, body: State, goal: Goal, draws: Draws) -> Goal:
        return self._add_height_scan(body, super().advance(body, goal, draws))

    def observe(self, body: State, goal: Goal) -> Tensor:
        velocity = body.velocity[:, ::2] / self.size
        return torch.cat([super().observe(body, goal), velocity, goal["heights"]], 1)

    def terms(self, body: State, goal: Goal) -> dict[str, Tensor]:
        previous_distance = compute_safe_norm(goal["target"] - goal["position"])
        progress = previous_distance - compute_safe_norm(goal["target"] - body.position)
        climb = (self.character.terrain.get_floor_height(body) - goal["floor"]).relu()
        scale = FPS / self.coverage.cruising_speed  # from m per frame to cruising speeds
        return {
            "progress": progress * scale,
            "climbing": climb * (-CLIMBING_WEIGHT * scale),
            "arrival": ARRIVAL_BONUS * self.has_arrived(body, goal),
        }

    def own_policy(self, body: State, goal: Goal) -> Tensor:
        """Walk straight to the target at the cruising speed."""
        heading = vector_to_yaw(goal["target"] - body.position)
        speed = torch.full_like(heading, self.coverage.cruising_speed)
        return self.encode_action(body, heading, speed)


def _generate_hills(hill_height: float, seed: int, size: float) -> HeightField:
    """Generate periodic hills with bumps. All lengths except `hill_height` scale with `size`."""
    cell_count = round(TERRAIN_PERIOD / GRID_SPACING)
    heights = hill_height * generate_noise(seed, cell_count, HILL_WIDTH / GRID_SPACING)
    heights += size * BUMP_HEIGHT * generate_noise(seed + 1, cell_count, BUMP_WIDTH / GRID_SPACING)
    return HeightField(heights, GRID_SPACING * size)
