"""The `train` command."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, ClassVar, Literal

import tyro
from tyro.conf import Positional

from mocap.errors import wrap_read_errors
from motionvae.character.io.directory import get_model_run
from motionvae.character.io.manifest import read_manifest
from motionvae.options import PRESETS, FootOptions, Recipe, RunOptions
from motionvae.training.fine_tuning import find_replaced_base, fine_tuning_recipe

from ..common import OutputPath, parse_command, parse_known_flags, print_line

Preset = Literal["default", "paper"]


@dataclass(frozen=True)
class Train:
    """Train a Motion VAE on a data set.

    Examples:
      motionvae train data.h5 -o hero
      motionvae train data.h5 --from hero -o tuned
    """

    primary_flags: ClassVar = ("output", "start", "clips", "preset", "steps", "resume", "overwrite")

    data: Positional[Path]
    """A data set from `motionvae import`."""
    output: OutputPath
    """The character's directory."""
    preset: Preset = "default"
    """Where the recipe's defaults come from."""
    start: Annotated[Path | None, tyro.conf.arg(name="from")] = None
    """Fine-tune this character; its recipe and foot settings then give the defaults."""
    clips: tuple[str, ...] = ()
    """Train only on clips with these names; * and ? match anything."""
    recipe: Recipe = field(default_factory=Recipe)
    foot_options: FootOptions = field(default_factory=FootOptions)
    run_options: RunOptions = field(default_factory=RunOptions)


def main(arguments: list[str]) -> None:
    """Run `motionvae train`."""
    command = _parse_arguments(arguments)
    directory = command.output

    from motionvae.training.pipeline import train

    was_done = get_model_run(directory).is_done(command.run_options)
    train(
        command.data,
        directory,
        command.recipe,
        command.run_options,
        clips=command.clips,
        start=command.start,
        feet=command.foot_options,
    )
    outcome = f"{directory} is already done" if was_done else f"Wrote {directory}"
    print_line(f"{outcome}. Next: motionvae train-controller {directory} --data {command.data}")


def get_preset_recipe(arguments: list[str]) -> Recipe:
    """Return the recipe that --preset names in `arguments`, or else the default one."""
    return PRESETS.get(parse_known_flags(arguments, "preset")["preset"], Recipe())


def _parse_arguments(arguments: list[str]) -> Train:
    default = _get_defaults(arguments)
    command = parse_command(Train, "train", arguments, default=default)
    if command.start is None:
        return command
    manifest = read_manifest(command.start)
    if not find_replaced_base(command.output, manifest["decoder"], command.run_options):
        return command
    # Fine-tuning has replaced its own base, so the stored recipe has already been lowered for it.
    default = replace(default, recipe=Recipe.from_json(manifest["recipe"]))
    return parse_command(Train, "train", arguments, default=default)


def _get_defaults(arguments: list[str]) -> Train:
    """Return the defaults of the other flags, which --from and --preset determine."""
    base_directory = parse_known_flags(arguments, "from")["from"]
    if base_directory is None:
        return Train(tyro.MISSING, tyro.MISSING, recipe=get_preset_recipe(arguments))
    manifest = read_manifest(Path(base_directory))
    with wrap_read_errors(base_directory, "character"):
        recipe = fine_tuning_recipe(Recipe.from_json(manifest["recipe"]))
        foot_options = FootOptions(**manifest["feet"])
    return Train(tyro.MISSING, tyro.MISSING, recipe=recipe, foot_options=foot_options)
