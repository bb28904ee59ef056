"""Choosing the frames of a recording that become its clip."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d

from mocap.geometry.rotations import Array, wrap_radians
from mocap.motion import FPS
from motionvae.character.actions import ActionState
from motionvae.export.bake.takes import Recording

IDLE_LOOP_FRAMES = 4 * FPS
IDLE_SEARCH_STEP_FRAMES = FPS // 3  # between the candidate starts of an idle loop
MIN_STRIDE_FRAMES = 0.4 * FPS  # two footfalls closer than this are not a stride
STRIDE_LENGTH_OFFSETS = np.linspace(-1.5, 1.5, 25)  # frames added to the time between footfalls
MAX_STRIDE_DEVIATION = 0.2  # fraction by which a stride's duration may differ from the median
CYCLE_SAMPLE_COUNT = 12  # poses at which a cycle is compared with the one before it
CYCLE_MARGIN_FRAMES = 2  # needed on each side of those two cycles, for resampling
SETTLED_SPEED_ERROR = 0.15  # fraction of the final speed that may be missing when a clip ends
SETTLED_HEADING_ERROR = np.radians(10)  # of the turn that may be missing when a clip ends
FINAL_SPEED_FRAMES = 2 * FPS  # at the end of a recording, over which the final speed is measured
MAX_STANDING_SPEED = 0.1  # m/s of the root or a toe
SETTLING_FRAMES = FPS // 3  # appended to an action, or to a transition that ends standing
MAX_ACTION_DELAY_FRAMES = 0.3 * FPS  # an action that begins later has waited to change speed
SMOOTHING_SIGMA_FRAMES = 5  # of the Gaussian that removes the hips' sway from a root path


class Cycle(NamedTuple):
    """One period of a loop."""

    first_frame: int
    duration: float  # frames


class Span(NamedTuple):
    """The frames of a clip that plays once, both inclusive."""

    first_frame: int
    last_frame: int


def smooth_over_time(values: Array) -> Array:
    """Smooth (T, ...) `values` with a Gaussian of `SMOOTHING_SIGMA_FRAMES`."""
    return gaussian_filter1d(values, SMOOTHING_SIGMA_FRAMES, axis=0, mode="nearest")


def find_best_cycle(recording: Recording) -> Cycle | None:
    """Return the cycle whose poses are closest to those of the cycle before it, if there is any."""
    poses = recording.frames.history.numpy()
    interpolate_poses = CubicSpline(np.arange(len(poses)), poses)

    def compute_error(cycle: Cycle) -> float:
        previous_times = cycle.first_frame - np.linspace(0, cycle.duration, CYCLE_SAMPLE_COUNT)
        current_times = previous_times + cycle.duration
        differences = interpolate_poses(current_times) - interpolate_poses(previous_times)
        return np.square(differences).mean()

    def fits_recording(cycle: Cycle) -> bool:
        first_frame, duration = cycle
        latest_start = len(poses) - duration - CYCLE_MARGIN_FRAMES
        return duration + CYCLE_MARGIN_FRAMES < first_frame < latest_start

    if recording.take.kind == "idle":
        candidates = _list_idle_cycles(len(poses))
    else:
        candidates = _list_stride_cycles(recording.footfalls)
    return min(filter(fits_recording, candidates), key=compute_error, default=None)


def _list_idle_cycles(frame_count: int) -> list[Cycle]:
    first_frames = range(IDLE_LOOP_FRAMES + FPS, frame_count, IDLE_SEARCH_STEP_FRAMES)
    return [Cycle(frame, float(IDLE_LOOP_FRAMES)) for frame in first_frames]


def _list_stride_cycles(footfalls: list[int]) -> list[Cycle]:
    """Return cycles that start at a footfall and last about one typical stride."""
    durations = {
        start: end - start for start, end in pairwise(footfalls) if end - start >= MIN_STRIDE_FRAMES
    }
    if not durations:
        return []
    median = np.median(list(durations.values()))
    return [
        Cycle(start, float(duration + offset))
        for start, duration in durations.items()
        if abs(duration - median) <= MAX_STRIDE_DEVIATION * median
        for offset in STRIDE_LENGTH_OFFSETS
    ]


def find_transition_span(recording: Recording) -> Span | None:
    """Return the frames of a start, stop or turn, or None if the character never completes it.

    It ends at the first left footfall after the character has settled, or shortly after it stands.
    """
    is_settled = _detect_settled_frames(recording)
    earliest_end = recording.switch_frame + SETTLING_FRAMES
    settled_frames = np.flatnonzero(is_settled).tolist()
    settled_frame = next((frame for frame in settled_frames if frame > earliest_end), None)
    if settled_frame is None:
        return None
    if recording.take.after.speed:
        footfalls = [frame for frame in recording.footfalls if frame >= settled_frame]
        return Span(recording.switch_frame, footfalls[0]) if footfalls else None
    return Span(recording.switch_frame, min(settled_frame + SETTLING_FRAMES, len(is_settled) - 1))


def _detect_settled_frames(recording: Recording) -> Array:
    """Return a (T,) mask of the frames in which the character follows the second command."""
    frames = recording.frames
    command = recording.take.after
    speeds = np.linalg.norm(smooth_over_time(frames.ground_velocity.numpy()), axis=1)
    headings = smooth_over_time(np.unwrap(frames.heading.numpy()))
    has_turned = np.abs(wrap_radians(headings - command.heading)) < SETTLED_HEADING_ERROR
    if command.speed:
        final_speed = np.median(speeds[-FINAL_SPEED_FRAMES:])
        return has_turned & (speeds > (1 - SETTLED_SPEED_ERROR) * final_speed)
    toe_speeds = np.abs(frames.toe_steps.numpy()).max((1, 2)) * FPS
    return has_turned & (speeds < MAX_STANDING_SPEED) & (toe_speeds < MAX_STANDING_SPEED)


def find_action_span(recording: Recording) -> Span | None:
    """Return the frames from the request of an action to shortly after its end.

    Return None if it never runs, or if a moving character delays it or brakes for it: that clip
    would duplicate the standing one.
    """
    take = recording.take
    frames = recording.frames
    action_frames = np.flatnonzero(ActionState.from_state(frames).running.numpy())
    if not len(action_frames):
        return None
    speeds = np.linalg.norm(frames.ground_velocity.numpy()[action_frames], axis=1)
    is_delayed = action_frames[0] > recording.switch_frame + MAX_ACTION_DELAY_FRAMES
    has_braked = speeds.mean() < take.after.speed / 2
    is_standing_take = take.name == f"action_{take.action}"
    if not is_standing_take and (is_delayed or has_braked):
        return None
    last_frame = min(int(action_frames[-1]) + SETTLING_FRAMES, len(frames.heading) - 1)
    return Span(recording.switch_frame, last_frame)
