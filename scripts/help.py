"""Each command's --help: its docstring, its arguments, its primary flags, and then the rest.

A command is a dataclass. Its fields are the flags, and the string under a field is its help text.
"""

import ast
import inspect
import shutil
import textwrap
from collections.abc import Iterator
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

import tyro

HELP_COLUMN = 26  # at which each flag's help text starts
MAX_WIDTH = 100  # columns
METAVARS = {int: "N", float: "X", Path: "PATH", str: "TEXT"}
TOP_LEVEL_GROUP = "Other options"  # of the flags that are in no nested dataclass


class Flag(NamedTuple):
    """One entry of the help: a flag or a positional argument."""

    field_name: str
    syntax: str  # such as "-o, --output PATH"
    help_text: str
    is_positional: bool
    group: str  # the heading under which it is listed, unless it is positional or primary


def format_help(command_class: Any, name: str, default: Any = None) -> str:
    """Return the help of the command `name`. `default` is an instance that supplies the defaults.

    `command_class.primary_flags` names the fields to list first. Without it, those are all the
    fields outside its nested dataclasses.
    """
    flags = list(_iterate_flags(command_class, default, TOP_LEVEL_GROUP))
    top_level_names = [flag.field_name for flag in flags if flag.group == TOP_LEVEL_GROUP]
    primary_names = getattr(command_class, "primary_flags", top_level_names)
    sections: dict[str, list[Flag]] = {"Arguments": [], "Options": []}
    for flag in flags:
        if flag.is_positional:
            sections["Arguments"].append(flag)
        elif flag.field_name in primary_names:
            sections["Options"].append(flag)
        else:
            sections.setdefault(flag.group, []).append(flag)

    usage = [flag.syntax for flag in sections["Arguments"]]
    if any(flag.field_name == "output" for flag in sections["Options"]):
        usage.append("-o PATH")
    description = inspect.getdoc(command_class) or ""
    lines = [f"usage: motionvae {name} {' '.join(usage)} [OPTIONS]", "", description]
    for heading, section_flags in sections.items():
        if section_flags:
            lines += ["", f"{heading}:", *map(_format_entry, section_flags)]
    return "\n".join(lines)


def _format_entry(flag: Flag) -> str:
    """Format the flag's syntax, and its wrapped help text beside it or, if it is long, below."""
    width = min(shutil.get_terminal_size().columns, MAX_WIDTH)
    text_width = max(width - HELP_COLUMN, HELP_COLUMN)
    line_break = "\n" + " " * HELP_COLUMN
    text = line_break.join(textwrap.wrap(flag.help_text, text_width, break_on_hyphens=False))
    syntax = f"  {flag.syntax}  "
    if len(syntax) <= HELP_COLUMN:
        return syntax.ljust(HELP_COLUMN) + text
    return syntax.rstrip() + line_break + text


def _iterate_flags(options_class: Any, default: Any, group: str) -> Iterator[Flag]:
    """Yield a flag for each field. A nested dataclass is a group, headed by its first sentence."""
    hints = get_type_hints(options_class, include_extras=True)
    for field in fields(options_class):
        hint = hints[field.name]
        field_default = getattr(default, field.name, field.default)
        if is_dataclass(hint):
            heading = str(hint.__doc__).split(". ")[0].rstrip(".")
            yield from _iterate_flags(hint, field_default, heading)
        else:
            docstring = _read_field_docstrings(options_class).get(field.name, "")
            yield _create_flag(field.name, hint, field_default, docstring, group)


def _create_flag(field_name: str, hint: Any, default: Any, docstring: str, group: str) -> Flag:
    value_type, *markers = get_args(hint) if get_origin(hint) is Annotated else [hint]
    overrides = _get_tyro_overrides(markers)
    name = overrides.get("name", field_name)
    is_positional = tyro.conf.Positional in markers
    metavar = overrides.get("metavar") or _format_metavar(
        value_type, name.upper() if is_positional else None
    )
    if is_positional:
        syntax = metavar if _is_missing(default) else f"[{metavar}]"
    else:
        prefix = "--no-" if default is True else "--"
        spellings = [*overrides.get("aliases", ()), prefix + name.replace("_", "-")]
        syntax = f"{', '.join(spellings)} {metavar}".strip()
    help_text = _describe_with_default(overrides.get("help") or docstring, default)
    return Flag(field_name, syntax, " ".join(help_text.split()), is_positional, group)


def _get_tyro_overrides(markers: list[Any]) -> dict[str, Any]:
    """Return what `tyro.conf.arg` markers set: the name, metavar, help and aliases."""
    return {
        key: value
        for marker in markers
        for key, value in getattr(marker, "__dict__", {}).items()
        if value
    }


def _is_missing(default: Any) -> bool:
    return default is MISSING or default is tyro.MISSING


def _describe_with_default(text: str, default: Any) -> str:
    """Append a non-empty `default` to `text`. If it is True, describe the --no- flag instead."""
    if default is True:
        return f"Do not {text[0].lower()}{text[1:]}"
    if _is_missing(default) or default is False or default in (None, "", ()):
        return text
    if isinstance(default, tuple):
        default = " ".join(map(str, default))
    return f"{text} Default: {default}."


def _format_metavar(value_type: Any, name: str | None) -> str:
    """Return the placeholder for values of `value_type`. `name` replaces one from METAVARS."""
    origin = get_origin(value_type)
    type_arguments = [argument for argument in get_args(value_type) if argument is not NoneType]
    if origin in (Union, UnionType):
        return _format_metavar(type_arguments[0], name)
    if origin is Literal:
        return "|".join(type_arguments)
    if origin is list or ... in type_arguments:
        return f"{_format_metavar(type_arguments[0], name)}..."
    if type_arguments:  # a tuple of fixed length
        return " ".join(_format_metavar(argument, name) for argument in type_arguments)
    return name or METAVARS.get(value_type, "")


@cache
def _read_field_docstrings(options_class: type) -> dict[str, str]:
    """Return the string under each field, from the source of the class and of its bases."""
    docstrings = {}
    base_classes = [base for base in reversed(options_class.__mro__) if is_dataclass(base)]
    for base in base_classes:
        (definition,) = ast.parse(inspect.getsource(base)).body
        assert isinstance(definition, ast.ClassDef)
        for statement, following in pairwise(definition.body):
            if isinstance(statement, ast.AnnAssign) and isinstance(following, ast.Expr):
                docstrings[ast.unparse(statement.target)] = ast.literal_eval(following.value)
    return docstrings
