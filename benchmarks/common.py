"""Timing, tables and the location of the data."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

Clock = Callable[[], float]  # returns seconds
Row = Sequence[object]  # the cells of a table row; None is an empty cell

DATA_DIRECTORY = Path(os.environ.get("MOTIONVAE_DATA", "../shared/data"))
MOCAP_DIRECTORY = DATA_DIRECTORY / "mocap"
AVATAR_PATH = DATA_DIRECTORY / "avatars" / "mannequiny-0.3.0.glb"
MIN_TIMED_CALLS = 3


def measure_median_time(
    function: Callable[[], object], budget_seconds: float = 2.0, clock: Clock = time.perf_counter
) -> float:
    """Return the median seconds of a call, after one call to warm up.

    Calls are timed until there are MIN_TIMED_CALLS and they add up to `budget_seconds`.
    """
    function()
    durations: list[float] = []
    while len(durations) < MIN_TIMED_CALLS or sum(durations) < budget_seconds:
        duration, _ = time_call(function, clock=clock)
        durations.append(duration)
    return sorted(durations)[len(durations) // 2]


def time_call[T](
    function: Callable[..., T], *arguments: object, clock: Clock = time.perf_counter
) -> tuple[float, T]:
    """Call `function` once, and return the elapsed seconds and its result."""
    start_time = clock()
    result = function(*arguments)
    return clock() - start_time, result


def print_table(header: Row, rows: Iterable[Row]) -> None:
    """Print a Markdown table. Each row is printed as soon as `rows` yields it."""
    _print_row(header)
    _print_row(["---"] * len(header))
    for row in rows:
        _print_row(row)
    print()


def _print_row(cells: Row) -> None:
    print("| " + " | ".join(map(_format_cell, cells)) + " |", flush=True)


def _format_cell(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    return str(value)
