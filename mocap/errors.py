"""The exception for invalid user input, and helpers that word its messages."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

USES_FLAG_NAMES = ContextVar("uses_flag_names", default=False)
MAX_CAUSE_LENGTH = 200  # characters of a library's error, so that a message stays one line


class InputError(ValueError):
    """A file or setting cannot be used. The message is one line that names it and the cause."""


def format_parameter(name: str, flag: str | None = None) -> str:
    """Spell a parameter for a message: `half_life` in Python, --half-life on the command line.

    `flag` is the command line's name for it, where that is not derived from `name`.
    """
    if USES_FLAG_NAMES.get():
        return f"--{flag or name.replace('_', '-')}"
    return f"`{name}`"


def format_run_option(name: str) -> str:
    """Spell `resume` or `overwrite` of a training run, which Python passes in `RunOptions`."""
    return format_parameter(f"RunOptions({name}=True)", flag=name)


@contextmanager
def use_flag_names(enabled: bool = True) -> Iterator[None]:
    """Make `format_parameter` spell command-line flags inside the block."""
    with USES_FLAG_NAMES.set(enabled):
        yield


def require(condition: object, message: str) -> None:
    """Raise InputError with `message` unless `condition` is true."""
    if not condition:
        raise InputError(message)


@contextmanager
def wrap_read_errors(source: object, file_type: str) -> Iterator[None]:
    """Convert any exception in the block to an InputError that names `source`.

    Libraries raise many exception types on damaged files. `file_type` is a noun, as in "data set".
    """
    try:
        yield
    except InputError as error:
        names_source = str(error).startswith(str(source))
        raise InputError(str(error) if names_source else f"{source}: {error}") from None
    except FileNotFoundError:
        raise InputError(f"{source}: no such file") from None
    except Exception as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())[:MAX_CAUSE_LENGTH]
        raise InputError(f"{source}: not a readable {file_type} ({cause})") from error
