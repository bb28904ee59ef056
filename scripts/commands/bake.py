"""The `bake` command."""

from dataclasses import dataclass, field
from typing import ClassVar

from mocap.errors import require
from mocap.io.archives import get_suffix
from mocap.io.files import check_output
from motionvae.export.paths import get_description_path
from motionvae.storage.migrations import BAKED_CLIPS

from ..common import CharacterPath, OutputPath, parse_command, print_line
from ..rig_options import RigOptions


@dataclass(frozen=True, kw_only=True)
class Bake:
    """Write a character's loops, starts, stops, turns and actions as one GLB of named clips.

    Example:
      motionvae bake hero --rig avatar.glb -o clips.glb
    """

    primary_flags: ClassVar = ("output", "rig", "root_motion", "overwrite")

    character: CharacterPath = None
    """Default: the bundled character."""
    output: OutputPath
    """A .glb file. Each clip's speed and foot contacts go into a .json file beside it."""
    root_motion: bool = False
    """Let the clips travel, on a root bone. Otherwise they play in place."""
    rig_options: RigOptions = field(default_factory=RigOptions)
    seed: int = 0
    """Another gives slightly different clips."""
    overwrite: bool = False
    """Replace the files if they exist."""


def main(arguments: list[str]) -> None:
    """Run `motionvae bake`."""
    command = parse_command(Bake, "bake", arguments)
    output = command.output
    require(get_suffix(output) == ".glb", f"{output}: --output must name a .glb file")
    description_path = get_description_path(output, BAKED_CLIPS)
    for path in (output, description_path):
        check_output(path, command.overwrite, command.rig_options.input_files)
    avatar = command.rig_options.read_rig_file()

    from motionvae.character.character import Character
    from motionvae.export.bake.export import bake_clips

    character = Character.load(command.character)
    description = bake_clips(
        character, output, avatar, command.root_motion, command.seed, command.overwrite
    )
    clip_count = len(description["clips"])
    print_line(f"Wrote {clip_count} clips to {output}, and their metadata to {description_path}")
    if omitted_clips := ", ".join(description["left_out"]):
        print_line(f"Left out, as the character does not do them well: {omitted_clips}")
