"""The `build` command."""

import json
from dataclasses import dataclass, field
from typing import ClassVar

import tyro
from tyro.conf import Positional

from envs.pipeline import build, is_build_finished
from mocap.importing import ImportOptions
from motionvae.character.io.directory import BUILD_DATA_FILE, METRICS_FILE, REPORT_FILE
from motionvae.options import Recipe, RunOptions, StyleRecipe

from ..common import OutputPath, is_first_process, parse_command, print_line
from .evaluate import print_results
from .import_ import print_import_summary, track_files
from .train import Preset, get_preset_recipe


@dataclass(frozen=True)
class Build:
    """Import mocap, train a character and its joystick controller, and write a report.

    Clips in styles/NAME and actions/NAME become its styles and actions.

    Examples:
      motionvae build my_mocap -o mine
      motionvae build my_mocap --clips "walk*" "run*" -o mine --overwrite
    """

    primary_flags: ClassVar = ("output", "clips", "resume", "overwrite")

    sources: Positional[list[str]]
    """Files, directories, zip archives, or the data sets `accad` and `pybullet`."""
    output: OutputPath
    """The character's directory."""
    clips: tuple[str, ...] = ()
    """Of the plain clips, train only on those with these names; * and ? match anything."""
    preset: Preset = "default"
    """Where the recipe's defaults come from."""
    controller_steps: int | None = None
    """Rollouts to train the joystick controller on."""
    import_options: ImportOptions = field(default_factory=ImportOptions)
    recipe: Recipe = field(default_factory=Recipe)
    style_recipe: StyleRecipe = field(default_factory=StyleRecipe)
    run_options: RunOptions = field(default_factory=RunOptions)


def main(arguments: list[str]) -> None:
    """Run `motionvae build`."""
    default = Build(tyro.MISSING, tyro.MISSING, recipe=get_preset_recipe(arguments))
    command = parse_command(Build, "build", arguments, default=default)
    directory = command.output
    was_finished = is_build_finished(directory, command.run_options)
    build(
        command.sources,
        directory,
        command.recipe,
        command.run_options,
        clips=command.clips,
        controller_steps=command.controller_steps,
        reading=command.import_options,
        styles=command.style_recipe,
        imported=print_import_summary,
        track=track_files,
    )
    if was_finished:
        outcome = f"{directory} is already done"
    else:
        if not command.run_options.quiet and is_first_process():
            print_results(directory, json.loads((directory / METRICS_FILE).read_bytes()))
        outcome = (
            f"Wrote {directory}, with {REPORT_FILE}, "
            f"and deleted the build's own copy of the mocap, {BUILD_DATA_FILE}"
        )
    print_line(f"{outcome}. Next: motionvae play {directory}")
