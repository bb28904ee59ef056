"""Evaluating glTF animation curves at a uniform frame rate."""

from typing import NamedTuple

import numpy as np

from mocap.errors import require
from mocap.geometry.rotations import Array
from mocap.motion import FPS

MIN_BAKED_FPS = 23.9  # film's 23.976; evenly spaced keys at a lower rate have been reduced
MIN_KEY_INTERVAL = 1e-3  # s; bounds the rate of a curve whose key times repeat
GRID_RATES = (30, 48, 50, 60, 90, 100, 120)  # fps; the usual rates, with 24 and 25 doubled
GRID_TOLERANCE = 0.05  # frames by which a rounded key time may miss its frame
OFF_GRID_FPS = 60  # keys between frames are then at most 8 ms from a sample
STEP_TOLERANCE = 1e-5  # s; a STEP key that is rounded to just after a frame applies to that frame


class Curve(NamedTuple):
    """The K keys of an animation sampler."""

    times: Array  # (K,) in seconds
    values: Array  # (K, width); for CUBICSPLINE (3 K, width): in-tangent, value, out-tangent
    interpolation: str | None  # None means LINEAR


def choose_frame_rate(key_times: list[Array]) -> float:
    """Choose the rate in fps at which to evaluate curves with these key times, each (K,) in s.

    A baked clip keeps its own rate. The spacing of reduced or hand-set keys is not a frame rate,
    so those curves are evaluated at 30 fps or more, on a grid that holds every key if there is one.
    """
    intervals = np.diff(max(key_times, key=len))
    if not len(intervals):
        return FPS
    typical_fps = 1 / max(float(np.median(intervals)), MIN_KEY_INTERVAL)
    is_even = np.ptp(intervals) < GRID_TOLERANCE / typical_fps and intervals.mean() > 0
    if is_even and typical_fps >= MIN_BAKED_FPS:
        return round(1 / float(intervals.mean()), 2)
    times = np.unique(np.concatenate(key_times)).astype(float)
    for fps in GRID_RATES:
        frames = (times - times[0]) * fps
        if np.abs(frames - np.round(frames)).max() < GRID_TOLERANCE:
            return fps
    return max(OFF_GRID_FPS, round(typical_fps))


def sample_curve(curve: Curve, times: Array) -> Array:
    """Evaluate `curve` at (T,) `times`, holding its end values. Return (T, width)."""
    from scipy.spatial.transform import Rotation, Slerp

    is_cubic = curve.interpolation == "CUBICSPLINE"
    rows_per_key = 3 if is_cubic else 1
    expected_count = len(curve.times) * rows_per_key
    require(
        len(curve.values) == expected_count,
        f"a curve has {len(curve.values)} values, expected {expected_count}",
    )
    key_times, key_indices = np.unique(curve.times, return_index=True)
    width = curve.values.shape[1]
    keys = curve.values.reshape(-1, rows_per_key, width)[key_indices]
    values = keys[:, 1 if is_cubic else 0]
    times = times.clip(key_times[0], key_times[-1])
    if curve.interpolation == "STEP" or len(key_times) == 1:
        return values[np.searchsorted(key_times, times + STEP_TOLERANCE, "right") - 1]
    if width == 4 and not is_cubic:
        return Slerp(key_times, Rotation.from_quat(values))(times).as_quat()

    previous = np.searchsorted(key_times[1:-1], times, "right")
    interval = np.diff(key_times)[previous, None]
    t = (times - key_times[previous])[:, None] / interval
    change = values[previous + 1] - values[previous]
    if not is_cubic:
        return values[previous] + t * change
    # A cubic Hermite spline: a smoothstep between the values, plus the tangents' contribution.
    out_tangent = keys[previous, 2]
    in_tangent = keys[previous + 1, 0]
    smoothstep = values[previous] + t * t * (3 - 2 * t) * change
    return smoothstep + interval * t * (1 - t) * ((1 - t) * out_tangent - t * in_tangent)
