"""Validating a driver's command and root. Each is a triple, and is checked in every step."""

from typing import Any

import numpy as np

from mocap.errors import InputError
from mocap.geometry.rotations import Array
from motionvae.character.state import MAX_INPUT_MAGNITUDE


def is_valid_triple(values: Any) -> bool:
    """Return whether `values` are three numbers in range. Plain Python beats NumPy at this size."""
    try:
        first, second, third = map(float, values)
    except TypeError, ValueError, OverflowError:
        return False
    return (
        abs(first) < MAX_INPUT_MAGNITUDE
        and abs(second) < MAX_INPUT_MAGNITUDE
        and abs(third) < MAX_INPUT_MAGNITUDE
    )


def is_valid_batch(values: Any, count: int) -> bool:
    """Return whether `values` are three columns in range, each one number or `count` numbers."""
    try:
        columns = [np.broadcast_to(np.asarray(column, float), count) for column in values]
    except TypeError, ValueError, OverflowError:
        return False
    return len(columns) == 3 and bool((np.abs(columns) < MAX_INPUT_MAGNITUDE).all())


def create_command_error(command: tuple[Any, ...], count: int | None) -> InputError:
    """Return the error for an invalid `command` to a driver of `count` characters."""
    return InputError(
        f"heading, speed and facing must be {_describe_valid_values(count)}, not {command}"
    )


def create_root_error(last_root: Array, count: int | None) -> InputError:
    """Return the error for an invalid root. `last_root` is the (3,) value to recover with."""
    last_values = ", ".join(f"{value:g}" for value in last_root)
    return InputError(
        f"root must be x, z and heading, as {_describe_valid_values(count)}; assign such values to "
        f"it again (it was last {last_values})"
    )


def _describe_valid_values(count: int | None) -> str:
    description = f"finite numbers within {MAX_INPUT_MAGNITUDE:,.0f} of 0"
    return f"{description}, for each of {count}" if count else description
