"""The maze task: explore a maze by ray casts, steering the joystick controller.

The goal holds the (B,) indices `maze` and `cell`, the (B, cells) mask `visited`, and `new`: whether
the character is in its current cell for the first time.
"""

from typing import ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from mocap.analysis import motion_metrics
from mocap.analysis.motion_metrics import MIN_WALKING_SPEED, Metrics
from mocap.errors import require
from mocap.geometry.vectors import compute_safe_norm
from mocap.motion import FPS
from motionvae.character.character import Character
from motionvae.character.state import State
from motionvae.draws import Draws
from motionvae.geometry import yaw_to_vector

from ... import ppo_settings
from ...core import keywords
from ...core.hierarchical_task import HierarchicalTask
from ...core.measured_task import Label, Labels
from ...core.rollouts import Evaluator, Rollout
from ...task import COMMAND_NOISE, Goal, Marker
from .grid import GRID_SIZE, MAX_RAY_LENGTH, MazeSet, get_cell_indices

CELL_SIZE = 3.0  # m
COLLISION_DISTANCE = 0.35  # m from the hips' centre to a wall's centre line

RAY_COUNT = 16
FRONT_RAY_SPACING = 0.3  # times an even spacing; otherwise a wall's end could fall between two rays
WALL_MARGIN = 0.02  # cells before a wall at which a ray looks up whether the cell is visited
MAX_LOOKUP_DISTANCE = 1.1  # cells; limits that lookup to the next cell
MIN_LOG_DISTANCE = -3.0  # log of cells: about 15 cm, well inside a collision

# Speeds are 1 to 1.4 times the cruising speed, so that standing cannot be used to avoid collisions.
MEAN_SPEED_FACTOR = 1.2
SPEED_FACTOR_AMPLITUDE = 0.2

NEW_CELL_REWARD = 1.0
MOVING_REWARD = 0.02  # per frame at the cruising speed or above
PROXIMITY_WEIGHT = 0.1  # per m inside SAFE_CLEARANCE; a dense signal that precedes a collision
SAFE_CLEARANCE = 1.0  # m
COLLISION_PENALTY = 20.0

TRAINING_MAZE_COUNT = 1024
TRAINING_MAZE_SEED = 0  # evaluation uses positive seeds


class Maze(HierarchicalTask):
    """Visit new cells without touching a wall, in one of `mazes` generated from `maze_seed`."""

    name = "maze"
    seconds = 50.0
    endings = ("collision", "collision")
    scenery = ("maze",)
    training_steps = 280
    # These three do not follow `sees_body` in a subclass: the actions are commands in any case.
    penalises_motion = False
    planner_noise = COMMAND_NOISE
    ppo = ppo_settings.FOR_COMMANDS
    figure_labels: ClassVar[Labels] = {
        "no_collision": Label("Episodes without collision", "%"),
        "new_ground": Label("Distance over new ground", "%"),
        "mean_speed": Label("Mean speed", "m/s"),
        "at_a_walk": Label("Seconds at a walk or faster", "%"),
    }

    def __init__(self, character: Character, mazes: int = 256, maze_seed: int = 1) -> None:
        super().__init__(character)
        require(
            isinstance(maze_seed, int | np.integer) and maze_seed >= 0,
            f"maze_seed must be an integer, at least 0, not {maze_seed!r}",
        )
        self.cell_size = CELL_SIZE * self.size
        maze_count = keywords.parse_integer("mazes", mazes, 1)
        self.mazes = MazeSet(maze_count, int(maze_seed), character.device)
        self.ray_angles = _compute_ray_angles(character.device)

    @classmethod
    def for_training(cls, character: Character) -> Self:
        return cls(character, mazes=TRAINING_MAZE_COUNT, maze_seed=TRAINING_MAZE_SEED)

    def decode_speed(self, speed_action: Tensor) -> Tensor:
        """Map (B,) actions in [-1, 1] to m/s, from 1 to 1.4 times the cruising speed."""
        speed_factor = MEAN_SPEED_FACTOR + SPEED_FACTOR_AMPLITUDE * speed_action
        return self.coverage.cruising_speed * speed_factor

    def encode_speed(self, speed: Tensor) -> Tensor:
        return (speed / self.coverage.cruising_speed - MEAN_SPEED_FACTOR) / SPEED_FACTOR_AMPLITUDE

    def get_grid_position(self, body: State) -> Tensor:
        """Return (B, 2) cells from the maze's corner. The world's origin is the maze's centre."""
        return body.position / self.cell_size + GRID_SIZE / 2

    def cast_rays(self, body: State, goal: Goal) -> tuple[Tensor, Tensor]:
        """Return (B, RAY_COUNT, 2) directions, and the distance in cells to a wall along each."""
        rays = yaw_to_vector(body.heading[:, None] + self.ray_angles)
        return rays, self.mazes.cast_rays(goal["maze"], self.get_grid_position(body), rays)

    def compute_clearance(self, body: State, goal: Goal) -> Tensor:
        """Return the (B,) distances to the nearest wall, in an adult's metres."""
        return self.mazes.compute_clearance(goal["maze"], self.get_grid_position(body)) * CELL_SIZE

    def reset(self, body: State, draws: Draws) -> Goal:
        maze = draws.below(len(self.mazes.walls), len(body.heading))
        cell = get_cell_indices(self.get_grid_position(body))
        visited = torch.arange(GRID_SIZE * GRID_SIZE, device=cell.device) == cell[:, None]
        return {"maze": maze, "cell": cell, "visited": visited, "new": torch.ones_like(cell).bool()}

    def advance(self, body: State, goal: Goal, draws: Draws) -> Goal:
        """Mark the current cell as visited. It stays `new` until the character first leaves it."""
        cell = get_cell_indices(self.get_grid_position(body))
        was_visited = goal["visited"].gather(1, cell[:, None])[:, 0]
        is_new = torch.where(cell == goal["cell"], goal["new"], ~was_visited)
        visited = goal["visited"].scatter(1, cell[:, None], True)
        return goal | {"cell": cell, "new": is_new, "visited": visited}

    def observe(self, body: State, goal: Goal) -> Tensor:
        rays, distances = self.cast_rays(body, goal)
        lookup_distances = (distances - WALL_MARGIN).clamp(max=MAX_LOOKUP_DISTANCE)
        lookup_points = self.get_grid_position(body)[:, None] + rays * lookup_distances[..., None]
        is_unvisited = _is_unvisited(goal, lookup_points)
        log_distances = distances.log().clamp(min=MIN_LOG_DISTANCE)
        return torch.cat([log_distances, is_unvisited, body.velocity[:, ::2] / self.size], 1)

    def terms(self, body: State, goal: Goal) -> dict[str, Tensor]:
        clearance = self.compute_clearance(body, goal)
        relative_speed = compute_safe_norm(body.velocity[:, ::2]) / self.coverage.cruising_speed
        is_in_new_cell = _is_unvisited(goal, self.get_grid_position(body)[:, None])[:, 0]
        return {
            "new_cell": NEW_CELL_REWARD * is_in_new_cell,
            "moving": MOVING_REWARD * relative_speed.clamp(max=1),
            "cramped": -PROXIMITY_WEIGHT * (SAFE_CLEARANCE - clearance).relu(),
            "collision": -COLLISION_PENALTY * (clearance < COLLISION_DISTANCE),
        }

    def ended(self, body: State, goal: Goal) -> Tensor:
        return self.compute_clearance(body, goal) < COLLISION_DISTANCE

    def succeeded(self, body: State, goal: Goal, earned: dict[str, Tensor]) -> Tensor | None:
        return earned["collision"] == 0 if "collision" in earned else None

    def markers(self, body: State, goal: Goal) -> list[Marker]:
        """Return the walls and the rays of the first character."""
        rays, distances = self.cast_rays(body, goal)
        origins = body.position[:1].expand(RAY_COUNT, 2)
        lengths = distances[0, :, None].clamp(max=MAX_RAY_LENGTH)
        hits = origins + rays[0] * lengths * self.cell_size
        walls = (self.mazes.get_wall_segments(goal["maze"][0]) - GRID_SIZE / 2) * self.cell_size
        return [Marker("wall", walls), Marker("ray", torch.stack([origins, hits], 1))]

    @classmethod
    def measure(cls, evaluator: Evaluator) -> Metrics:
        task = cls(evaluator.character, maze_seed=abs(evaluator.seed) + 1)
        frame_count = round(task.seconds * FPS)
        rollout = evaluator.collect_rollout(task, evaluator.episode_count, frame_count)
        return rollout.compute_foot_metrics() | task.compute_exploration_metrics(rollout)

    def compute_exploration_metrics(self, rollout: Rollout) -> Metrics:
        """Return the metrics in `figure_labels`."""
        clearance = rollout.to_time_series(self.compute_clearance(rollout.body, rollout.goal))
        is_collision_free = clearance.min(1) >= COLLISION_DISTANCE
        speed = rollout.to_time_series(compute_safe_norm(rollout.body.velocity[:, ::2]))
        is_active = np.arange(speed.shape[1]) < rollout.episode_lengths[:, None]
        travel = speed * is_active
        is_new = rollout.to_time_series(rollout.goal["new"])
        # Whole seconds, except the first, which may start from rest.
        speed_by_second = speed[:, 1 + FPS :].reshape(rollout.count, -1, FPS).mean(2)
        is_active_by_second = is_active[:, 2 * FPS :: FPS]
        is_walking = speed_by_second[is_active_by_second] >= MIN_WALKING_SPEED * self.size
        return {
            "no_collision": motion_metrics.compute_mean([is_collision_free], 100),
            "new_ground": float(100 * (travel * is_new).sum() / travel.sum()),
            "mean_speed": motion_metrics.compute_mean([speed[is_active]]),
            "at_a_walk": motion_metrics.compute_mean([is_walking], 100),
        }


def _compute_ray_angles(device: torch.device) -> Tensor:
    """Return (RAY_COUNT,) radians to the left of the heading, densest ahead."""
    uniform = torch.linspace(1 / RAY_COUNT - 1, 1 - 1 / RAY_COUNT, RAY_COUNT, device=device)
    return torch.pi * uniform * (FRONT_RAY_SPACING + (1 - FRONT_RAY_SPACING) * uniform.abs())


def _is_unvisited(goal: Goal, points: Tensor) -> Tensor:
    """Return (B, N) booleans for (B, N, 2) `points` in grid coordinates."""
    return ~goal["visited"].gather(1, get_cell_indices(points))
