"""The `inspect` command."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tyro.conf import Positional

from generative_zoo.directory import WEIGHTS_FILE, read_model_kind
from mocap.describe import describe_dataset, describe_motion, plot_coverage
from mocap.errors import require, wrap_read_errors
from mocap.formats import is_dataset
from mocap.io.files import check_output
from mocap.motion import FPS
from mocap.rigging.bone_map import write_bone_map
from mocap.rigging.hints import RigHints
from mocap.rigging.rig import Rig
from motionvae.character.io.directory import (
    SKILL_FORMATS,
    list_controller_names,
    read_skill_headers,
)
from motionvae.character.io.manifest import read_manifest
from motionvae.storage.ownership import read_header

from ..common import parse_command, print_line


@dataclass(frozen=True)
class Inspect:
    """Describe a motion file, an avatar, a data set, a character or a zoo model.

    Examples:
      motionvae inspect walk.bvh
      motionvae inspect avatar.glb --write-bone-map bones.json
    """

    path: Positional[Path]
    """What to describe."""
    json: bool = False
    """Print JSON."""
    plot: Path | None = None
    """For a data set: draw the speeds, directions and turns that it covers into this picture."""
    write_bone_map: Path | None = None
    """Write which joint is which bone to this JSON file, to edit and give to --bone-map."""
    rig_hints: RigHints = field(default_factory=RigHints)
    overwrite: bool = False
    """Replace the plot or the bone map if it exists."""


def main(arguments: list[str]) -> None:
    """Run `motionvae inspect`."""
    command = parse_command(Inspect, "inspect", arguments)
    path = command.path
    require(not command.plot or is_dataset(path), f"--plot needs a data set, got {path}")
    description = _describe_path(path, command.rig_hints)
    if command.plot:
        plot_coverage(path, command.plot, command.overwrite)
    if command.write_bone_map:
        _export_bone_map(command, command.write_bone_map, description)
    if command.json:
        print(json.dumps(description, indent=1))
    else:
        _print_description(description)


def _describe_path(path: Path, rig_hints: RigHints) -> dict[str, Any]:
    if read_model_kind(path):
        header = read_header(path / WEIGHTS_FILE)
        return {key: header.get(key) for key in ("kind", "version", "sizes", "recipe")}
    if path.is_dir():
        return _describe_character(path)
    if is_dataset(path):
        return describe_dataset(path)
    return describe_motion(path, rig_hints)


def _describe_character(directory: Path) -> dict[str, Any]:
    manifest = read_manifest(directory)
    with wrap_read_errors(directory, "character"):
        return {
            "kind": "character",
            **{key: manifest[key] for key in ("version", "decoder", "recipe", "coverage")},
            **Rig.from_json(manifest["rig"]).summarize(),
            "credit": manifest["about"]["credit"],
            "controllers": list_controller_names(directory, manifest),
            **{f"{kind}s": _describe_skills(directory, kind) for kind in SKILL_FORMATS},
        }


def _describe_skills(directory: Path, kind: str) -> dict[str, dict[str, Any]]:
    """Describe each skill of `kind`, which is "style" or "action", by its name."""
    descriptions = {}
    for path, header in read_skill_headers(directory).items():
        if path.parent.name != f"{kind}s":
            continue
        description = {"seconds": header["about"]["frames"] / FPS}
        if coverage := header.get("coverage"):
            description |= {key: coverage[key] for key in ("cruising_speed", "top_speed")}
        description["credit"] = header["about"]["credit"]
        descriptions[header["name"]] = description
    return descriptions


def _export_bone_map(command: Inspect, output: Path, description: dict[str, Any]) -> None:
    check_output(output, command.overwrite, [command.path, *command.rig_hints.bone_map])
    require("bone_map" in description, f"{command.path}: has no skeleton")
    require(output.suffix.lower() == ".json", f"{output}: --write-bone-map must name a .json file")
    write_bone_map(output, description["bone_map"], description["joints"], command.overwrite)


def _print_description(description: dict[str, Any], indent: str = "") -> None:
    """Print nested dictionaries as indented lines, omitting empty values."""
    for name, value in description.items():
        if isinstance(value, dict) and value:
            print_line(f"{indent}{name}:")
            _print_description(value, indent + "  ")
        elif value not in (None, "", [], (), {}):
            print_line(f"{indent}{name}: {_format_value(value)}")


def _format_value(value: Any, separator: str = ", ") -> str:
    if isinstance(value, list | tuple):
        return separator.join(_format_value(item, "/") for item in value)
    return f"{value:.5g}" if isinstance(value, float) else str(value)
