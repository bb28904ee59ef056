"""Parsing a user's choice of a style, or of a blend of styles."""

import math
from collections.abc import Mapping
from numbers import Real

from mocap.errors import InputError, require
from mocap.tags import normalize_name


def parse_style_choice(choice: object, style_names: list[str]) -> Mapping[str, float]:
    """Return the weights by name in `choice`: a mapping, one of `style_names`, or a blend.

    In a blend such as "zombie:0.3+sneak", the names without a weight share the remainder equally.
    """
    if isinstance(choice, Mapping):
        return choice
    if not isinstance(choice, str):
        raise InputError(f"style must be a name or a mapping of names to weights, got {choice!r}")
    if normalize_name(choice) in map(normalize_name, style_names):
        return {choice: 1.0}
    return _parse_blend(choice)


def _parse_blend(text: str) -> dict[str, float]:
    terms = [term.partition(":") for term in text.split("+")]
    try:
        weights = {name: float(value.replace(",", ".")) for name, colon, value in terms if colon}
    except ValueError:
        raise InputError(
            f"style must be a name or a blend such as zombie:0.3+sneak:0.7, got {text!r}"
        ) from None
    unweighted_names = [name for name, colon, _ in terms if not colon]
    remainder = max(0, 1 - math.fsum(weights.values()))
    return weights | {name: remainder / len(unweighted_names) for name in unweighted_names}


def check_style_weight(name: str, weight: object) -> None:
    """Raise `InputError` unless the `weight` of the style `name` is a number from 0 to 1."""
    require(
        isinstance(weight, Real) and 0 <= float(weight) <= 1,
        f"the weight of the style {name} must be 0 to 1, not {weight!r}",
    )
