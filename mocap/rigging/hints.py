"""The user's overrides for rig inference."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class RigHints:
    """Overrides what is inferred from the files."""

    up: Literal["X", "Y", "Z", "-X", "-Y", "-Z"] | None = None
    """The files' up axis."""
    metres_per_unit: float | None = None
    """The files' unit of length: 0.01 for centimetres."""
    hips: str | None = None
    """The joint that carries the body."""
    toes: tuple[str, ...] = ()
    """The ground-contact joints: left, right (and again for fore legs)."""
    mirror_pairs: tuple[str, ...] = ()
    """Joints that mirror each other: left, right, left, right..."""
    bone_map: tuple[str, ...] = ()
    """Bone maps from `inspect --write-bone-map`. Each serves the skeleton that has its joints."""
