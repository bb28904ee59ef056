"""The `train-controller` command."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, ClassVar

from tyro.conf import Positional

from envs.tasks import resolve_task_class
from motionvae.character.io.directory import get_controller_run
from motionvae.options import ControllerRecipe, RunOptions

from ..common import parse_command, print_line
from ..task_options import create_task_marker


@dataclass(frozen=True)
class TrainController:
    """Train a controller, and store it with its character.

    Examples:
      motionvae train-controller hero --task target --overwrite
      motionvae train-controller hero --task my_tasks:Reach --algorithm ppo
    """

    primary_flags: ClassVar = ("task", "data", "algorithm", "steps", "resume", "overwrite")

    character: Positional[Path]
    """The character's directory."""
    task: Annotated[str, create_task_marker("It is what to learn.")] = "joystick"
    data: Path | None = None
    """The character's data set, to learn its gait from. Default: the one beside its directory,
    or else motion from its joystick controller."""
    recipe: ControllerRecipe = field(default_factory=ControllerRecipe)
    run_options: RunOptions = field(default_factory=RunOptions)


def main(arguments: list[str]) -> None:
    """Run `motionvae train-controller`."""
    command = parse_command(TrainController, "train-controller", arguments)

    from envs.training.controllers import train_controller

    name = resolve_task_class(command.task).name
    was_done = get_controller_run(command.character, name).is_done(command.run_options)
    train_controller(
        command.character, command.task, command.recipe, command.run_options, data=command.data
    )
    outcome = f"The {name} controller is already done" if was_done else "Done"
    print_line(f"{outcome}. Try: motionvae play {command.character} --task {command.task}")
