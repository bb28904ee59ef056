"""What the commands share: argument types, parsing and printing."""

import os
import sys
from argparse import ArgumentParser
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import tyro

from .help import format_help

OutputPath = Annotated[Path, tyro.conf.arg(aliases=["-o"])]
CharacterPath = Annotated[Path | None, tyro.conf.arg(metavar="CHARACTER"), tyro.conf.Positional]

# The fields of a nested dataclass become flags without a prefix.
TYRO_CONFIG = (
    tyro.conf.OmitArgPrefixes,
    tyro.conf.DisallowNone,
    tyro.conf.PositionalMetavarFromFieldName,
)


def parse_command[T](
    command_class: Callable[..., T], name: str, arguments: list[str], **tyro_options: Any
) -> T:
    """Parse `arguments` into the dataclass `command_class`, or print its help and exit.

    `name` is the command as the user types it. A `default` in `tyro_options` is an instance that
    supplies the defaults of the flags.
    """
    if {"-h", "--help"} & set(arguments):
        print(format_help(command_class, name, tyro_options.get("default")))
        sys.exit(0)
    return tyro.cli(
        command_class, prog=f"motionvae {name}", args=arguments, config=TYRO_CONFIG, **tyro_options
    )


def parse_known_flags(arguments: list[str], *flags: str) -> dict[str, Any]:
    """Return the text of each of `flags`, or None where it is absent. Other flags are ignored.

    Use it for the flags that determine the defaults of others.
    """
    parser = ArgumentParser("motionvae", add_help=False, allow_abbrev=False)
    for flag in flags:
        parser.add_argument(f"--{flag}")
    values, _ = parser.parse_known_args(arguments)
    return vars(values)


def is_first_process() -> bool:
    """Return whether this process prints. Under torchrun, only rank 0 does."""
    return os.environ.get("RANK", "0") == "0"


def print_line(text: str, error: bool = False) -> None:
    """Print one line, to stderr if `error`.

    Names come from users' files, so control characters and unencodable characters are escaped.
    """
    if not (error or is_first_process()):
        return
    stream = sys.stderr if error else sys.stdout
    text = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
    encoding = stream.encoding or "utf-8"  # a StringIO has none
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
