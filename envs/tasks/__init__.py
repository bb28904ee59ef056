"""The table of built-in tasks, and the lookup and construction of any task by name.

Importing this module imports neither a task nor torch, so that commands can list tasks quickly.

For a single character, a built-in task's `motor`, `observe` and `reward` are traced, so they must
not branch in Python on the values of tensors.
"""

from collections import ChainMap
from collections.abc import Iterator, Mapping
from copy import deepcopy
from importlib import import_module
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import gymnasium

from mocap.errors import InputError, require

from ..core.task_modules import import_task_module

if TYPE_CHECKING:
    from motionvae.character.character import Character

    from ..core.measured_task import MeasuredTask
    from ..task import Task


class TaskEntry(NamedTuple):
    """Where a built-in task is defined, and its Gymnasium id."""

    module: str  # in this package
    class_name: str
    env_id: str


# By `Task.name`, in the order in which tasks are listed and evaluated.
BUILT_IN_TASKS = {
    "crowd": TaskEntry("crowd", "Crowd", "MotionVAE/Crowd-v0"),
    "joystick": TaskEntry("joystick", "Joystick", "MotionVAE/Joystick-v0"),
    "maze": TaskEntry("maze", "Maze", "MotionVAE/Maze-v0"),
    "path": TaskEntry("path_follow", "PathFollow", "MotionVAE/PathFollow-v0"),
    "perform": TaskEntry("perform", "Perform", "MotionVAE/Perform-v0"),
    "random": TaskEntry("random_walk", "RandomWalk", "MotionVAE/RandomWalk-v0"),
    "rough": TaskEntry("rough_ground", "RoughGround", "MotionVAE/RoughGround-v0"),
    "target": TaskEntry("target", "Target", "MotionVAE/Target-v0"),
}


class _LazyTaskClasses(Mapping[str, "type[MeasuredTask]"]):
    """The classes of `BUILT_IN_TASKS` by name, each imported on first access."""

    def __getitem__(self, name: str) -> type[MeasuredTask]:
        entry = BUILT_IN_TASKS[name]
        return getattr(import_module(f".{entry.module}", __name__), entry.class_name)

    def __contains__(self, name: object) -> bool:
        return name in BUILT_IN_TASKS

    def __iter__(self) -> Iterator[str]:
        return iter(BUILT_IN_TASKS)

    def __len__(self) -> int:
        return len(BUILT_IN_TASKS)


TASKS = _LazyTaskClasses()
IDS = {entry.env_id: name for name, entry in BUILT_IN_TASKS.items()}  # names by Gymnasium id
REGISTERED_TASKS: dict[str, type[Task]] = {}  # users' classes by name
KNOWN_TASKS: Mapping[str, type[Task]] = ChainMap(TASKS, REGISTERED_TASKS)  # type: ignore[arg-type]

_COMMON_KEYWORDS = ("style", "scene", "device", "motion_penalty")  # accepted for every task


def register_task_class(task_class: type) -> type[Task]:
    """Make `task_class` known by its `name`, and return it. Built-in names take precedence."""
    from ..task import Task

    if not issubclass(task_class, Task):
        raise InputError(f"{task_class.__name__} must be a subclass of envs.Task")
    REGISTERED_TASKS[task_class.name] = task_class
    return task_class


def resolve_task_class(task: str | type[Task]) -> type[Task]:
    """Return the class for a name, a Gymnasium id, `module:Class` or `file.py:Class`.

    After the colon, the task's `name` may replace that of its class.
    """
    if not isinstance(task, str):
        return task
    module_name, _, name = task.rpartition(":")
    members = vars(import_task_module(module_name)) if module_name else {}
    if isinstance(members.get(name), type):
        return register_task_class(members[name])
    if name in gymnasium.registry and "task" in gymnasium.registry[name].kwargs:
        return resolve_task_class(gymnasium.registry[name].kwargs["task"])

    message = f"no task {task!r}; there are {', '.join(KNOWN_TASKS)}"
    if not module_name:
        require(name in KNOWN_TASKS, f"{message} (name one of your own as module:Class)")
        return KNOWN_TASKS[name]
    module_tasks = _find_task_classes(members)
    require(name in module_tasks, f"{message} ({module_name} has no such class)")
    return register_task_class(module_tasks[name])


def _find_task_classes(members: dict[str, Any]) -> dict[str, type[Task]]:
    """Return the task classes among a module's `members`, by their `name`."""
    from ..task import Task

    return {
        member.name: member
        for member in members.values()
        if isinstance(member, type) and issubclass(member, Task)
    }


def make_task(
    task: str | type[Task] | Task,
    character: Character | str | Path | None = None,
    **settings: Any,
) -> Task:
    """Construct `task` with the keywords in `settings`. An instance is returned as it is.

    `character` may be a directory, or None for the bundled one. Beside its own keywords, every task
    takes a `style`, a `scene`, a `device` and a weight for the `motion_penalty`.
    """
    from motionvae.character.character import Character

    from ..core import keywords
    from ..task import Task

    if isinstance(task, Task):
        require(
            not settings,
            f"task is already an instance, so it cannot take {', '.join(settings)}",
        )
        return task
    if not isinstance(character, Character):
        character = Character.load(character)
    task_class = resolve_task_class(task)
    task_settings, common_settings = _split_settings(task_class, settings)
    instance = task_class(_configure_character(character, common_settings), **task_settings)
    require(
        hasattr(instance, "character"),
        f"{task_class.__name__}.__init__ must call super().__init__(character)",
    )
    if "motion_penalty" in common_settings:
        weight = common_settings["motion_penalty"]
        instance.motion_weight = keywords.parse_number("motion_penalty", weight, 0)
    return instance


def _split_settings(
    task_class: type[Task], settings: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the keywords for the constructor, and the common ones that it does not declare."""
    parameters = signature(task_class).parameters
    common_settings = {
        key: settings[key] for key in _COMMON_KEYWORDS if key in settings and key not in parameters
    }
    task_settings = {key: value for key, value in settings.items() if key not in common_settings}
    takes_any_keyword = any(
        parameter.kind == parameter.VAR_KEYWORD for parameter in parameters.values()
    )
    valid_keys = ", ".join([*parameters, *_COMMON_KEYWORDS][1:])  # the first is `character`
    for key in task_settings:
        require(
            takes_any_keyword or key in parameters,
            f"{task_class.__name__} has no keyword {key!r}; the task's are {valid_keys}",
        )
    return task_settings, common_settings


def _configure_character(character: Character, settings: dict[str, Any]) -> Character:
    """Apply any `device`, `style` and `scene` in `settings`. `character` is not modified."""
    from motionvae.trainer.context import pick_device

    if "device" in settings:
        device = pick_device(str(settings["device"]))
        if device != character.device:
            character = deepcopy(character).move_to_device(device)
    if "style" in settings:
        character = character.with_style(settings["style"])
    return character.with_terrain(settings.get("scene"))
