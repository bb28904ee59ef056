"""Records of the changes that an import makes to a take."""

from dataclasses import dataclass
from enum import Enum


class ChangeKind(Enum):
    """The category of a change. The values are stored as the keys of `change_counts`."""

    RETIMED = "retimed"
    TRIMMED = "trimmed"
    SPLIT = "split at glitches"
    INTERPOLATED = "interpolated over held frames"
    RESAMPLED = "resampled"
    FILTERED = "filtered for jitter"
    RESCALED = "rescaled at the root"
    TILT_CORRECTED = "rotated upright"
    ROOT_MOTION_RESTORED = "moved off the spot"
    UNEVEN_GROUND_REMOVED = "cut to level ground"
    LEVELLED = "levelled"
    KEPT_ON_FLOOR = "kept on the floor"
    SLIDING = "left with sliding feet"
    RETARGETED = "retargeted"


@dataclass(frozen=True)
class Change:
    """One change to a take, with the description that `inspect` prints."""

    kind: ChangeKind
    description: str
