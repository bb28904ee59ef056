"""Command dispatch, and the conversion of expected errors to one line and an exit status."""

import os
import re
import signal
import sys
import warnings
from collections.abc import Generator
from contextlib import contextmanager
from importlib import import_module
from typing import NoReturn

from mocap import __version__
from mocap.errors import InputError, require, use_flag_names

from .common import print_line
from .own_envs import prefer_own_envs

COMMANDS = {
    "build": "mocap to a drivable character: import, train, joystick controller, report",
    "import": "motion files to a data set",
    "inspect": "describe a motion file, an avatar, a data set, a character or a zoo model",
    "convert": "one motion format to another",
    "train": "a data set to a character",
    "copy": "the bundled character, or another, to a directory where it can be trained",
    "train-controller": "teach a character a task",
    "learn": "add a style or an action to a character, from seconds of mocap",
    "play": "drive or watch a character, or play a motion file",
    "generate": "write a character's motion as BVH or GLB",
    "evaluate": "measure a character against its mocap",
    "export": "a character for a game: as ONNX, as C, or as a web page",
    "bake": "a character's loops, starts, stops, turns and actions, as one GLB of clips",
    "zoo": "GAN, DCGAN, VAE, style transfer and meta-learning on images",
}
RESUMABLE_COMMANDS = ("build", "train", "train-controller", "zoo")
USAGE = "\n".join(
    [
        "usage: motionvae COMMAND ...   (motionvae COMMAND --help lists its options)\n",
        *(f"  {name:18}{summary}" for name, summary in COMMANDS.items()),
        "\nExamples:\n  motionvae play\n  motionvae build my_mocap -o mine",
    ]
)

SIGNAL_STATUS_BASE = 128  # a shell reports death by a signal as this plus the signal's number
INTERRUPTED_STATUS = 130  # SIGINT
BROKEN_PIPE_STATUS = 141  # SIGPIPE
TORCH_OUT_OF_MEMORY_PATTERN = "can't allocate memory|out of memory"  # in a RuntimeError's message


def main(arguments: list[str] | None = None) -> None:
    """Run the command that `arguments` name. The default is the process's own arguments."""
    # Waiting threads would spin, which makes training three times slower beside a busy process.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    if arguments is None:
        arguments = sys.argv[1:]
    name, *command_arguments = arguments or ["--help"]
    if name == "--version":
        print(f"motionvae {__version__}")
    elif name in ("-h", "--help"):
        print(USAGE)
    else:
        with _exit_on_expected_errors(is_resumable=name in RESUMABLE_COMMANDS):
            _run_command(name, command_arguments)


def _run_command(name: str, arguments: list[str]) -> None:
    require(name in COMMANDS, f"no command {name!r}; there are {', '.join(COMMANDS)}")
    module_name = "import_" if name == "import" else name.replace("-", "_")
    prefer_own_envs()
    with warnings.catch_warnings(), use_flag_names(), _exit_on_sigterm():
        warnings.showwarning = _print_warning
        import_module(f".commands.{module_name}", __package__).main(arguments)


def _print_warning(message: Warning | str, *_: object, **__: object) -> None:
    print_line(f"warning: {message}", error=True)


@contextmanager
def _exit_on_expected_errors(is_resumable: bool) -> Generator[None]:
    """Exit without a traceback on bad input, an OS error, lack of memory or an interrupt."""
    try:
        yield
    except BrokenPipeError:  # the reader, such as `head`, has closed the pipe
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(BROKEN_PIPE_STATUS)
    except (InputError, OSError, MemoryError) as error:
        _exit_with_message(str(error) or "out of memory")
    except RuntimeError as error:
        if not re.search(TORCH_OUT_OF_MEMORY_PATTERN, str(error)):
            raise
        _exit_with_message("out of memory; lower the sizes or the batch")
    except KeyboardInterrupt:
        hint = "; --resume continues a training run" if is_resumable else ""
        _exit_with_message(f"interrupted{hint}", INTERRUPTED_STATUS)


def _exit_with_message(message: str, status: int = 1) -> NoReturn:
    print_line(f"motionvae: {message}", error=True)
    sys.exit(status)


@contextmanager
def _exit_on_sigterm() -> Generator[None]:
    """Turn SIGTERM into SystemExit, so that staged and temporary files are deleted."""
    previous_handler = signal.signal(
        signal.SIGTERM, lambda number, _: sys.exit(SIGNAL_STATUS_BASE + number)
    )
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
