"""Parsing the numbers of text motion formats."""

import math
import re

from mocap.errors import InputError

MAX_MAGNITUDE = 1e12  # no coordinate or angle is this large, in any unit
_JOINED_MINUS = re.compile(r"(?<=[\d.])-")  # as in "1.5-2.25", but not in the exponent of "1e-5"


def parse_number(word: str, line: int) -> float:
    """Parse `word`, which may have a decimal comma. `line` is its line number, for the error."""
    try:
        value = float(word.replace(",", "."))
    except ValueError:
        value = math.nan
    if not abs(value) < MAX_MAGNITUDE:
        raise InputError(f"line {line}: {word[:40]!r} is not a finite number")
    return value


def separate_numbers(text: str) -> str:
    """Insert the space that some exporters, such as SlimeVR, omit before a negative number."""
    return _JOINED_MINUS.sub(" -", text)
