"""The `copy` command."""

from dataclasses import dataclass

from motionvae.character.io.directory import copy_character
from motionvae.character.io.manifest import BUNDLED_DIRECTORY

from ..common import CharacterPath, OutputPath, parse_command, print_line


@dataclass(frozen=True, kw_only=True)
class Copy:
    """Copy a character to train on, with its controllers, styles and actions.

    Example:
      motionvae copy -o hero && motionvae train-controller hero --task my_tasks:Reach
    """

    character: CharacterPath = None
    """Default: the bundled character."""
    output: OutputPath
    """A new directory."""


def main(arguments: list[str]) -> None:
    """Run `motionvae copy`."""
    command = parse_command(Copy, "copy", arguments)
    with copy_character(command.character or BUNDLED_DIRECTORY, command.output):
        pass  # the block is for changes to the copy, and there are none
    print_line(f"Wrote {command.output}")
