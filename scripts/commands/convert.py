"""The `convert` command."""

from dataclasses import dataclass, replace
from pathlib import Path

from tyro.conf import Positional

from mocap.errors import require
from mocap.formats import check_writable, read_take, write_motion
from mocap.io.files import check_output

from ..common import parse_command, print_line

MIN_SOURCE_FPS = 1
MAX_SOURCE_FPS = 10_000


@dataclass(frozen=True)
class Convert:
    """Write a motion file in another format, with the motion unchanged.

    Example:
      motionvae convert take.fbx take.bvh
    """

    source: Positional[Path]
    """BVH, AMC, FBX, glTF, GLB, VRM, DeepMimic or the paper's npz."""
    output: Positional[Path]
    """A .bvh or .glb file."""
    take: str | None = None
    """Which animation or actor, of a file that holds several."""
    fps: float | None = None
    """Resample to this rate."""
    source_fps: float | None = None
    """The true rate of the source, where it states a wrong one or none."""
    overwrite: bool = False
    """Replace the output if it exists."""


def main(arguments: list[str]) -> None:
    """Run `motionvae convert`."""
    command = parse_command(Convert, "convert", arguments)
    check_writable(command.output)
    check_output(command.output, command.overwrite, [command.source])
    motion = read_take(command.source, command.take)
    if command.source_fps is not None:
        require(
            MIN_SOURCE_FPS <= command.source_fps <= MAX_SOURCE_FPS,
            f"--source-fps must be {MIN_SOURCE_FPS} to {MAX_SOURCE_FPS:,}, "
            f"got {command.source_fps}",
        )
        motion = replace(motion, fps=command.source_fps)
    if command.fps is not None:
        motion = motion.resample(command.fps)
    write_motion(command.output, motion, overwrite=command.overwrite)
    print_line(f"Wrote {command.output}")
