"""The target task: reach one point after another. The goal holds their (B, 2) `target`."""

from itertools import pairwise
from typing import ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from mocap.analysis import motion_metrics
from mocap.analysis.motion_metrics import Metrics
from mocap.geometry.rotations import Array
from mocap.geometry.vectors import compute_safe_norm
from mocap.motion import FPS
from motionvae.character.character import Character
from motionvae.character.state import State
from motionvae.draws import Draws
from motionvae.geometry import vector_to_yaw, wrap_angle, yaw_to_vector

from ..core import keywords
from ..core.measured_task import Label, Labels, MeasuredTask
from ..core.rollouts import Evaluator
from ..task import Goal, Marker, UserInput, select_by_mask

ARENA_SIZE = (36.0, 24.0)  # m along x and z, centred on the origin
ARRIVAL_RADIUS = 0.6  # m within which a target is reached
PROXIMITY_RANGE = 4.0  # m within which the distance is observed; beyond, only the bearing matters
TRAINING_RANGE = 6.0  # m; near targets give many turns and arrivals per training frame

ARRIVAL_BONUS = 20.0
PROGRESS_WEIGHT = 2.0  # makes straight travel at the cruising speed worth 1 per frame
FACING_WEIGHT = 0.4  # per radian from the target; without it, walking backwards scores as well
FACING_SMOOTHING = 0.2  # radians below which that error is smoothed, so that the hips may sway
MIN_CRUISING_SPEED = 0.1  # m/s; the reward's lower bound, for data that hardly moves

POINTER_DISTANCE = 0.8  # m from the character to the dot that points at the target

MEASURED_SECONDS = 90
TURN_ALLOWANCE_SECONDS = 2.0  # a target is reached in time within this,
DETOUR_FACTOR = 1.5  # plus this times the duration of a straight walk
MIN_MEASURED_SPEED = 0.01  # m/s; avoids a division by zero in that duration


class Target(MeasuredTask):
    """Reach targets that lie anywhere in the arena, or at most `within` metres away."""

    name = "target"
    seconds = 40.0
    signs: ClassVar[tuple[int, ...] | None] = (-1, 1, -1, 1)
    key_help = "Click: place the target"
    figure_labels: ClassVar[Labels] = {
        "targets": Label("Targets"),
        "reached": Label("Reached in time", "%"),
        "route_ratio": Label("Route over straight line"),
    }

    def __init__(self, character: Character, within: float | None = None) -> None:
        super().__init__(character)
        self.radius = ARRIVAL_RADIUS * self.size
        self.within = (
            None if within is None else keywords.parse_number("within", within, self.radius)
        )
        self.half_arena = torch.tensor(ARENA_SIZE, device=character.device) * (self.size / 2)

    @classmethod
    def for_training(cls, character: Character) -> Self:
        return cls(character, within=TRAINING_RANGE * character.rig.size)

    def sample_targets(self, body: State, draws: Draws) -> Tensor:
        """Sample (B, 2) world positions."""
        count = len(body.heading)
        if self.within is None:
            return draws.uniform(count, 2, low=-1.0) * self.half_arena
        direction = yaw_to_vector(draws.angles(count))
        distance = draws.uniform(count, 1, low=self.radius, high=self.within)
        return body.position.detach() + direction * distance

    def has_arrived(self, body: State, goal: Goal) -> Tensor:
        """Return (B,) booleans: whether each character is at its target."""
        return compute_safe_norm(goal["target"] - body.position) < self.radius

    def reset(self, body: State, draws: Draws) -> Goal:
        return {"target": self.sample_targets(body, draws)}

    def advance(self, body: State, goal: Goal, draws: Draws) -> Goal:
        new_target = self.reset(body, draws)["target"]  # a subclass may override `reset` alone
        return {"target": select_by_mask(self.has_arrived(body, goal), new_target, goal["target"])}

    def observe(self, body: State, goal: Goal) -> Tensor:
        return observe_target(body, goal["target"], self.size)

    def terms(self, body: State, goal: Goal) -> dict[str, Tensor]:
        """Reward progress minus energy, which peaks at the cruising speed, and facing the target.

        The bearing is detached from the position: near the target, its gradient is unbounded.
        """
        bearing = vector_to_yaw(goal["target"] - body.position.detach())
        velocity = body.ground_velocity / max(self.coverage.cruising_speed, MIN_CRUISING_SPEED)
        progress = (velocity * yaw_to_vector(bearing)).sum(1)
        energy = velocity.square().sum(1) / 2
        angle = wrap_angle(bearing - body.heading)
        facing_error = compute_safe_norm(angle[:, None], FACING_SMOOTHING)
        return {
            "progress": 1 + PROGRESS_WEIGHT * (progress - energy),
            "facing": -FACING_WEIGHT * facing_error,
            "arrival": ARRIVAL_BONUS * self.has_arrived(body, goal),
        }

    def succeeded(self, body: State, goal: Goal, earned: dict[str, Tensor]) -> Tensor | None:
        return earned["arrival"] > 0 if "arrival" in earned else None

    def pace(self, body: State, goal: Goal) -> Tensor:
        return yaw_to_vector(torch.zeros_like(body.heading)) * self.coverage.cruising_speed

    def turn(self, body: State, goal: Goal) -> Tensor:
        return wrap_angle(vector_to_yaw(goal["target"] - body.position) - body.heading)

    def markers(self, body: State, goal: Goal) -> list[Marker]:
        """Return the targets, and a dot that points at each, since it may be off screen."""
        direction = yaw_to_vector(vector_to_yaw(goal["target"] - body.position))
        pointers = body.position + direction * (POINTER_DISTANCE * self.size)
        return [Marker("target", goal["target"]), Marker("dot", pointers)]

    def user_goal(self, body: State, goal: Goal, user: UserInput) -> Goal:
        point = user.click()
        if point is None:
            return goal
        return goal | {"target": body.position.new_tensor(point).expand_as(body.position)}

    @classmethod
    def measure(cls, evaluator: Evaluator) -> Metrics:
        task = cls(evaluator.character)
        rollout = evaluator.collect_rollout(task, evaluator.episode_count, MEASURED_SECONDS * FPS)
        positions = rollout.to_time_series(rollout.body.position)
        targets = rollout.to_time_series(rollout.goal["target"])
        route_metrics = compute_route_metrics(positions, targets, task.coverage.cruising_speed)
        return route_metrics | rollout.compute_foot_metrics()


def observe_target(body: State, target: Tensor, size: float) -> Tensor:
    """Return (B, 4): the angle to `target` as 2 sin, 2 cos and radians, and its proximity."""
    offset = target - body.position.detach()
    angle = wrap_angle(vector_to_yaw(offset) - body.heading)
    proximity = (1 - compute_safe_norm(offset) / (PROXIMITY_RANGE * size)).relu()
    return torch.stack([2 * angle.sin(), 2 * angle.cos(), angle, proximity], 1)


def compute_route_metrics(positions: Array, targets: Array, cruising_speed: float) -> Metrics:
    """Measure arrivals from (characters, T, 2) `positions` and `targets`.

    A change of target is an arrival. A target counts if its deadline falls within the rollout,
    whether or not it was reached.
    """
    reached_in_time = []
    route_length = 0.0
    straight_length = 0.0
    for route, route_targets in zip(positions, targets, strict=True):
        arrival_frames = np.flatnonzero((np.diff(route_targets, axis=0) != 0).any(1)) + 1
        for start, stop in pairwise([0, *arrival_frames, len(route)]):
            distance = np.linalg.norm(route_targets[start] - route[start])
            walk_seconds = DETOUR_FACTOR * distance / max(cruising_speed, MIN_MEASURED_SPEED)
            allowed_frames = FPS * (TURN_ALLOWANCE_SECONDS + walk_seconds)
            if start + allowed_frames < len(route):
                reached_in_time.append(stop - start <= allowed_frames)
            if stop < len(route):
                steps = np.diff(route[start : stop + 1], axis=0)
                route_length += np.linalg.norm(steps, axis=1).sum()
                straight_length += np.linalg.norm(route[stop] - route[start])
    return {
        "targets": len(reached_in_time),
        "reached": motion_metrics.compute_mean([np.array(reached_in_time)], 100),
        "route_ratio": float(route_length / straight_length) if straight_length else None,
    }
