"""The options that choose a task. They are not in `common`, since they import Gymnasium."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import tyro

from envs.tasks import TASKS, make_task, resolve_task_class
from mocap.errors import require, wrap_read_errors
from mocap.geometry.rotations import Array
from mocap.motion import FPS

from .common import print_line

if TYPE_CHECKING:
    from envs.task import Task
    from motionvae.character.character import Character


TASK_CHOICES_HELP = f"One of {', '.join(TASKS)}; or your own, as module:Class."
SPEED_WARNING_THRESHOLD = 1e-3  # m/s by which a command may exceed its limit without a warning


def create_task_marker(help_text: str) -> Any:
    """Return the tyro marker of a --task flag, whose help is the choices and then `help_text`."""
    return tyro.conf.arg(metavar="TASK", help=f"{TASK_CHOICES_HELP} {help_text}")


@dataclass(frozen=True)
class TaskOptions:
    """What the character does."""

    task: Annotated[
        str | None,
        create_task_marker(
            "Default: as the other flags imply; else joystick to play, random to generate."
        ),
    ] = None
    commands: Path | None = None
    """Joystick: a CSV with the columns time,heading,speed and optionally facing,style,action."""
    path: str | None = None
    """Path: `eight`, `random`, or a CSV of waypoints with the columns x,z in metres."""
    speed: float | None = None
    """Path: metres a second."""
    half_life: float = 0.0
    """Joystick: seconds in which it takes up half of a change. 0 is crisp, and 0.3 weighty."""
    style: str | None = None
    """One of the character's styles, or a blend such as zombie:0.3+sneak:0.7."""
    scene: str | None = None
    """An OBJ or GLB of your level, in metres with Y up; or `course`, the built-in one."""
    planner: bool = False
    """Use the sampling planner even where there is a trained controller."""
    seed: int = 0
    """Seeds the goals, the random walk, and how the character sways."""

    @property
    def input_files(self) -> list[str | Path | None]:
        """The input files, which no output may replace."""
        return [self.commands, self.path, self.scene]

    @property
    def policy(self) -> Literal["planner"] | None:
        """The `policy` argument of `generate` and `play`."""
        return "planner" if self.planner else None

    @property
    def has_path_flags(self) -> bool:
        """Whether --path or --speed is given."""
        return self.path is not None or self.speed is not None

    def create_task(self, character_directory: Path | None, default_task: str) -> Task:
        """Load the character and create its task. `default_task` applies if no flag implies one."""
        task_class = self._resolve_task_class(default_task)

        import torch

        from motionvae.character.character import Character

        torch.set_num_threads(1)  # one character is too little work for several threads
        character = Character.load(character_directory)
        character = character.with_style(self.style).with_terrain(self.scene)
        settings = self._get_task_settings()
        if not self.planner:
            _warn_of_planner_fallback(task_class, character)
        if self.commands:
            return _create_scripted_task(task_class, self.commands, character, self.style, settings)
        return make_task(task_class, character, **settings)

    def _resolve_task_class(self, default_task: str) -> type[Task]:
        """Return the task that is named or implied, and check that it takes the other flags."""
        if self.task:
            name = self.task
        elif self.commands or self.half_life:
            name = "joystick"
        else:
            name = "path" if self.has_path_flags else default_task
        task_class = resolve_task_class(name)
        if not issubclass(task_class, TASKS["joystick"]):
            require(not self.commands, f"--commands needs --task joystick, got {name!r}")
            require(not self.half_life, f"--half-life needs --task joystick, got {name!r}")
        if not issubclass(task_class, TASKS["path"]):
            require(not self.has_path_flags, f"--path and --speed need --task path, got {name!r}")
        return task_class

    def _get_task_settings(self) -> dict[str, Any]:
        from motionvae.character.command_smoothing import check_half_life

        settings: dict[str, Any] = {}
        if self.half_life:
            settings["half_life"] = check_half_life(self.half_life)
        if self.has_path_flags:
            settings["path"] = self.path or "random"
            settings["speed"] = self.speed
        return settings


def _warn_of_planner_fallback(task_class: type[Task], character: Character) -> None:
    """Print a notice if the planner will steer only because there is no controller."""
    from envs.policies.agents import has_own_policy

    has_policy = (
        task_class.name in character.controllers
        or task_class.follows_prior
        or has_own_policy(task_class)
    )
    if not (has_policy or any(character.initial_style) or character.ground):
        print_line(
            f"There is no {task_class.name} controller, so the slower planner steers.", error=True
        )


def _create_scripted_task(
    joystick_class: Any,
    commands_path: Path,
    character: Character,
    style: str | None,
    settings: dict[str, Any],
) -> Task:
    """Create the joystick task that follows the commands file. `style` is the value of --style."""
    from envs.core.command_files import read_commands

    script = read_commands(commands_path)
    require(
        not (style and script.styles), f"{commands_path}: names styles itself, so leave out --style"
    )
    with wrap_read_errors(commands_path, "commands file"):
        styled = character.with_style(script.styles[0]) if 0 in script.styles else character
        task = joystick_class(styled, **script._asdict(), **settings)
    _warn_of_speed_limit(task, script.commands, character)
    return task


def _warn_of_speed_limit(joystick_task: Any, commands: Array, character: Character) -> None:
    """Print a warning about the one of the (T, 3) `commands` that most exceeds its speed limit."""
    import torch

    from motionvae.character.controller import clamp_command

    requested = torch.from_numpy(commands).float()
    style_weights = joystick_task.schedule.get_style_weights(torch.arange(len(requested)))
    speed_limits = character.skills.get_speed_limits(style_weights[:, None])
    clamped_speeds = clamp_command(requested, speed_limits)[:, 1]
    excess, frame = (requested[:, 1] - clamped_speeds).max(0)
    if excess > SPEED_WARNING_THRESHOLD:
        print_line(
            "warning: speeds are limited to what the data covers in each direction and style: the "
            f"{requested[frame, 1]:.2f} m/s at {frame / FPS:.1f} s "
            f"gives {clamped_speeds[frame]:.2f}",
            error=True,
        )
