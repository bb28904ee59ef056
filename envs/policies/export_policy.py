"""A task's controller as the policy of an export, replacing the joystick controller."""

import inspect
import math
import traceback
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from mocap.errors import InputError, require
from motionvae.character.character import Policy
from motionvae.character.graph_mode import enter_graph_mode
from motionvae.character.state import State
from motionvae.draws import Draws
from motionvae.runtime.branch_detection import DataDependenceError, ForbidDataDependence
from motionvae.runtime.step import BodyStep

from ..core.world import World
from ..task import Goal, Task, select_goal_rows
from .controller_validation import check_controller

# The graph is traced for two characters, so these batch sizes reveal a size that was frozen.
CHECKED_BATCH_SIZES = (1, 8)
CHECKED_FRAME_COUNT = 90
TOLERANCE = 0.01  # of a normalised pose feature; rounding stays under a hundredth of this


class TaskExportPolicy:
    """An export policy whose command is the task's flattened goal, which the game updates."""

    def __init__(self, task: Task) -> None:
        require(
            task.name in task.character.controllers,
            f"the character has no {task.name} controller; run train-controller",
        )
        self.task = task
        self.controller = task.character.controllers[task.name]
        check_controller(self.controller, task)
        self.world = World(task, max(CHECKED_BATCH_SIZES), Draws(0))
        self.example_goal = select_goal_rows(self.world.goal, slice(1))
        self.example_command = _flatten_goal(self.example_goal, 1)  # (1, N)
        self._check_data_independence()

    def describe(self) -> dict[str, object]:
        """Return the task's name, the layout of the command, and its initial value."""
        layout = {}
        offset = 0
        for key, value in self.example_goal.items():
            layout[key] = {"index": offset, "shape": list(value.shape[1:])}
            offset += value.numel()
        start_command = self.example_command[0].tolist()
        return {"task": self.task.name, "goal": layout, "start_command": start_command}

    def __call__(self, body: State, command: Tensor) -> tuple[State, Policy]:
        """Return `body` with the task's requests, and the policy for `Character.advance`."""
        goal = _unflatten_goal(command, self.example_goal)
        action = self.controller(self.world.compute_observation(body, goal), body.clock)
        return self.task.cue(body, goal, action), lambda queried: self.task.motor(queried, action)

    def _check_data_independence(self) -> None:
        """Raise `InputError` if the task reads a value of the body or the goal in Python."""
        body = self.world.body
        command = _flatten_goal(self.world.goal, self.world.count)
        try:
            with (
                enter_graph_mode(use_skills=True),
                ForbidDataDependence([*body, command]),
            ):
                body, policy = self(body, command)
                policy(body)
        except DataDependenceError as error:
            raise InputError(
                f"the {self.task.name} task cannot be exported: {self._locate_error(error)} reads "
                "a tensor's value in Python, which a graph would freeze; keep it in torch, with "
                "torch.where in place of any `if` on a tensor"
            ) from None

    def _locate_error(self, error: Exception) -> str:
        """Return the innermost file and line of the task's classes in the traceback of `error`."""
        task_files = {
            getattr(inspect.getmodule(base), "__file__", "") for base in type(self.task).__mro__
        }
        frames = traceback.extract_tb(error.__traceback__)
        task_frames = [frame for frame in frames if frame.filename in task_files]
        frame = task_frames[-1] if task_frames else frames[-2]  # frames[-1] is the detector's
        return f"line {frame.lineno} of {Path(frame.filename).name}"

    @torch.no_grad()
    def check_export(self, step: BodyStep, batched: bool) -> None:
        """Raise `InputError` unless the exported `step` moves the body as `World` does."""
        for count in CHECKED_BATCH_SIZES if batched else (1,):
            world = World(self.task, count, Draws(0))
            for frame in range(CHECKED_FRAME_COUNT):
                actual = step(world.body, _flatten_goal(world.goal, count))
                world.advance_frame(self.controller(world.observe(), world.body.clock))
                require(
                    np.allclose(actual.history, world.body.history, atol=TOLERANCE),
                    f"the {self.task.name} task cannot be exported: its graph differs from the "
                    f"task at frame {frame}, in a batch of {count}; observe, cue and motor must "
                    "depend only on the body and the goal, with no random numbers, no attributes "
                    "that change, and .shape[0] in place of len()",
                )


def _flatten_goal(goal: Goal, count: int) -> Tensor:
    """Return (count, N) commands. An empty goal gives one unused column: no input may be empty."""
    columns = [value.float().reshape(count, -1) for value in goal.values()]
    return torch.cat(columns, 1) if columns else torch.zeros(count, 1)


def _unflatten_goal(command: Tensor, example: Goal) -> Goal:
    """Invert `_flatten_goal`. `example` is one character's goal, which gives shapes and dtypes."""
    # For an empty goal, the split is of the one unused column.
    parts = command.split([math.prod(value.shape) for value in example.values()] or 1, 1)
    return {
        key: part.reshape(-1, *value.shape[1:]).to(value.dtype)
        for (key, value), part in zip(example.items(), parts, strict=False)
    }
