"""Data augmentation: warped copies of the mocap, at the speeds and directions that it lacks.

Most data sets have a walk and a run with nothing between, and no slow walk. A controller that finds
no reference motion there holds the nearest pose that it knows, which is one of braking. So wherever
a speed bin has too little steady travel, the nearest segments are warped to that speed.

Speeds and distances are for an adult, and scale with `Rig.size`.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d

from mocap.analysis.contacts import label_contacts
from mocap.analysis.coverage import (
    DIRECTION_COUNT,
    MAX_STANDING_SPEED,
    SECTOR_ANGLE,
    Coverage,
    compute_steady_velocity,
)
from mocap.analysis.runs import find_runs
from mocap.motion import FPS, Motion
from mocap.retargeting.retiming import retime_motion
from mocap.rigging.rig import Rig
from motionvae.training.stride_warping import warp_strides

# Bin centres in m/s. A controller interpolates well across a fifth of the speed, or 0.2 m/s.
BIN_SPEEDS = np.array(
    [0.22, 0.4, 0.6, 0.82, 1.06, 1.33, 1.62, 1.95, 2.3, 2.7, 3.15, 3.7, 4.3, 5, 6, 7]
)
MIN_FORWARD_FRAMES = 4 * FPS  # of steady travel in each bin; games mostly move forward
MIN_STRAFING_FRAMES = 2 * FPS  # the same for every other direction
MAX_SLOW_SPEED = 0.7  # m/s; a slower gait also needs an example of its stop
MAX_COPIES_PER_BIN = 5

MAX_SEGMENT_FRAMES = 4 * FPS
MIN_SEGMENT_DISTANCE = 0.9  # m; less is a sway or a shuffle
STANDING_MARGIN_FRAMES = FPS // 2  # kept on each side of travel, for its start and its stop
MIN_STEADY_FRAMES = 8  # needed to estimate a segment's speed
STEADY_SPEED_TOLERANCE = 0.07  # fraction of that speed; even gentle braking leans back

MAX_SPEED_RATIO = 1.45  # the legs cannot reach longer strides
MAX_TURN_ANGLE = 1.15 * SECTOR_ANGLE  # radians of warp; with more, the legs would cross
# A source segment's cost is the absolute logarithm of its speed ratio, with these additions.
SPEED_UP_COST_FACTOR = 2.0  # on that logarithm, since short strides look better than long ones
TURN_COST = 0.6  # per radian
REUSE_COST = 0.05  # per earlier copy, so that starts, stops and turns are all copied
UNSTEADY_COST = 0.5  # times the fraction of frames that are not steady

# A source between these speeds counts as partly a walk and partly a run.
MAX_WALK_SPEED = 1.6  # m/s
MIN_RUN_SPEED = 2.6  # m/s
# People change cadence and stride together. Cadence is proportional to this power of the speed.
WALK_CADENCE_EXPONENT = 0.42
RUN_CADENCE_EXPONENT = 0.25


class SourceSegment(NamedTuple):
    """A few seconds of a clip with steady travel, which may be warped to fill a gap."""

    motion: Motion
    speed: float  # m/s of its steady travel
    bearing: float  # direction of that travel, in radians to the left of its facing
    steady_frames: int
    starts_standing: bool
    ends_standing: bool


class CoverageGap(NamedTuple):
    """A speed bin, in one direction, that has too little steady travel."""

    speed: float  # m/s
    bearing: float  # radians from the facing, to either side
    missing_frames: int


def fill_gaps(rig: Rig, motions: Sequence[Motion], coverage: Coverage) -> list[Motion]:
    """Return warped segments of `motions` for the sparse speed bins in each direction.

    Bins are filled up to `coverage.fastest_by_direction`.
    """
    segments = [segment for motion in motions for segment in _find_source_segments(rig, motion)]
    if not segments:
        return []
    copies = []
    use_counts = np.zeros(len(segments))
    for gap in _find_gaps(rig, motions, coverage):
        costs = np.array([_compute_warp_cost(segment, gap) for segment in segments])
        costs += REUSE_COST * use_counts
        ranking = [index for index in np.argsort(costs).tolist() if np.isfinite(costs[index])]
        transitions = _select_transitions(rig, segments, ranking, gap)
        missing_frames = gap.missing_frames
        for index in list(dict.fromkeys(transitions + ranking))[:MAX_COPIES_PER_BIN]:
            if missing_frames <= 0:
                break
            segment = segments[index]
            warped = _warp_segment(rig, segment, gap)
            copies.append(warped)
            use_counts[index] += 1
            if index not in transitions:
                missing_frames -= segment.steady_frames * len(warped) // len(segment.motion)
    return copies


def _select_transitions(
    rig: Rig, segments: list[SourceSegment], ranking: list[int], gap: CoverageGap
) -> list[int]:
    """Return the indices of the best start and the best stop in `ranking`, where `gap` needs them.

    No gradient lifts a planted foot or breaks into a jog, so a gait needs an example of its start.
    A slow one needs its last step too, or it stops with its feet apart.
    """
    is_slow = gap.speed < MAX_SLOW_SPEED * rig.size
    transitions = []
    if is_slow or gap.bearing == 0:
        transitions += [index for index in ranking if segments[index].starts_standing][:1]
    if is_slow:
        transitions += [index for index in ranking if segments[index].ends_standing][:1]
    return transitions


def _find_gaps(rig: Rig, motions: Sequence[Motion], coverage: Coverage) -> Iterator[CoverageGap]:
    velocities = [
        compute_steady_velocity(rig.get_hip_centre(motion), rig.compute_heading(motion))
        for motion in motions
    ]
    speeds, bearings, is_steady = map(np.concatenate, zip(*velocities, strict=True))
    is_steady_travel = is_steady & (speeds > MAX_STANDING_SPEED * rig.size)
    bin_speeds = BIN_SPEEDS * rig.size
    bin_edges = (bin_speeds[1:] + bin_speeds[:-1]) / 2
    for sector in range(DIRECTION_COUNT):
        top_speed = coverage.fastest_by_direction[sector]
        if not top_speed:
            continue
        in_sector = is_steady_travel & (np.rint(np.abs(bearings) / SECTOR_ANGLE) == sector)
        bin_indices = np.digitize(speeds[in_sector], bin_edges)
        frame_counts = np.bincount(bin_indices, minlength=len(bin_speeds))
        required_frames = MIN_FORWARD_FRAMES if sector == 0 else MIN_STRAFING_FRAMES
        for index in range(np.digitize(top_speed, bin_edges) + 1):
            missing_frames = int(required_frames - frame_counts[index])
            if missing_frames > 0:
                speed = min(bin_speeds[index], top_speed)
                yield CoverageGap(speed, sector * SECTOR_ANGLE, missing_frames)


def _find_source_segments(rig: Rig, motion: Motion) -> Iterator[SourceSegment]:
    speeds, bearings, is_steady = compute_steady_velocity(
        rig.get_hip_centre(motion), rig.compute_heading(motion)
    )
    is_moving = speeds > MAX_STANDING_SPEED * rig.size
    for start, stop in find_runs(maximum_filter1d(is_moving, 2 * STANDING_MARGIN_FRAMES + 1)):
        segment_count = math.ceil((stop - start) / MAX_SEGMENT_FRAMES)
        for frames in np.array_split(np.arange(start, stop), segment_count):
            steady_frames = frames[(is_steady & is_moving)[frames]]
            distance = speeds[frames].sum() / FPS
            if distance < MIN_SEGMENT_DISTANCE * rig.size or len(steady_frames) < MIN_STEADY_FRAMES:
                continue
            steady_speeds = speeds[steady_frames]
            steady_bearings = bearings[steady_frames]
            median = np.argsort(steady_speeds)[len(steady_frames) // 2]
            is_inlier = np.cos(steady_bearings - steady_bearings[median]) > np.cos(SECTOR_ANGLE / 2)
            is_inlier &= np.abs(steady_speeds / steady_speeds[median] - 1) < STEADY_SPEED_TOLERANCE
            yield SourceSegment(
                motion[frames],
                speed=steady_speeds[median],
                bearing=np.angle(np.exp(1j * steady_bearings[is_inlier]).mean()),  # circular mean
                steady_frames=is_inlier.sum(),
                starts_standing=not is_moving[frames[0]],
                ends_standing=not is_moving[frames[-1]],
            )


def _compute_turn_angle(segment: SourceSegment, gap: CoverageGap) -> float:
    """Return the leftward rotation, in radians, from the segment's bearing to the gap's.

    Mirror images are trained on too, so the segment stays on its own side.
    """
    side = 1 if segment.bearing >= 0 else -1
    return (gap.bearing - abs(segment.bearing)) * side


def _compute_warp_cost(segment: SourceSegment, gap: CoverageGap) -> float:
    """Return the cost of filling `gap` from `segment`, or infinity if the warp is too large."""
    speed_ratio = gap.speed / segment.speed
    turn_angle = abs(_compute_turn_angle(segment, gap))
    if speed_ratio > MAX_SPEED_RATIO or turn_angle > MAX_TURN_ANGLE:
        return np.inf
    speed_cost = max(-np.log(speed_ratio), SPEED_UP_COST_FACTOR * np.log(speed_ratio))
    unsteady_fraction = 1 - segment.steady_frames / len(segment.motion)
    return speed_cost + TURN_COST * turn_angle + UNSTEADY_COST * unsteady_fraction


def _warp_segment(rig: Rig, segment: SourceSegment, gap: CoverageGap) -> Motion:
    """Change the segment's stride, cadence and direction to reach the gap's velocity."""
    motion = segment.motion
    speed_ratio = gap.speed / segment.speed
    run_weight = np.clip(
        (segment.speed / rig.size - MAX_WALK_SPEED) / (MIN_RUN_SPEED - MAX_WALK_SPEED), 0, 1
    )
    exponent = WALK_CADENCE_EXPONENT + (RUN_CADENCE_EXPONENT - WALK_CADENCE_EXPONENT) * run_weight
    cadence_ratio = speed_ratio**exponent
    warped = warp_strides(
        rig,
        motion,
        label_contacts(rig, motion),
        stride_scale=speed_ratio / cadence_ratio,
        turn_angle=_compute_turn_angle(segment, gap),
        run_weight=run_weight,
    )
    return retime_motion(rig, warped, np.arange(0, len(motion) - 1, cadence_ratio), FPS)
