"""The `learn` command."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import tyro
from tyro.conf import Positional

from mocap.errors import require
from mocap.importing import ImportOptions
from motionvae.character.io.manifest import MANIFEST_FILE
from motionvae.options import RunOptions, StyleRecipe

from ..common import OutputPath, parse_command, print_line
from .import_ import print_tag_summary


@dataclass(frozen=True)
class Learn:
    """Add a style or an action to a character, from a few seconds of mocap on any rig.

    Example:
      motionvae learn my_character limping.bvh --style limp -o my_new_character
    """

    paths: Annotated[Positional[list[str]], tyro.conf.arg(metavar="[CHARACTER] CLIPS...")]
    """The character's directory, which may be omitted for the bundled one, and then the mocap."""
    output: OutputPath
    """A new directory, or the character's own."""
    style: str | None = None
    """The name of a way of moving, which holds until it is changed."""
    action: str | None = None
    """The name of a move that is done once. With neither, the clips' directories name them."""
    recipe: StyleRecipe = field(default_factory=StyleRecipe)
    import_options: ImportOptions = field(default_factory=ImportOptions)
    run_options: RunOptions = field(default_factory=RunOptions)


def main(arguments: list[str]) -> None:
    """Run `motionvae learn`."""
    command = parse_command(Learn, "learn", arguments)
    require(
        not command.run_options.resume, "learn keeps no checkpoint; run it again without --resume"
    )
    character_directory, sources = _split_paths(command.paths)

    from envs.training.learning import learn

    character = learn(
        character_directory,
        [source for source in sources if source],
        command.output,
        style=command.style,
        action=command.action,
        recipe=command.recipe,
        reading=command.import_options,
        options=command.run_options,
        imported=print_tag_summary,
    )
    styles = ", ".join(character.styles) or "none"
    actions = ", ".join(character.actions) or "none"
    print_line(f"Wrote {command.output}. Styles: {styles}. Actions: {actions}.")
    print_line(f"Next: motionvae play {command.output}")


def _split_paths(paths: list[str]) -> tuple[str | None, list[str]]:
    """Return the character's directory, if the first of `paths` is one, and the mocap sources."""
    if paths and Path(paths[0], MANIFEST_FILE).exists():
        return paths[0], paths[1:]
    return None, paths
