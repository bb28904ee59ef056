"""The simulation of a batch of characters in one task. Every interface runs it."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from mocap.errors import InputError, require
from mocap.motion import FPS
from motionvae.character.state import State
from motionvae.draws import Draws

from ..task import Goal, Task, compute_task_terms, select_by_mask, select_goal_rows
from .motion_penalty import PENALTY_NAMES, compute_motion_penalties
from .validation import check_task

MAX_CHARACTER_COUNT = 65_536
OBSERVATION_LIMIT = 1000.0  # a task's own observations are clipped to this magnitude
_STATE_ATTRIBUTES = ("body", "goal", "episode_frames", "episode_reward_terms", "draws")


class _CommonRandomNumbers(Draws):
    """Gives all copies of a character the same numbers, so that they differ only by action."""

    def __init__(self, parent: Draws, copy_count: int) -> None:
        super().__init__(int(parent.below(2**62, 1)), device=parent.device)
        self.copy_count = copy_count

    def _select_local_rows(self, values: Tensor) -> Tensor:
        return values[:: self.copy_count].repeat_interleave(self.copy_count, 0)[: len(values)]


class Snapshot(NamedTuple):
    """The state of episodes in progress."""

    body: State
    goal: Goal
    episode_frames: Tensor


class World:
    """`count` characters that each run an episode of `task`.

    They start in random poses, or at rest if `standing`, or continue from a `snapshot`.
    """

    body: State
    goal: Goal
    episode_frames: Tensor  # (B,) frames since each episode began
    episode_reward_terms: Tensor  # (B, terms) sums over each episode; (B, 1) before the first step
    last_reward_terms: Tensor  # (B, terms) of the last action
    term_names: list[str]  # of those columns; set by the first step

    def __init__(
        self,
        task: Task,
        count: int,
        draws: Draws,
        standing: bool = False,
        snapshot: Snapshot | None = None,
    ) -> None:
        self.task = task
        self.character = task.character
        self.count = count
        self.standing = standing
        self.draws = draws
        if snapshot is not None:
            self.body, self.goal, self.episode_frames = snapshot
            self._clear_episode_rewards()
            return
        require(
            0 < count <= MAX_CHARACTER_COUNT,
            f"the number of characters must be 1 to {MAX_CHARACTER_COUNT}, not {count}",
        )
        check_task(task, count)
        self.reset(draws)

    def reset(self, draws: Draws) -> None:
        """Start a new episode for every character, and use `draws` from now on."""
        self.draws = draws
        self.body, self.goal = self._sample_initial_state()
        self.episode_frames = torch.zeros_like(self.body.heading, dtype=torch.long)
        self._clear_episode_rewards()

    def _clear_episode_rewards(self) -> None:
        # One column, which broadcasts: the number of terms is unknown until the first step.
        self.episode_reward_terms = torch.zeros_like(
            self.episode_frames[:, None], dtype=torch.float
        )

    def _sample_initial_state(self) -> tuple[State, Goal]:
        pose_draws = None if self.standing else self.draws
        body = self.character.start(self.count, pose_draws, self.draws.seed[0])
        body = self.task.place(body, self.draws)
        return body, self.task.reset(body, self.draws)

    def reset_masked(self, mask: Tensor) -> None:
        """Start new episodes for the characters in the (B,) `mask`."""
        if mask.is_cpu and not mask.any():  # on a GPU, synchronising costs more than the reset
            return
        self.reset_to_state(mask, *self._sample_initial_state())

    def reset_to_state(self, mask: Tensor, body: State, goal: Goal) -> None:
        """Start episodes from `body` and `goal` for the characters in the (B,) `mask`."""
        fields = zip(body, self.body, strict=True)
        self.body = State(*(select_by_mask(mask, new, old) for new, old in fields))
        self.goal = {key: select_by_mask(mask, goal[key], old) for key, old in self.goal.items()}
        self.episode_frames = self.episode_frames * ~mask
        self.episode_reward_terms = self.episode_reward_terms * ~mask[:, None]

    def repeat_characters(self, copy_count: int) -> World:
        """Return a separate world with `copy_count` copies of each character, for planning."""
        require(
            not self.task.together,
            f"the planner cannot run the {self.task.name} task, whose characters interact",
        )
        indices = torch.arange(self.count, device=self.episode_frames.device)
        return self.select_rows(
            indices.repeat_interleave(copy_count), _CommonRandomNumbers(self.draws, copy_count)
        )

    def select_rows(self, rows: Tensor, draws: Draws | None = None) -> World:
        """Return a separate world of the characters at `rows`. It shares `draws` by default."""
        snapshot = Snapshot(
            self.body.select_rows(rows),
            select_goal_rows(self.goal, rows),
            self.episode_frames[rows],
        )
        return World(self.task, len(rows), draws or self.draws, self.standing, snapshot)

    def get_state(self) -> dict[str, Any]:
        """Return everything that determines the next frames. The values are not copied."""
        return {name: getattr(self, name) for name in _STATE_ATTRIBUTES}

    def set_state(self, state: dict[str, Any]) -> None:
        """Restore the result of `get_state` on a world of the same task, character and size."""
        require(
            isinstance(state, dict) and state.keys() >= set(_STATE_ATTRIBUTES),
            f"state must be a dict from get_state(), with the keys {', '.join(_STATE_ATTRIBUTES)}",
        )
        require(
            state["goal"].keys() == self.goal.keys(),
            f"state is of another task: its goal has {list(state['goal'])}, "
            f"expected {list(self.goal)}",
        )
        actual_shape = tuple(state["body"].history.shape)
        expected_shape = tuple(self.body.history.shape)
        require(
            actual_shape == expected_shape,
            f"state is of another character or number of characters: its poses have shape "
            f"{actual_shape}, expected {expected_shape}",
        )
        vars(self).update({name: state[name] for name in _STATE_ATTRIBUTES})

    def observe(self) -> Tensor:
        """Return the (B, N) observations of the current frame."""
        return self.compute_observation(self.body, self.goal)

    def compute_observation(self, body: State, goal: Goal) -> Tensor:
        """Return the task's observation, followed by the body's if the task has `sees_body`."""
        observation = self.task.observe(body, goal).float()
        observation = observation.clamp(-OBSERVATION_LIMIT, OBSERVATION_LIMIT)
        if not self.task.sees_body:
            return observation
        return torch.cat([observation, self.character.observe(body)], 1)

    def apply_action(self, body: State, goal: Goal, action: Tensor) -> State:
        """Return `body` one frame later, under the task's (B, action_size) `action`."""
        return self.character.advance(body, lambda queried: self.task.motor(queried, action))

    def advance_frame(self, action: Tensor) -> Goal:
        """Advance every character by one frame, and return the goals `action` was chosen for."""
        goal = self.goal
        self.body = self.apply_action(self.task.cue(self.body, goal, action), goal, action)
        self.goal = self.task.advance(self.body, goal, self.draws)
        self.episode_frames = self.episode_frames + 1
        return goal

    def compute_reward_terms(self, body: State, goal: Goal, action: Tensor) -> Tensor:
        """Return one frame's (B, terms) rewards, and store their names in `term_names`."""
        task_terms = compute_task_terms(self.task, body, goal)
        terms = torch.stack([*task_terms.values()], 1)
        if not self.task.penalises_motion:
            self.term_names = [*task_terms]
            return terms
        self.term_names = [*task_terms, *PENALTY_NAMES]
        penalties = compute_motion_penalties(self.character, body, action)
        return torch.cat([terms, penalties * -self.task.motion_weight], 1)

    def step(self, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Hold `action` for `frames_per_action` frames. Return (B,) reward, terminated, truncated.

        Frames after the one that terminates an episode add no reward.
        """
        goal = self.advance_frame(action)
        terms = self.compute_reward_terms(self.body, goal, action)
        terminated = self.task.ended(self.body, self.goal)
        for _ in range(self.task.frames_per_action - 1):
            goal = self.advance_frame(action)
            frame_terms = self.compute_reward_terms(self.body, goal, action)
            terms = terms + frame_terms * ~terminated[:, None]
            terminated = terminated | self.task.ended(self.body, self.goal)
        self.last_reward_terms = terms
        self.episode_reward_terms = self.episode_reward_terms + terms
        return terms.sum(1), terminated, self.is_truncated()

    def is_truncated(self) -> Tensor:
        """Return (B,) booleans: whether each episode has reached the task's time limit."""
        return self.episode_frames >= self.task.seconds * FPS

    def validate_actions(self, actions: Any, shape: tuple[int, ...] | None = None) -> Tensor:
        """Return a user's `actions` as a (B, action_size) tensor, clipped to [-1, 1].

        `shape` is the shape that they must have, by default that of the result. The checks run in
        NumPy, whose calls cost a tenth of torch's.
        """
        shape = shape or (self.count, self.task.action_size)
        try:
            if isinstance(actions, Tensor):
                actions = actions.detach().float().cpu().numpy()
            values = np.array(actions, np.float32, order="C")
        except TypeError, ValueError, RuntimeError:
            raise InputError(
                f"actions must be numbers shaped {shape}, not this {type(actions).__name__}"
            ) from None
        if values.shape != shape:
            raise InputError(f"actions must be shaped {shape}, not {values.shape}")
        if np.isnan(values).any():
            raise InputError("actions contain NaN")
        clipped = values.clip(-1, 1).reshape(self.count, -1)
        return torch.from_numpy(clipped).to(self.episode_frames.device)

    def iterate_frames(self, agent: Agent) -> Iterator[State]:
        """Yield the current body, then every later frame under `agent`, without resets."""
        yield self.body
        while True:
            with torch.no_grad():
                action = agent(self)
            for _ in range(self.task.frames_per_action):
                with torch.no_grad():
                    self.advance_frame(action)
                yield self.body


Agent = Callable[[World], Tensor]  # returns (B, action_size) actions
