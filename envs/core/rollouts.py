"""Rollouts of a task, for evaluation."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from mocap.analysis import motion_metrics
from mocap.analysis.motion_metrics import Metrics, Trajectory
from mocap.formats import bvh_reader, bvh_writer
from mocap.geometry.rotations import Array
from mocap.motion import Motion
from mocap.rigging.rig import Rig
from motionvae.character.character import Character
from motionvae.character.state import State
from motionvae.draws import Draws

from ..task import Goal, Task, join_goals
from .world import Agent, World

POSED_CHARACTER_COUNT = 16  # characters of a rollout whose whole skeleton is measured
MIN_MEASURED_FRAMES = 4  # even if the episode ends sooner, since accelerations need them
PLANNER_SAMPLE_DIVISOR = 6  # the planner simulates hundreds of frames per frame, so it runs less


def round_trip_bvh(rig: Rig, motion: Motion) -> Motion:
    """Write `motion` as BVH and read it back, so that metrics describe what users get."""
    text = bvh_writer.serialize_bvh(rig.to_source(motion)).decode()
    return rig.from_source(bvh_reader.parse_bvh(text))


@dataclass
class Rollout:
    """T frames of `count` characters. `body` and `goal` have T * count rows, in frame order."""

    task: Task
    count: int
    body: State
    goal: Goal

    def to_time_series(self, values: Tensor) -> Array:
        """Reshape (T * count, ...) `values` into a (count, T, ...) array."""
        return values.unflatten(0, (-1, self.count)).transpose(0, 1).cpu().numpy()

    @cached_property
    def episode_lengths(self) -> Array:
        """The (count,) numbers of frames until each character's episode ends."""
        terminated = self.to_time_series(self.task.ended(self.body, self.goal))
        return np.where(terminated.any(1), terminated.argmax(1) + 1, terminated.shape[1])

    def get_motion(self, index: int, locked: bool = True) -> Motion:
        """Return the episode of character `index`, with foot locking if `locked`."""
        frame_count = max(MIN_MEASURED_FRAMES, self.episode_lengths[index])
        rows = slice(index, frame_count * self.count, self.count)
        return self.task.character.to_motion(self.body.select_rows(rows), locked)

    def get_written_motion(self, index: int, frames: slice = slice(None)) -> Motion:
        """Return `frames` of the episode of character `index`, after a round trip through BVH."""
        return round_trip_bvh(self.task.character.rig, self.get_motion(index)[frames])

    @cached_property
    def motions(self) -> list[Motion]:
        """The written motions of the first `POSED_CHARACTER_COUNT` characters."""
        posed_count = min(POSED_CHARACTER_COUNT, self.count)
        return [self.get_written_motion(index) for index in range(posed_count)]

    @cached_property
    def trajectories(self) -> list[Trajectory]:
        """The trajectory of each of `motions`."""
        character = self.task.character
        return [
            Trajectory.from_motion(character.rig, motion, character.ground)
            for motion in self.motions
        ]

    def compute_foot_metrics(self) -> Metrics:
        """Return the foot metrics of `trajectories`."""
        return motion_metrics.compute_foot_metrics(self.trajectories)


@dataclass
class Evaluator:
    """Runs rollouts of one character for a task's `measure`, and chooses their sample sizes."""

    character: Character
    make_agent: Callable[[Task], Agent]
    seed: int = 0
    thorough: bool = False
    uses_planner: bool = False  # whether `make_agent` returns planners
    first_rollout: Rollout | None = None  # kept for the report's images

    def choose_sample_size(self, default: int, thorough: int) -> int:
        """Return how many episodes, commands or seconds to measure."""
        size = thorough if self.thorough else default
        return max(1, size // PLANNER_SAMPLE_DIVISOR) if self.uses_planner else size

    @property
    def episode_count(self) -> int:
        """The number of episodes that a task is measured on, unless it chooses another."""
        return self.choose_sample_size(48, thorough=192)

    def iterate_world(self, task: Task, count: int, standing: bool = False) -> Iterator[World]:
        """Yield one world at its start and after each frame, indefinitely and without resets."""
        world = self._create_world(task, count, standing)
        return (world for _ in world.iterate_frames(self.make_agent(task)))

    def collect_rollout(
        self, task: Task, count: int, frames: int, standing: bool = False
    ) -> Rollout:
        """Record the initial state of `count` characters, and `frames` frames after it."""
        bodies = []
        goals = []
        for world in islice(self.iterate_world(task, count, standing), frames + 1):
            bodies.append(world.body)
            goals.append(world.goal)
        rollout = Rollout(task, count, State.join(bodies), join_goals(goals))
        if self.first_rollout is None:
            self.first_rollout = rollout
        return rollout

    @torch.no_grad()
    def compute_mean_return(self, task: Task, episodes: int | None = None) -> float:
        """Return the mean undiscounted return of `episodes` episodes, run as one batch."""
        world = self._create_world(task, self.episode_count if episodes is None else episodes)
        agent = self.make_agent(task)
        returns = torch.zeros_like(world.body.heading)
        active = torch.ones_like(returns, dtype=torch.bool)
        while active.any():
            reward, terminated, truncated = world.step(agent(world))
            returns += reward.where(active, 0)
            active &= ~(terminated | truncated)
        return float(returns.mean())

    def _create_world(self, task: Task, count: int, standing: bool = False) -> World:
        return World(task, count, Draws(self.seed, device=self.character.device), standing)
