"""The task interface. One batched torch definition serves every front end and controller.

`Task` combines one base class for each role. `DecisionProcess` defines the problem; the others hold
optional hooks with working defaults. In shapes, B is the number of characters in the batch.
"""

from collections.abc import Sequence
from functools import cached_property, reduce
from inspect import getattr_static
from operator import add
from typing import ClassVar, Literal, NamedTuple, Protocol, Self, cast

import numpy as np
import torch
from torch import Tensor

from mocap.analysis.coverage import Coverage
from mocap.geometry.rotations import Array
from mocap.geometry.vectors import compute_safe_norm
from motionvae.character.character import Character
from motionvae.character.state import State
from motionvae.draws import Draws
from motionvae.geometry import vector_to_yaw

from . import ppo_settings
from .ppo_settings import PPOSettings

Goal = dict[str, Tensor]  # a task's own state, with one row for each character

# Standard deviations of the actions that the planner samples.
LATENT_NOISE = 0.17  # the data's latents have 0.25, and wider samples leave its gaits
COMMAND_NOISE = 0.5  # commands to another controller are expected to use their whole range


class Marker(NamedTuple):
    """Shapes that the viewer draws on the floor."""

    kind: Literal["target", "dot", "path", "wall", "ray"]
    points: Tensor  # world x and z: (N, 2) for targets and dots, (N, 2, 2) segments for the rest


class UserInput(Protocol):
    """The keyboard and the mouse of the viewer's window."""

    def command(self, coverage: Coverage) -> tuple[float, float, float]:
        """Return the heading, speed and facing that the pressed keys command."""

    def click(self) -> Array | None:
        """Return the floor's x and z under a new click, or None if there was none."""


class _ClassName:
    """The default of `Task.name`: a descriptor that evaluates to the name of the subclass."""

    def __get__(self, instance: object, owner: type) -> str:
        return owner.__name__


class DecisionProcess:
    """The Markov decision process: initial states, observations, actions, rewards and endings."""

    name: ClassVar[str] = cast(str, _ClassName())
    seconds: float = 30.0  # time limit of an episode
    frames_per_action: ClassVar[int] = 1
    sees_body: ClassVar[bool] = True  # whether `Character.observe` is appended to the observation
    steers: ClassVar[tuple[str, ...]] = ()  # names of the controllers that `motor` runs
    together: ClassVar[bool] = False  # whether the characters of a batch observe one another
    endings: ClassVar[tuple[str, str]] = ("ended", "ended")  # `info["ending"]`: failure, success
    motion_weight: float = 1.0  # weight of the motion penalty

    def __init__(self, character: Character) -> None:
        self.character = character
        self.size = character.rig.size
        self.coverage = character.initial_coverage
        self.action_size = character.recipe.latent

    @cached_property
    def penalises_motion(self) -> bool:
        """Whether the motion penalty is subtracted from the reward."""
        return self.sees_body

    def place(self, body: State, draws: Draws) -> State:
        """Return `body` at its start positions and headings. The default is the origin."""
        return body

    def reset(self, body: State, draws: Draws) -> Goal:
        """Return the initial goals of characters that have just been placed."""
        return {}

    def observe(self, body: State, goal: Goal) -> Tensor:
        """Return (B, N) observations of about unit scale, in each character's local frame."""
        raise NotImplementedError(f"{type(self).__name__} must define observe")

    def cue(self, body: State, goal: Goal, action: Tensor) -> State:
        """Return `body` with any style or action requested of it before the frame runs."""
        return body

    def motor(self, body: State, action: Tensor) -> Tensor:
        """Map the task's (B, action_size) `action` to the character's."""
        return action

    def advance(self, body: State, goal: Goal, draws: Draws) -> Goal:
        """Return the goals for the next frame."""
        return goal

    def reward(self, body: State, goal: Goal) -> Tensor:
        """Return (B,) rewards for the frame that led to `body`, before the motion penalty."""
        return reduce(add, self.terms(body, goal).values())

    def terms(self, body: State, goal: Goal) -> dict[str, Tensor]:
        """Return the reward's (B,) terms by name, for `info`. Override this or `reward`."""
        raise NotImplementedError

    def ended(self, body: State, goal: Goal) -> Tensor:
        """Return (B,) booleans: whether each episode terminates before its time limit."""
        return torch.zeros_like(body.heading, dtype=torch.bool)

    def succeeded(self, body: State, goal: Goal, earned: dict[str, Tensor]) -> Tensor | None:
        """Return (B,) booleans at the end of an episode, or None if success is not defined.

        `earned` holds the sum of each reward term over the episode.
        """
        return None


class PolicyHints(DecisionProcess):
    """How to act where no trained controller applies, and which motion the task calls for."""

    follows_prior: ClassVar[bool] = False  # without a controller, use the prior, not the planner

    @cached_property
    def planner_noise(self) -> float:
        """The standard deviation of the planner's samples around its plan."""
        return LATENT_NOISE if self.sees_body else COMMAND_NOISE

    def own_policy(self, body: State, goal: Goal) -> Tensor | None:
        """Return the actions of a scripted policy, which is used until a controller is trained."""
        return None

    def pace(self, body: State, goal: Goal) -> Tensor:
        """Return (B, 2) leftward and forward m/s, whose gait the gradient controller imitates."""
        return body.velocity[:, ::2]

    def turn(self, body: State, goal: Goal) -> Tensor:
        """Return (B,) radians to turn to the left before travelling at `pace`."""
        return torch.zeros_like(body.heading)

    def command(self, body: State, goal: Goal) -> Tensor:
        """Return (B, 3) joystick commands for `pace` and `turn`, by which a style does the task."""
        pace = self.pace(body, goal)
        facing = body.heading + self.turn(body, goal)
        return torch.stack([facing + vector_to_yaw(pace), compute_safe_norm(pace), facing], 1)


class TrainingHints(DecisionProcess):
    """How to train a controller for the task."""

    differentiable: ClassVar[bool] = True  # whether the reward has a useful gradient
    signs: ClassVar[tuple[int, ...] | None] = None  # each observation's factor under mirroring
    training_steps: ClassVar[int] = 550
    training_characters: ClassVar[int] = 96

    @cached_property
    def ppo(self) -> PPOSettings:
        """The discount, exploration noise and other settings for training by PPO."""
        return ppo_settings.FOR_LATENTS if self.sees_body else ppo_settings.FOR_COMMANDS

    @classmethod
    def for_training(cls, character: Character) -> Self:
        """Create the variant that controllers are trained on, which may be harder."""
        return cls(character)

    def practice_reward(self, body: State, goal: Goal) -> Tensor:
        """Return the (B,) reward that the gradient controller maximises, beside imitation."""
        return self.reward(body, goal)

    def in_hindsight(self, body: State, command: Tensor) -> Goal | None:
        """Return goals that request `command`, or None if the task has no such goals.

        `command` is (B, 3) headings, speeds and facings. Given these goals, the gradient controller
        also starts training episodes from frames of the mocap.
        """
        return None


class ViewerHooks:
    """How the viewer presents the task, and how its user controls it."""

    scenery: ClassVar[tuple[str, ...]] = ()  # goal keys that all characters in the viewer share
    starts_standing: ClassVar[bool] = True  # in `play` and `generate`; otherwise in a random pose
    key_help: str = ""  # the input that `user_goal` responds to, for the viewer to print

    def markers(self, body: State, goal: Goal) -> list[Marker]:
        """Return the shapes to draw on the floor."""
        return []

    def user_goal(self, body: State, goal: Goal, user: UserInput) -> Goal:
        """Return `goal` as changed by the keyboard and the mouse."""
        return goal


class RescalingHooks(DecisionProcess):
    """How `generate` keeps the user's metres and seconds on a rig of another size."""

    @property
    def top_speed(self) -> float:
        """The top speed in m/s of the fastest style that the task requests."""
        return self.coverage.top_speed

    def asked_speeds(self, frames: int) -> Array:
        """Return (frames,) speeds in m/s that the user requested, with 0 where there is none."""
        return np.zeros(frames)

    def for_size(self, scale: float, clock: Array) -> Self:
        """Return the task that gives the user's metres and seconds on a rig `scale` times the size.

        `clock` is the character's time, in frames, at each frame of that rig.
        """
        return self


class Task(PolicyHints, TrainingHints, ViewerHooks, RescalingHooks):
    """The base class of all tasks. Subclasses define `name`, `reset`, `observe` and `reward`.

    No method may modify its arguments.

    A subclass may set `penalises_motion`, `planner_noise` and `ppo` as plain attributes. Their
    defaults assume that a policy which observes the body moves it through the latent, and that any
    other policy commands another controller.
    """


def find_overriding_class(task: Task | type[Task], method: str) -> type | None:
    """Return the class whose `method` is in effect for `task`, or None if it is `Task`'s default.

    Tasks opt in to a behaviour by overriding alone, and this is the one test for that. If `task` is
    an instance, a function assigned to it counts as an override by its class.
    """
    implementation = getattr(task, method)
    if getattr(implementation, "__func__", implementation) is getattr(Task, method):
        return None
    task_class = task if isinstance(task, type) else type(task)
    if method in vars(task):
        return task_class
    return next(base for base in task_class.__mro__ if method in vars(base))


def is_built_in(task_class: type) -> bool:
    """Return whether `task_class` is one of this package's tasks. A user's subclass is not."""
    return task_class.__module__.startswith(f"{__package__}.tasks.")


def has_declared_name(task_class: type[Task]) -> bool:
    """Return whether `task_class` or one of its base classes sets `name`."""
    return not isinstance(getattr_static(task_class, "name"), _ClassName)


def compute_task_terms(task: Task, body: State, goal: Goal) -> dict[str, Tensor]:
    """Return the (B,) reward terms of `task` by name.

    An overridden `reward` is the single term "task", whatever `terms` a base class defines.
    """
    if find_overriding_class(type(task), "reward") is None:
        return task.terms(body, goal)
    return {"task": task.reward(body, goal)}


def select_by_mask(mask: Tensor, new: Tensor, old: Tensor) -> Tensor:
    """Return the rows of `new` where the (B,) `mask` is set, and those of `old` elsewhere."""
    return torch.where(mask.view(-1, *[1] * (old.ndim - 1)), new, old)


def join_goals(goals: Sequence[Goal]) -> Goal:
    """Concatenate `goals` into one batch, as `State.join` does for states."""
    return {key: torch.cat([goal[key] for goal in goals]) for key in goals[0]}


def select_goal_rows(goal: Goal, index: Tensor | slice) -> Goal:
    """Return the goals of the characters at `index`."""
    return {key: value[index] for key, value in goal.items()}
