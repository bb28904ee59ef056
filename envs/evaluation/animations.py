"""The report's scenes: which motion of the character is shown beside which clip of the mocap."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mocap.analysis import gait
from mocap.analysis.coverage import (
    MAX_STANDING_SPEED,
    MIN_RUNNING_SPEED,
    SECTOR_ANGLE,
    compute_steady_velocity,
)
from mocap.geometry.rotations import Array
from mocap.motion import FPS, Motion
from mocap.rigging.rig import Rig

from .locomotion_trials import STOP_FRAMES, LocomotionBenchmark

SCENE_FRAMES = 3 * FPS
MOCAP_CLIP_FRAMES = 4 * FPS // 3  # a stride or two, which even a short clip of a run has
IDLE_SPEEDUP = 4  # times real time, so that a sway is visible within a scene
UNSTEADY_PENALTY = 0.3  # fraction of the speed added to the error of a frame that turns or brakes
SLOW_WALK_FRACTION = 0.4  # of the cruising speed
JOG_SPEED = 1.3 * MIN_RUNNING_SPEED  # m/s for an adult
JOG_MARGIN = 1.1  # a jog is shown only if the top speed is this many times JOG_SPEED
STOP_APPROACH_FRAMES = 2 * FPS  # shown before the mocap comes to rest
STOP_REST_FRAMES = FPS // 2  # for which the mocap must then stay at rest


class AnimationScene(NamedTuple):
    """A motion of the character, and the mocap to show beside it, if there is any."""

    title: str
    character: Motion
    mocap: Motion | None
    mocap_title: str = "Mocap"
    from_front: bool = False


def iterate_locomotion_scenes(
    benchmark: LocomotionBenchmark, mocap: Sequence[Motion]
) -> Iterator[AnimationScene]:
    """Yield a scene for each gait, for a stop and for the idle.

    `mocap` may be empty. Where it lacks a gait's speed, its nearest speed is shown.
    """
    rig = benchmark.rig
    for name, target_speed in _choose_gait_speeds(benchmark).items():
        trial = min(benchmark.speed_trials, key=lambda trial: abs(trial.speed - target_speed))
        clip, clip_speed = find_nearest_steady_clip(rig, mocap, trial.speed)
        yield AnimationScene(
            title=f"{name}, {trial.speed:.1f} m/s",
            character=trial.motion[:SCENE_FRAMES],
            mocap=clip,
            mocap_title=f"Mocap, {clip_speed:.1f} m/s",
        )
    yield AnimationScene("Stop", benchmark.stop_motions[0], _find_hardest_stop(rig, mocap))

    standing = max(gait.find_standing_segments(rig, mocap), key=len, default=None)
    idle_frames = slice(None, SCENE_FRAMES * IDLE_SPEEDUP, IDLE_SPEEDUP)
    yield AnimationScene(
        title=f"Idle, from the front and {IDLE_SPEEDUP} times as fast",
        character=benchmark.idle_motions[0][idle_frames],
        mocap=standing[idle_frames] if standing else None,
        from_front=True,
    )


def find_nearest_steady_clip(
    rig: Rig, mocap: Sequence[Motion], speed: float
) -> tuple[Motion | None, float]:
    """Return the segment of `mocap` that best goes straight ahead at `speed`, and its own speed."""
    best_cost = np.inf
    best_clip = None
    best_speed = 0.0
    for motion in mocap:
        if len(motion) < MOCAP_CLIP_FRAMES:
            continue
        speeds, bearings, is_steady = _compute_velocity(rig, motion)
        velocity_errors = np.abs(speeds * np.exp(1j * bearings) - speed)
        frame_costs = velocity_errors + UNSTEADY_PENALTY * speed * ~is_steady
        costs = sliding_window_view(frame_costs, MOCAP_CLIP_FRAMES).mean(1)
        if costs.min() < best_cost:
            frames = slice(costs.argmin(), costs.argmin() + MOCAP_CLIP_FRAMES)
            best_cost = costs.min()
            best_clip = motion[frames]
            best_speed = speeds[frames].mean()
    return best_clip, best_speed


def _compute_velocity(rig: Rig, motion: Motion) -> tuple[Array, Array, Array]:
    """Return each frame's speed, its direction relative to the facing, and whether it is steady."""
    return compute_steady_velocity(rig.get_hip_centre(motion), rig.compute_heading(motion))


def _choose_gait_speeds(benchmark: LocomotionBenchmark) -> dict[str, float]:
    """Return the speed in m/s of each gait to show, by its title."""
    size = benchmark.rig.size
    cruising_speed = benchmark.coverage.cruising_speed
    top_speed = benchmark.coverage.top_speed
    speeds = {"Slow walk": SLOW_WALK_FRACTION * cruising_speed, "Walk": cruising_speed}
    if top_speed > JOG_MARGIN * JOG_SPEED * size:
        speeds["Jog"] = JOG_SPEED * size
    speeds["Run" if top_speed > MIN_RUNNING_SPEED * size else "Top speed"] = top_speed
    return speeds


def _find_hardest_stop(rig: Rig, mocap: Sequence[Motion]) -> Motion | None:
    """Return the straight stop in `mocap` that has the fastest approach."""
    stops = [stop for motion in mocap for stop in _iterate_straight_stops(rig, motion)]
    if not stops:
        return None
    _, clip = max(stops, key=lambda stop: stop[0])
    return clip


def _iterate_straight_stops(rig: Rig, motion: Motion) -> Iterator[tuple[float, Motion]]:
    """Yield each straight stop's forward speed at the start of its approach, and its clip."""
    speeds, bearings, _ = _compute_velocity(rig, motion)
    comes_to_rest = (speeds[1:] < MAX_STANDING_SPEED) & (speeds[:-1] >= MAX_STANDING_SPEED)
    for rest_frame in np.flatnonzero(comes_to_rest):
        first_frame = max(0, int(rest_frame) - STOP_APPROACH_FRAMES)
        stays_at_rest = speeds[rest_frame:][:STOP_REST_FRAMES].max() < 2 * MAX_STANDING_SPEED
        if stays_at_rest and abs(bearings[first_frame]) < SECTOR_ANGLE:
            clip = motion[first_frame : first_frame + STOP_FRAMES]
            if np.ptp(rig.compute_heading(clip)) < SECTOR_ANGLE:
                yield speeds[first_frame] * np.cos(bearings[first_frame]), clip
