"""The `generate` command."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar

from mocap.errors import require
from mocap.formats import check_writable
from mocap.io.files import check_output
from mocap.motion import FPS, MAX_FPS, MIN_FPS
from mocap.rig_file import RigFile

from ..common import CharacterPath, OutputPath, parse_command, print_line
from ..rig_options import RigOptions
from ..task_options import TaskOptions

if TYPE_CHECKING:
    from envs.task import Task

DEFAULT_SECONDS = 10.0
LAST_COMMAND_SECONDS = 5.0  # for which the last row of a commands file is held


@dataclass(frozen=True, kw_only=True)
class Generate:
    """Write a character's motion on its source rig, or on another.

    Examples:
      motionvae generate --task joystick --style zombie -o zombie.bvh
      motionvae generate hero --commands go.csv --rig avatar.glb -o animated.glb
    """

    primary_flags: ClassVar = (
        "output",
        "task",
        "commands",
        "seconds",
        "style",
        "rig",
        "scene",
        "overwrite",
    )

    character: CharacterPath = None
    """Default: the bundled character."""
    output: OutputPath
    """A .bvh or .glb file."""
    task_options: TaskOptions = field(default_factory=TaskOptions)
    seconds: float | None = None
    """Default: 10; or to 5 s past the last command; or to the end of a given path."""
    fps: float = FPS
    """Frame rate of the file."""
    rig_options: RigOptions = field(default_factory=RigOptions)
    overwrite: bool = False
    """Replace the output if it exists."""


def main(arguments: list[str]) -> None:
    """Run `motionvae generate`."""
    command = parse_command(Generate, "generate", arguments)
    task_options = command.task_options
    check_writable(command.output)
    input_files = [*task_options.input_files, *command.rig_options.input_files]
    check_output(command.output, command.overwrite, input_files)
    require(
        MIN_FPS <= command.fps <= MAX_FPS,
        f"--fps must lie between {MIN_FPS} and {MAX_FPS}, not {command.fps}",
    )
    avatar = command.rig_options.read_rig_file()  # first, so that a bad file fails before the work

    from envs.generation.generator import generate
    from mocap.export import export_motion

    task = task_options.create_task(command.character, default_task="random")
    seconds = _choose_duration(command, task, avatar)
    motion = generate(
        task, seconds=seconds, seed=task_options.seed, policy=task_options.policy, onto=avatar
    )
    export_motion(
        command.output, motion, task.character.rig, command.fps, avatar, overwrite=command.overwrite
    )
    note = ", to the end of its task" if len(motion) < round(seconds * FPS) else ""
    print_line(f"Wrote {command.output}: {len(motion) / FPS:.1f} s{note}")


def _choose_duration(command: Generate, task: Task, avatar: RigFile | None) -> float:
    """Return --seconds, or else the seconds that the commands file or the path needs."""
    from envs.core.command_files import MAX_DURATION_SECONDS
    from envs.tasks.joystick import Joystick

    if command.seconds is not None:
        return command.seconds
    if isinstance(task, Joystick) and task.commands is not None:
        return (len(task.commands) - 1) / FPS + LAST_COMMAND_SECONDS
    if not command.task_options.path:
        return DEFAULT_SECONDS
    # An avatar with shorter legs takes longer over the same path.
    leg_ratio = task.character.rig.leg_length / avatar.rig.leg_length if avatar else 1
    return min(task.seconds * max(1, leg_ratio), MAX_DURATION_SECONDS)
