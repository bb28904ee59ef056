import io
import re
from contextlib import redirect_stdout
from functools import cache

import pytest

from mocap.errors import InputError
from motionvae import Recipe
from scripts.commands.zoo import COMMANDS as ZOO_COMMANDS
from scripts.main import COMMANDS, main

COMMAND_NAMES = [*COMMANDS, *(f"zoo {name}" for name in ZOO_COMMANDS)]
# A Python value, a generic placeholder, or a flag with no help text.
MALFORMED_ENTRY_PATTERN = r"None|STR|PATH PATH|MISSING|\n  --\S+( \S+)?\n(?! {20})"


@cache
def get_help(command_name):
    with redirect_stdout(io.StringIO()) as stdout:
        try:
            main([*command_name.split(), "--help"])
        except SystemExit as system_exit:
            assert system_exit.code == 0
    return stdout.getvalue()


@pytest.mark.parametrize("name", COMMAND_NAMES)
def test_help_has_example_before_options(name):
    introduction, _, _ = get_help(name).partition("Options:")
    assert f"\n  motionvae {name} " in introduction


@pytest.mark.parametrize("name", COMMAND_NAMES)
def test_help_has_no_malformed_entry(name):
    assert not re.search(MALFORMED_ENTRY_PATTERN, get_help(name))


def test_primary_flags_of_build_come_first():
    flags = re.findall(r"^  (?:-o, )?--([\w-]+)", get_help("build"), re.M)
    assert flags[:4] == ["output", "clips", "resume", "overwrite"]
    assert "hidden" in flags


def test_python_error_names_parameter():
    with pytest.raises(InputError, match=r"^`encoder_hidden` must be at most 8,192"):
        Recipe(encoder_hidden=10**6)


def test_command_line_error_names_flag(capsys):
    with pytest.raises(SystemExit):
        main(["train", "a.h5", "-o", "b", "--batch", "1000000000"])
    assert "--batch must be at most" in capsys.readouterr().err


def test_flags_in_literal_error_text_are_not_rewritten():
    message = "a --b.bvh: try `inspect --json`"
    assert str(InputError(message)) == message
