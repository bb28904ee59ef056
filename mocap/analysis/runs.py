"""Runs of consecutive True values in a per-frame mask."""

import numpy as np
from numpy.typing import NDArray


def find_runs(mask: NDArray[np.bool_]) -> list[tuple[int, int]]:
    """Return the start index and exclusive stop index of each run of True in (T,) `mask`."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
    return [(start, stop) for start, stop in edges.tolist()]


def find_interior_runs(mask: NDArray[np.bool_]) -> list[tuple[int, int]]:
    """Return the runs of True that include neither the first nor the last element of `mask`."""
    return [(start, stop) for start, stop in find_runs(mask) if start > 0 and stop < len(mask)]
