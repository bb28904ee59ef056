"""The commands that every avatar follows: stand, then walk and run along an oblique heading."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mocap.geometry.rotations import Array

FPS = 30
HEADING_DEGREES = 50.0  # along no axis, so that a wrong axis shows
DURATION_SECONDS = 11.2
# The start and end, in seconds, of each gait's measured part. It follows about two to settle.
MEASURED_INTERVALS = {"stand": (1.5, 2.0), "walk": (4.0, 7.0), "run": (9.0, 11.0)}
# The time in seconds of every measured frame.
SAMPLE_TIMES = (
    np.concatenate(
        [np.arange(start * FPS, end * FPS) for start, end in MEASURED_INTERVALS.values()]
    )
    / FPS
)


def _find_samples(gait: str) -> Array:
    start, end = MEASURED_INTERVALS[gait]
    return np.flatnonzero((start <= SAMPLE_TIMES) & (end > SAMPLE_TIMES))


# Each gait's indices into SAMPLE_TIMES.
STAND_SAMPLES = _find_samples("stand")
WALK_SAMPLES = _find_samples("walk")
RUN_SAMPLES = _find_samples("run")


@dataclass(frozen=True)
class Routine:
    """The commanded speeds, in m/s."""

    walk_speed: float = 1.2
    run_speed: float = 3.5

    def write_commands(self, path: Path) -> None:
        """Write the commands file for `generate`, which must run for DURATION_SECONDS."""
        _, walk_start = MEASURED_INTERVALS["stand"]
        _, run_start = MEASURED_INTERVALS["walk"]
        path.write_text(
            "time,heading,speed\n0,0,0\n"
            f"{walk_start},{HEADING_DEGREES},{self.walk_speed}\n"
            f"{run_start},{HEADING_DEGREES},{self.run_speed}\n"
        )
