"""Writing the step as a C file and its header."""

import re
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from mocap.io.files import write_files
from motionvae.character.actions import REPEAT_FRAMES
from motionvae.character.idle_noise import CLOCK_PERIOD, SEED_STRIDE
from motionvae.export.c.source import BLOCK_SIZE, ConstantTables, FunctionWriter, format_float
from motionvae.export.c.unrolling import unroll_graph
from motionvae.export.exported_step import ExportedStep
from motionvae.export.paths import get_c_prefix, get_header_path
from motionvae.runtime.graph_variant import GraphVariant

FLOAT_BYTES = 4
# The generated functions, which character.c.in chooses between in each step.
_STEP_FUNCTIONS = {
    "run_basic_step": GraphVariant(),
    "run_full_step": GraphVariant(use_skills=True, use_terrain=True),
}
TemplateFields = dict[str, object]


def export_c(step: ExportedStep, path: Path, overwrite: bool = False) -> None:
    """Write `step` to the C file `path`, and a header. Its stem prefixes every public name."""
    description = step.describe()
    prefix = get_c_prefix(path)
    code_fields = _generate_code_fields(step)
    header_path = get_header_path(path)
    fields = {
        **description,
        **code_fields,
        **_get_state_fields(step),
        **_format_skeleton_fields(description),
        **_format_skill_fields(description, prefix),
        **_format_command_fields(description),
        "name": prefix,
        "NAME": prefix.upper(),
        "header": header_path.name,
        "credit": _format_string(description["credit"]),
        "probe_above": format_float(description["probe_above"]),
    }
    contents = {
        path: _fill_template("character.c.in", fields).encode("ascii"),
        header_path: _fill_template("character.h.in", fields).encode(),
    }
    write_files(contents, overwrite)


def _generate_code_fields(step: ExportedStep) -> TemplateFields:
    """Trace and unroll the step functions, and return their source with that of their tables."""
    tables = ConstantTables()
    writers = [
        FunctionWriter(name, unroll_graph(step.trace_graph(variant)), tables)
        for name, variant in _STEP_FUNCTIONS.items()
    ]
    functions = [source for writer in writers for source in writer.generate_source()]
    start_table = tables.add_table(step.initial_state.numpy())
    stack_bytes = max(writer.slot_count for writer in writers) * FLOAT_BYTES
    return {
        "code": "".join([*tables.generate_source(), *functions]),
        "start_table": start_table,
        "block_size": BLOCK_SIZE,
        "stack_kilobytes": stack_bytes // 1000 + 1,
        "translations_argument": ", (float *)character->translations" if step.step.avatar else "",
    }


def _get_state_fields(step: ExportedStep) -> TemplateFields:
    """Return what the C API needs to know of the state, beyond the JSON description."""
    layout = step.layout
    return {
        "state_size": layout.size,
        "repeat_index": layout["repeat_frames"].start,
        "repeat_frames": REPEAT_FRAMES,
        "terrain_active_index": layout["terrain_active"].start,
        "root_index": layout["root"].start,
        "clock_period": CLOCK_PERIOD,
        "seed_stride": SEED_STRIDE,
    }


def _format_skeleton_fields(description: dict[str, Any]) -> TemplateFields:
    return {
        "leg_count": len(description["toes"]),
        "joint_count": len(description["joints"]),
        "joint_names": _format_strings(description["joints"]),
        "parents": ", ".join(map(str, description["parents"])),
        "offsets": ", ".join(f"{{{_format_floats(row)}}}" for row in description["offsets"]),
    }


def _format_skill_fields(description: dict[str, Any], prefix: str) -> TemplateFields:
    style_names = [style["name"] for style in description["styles"]]
    action_names = description["actions"]
    styles = [description, *description["styles"]]  # the plain style's speeds are at the top level
    macros = _format_macros(f"{prefix.upper()}_STYLE", style_names)
    macros += _format_macros(f"{prefix.upper()}_ACTION", action_names)
    return {
        "style_count": len(style_names),
        "action_count": len(action_names),
        "skill_macros": "".join(macros),
        "style_names": _format_strings(["plain", *style_names]),
        "action_names": _format_strings(["", *action_names]),
        "cruising_speeds": _format_floats(style["cruising_speed"] for style in styles),
        "top_speeds": _format_floats(style["top_speed"] for style in styles),
    }


def _format_command_fields(description: dict[str, Any]) -> TemplateFields:
    """Return the step function's parameters: the joystick's three, or an array of a task's goal."""
    if "goal" not in description:
        return {
            "command_parameters": "float heading, float speed, float facing",
            "command_declaration": "\n  const float command[3] = {heading, speed, facing};",
            "command_comment": "going toward `heading` at `speed` m/s and looking toward `facing`",
        }
    offsets = ", ".join(
        f"{_format_string(key)} at {entry['index']}" for key, entry in description["goal"].items()
    )
    return {
        "command_parameters": f"const float command[{len(description['start_command'])}]",
        "command_declaration": "",
        "command_comment": f"with the task's goal flattened into `command`: {offsets}",
    }


def _fill_template(file_name: str, fields: TemplateFields) -> str:
    return Template(files(__package__).joinpath(file_name).read_text("ascii")).substitute(fields)


def _format_floats(values: Iterable[float]) -> str:
    return ", ".join(map(format_float, values))


def _format_strings(texts: Iterable[str]) -> str:
    return ", ".join(map(_format_string, texts))


def _format_string(text: str) -> str:
    """Return `text` as a C string literal.

    All but ASCII letters, digits and harmless punctuation is escaped in octal, so that a user's
    name cannot end a literal or a comment, or form a trigraph.
    """

    def escape_match(match: re.Match[str]) -> str:
        return "".join(f"\\{byte:03o}" for byte in match[0].encode())

    escaped = re.sub(r"[^\w .,:;()-]", escape_match, text, flags=re.ASCII)
    return f'"{escaped}"'


def _format_macros(prefix: str, names: list[str]) -> list[str]:
    """Return a #define of each name's number, from 1, if it maps to a unique C identifier."""
    identifiers = [re.sub(r"\W", "_", name, flags=re.ASCII).upper() for name in names]
    return [
        f"#define {prefix}_{identifier} {number}\n"
        for number, identifier in enumerate(identifiers, 1)
        if identifiers.count(identifier) == 1 and identifier.strip("_") not in ("", "PLAIN")
    ]
