"""One-time validation of a task's outputs. A (B, 1) reward would silently broadcast to (B, B)."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from mocap.errors import require
from motionvae.draws import Draws

from ..task import Task, compute_task_terms, find_overriding_class

MAX_CHECKED_CHARACTERS = 3


@torch.no_grad()
def check_task(task: Task, count: int) -> None:
    """Raise `InputError` if a method of `task` returns the wrong type or shape.

    The check has its own characters, at most `count`, and its own random numbers, so that it does
    not change a seeded run. It runs once for each instance.
    """
    if vars(task).get("_checked"):
        return
    task_class = type(task)
    require(
        any(find_overriding_class(task_class, method) for method in ("reward", "terms")),
        f"{task_class.__name__} must define reward, or terms",
    )
    checker = _OutputChecker(task_class.__name__, min(count, MAX_CHECKED_CHARACTERS))
    draws = Draws(0, device=task.character.device)
    body = task.place(task.character.start(checker.batch_size, draws), draws)

    goal = task.reset(body, draws)
    checker.check_goal("reset", goal)
    checker.check_goal("advance", task.advance(body, goal, draws))
    if find_overriding_class(task_class, "observe"):  # the planner needs no observation
        checker.check_output("observe", task.observe(body, goal), "(B, N)", rank=2)
    for term in compute_task_terms(task, body, goal).values():
        checker.check_output("reward", term, "(B,)", rank=1)
    terminated = task.ended(body, goal)
    checker.check_output("ended", terminated, "(B,)", rank=1)
    require(
        terminated.dtype == torch.bool,
        f"{task_class.__name__}.ended() must hold booleans, not {terminated.dtype}",
    )
    vars(task)["_checked"] = True


@dataclass(frozen=True)
class _OutputChecker:
    """Checks what the methods of the task `class_name` return for `batch_size` characters."""

    class_name: str
    batch_size: int

    def check_goal(self, method: str, goal: Any) -> None:
        """Require a dict of tensors that have a row for each character."""
        source = f"{self.class_name}.{method}()"
        require(isinstance(goal, dict), f"{source} must return a dict, not {type(goal).__name__}")
        for key, value in goal.items():
            self._check_shape(f"{source}[{key!r}]", value, "(B, ...)", rank=None)

    def check_output(self, method: str, value: Any, expected_shape: str, rank: int) -> None:
        """Require a finite tensor of `rank` dimensions that has a row for each character."""
        source = f"{self.class_name}.{method}()"
        self._check_shape(source, value, expected_shape, rank)
        require(value.isfinite().all(), f"{source} is not finite at the start of an episode")

    def _check_shape(self, source: str, value: Any, expected_shape: str, rank: int | None) -> None:
        if isinstance(value, Tensor):
            is_valid = value.shape[:1] == (self.batch_size,) and rank in (None, value.ndim)
            actual = f"shaped {tuple(value.shape)}"
        else:
            is_valid = False
            actual = type(value).__name__
        require(
            is_valid,
            f"{source} must be a tensor shaped {expected_shape}; for B = {self.batch_size} "
            f"characters it is {actual}",
        )
