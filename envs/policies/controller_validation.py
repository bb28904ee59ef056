"""Checks that a stored controller was trained for a task, and does not just share its name.

A controller fits every task that observes and acts by the same code as the one it was trained on.
So a subclass that changes only goals, rewards or markers keeps its parent's controller. A class is
identified by its name without its module, so that it may be defined in `__main__`, or moved.
"""

from typing import Any

from mocap.errors import InputError, require
from mocap.versioning import describe_first_difference
from motionvae.character.controller import (
    Controller,
    check_steered_controllers,
    get_built_in_class_name,
)
from motionvae.draws import Draws

from ..core.world import World
from ..task import Task, find_overriding_class
from ..tasks import TASKS
from .task_probe import INTERFACE_METHODS, find_changed_method


def describe_task(task: Task) -> dict[str, Any]:
    """Return the description of `task` that its controller stores."""
    return {
        "name": task.name,
        "class": _get_interface_class_name(type(task)),
        "sees_body": task.sees_body,
        "frames_per_action": task.frames_per_action,
    }


def _get_interface_class_name(task_class: type[Task]) -> str:
    """Return the name of the nearest base that is built in, or overrides `observe` or `motor`."""
    overriding_classes = {find_overriding_class(task_class, name) for name in INTERFACE_METHODS}
    for base in task_class.__mro__:
        if base in TASKS.values():
            return get_built_in_class_name(vars(base)["name"])
        if base in overriding_classes:
            return base.__name__
    return Task.__name__


def check_controller(controller: Controller, task: Task) -> None:
    """Raise `InputError` if `controller` was trained on another character, or for another task."""
    character = task.character
    metadata = controller.metadata
    subject = f"the {task.name} controller"

    difference = describe_first_difference(metadata["character"], character.compute_fingerprint())
    require(
        not difference, f"{subject} belongs to another character ({difference}); train it again"
    )
    try:
        check_steered_controllers(controller, character.controllers)
    except InputError as error:
        raise InputError(f"{subject} {error}; train it again") from None

    difference = _describe_task_difference(controller, task)
    require(
        not difference,
        f"{subject} is for another task of that name ({difference}); train it again, or give the "
        "task a name of its own",
    )
    method = find_changed_method(metadata["probe"], type(task), character)
    require(
        not method,
        f"{subject} was trained before {type(task).__name__}.{method} changed; train it again",
    )


def _describe_task_difference(controller: Controller, task: Task) -> str | None:
    if difference := _describe_size_difference(controller, task):
        return difference
    stored_description = controller.metadata["task"] or _infer_legacy_description(controller, task)
    return describe_first_difference(stored_description, describe_task(task))


def _describe_size_difference(controller: Controller, task: Task) -> str | None:
    input_size, _, output_size = controller.sizes
    world = World(task, 1, Draws(0, device=task.character.device))
    return describe_first_difference(
        {"observations": input_size, "actions": output_size},
        {"observations": world.observe().shape[1], "actions": task.action_size},
    )


def _infer_legacy_description(controller: Controller, task: Task) -> dict[str, Any]:
    """Infer the task of a controller from the first release, which stored no description.

    One with the name and sizes of a built-in task is assumed to be for that task. The result is
    empty, and so matches, in any other case, and if `task` is a subclass that may have trained it.
    """
    built_in_class = TASKS.get(task.name)
    if built_in_class is None or isinstance(task, built_in_class):
        return {}
    if not set(built_in_class.steers) <= task.character.controllers.keys():
        return {}
    built_in_task = built_in_class(task.character)
    if _describe_size_difference(controller, built_in_task):
        return {}
    return describe_task(built_in_task)
