"""Readers of the CSV files that drive a character: joystick commands and waypoints."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from mocap.errors import require, wrap_read_errors
from mocap.geometry.rotations import Array
from mocap.io.csv_table import DEGREES, METRES, METRES_PER_SECOND, SECONDS, TEXT, Row, read_table
from mocap.motion import FPS

MAX_DURATION_SECONDS = 6 * 3600

_REQUIRED_COLUMNS = {"time": SECONDS, "heading": DEGREES, "speed": METRES_PER_SECOND}
_OPTIONAL_COLUMNS = {"facing": DEGREES, "style": TEXT, "action": TEXT}


class CommandScript(NamedTuple):
    """The contents of a commands file, as keywords of the joystick task."""

    commands: Array  # (T, 3) heading, speed and facing in radians and m/s, up to the last row
    styles: dict[float, str]  # by start time in seconds; empty if no row names a style
    actions: dict[float, str]  # likewise


class _Keyframe(NamedTuple):
    """A command that holds from `time` until the next keyframe."""

    time: float  # s
    heading: float  # degrees
    speed: float  # m/s
    facing: float  # degrees


_STANDING_KEYFRAME = _Keyframe(time=-1.0, heading=0.0, speed=0.0, facing=0.0)  # before any row


def read_commands(path: str | Path) -> CommandScript:
    """Read a CSV file of timed joystick commands, styles and actions."""
    with wrap_read_errors(path, "commands file"):
        rows = read_table(Path(path), _REQUIRED_COLUMNS, _OPTIONAL_COLUMNS)
        keyframes = [_STANDING_KEYFRAME]
        for row in rows:
            keyframes.append(_parse_keyframe(row, keyframes[-1]))
    styles = _index_by_time(rows, "style")  # an empty cell returns to the plain style
    actions = _index_by_time(rows, "action")
    return CommandScript(
        commands=_expand_keyframes(keyframes),
        styles=styles if any(styles.values()) else {},
        actions={time: action for time, action in actions.items() if action},
    )


def _parse_keyframe(row: Row, previous: _Keyframe) -> _Keyframe:
    """Parse `row`. One with only a style or an action keeps the command of `previous`."""
    time = row.parse_number("time")
    location = f"line {row.line}"
    require(
        0 <= time <= MAX_DURATION_SECONDS,
        f"{location}: time must be 0 to {MAX_DURATION_SECONDS} s, not {time:g}",
    )
    require(time > previous.time, f"{location}: time {time:g} is not after {previous.time:g}")
    has_command = any(row.get_text(column) for column in ("heading", "speed", "facing"))
    if not has_command and (row.get_text("style") or row.get_text("action")):
        return previous._replace(time=time)
    heading = row.parse_number("heading")
    speed = row.parse_number("speed")
    require(speed >= 0, f"{location}: speed {speed:g} is negative; use heading and facing")
    return _Keyframe(time, heading, speed, row.parse_number("facing", empty=heading))


def _expand_keyframes(keyframes: list[_Keyframe]) -> Array:
    """Return (T, 3) commands in radians and m/s, one for each frame up to the last keyframe."""
    table = np.array(keyframes)
    start_frames = np.rint(table[:, 0] * FPS)
    active_rows = np.searchsorted(start_frames, np.arange(start_frames[-1] + 1), "right") - 1
    _, heading, speed, facing = table[active_rows].T
    return np.stack([np.radians(heading % 360), speed, np.radians(facing % 360)], 1)


def _index_by_time(rows: list[Row], column: str) -> dict[float, str]:
    return {row.parse_number("time"): row.get_text(column) for row in rows}


def read_waypoints(path: str | Path) -> Array:
    """Read a CSV file of waypoints, and return their (N, 2) x and z in metres."""
    with wrap_read_errors(path, "waypoint file"):
        rows = read_table(Path(path), {"x": METRES, "z": METRES}, {})
        return np.array([[row.parse_number("x"), row.parse_number("z")] for row in rows])
