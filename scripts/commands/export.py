"""The `export` command."""

import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from mocap.errors import require
from mocap.io.archives import get_suffix
from mocap.io.files import check_output
from motionvae.export.paths import (
    get_c_prefix,
    get_description_path,
    get_header_path,
    get_page_paths,
)

from ..common import CharacterPath, OutputPath, parse_command, print_line
from ..rig_options import RigOptions

if TYPE_CHECKING:
    from motionvae.export.exported_step import ExportedStep


@dataclass(frozen=True, kw_only=True)
class Export:
    """Write a character for a game: as an ONNX graph, as C, or as a web page.

    Examples:
      motionvae export hero -o hero.onnx
      motionvae export hero --rig avatar.glb -o hero.c
      motionvae export hero --web -o site
    """

    primary_flags: ClassVar = ("output", "web", "rig", "overwrite")

    character: CharacterPath = None
    """Default: the bundled character."""
    output: OutputPath
    """A .onnx file, a .c file, or with --web a directory."""
    web: bool = False
    """Write a static web page on which it can be driven."""
    scene: str | None = None
    """For --web: an OBJ or GLB of your level, or `flat`. Default: the built-in course."""
    task: str = "joystick"
    """Whose controller steers: a built-in task, or your own as module:Class."""
    rig_options: RigOptions = field(default_factory=RigOptions)
    half_life: float = 0.0
    """Seconds in which it takes up half of a change. 0 is crisp, and 0.3 weighty."""
    seed: int = 0
    """Decides how it sways."""
    style: str | None = None
    """The style that it starts in. The export has them all."""
    overwrite: bool = False
    """Replace the files if they exist."""


def main(arguments: list[str]) -> None:
    """Run `motionvae export`."""
    command = parse_command(Export, "export", arguments)
    _validate_flags(command)
    output = command.output
    output_paths = _get_output_paths(command)
    for path in output_paths:
        check_output(path, command.overwrite, [command.scene, *command.rig_options.input_files])
    step = _create_exported_step(command)

    from motionvae.export.c.export import export_c
    from motionvae.export.onnx_export import export_onnx
    from motionvae.export.web.page import export_page

    if command.web:
        export_page(step, output, command.scene, command.overwrite)
        server = f"python -m http.server --bind 127.0.0.1 --directory {shlex.quote(str(output))}"
        print_line(f"Wrote {output}. Put it on any web host, or try it with: {server}")
    else:
        export = export_c if get_suffix(output) == ".c" else export_onnx
        export(step, output, command.overwrite)
        print_line(f"Wrote {' and '.join(map(str, output_paths))}")


def _validate_flags(command: Export) -> None:
    output = command.output
    suffix = get_suffix(output)
    if command.web or command.half_life:
        require(
            command.task == "joystick",
            f"--web and --half-life need --task joystick, got {command.task!r}",
        )
    if command.web:
        require(suffix not in (".onnx", ".c", ".html"), f"{output}: --web needs a directory")
        return
    require(not command.scene, "--scene needs --web; in a game, the host supplies the ground")
    require(suffix in (".onnx", ".c"), f"{output}: name a .onnx or a .c file, or add --web")
    if suffix == ".c":
        get_c_prefix(output)  # raises InputError if the name gives no C identifier


def _get_output_paths(command: Export) -> list[Path]:
    output = command.output
    if command.web:
        return get_page_paths(output)
    if get_suffix(output) == ".c":
        return [output, get_header_path(output)]
    return [output, get_description_path(output)]


def _create_exported_step(command: Export) -> ExportedStep:
    avatar = command.rig_options.read_rig_file()

    from envs.policies.export_policy import TaskExportPolicy
    from envs.tasks import make_task
    from motionvae.character.character import Character
    from motionvae.export.exported_step import ExportedStep
    from motionvae.runtime.step import Step

    character = Character.load(command.character).with_style(command.style)
    policy = None
    if command.task != "joystick":
        policy = TaskExportPolicy(make_task(command.task, character))
    return ExportedStep(Step(character, avatar, policy), command.half_life, command.seed)
