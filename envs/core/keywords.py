"""Validation of the keywords that users pass to tasks. One NaN would corrupt every later frame."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from mocap.errors import InputError, require
from motionvae.character.state import MAX_INPUT_MAGNITUDE

_LEADING_DIMENSIONS = {2: "N", 3: "N, B"}  # by rank, for error messages


def parse_number(
    name: str, value: Any, minimum: float, maximum: float = MAX_INPUT_MAGNITUDE
) -> float:
    """Return the keyword `name`'s `value` as a float from `minimum` to `maximum`."""
    if maximum == MAX_INPUT_MAGNITUDE:
        bounds = f"at least {minimum:.3g}"
    else:
        bounds = f"{minimum:g} to {maximum:g}"
    message = f"{name} must be a finite number, {bounds}, not {value!r}"
    try:
        number = float(value)
    except TypeError, ValueError:
        raise InputError(message) from None
    require(minimum <= number <= maximum, message)
    return number


def parse_integer(name: str, value: Any, minimum: int, maximum: float = MAX_INPUT_MAGNITUDE) -> int:
    """Return the keyword `name`'s `value` as an integer from `minimum` to `maximum`."""
    number = parse_number(name, value, minimum, maximum)
    require(number.is_integer(), f"{name} must be an integer, not {value!r}")
    return int(number)


def parse_table(name: str, values: Any, column_count: int, ranks: tuple[int, ...] = (2,)) -> Tensor:
    """Return `values`, a tensor, an array or nested lists, as a non-empty, finite tensor.

    Its last dimension must be `column_count`, and its number of dimensions one of `ranks`.
    """
    shapes = " or ".join(f"({_LEADING_DIMENSIONS[rank]}, {column_count})" for rank in ranks)
    try:
        table = values if isinstance(values, Tensor) else torch.tensor(np.array(values, float))
    except TypeError, ValueError:
        raise InputError(
            f"{name} must be numbers shaped {shapes}, not this {type(values).__name__}"
        ) from None
    has_valid_shape = table.ndim in ranks and table.shape[-1] == column_count and table.numel() > 0
    require(has_valid_shape, f"{name} must be shaped {shapes}, not {tuple(table.shape)}")
    invalid_indices = (~(table.abs() < MAX_INPUT_MAGNITUDE)).nonzero()  # NaN compares false
    if len(invalid_indices):
        index = invalid_indices[0]
        raise InputError(f"{name} must be finite, but row {index[0]} has {table[*index]:g}")
    return table
