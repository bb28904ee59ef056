"""Records of what a user's task computes, by which a stored controller detects an edit to it.

A probe holds a few states and goals, with the task's outputs for them. Unlike a digest of the
source, it survives renaming and reformatting, and it covers the helpers and constants in use.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from mocap.motion import FPS
from motionvae.character.character import Character
from motionvae.draws import Draws

from ..core.hierarchical_task import HierarchicalTask
from ..core.world import World
from ..task import Task, find_overriding_class, is_built_in

Probe = dict[str, Any]  # plain values that `json` can write

INTERFACE_METHODS = ("observe", "motor")  # these define a controller's inputs and outputs
PROBE_CHARACTER_COUNT = 8
WARM_UP_FRAMES = FPS  # of random actions, after which the characters have moved and turned
MAX_WARM_UP_ACTION = 0.5  # magnitude; large enough to leave the start pose
TOLERANCE = 1e-3  # absolute and relative; two devices round differently by a hundredth of it


@torch.no_grad()
def record_probe(task_class: type[Task], character: Character) -> Probe | None:
    """Return a probe of `task_class`, or None if its methods are built in or not deterministic."""
    methods = [name for name in INTERFACE_METHODS if _is_user_defined(task_class, name)]
    if not methods:
        return None
    world = _create_world(task_class, character)
    for _ in range(WARM_UP_FRAMES):
        action = world.draws.uniform(
            world.count, world.task.action_size, low=-MAX_WARM_UP_ACTION, high=MAX_WARM_UP_ACTION
        )
        world.advance_frame(action)
    probe: Probe = {
        "class": task_class.__name__,
        "body": {name: value.tolist() for name, value in world.body._asdict().items()},
        "goal": {name: value.tolist() for name, value in world.goal.items()},
        "action": action.tolist(),
    }
    probe["outputs"] = _compute_outputs(probe, task_class, character, methods)
    is_deterministic = find_changed_method(probe, task_class, character) is None
    return probe if is_deterministic else None


@torch.no_grad()
def find_changed_method(
    probe: Probe | None, task_class: type[Task], character: Character
) -> str | None:
    """Return the name of a method of `task_class` that no longer gives the outputs in `probe`.

    For a subclass of the probed class, that class is run: the subclass may have other settings.
    """
    if probe is None:
        return None
    probed_class = next(
        (base for base in task_class.__mro__ if base.__name__ == probe["class"]), task_class
    )
    expected: dict[str, Any] = probe["outputs"]
    actual = _compute_outputs(probe, probed_class, character, list(expected))
    return next((name for name in expected if not _is_close(actual[name], expected[name])), None)


def _is_close(actual: Any, expected: Any) -> bool:
    if np.shape(actual) != np.shape(expected):
        return False
    return np.allclose(actual, expected, rtol=TOLERANCE, atol=TOLERANCE, equal_nan=True)


def _is_user_defined(task_class: type[Task], method: str) -> bool:
    owner = find_overriding_class(task_class, method)
    return owner is not None and owner is not HierarchicalTask and not is_built_in(owner)


def _create_world(task_class: type[Task], character: Character) -> World:
    """Return a world of the task as it is trained: in the plain style, on a level floor."""
    character = character.with_style(None).with_flat_terrain()
    task = task_class.for_training(character)
    return World(task, PROBE_CHARACTER_COUNT, Draws(0, device=character.device))


def _compute_outputs(
    probe: Probe, task_class: type[Task], character: Character, methods: list[str]
) -> dict[str, Any]:
    """Call each of `methods` on the inputs in `probe`, and return the results as nested lists."""
    world = _create_world(task_class, character)
    body = world.body._replace(**_restore_tensors(world.body._asdict(), probe["body"]))
    arguments = {
        "observe": world.goal | _restore_tensors(world.goal, probe["goal"]),
        "motor": body.heading.new_tensor(probe["action"]),
    }
    return {name: getattr(world.task, name)(body, arguments[name]).tolist() for name in methods}


def _restore_tensors(templates: dict[str, Tensor], stored: dict[str, Any]) -> dict[str, Tensor]:
    """Return the `stored` values that have a template of their name and shape, as tensors."""
    return {
        name: template.new_tensor(stored[name])
        for name, template in templates.items()
        if name in stored and np.shape(stored[name]) == template.shape
    }
