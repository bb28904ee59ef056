"""Interpolation of takes in which poses are repeated to fill a higher frame rate."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter1d

from mocap.geometry.rotations import Array, from_axes
from mocap.importing.cleaning.changes import Change, ChangeKind
from mocap.importing.cleaning.lazy_motion import LazyMotion
from mocap.motion import Motion
from mocap.rigging.rig import Rig

# Lengths and speeds are for an adult, and scale with the rig's size.
MAX_REPEAT_DISTANCE = 1e-6  # m per frame; a pose whose joints all move less is a repeat
MAX_HOLD_SECONDS = 0.35  # a pose that lasts longer is a pause
MIN_MOTION_SPEED = 0.05  # m/s of the fastest joint; slower motion repeats poses through rounding
MIN_SPEED_RATIO = 0.4  # across a hold, over the speed before it; a keyed stop resumes slowly
MIN_HOLD_COUNT = 3  # fewer are a duplicated first or last frame, or a keyed accent
MIN_HOLD_FRACTION = 0.04  # of the moving poses; 25 fps stored at 30 holds 0.2 of them
TIMING_SIGMA_KEYS = 4.0  # width of the average that recovers a steady rate from rounded times
SPLINE_MARGIN_KEYS = 8  # a cubic spline's dependence on a key falls about fourfold per key


@dataclass(frozen=True, eq=False)
class HeldFrames:
    """The frames of a take that show a new pose. Each other frame repeats the key before it."""

    keys: Array  # (K,) frame indices; every frame of a pause is a key

    @property
    def mean_interval(self) -> float:
        """Return the mean number of frames from one key to the next."""
        return float(np.diff(self.keys).mean())

    def slice_frames(self, frames: slice) -> HeldFrames:
        """Return the keys within `frames`, counted from its start."""
        is_inside = (self.keys > frames.start) & (self.keys < frames.stop)
        return HeldFrames(np.insert(self.keys[is_inside] - frames.start, 0, 0))

    def describe_change(self, take: LazyMotion) -> Change:
        """Return the record of interpolating the held frames of `take`."""
        repeat_count = len(take) - len(self.keys)
        pose_rate = take.fps / self.mean_interval
        description = (
            f"interpolated {repeat_count} held frames; the pose changed at {pose_rate:.0f} fps"
        )
        return Change(ChangeKind.INTERPOLATED, description)


def find_held_frames(distances: Array, fps: float, rig_size: float) -> HeldFrames | None:
    """Find the keys of a take whose poses are held. Return None for any other take.

    `distances` is (T,), the metres that the fastest joint moves from the previous frame.
    """
    is_key = distances > MAX_REPEAT_DISTANCE
    is_key[0] = True
    keys = np.flatnonzero(is_key)
    intervals = np.diff(keys)
    is_pause = intervals > MAX_HOLD_SECONDS * fps
    speeds = distances[keys[1:]] * fps / intervals
    is_moving = (speeds > MIN_MOTION_SPEED * rig_size) & ~is_pause
    keeps_speed = speeds > MIN_SPEED_RATIO * np.roll(speeds, 1)
    hold_count = np.count_nonzero(is_moving & keeps_speed & (intervals > 1))
    if hold_count < max(MIN_HOLD_COUNT, MIN_HOLD_FRACTION * is_moving.sum()):
        return None
    for start, stop in zip(keys[:-1][is_pause], keys[1:][is_pause], strict=True):
        is_key[start:stop] = True
    if len(distances) - keys[-1] > MAX_HOLD_SECONDS * fps:
        is_key[keys[-1] :] = True
    return HeldFrames(np.flatnonzero(is_key))


def interpolate_held_frames(rig: Rig, take: LazyMotion, held: HeldFrames) -> LazyMotion:
    """Return a cubic spline through the keys of `take`, at its rate, up to its last key."""
    from scipy.interpolate import make_interp_spline

    keys = held.keys
    times = _estimate_key_times(rig, take, keys)

    def read_frames(start: int, stop: int) -> Motion:
        start_key, stop_key = np.searchsorted(times, [start, stop])
        window = slice(max(0, start_key - SPLINE_MARGIN_KEYS), stop_key + SPLINE_MARGIN_KEYS)
        frames = keys[window]
        poses = take.read_frames(frames[0], frames[-1] + 1)[frames - frames[0]]

        def interpolate_keys(values: Array) -> Array:
            spline = make_interp_spline(times[window], values, k=min(3, len(frames) - 1))
            return spline(np.arange(start, stop))

        axes = interpolate_keys(poses.rotations[..., :2])
        rotations = from_axes(axes[..., 0], axes[..., 1])
        return replace(poses, rotations=rotations, root=interpolate_keys(poses.root))

    return replace(take, frame_count=int(keys[-1]) + 1, read_frames=read_frames).cache_if_short()


def _estimate_key_times(rig: Rig, take: LazyMotion, keys: Array) -> Array:
    """Return the (K,) time of each key's pose, in frames.

    After a dropped frame, a pose appears at its true time. After a rate conversion, as from 24 to
    30 fps, the poses are evenly spaced and their frames are rounded. The timing that gives the
    joints the lower acceleration is chosen.
    """
    if len(keys) < SPLINE_MARGIN_KEYS:
        return keys
    (toes,) = take.compute_per_frame(lambda chunk: (rig.get_toe_positions(chunk),))

    def compute_roughness(times: Array) -> float:
        velocities = np.diff(toes[keys], axis=0) / np.diff(times)[:, None, None]
        return float(np.abs(np.diff(velocities, axis=0)).mean())

    # The first hold is left out of the average, because the start of the take may have cut it.
    intervals = gaussian_filter1d(np.diff(keys[1:]).astype(float), TIMING_SIGMA_KEYS)
    even_times = np.cumsum([0, intervals[0], *intervals])
    even_times += np.mean(keys[1:] - even_times[1:])
    return min(keys, even_times, key=compute_roughness)
