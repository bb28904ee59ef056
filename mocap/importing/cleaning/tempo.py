"""The timing of a take's steps and jumps, which is evidence of its true frame rate."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mocap.analysis.contacts import compute_velocities
from mocap.analysis.runs import find_interior_runs
from mocap.geometry.rotations import Array
from mocap.importing.cleaning.tracks import Tracks
from mocap.motion import FPS

# Swing durations are for an adult. A leg is a pendulum, so they scale with the square root of its
# length. In 386 real takes, the median swing lasted between 0.16 and 0.64 s.
MIN_SWING_SECONDS = 0.14  # at any gait
MAX_SWING_SECONDS = 1.15  # at any gait
WALKING_SWING_SECONDS = (0.33, 0.52)  # the typical range
RUNNING_SWING_SECONDS = (0.2, 0.45)  # the typical range
MIN_FLIGHT_FRACTION = 0.03  # of a run's fast frames, in which both toes move with the hips
TOP_SPEED_PERCENTILE = 90  # of the hips' speeds; a fast frame exceeds half of it
SWING_SPEED_FRACTION = 0.25  # of a toe's top speed, above which it swings
MIN_STEP_LENGTH = 0.6  # leg lengths; shuffling steps have no regular duration
MIN_SWING_COUNT = 3  # for a reliable median
GRAVITY = 9.8  # m/s^2
MIN_GRAVITY = 1.5  # m/s^2, as in a take that is 2.5 times too slow
MIN_FLIGHT_HEIGHT = 0.08  # m of an adult's lower toe
MIN_JUMP_FRAMES = 6  # for a reliable parabola
MIN_JUMP_HEIGHT = 0.05  # m that the hips rise during the flight
MAX_PARABOLA_ERROR = 0.04  # standard deviation of the fit, as a fraction of the jump's height


@dataclass(frozen=True)
class Tempo:
    """The measurements of a take that depend on its playback rate."""

    rig_size: float
    swing_seconds: float | None  # the median, if the take has steps
    gravity: float | None  # m/s^2, the maximum, if it has jumps
    has_flight: bool = False  # true of a run, at any playback rate

    @staticmethod
    def from_tracks(clips: Sequence[Tracks]) -> Tempo:
        """Measure the clips of one take, which must be levelled."""
        swing_frames = [duration for clip in clips for duration in _measure_swing_frames(clip)]
        swing_seconds = None
        if len(swing_frames) >= MIN_SWING_COUNT:
            swing_seconds = float(np.median(swing_frames)) / FPS
        gravities = [gravity for clip in clips for gravity in _measure_jump_gravities(clip)]
        is_in_flight = np.concatenate([_detect_flight(clip) for clip in clips])
        has_flight = is_in_flight.sum() > MIN_FLIGHT_FRACTION * len(is_in_flight)
        return Tempo(clips[0].rig.size, swing_seconds, max(gravities, default=None), has_flight)

    def scale_rate(self, factor: float) -> Tempo:
        """Return the tempo at `factor` times the playback rate."""
        swing_seconds = None if self.swing_seconds is None else self.swing_seconds / factor
        gravity = None if self.gravity is None else self.gravity * factor**2
        return replace(self, swing_seconds=swing_seconds, gravity=gravity)

    @property
    def anomaly(self) -> str | None:
        """Describe the measurement that is physically implausible, if there is one."""
        if self.swing_seconds:
            adult_seconds = self.swing_seconds / self.rig_size**0.5
            if not MIN_SWING_SECONDS < adult_seconds < MAX_SWING_SECONDS:
                return f"a step swings for {self.swing_seconds:.2f} s"
        if self.gravity and self.gravity < MIN_GRAVITY:
            return f"jumps fall at {self.gravity:.1f} m/s^2"
        return None

    @property
    def log_error(self) -> float:
        """Return the log of the factor by which it is too fast or slow, or 0 without evidence."""
        if self.gravity:
            return abs(float(np.log(self.gravity / GRAVITY))) / 2
        if not self.swing_seconds:
            return 0
        adult_seconds = self.swing_seconds / self.rig_size**0.5
        typical_range = RUNNING_SWING_SECONDS if self.has_flight else WALKING_SWING_SECONDS
        return abs(float(np.log(adult_seconds / np.clip(adult_seconds, *typical_range))))


def _measure_swing_frames(clip: Tracks) -> list[int]:
    """Return the duration in frames of the swing of each full step."""
    durations = []
    for speeds in np.linalg.norm(compute_velocities(clip.toes)[..., ::2], axis=-1).T:
        for start, stop in find_interior_runs(speeds > SWING_SPEED_FRACTION * speeds.max()):
            if speeds[start:stop].sum() / FPS > MIN_STEP_LENGTH * clip.rig.leg_length:
                durations.append(stop - start)
    return durations


def _detect_flight(clip: Tracks) -> Array:
    """Return, for each fast frame, whether even the slower toe exceeds half the hips' speed."""
    hip_speeds = np.linalg.norm(compute_velocities(clip.centre)[:, ::2], axis=1)
    is_fast = hip_speeds > np.percentile(hip_speeds, TOP_SPEED_PERCENTILE) / 2
    return clip.toe_speeds.min(1)[is_fast] > hip_speeds[is_fast] / 2


def _measure_jump_gravities(clip: Tracks) -> list[float]:
    """Return the downward acceleration of the hips in each jump, in m/s^2."""
    flights = find_interior_runs(clip.toes[..., 1].min(1) > MIN_FLIGHT_HEIGHT * clip.rig.size)
    gravities = (_fit_gravity(clip.centre[start:stop, 1]) for start, stop in flights)
    return [gravity for gravity in gravities if gravity]


def _fit_gravity(heights: Array) -> float | None:
    """Return the downward acceleration of (T,) `heights`, or None if they are not a parabola.

    The hips follow a parabola in the air, but not on stairs.
    """
    if len(heights) < MIN_JUMP_FRAMES:
        return None
    if heights.max() < max(heights[0], heights[-1]) + MIN_JUMP_HEIGHT:
        return None
    times = np.arange(len(heights)) / FPS
    coefficients = np.polyfit(times, heights, 2)
    error = np.std(np.polyval(coefficients, times) - heights)
    return -2 * float(coefficients[0]) if error < MAX_PARABOLA_ERROR * np.ptp(heights) else None
