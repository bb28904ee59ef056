"""The crowd task: cross a square to a target while avoiding the other characters.

The goal holds the (B, 2) `target`, and the fields of `Neighbours`. Lengths are an adult's.
"""

import math
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from mocap.analysis.motion_metrics import Metrics
from mocap.geometry.rotations import Array
from mocap.geometry.vectors import compute_safe_norm
from mocap.motion import FPS
from motionvae.character.character import Character
from motionvae.character.state import State
from motionvae.draws import Draws
from motionvae.geometry import rotate_2d, vector_to_yaw, yaw_to_vector

from ..core.hierarchical_task import HierarchicalTask
from ..core.measured_task import Label, Labels
from ..core.rollouts import Evaluator
from ..neighbours import neighbours
from ..task import Goal, Marker
from .target import ARRIVAL_RADIUS, observe_target

EDGE_COUNT = 4
SIDE_LENGTH_FACTOR = 2.5  # m, times the square root of the number of characters
MIN_SIDE_LENGTH = 6.0  # m
START_SPACING = 1.0  # m between start positions along an edge, and between their rows
SHUFFLE_KEY_RANGE = 0.9  # below 1, so that sorting by edge plus a random key keeps edges apart

NEIGHBOUR_COUNT = 8
NEIGHBOUR_RANGE = 5.0  # m
COLLISION_DISTANCE = 0.4  # m between two characters' hips
PERSONAL_SPACE = 0.9  # m between two characters' hips
MAX_SPEED_FACTOR = 1.35  # times the cruising speed
JOSTLE_WEIGHT = 10.0  # per frame and squared metre inside PERSONAL_SPACE

# The scripted policy chooses among all combinations of these turns and speeds.
CANDIDATE_TURNS = (0, 0.2, -0.2, 0.45, -0.45, 0.75, -0.75, 1.1, -1.1, 1.6, -1.6)  # radians
CANDIDATE_SPEED_FACTORS = (0, 0.5, 1, 1.3)  # times the cruising speed
PREDICTION_TIMES = (0.25, 0.5, 0.8, 1.2, 1.7, 2.3)  # s ahead at which it tests for collisions
VELOCITY_TIME_CONSTANT = 0.5  # s in which a body takes on most of a new velocity
SLOWDOWN_DISTANCE = 1.5  # m from the target within which it slows down
MIN_APPROACH_SPEED_FACTOR = 0.5  # times the cruising speed, until it stops
# Its costs are in m/s of deviation from the preferred velocity.
COLLISION_COST = 18.0  # per squared metre inside PERSONAL_SPACE one second ahead
VELOCITY_CHANGE_COST = 0.35  # per m/s
LEFT_TURN_COST = 0.12  # per radian, so that all characters keep to the right

MEASURED_CHARACTER_COUNT = 100


class Crowd(HierarchicalTask):
    """Cross a square that all the characters of the batch share."""

    name = "crowd"
    seconds = 75.0
    together = True
    frames_per_action = 3
    figure_labels: ClassVar[Labels] = {
        "arrived": Label("Arrived", "%"),
        "touching": Label("Too close", "%", "A character's frames with other hips within 0.4 m"),
    }

    def __init__(self, character: Character) -> None:
        super().__init__(character)
        self.cruising_speed = self.coverage.cruising_speed
        self.max_speed = min(self.max_speed, MAX_SPEED_FACTOR * self.cruising_speed)
        new_tensor = character.centre.new_tensor
        candidates = torch.cartesian_prod(
            new_tensor(CANDIDATE_TURNS), new_tensor(CANDIDATE_SPEED_FACTORS)
        )
        self.candidate_turns, self.candidate_speed_factors = candidates.T
        self.prediction_times = new_tensor(PREDICTION_TIMES)

    def place(self, body: State, draws: Draws) -> State:
        """Arrange the characters in rows along the four edges, facing inward."""
        count = len(body.heading)
        indices = torch.arange(count, device=body.heading.device)
        edge = indices % EDGE_COUNT
        slot = indices // EDGE_COUNT
        side_length = max(MIN_SIDE_LENGTH, SIDE_LENGTH_FACTOR * math.sqrt(count))
        row_size = min(int(side_length / START_SPACING), math.ceil(count / EDGE_COUNT))
        lateral_offset = ((slot % row_size + 0.5) / row_size - 0.5) * side_length
        centre_distance = side_length / 2 + START_SPACING * (1 + slot // row_size)
        heading = edge * (torch.pi / 2) - torch.pi * (edge > 2) * 2  # wrapped into (-pi, pi]
        local_position = torch.stack([lateral_offset, -centre_distance], 1)
        position = rotate_2d(local_position, heading) * self.size
        return body._replace(position=position, heading=heading)

    def reset(self, body: State, draws: Draws) -> Goal:
        """Put each target opposite the start of a random character from the same edge."""
        edges = torch.arange(len(body.heading), device=body.heading.device) % EDGE_COUNT
        shuffled = (edges + SHUFFLE_KEY_RANGE * draws.uniform(len(edges))).argsort()
        partners = torch.empty_like(edges)
        partners[edges.argsort(stable=True)] = shuffled
        return self.advance(body, {"target": -body.position[partners]}, draws)

    def advance(self, body: State, goal: Goal, draws: Draws) -> Goal:
        nearest = neighbours(body, NEIGHBOUR_COUNT, NEIGHBOUR_RANGE * self.size)
        return {"target": goal["target"], **nearest._asdict()}

    def observe(self, body: State, goal: Goal) -> Tensor:
        offsets = body.to_local(goal["offsets"]) / self.size
        velocities = body.to_local(goal["velocities"]) / self.size
        others = torch.cat([offsets, velocities, goal["present"][..., None]], 2).flatten(1)
        velocity = body.velocity[:, ::2] / self.size
        return torch.cat([observe_target(body, goal["target"], self.size), velocity, others], 1)

    def terms(self, body: State, goal: Goal) -> dict[str, Tensor]:
        """Pay 1 for walking straight to the target or being at it, and penalise crowding."""
        offset = goal["target"] - body.position
        direction = yaw_to_vector(vector_to_yaw(offset))
        progress = (body.ground_velocity * direction).sum(1) / self.cruising_speed
        has_arrived = compute_safe_norm(offset) < ARRIVAL_RADIUS * self.size
        progress = torch.where(has_arrived, 1.0, progress.clamp(max=1))
        distances = compute_safe_norm(goal["offsets"]) / self.size
        intrusions = (PERSONAL_SPACE - distances).relu() * goal["present"]
        return {"progress": progress, "jostle": -JOSTLE_WEIGHT * intrusions.square().sum(1)}

    def succeeded(self, body: State, goal: Goal, earned: dict[str, Tensor]) -> Tensor:
        return compute_safe_norm(goal["target"] - body.position) < ARRIVAL_RADIUS * self.size

    def own_policy(self, body: State, goal: Goal) -> Tensor:
        """Choose the candidate velocity nearest to the preferred one that avoids the neighbours."""
        offset = goal["target"] - body.position
        headings = vector_to_yaw(offset)[:, None] + self.candidate_turns
        speeds = (self.candidate_speed_factors * self.cruising_speed).expand_as(headings)
        candidates = yaw_to_vector(headings) * speeds[..., None]  # (B, candidates, 2)
        velocity = body.ground_velocity[:, None]
        preferred_speed = self._compute_preferred_speed(offset)
        preferred_velocity = yaw_to_vector(headings[:, :1]) * preferred_speed[..., None]

        deviation = compute_safe_norm(candidates - preferred_velocity)
        change = compute_safe_norm(candidates - velocity)
        costs = (deviation + VELOCITY_CHANGE_COST * change) / self.size
        costs = costs + COLLISION_COST * self._compute_collision_risk(velocity, candidates, goal)
        costs = costs + LEFT_TURN_COST * self.candidate_turns.relu()

        best = costs.argmin(1, keepdim=True)
        speed = speeds.gather(1, best)[:, 0]
        heading = torch.where(speed > 0, headings.gather(1, best)[:, 0], body.heading)
        return self.encode_action(body, heading, speed)

    def _compute_preferred_speed(self, offset: Tensor) -> Tensor:
        """Return (B, 1) m/s for a (B, 2) `offset` to the target, slowing to a stop on arrival."""
        distance = compute_safe_norm(offset)[:, None] / self.size
        speed_factor = (distance / SLOWDOWN_DISTANCE).clamp(MIN_APPROACH_SPEED_FACTOR, 1)
        return speed_factor * (distance > ARRIVAL_RADIUS / 2) * self.cruising_speed

    def _compute_collision_risk(self, velocity: Tensor, candidates: Tensor, goal: Goal) -> Tensor:
        """Return (B, candidates) sums over the neighbours of the worst predicted intrusion.

        An intrusion is squared and divided by its time. The (B, 1, 2) `velocity` approaches each of
        the (B, candidates, 2) `candidates` exponentially, and the neighbours keep their velocities.
        """
        times = self.prediction_times[:, None]
        lag = VELOCITY_TIME_CONSTANT * (1 - (-times / VELOCITY_TIME_CONSTANT).exp())
        own_positions = velocity[:, :, None] * lag + candidates[:, :, None] * (times - lag)
        other_positions = goal["offsets"][:, :, None] + goal["velocities"][:, :, None] * times
        # The dimensions are (B, candidates, neighbours, times).
        distances = (own_positions[:, :, None] - other_positions[:, None]).norm(dim=4) / self.size
        risks = ((PERSONAL_SPACE - distances).relu().square() / self.prediction_times).amax(3)
        return (risks * goal["present"][:, None]).sum(2)

    def markers(self, body: State, goal: Goal) -> list[Marker]:
        return [Marker("target", goal["target"][:1])]

    @classmethod
    def measure(cls, evaluator: Evaluator) -> Metrics:
        task = cls(evaluator.character)
        count = evaluator.choose_sample_size(MEASURED_CHARACTER_COUNT, MEASURED_CHARACTER_COUNT)
        rollout = evaluator.collect_rollout(task, count, round(task.seconds * FPS), standing=True)
        goal = rollout.goal
        target_distances = compute_safe_norm(goal["target"] - rollout.body.position)
        neighbour_distances = compute_safe_norm(goal["offsets"][:, 0]) / task.size
        has_neighbour = goal["present"][:, 0] > 0
        crossing_metrics = compute_crossing_metrics(
            rollout.to_time_series(target_distances) / task.size,
            rollout.to_time_series(neighbour_distances.where(has_neighbour, NEIGHBOUR_RANGE)),
        )
        return crossing_metrics | rollout.compute_foot_metrics()


def compute_crossing_metrics(target_distances: Array, neighbour_distances: Array) -> Metrics:
    """Measure arrivals, and collisions until the last character arrives.

    The arguments are (characters, T) metres to the target, and to the nearest other character.
    """
    has_arrived = np.maximum.accumulate(target_distances < ARRIVAL_RADIUS, axis=1)
    frame_count = max(1, int((~has_arrived.all(0)).sum()))
    return {
        "arrived": float(100 * has_arrived[:, -1].mean()),
        "touching": float(100 * (neighbour_distances[:, :frame_count] < COLLISION_DISTANCE).mean()),
    }
