"""The cleaning steps from a raw take to clips for training.

The clips have no glitches, a rate of 30 Hz, true root motion and a level floor at height 0.
"""

from dataclasses import dataclass, replace

from mocap.errors import InputError, format_parameter, require
from mocap.importing.cleaning.changes import Change, ChangeKind
from mocap.importing.cleaning.floor import find_floor_repair
from mocap.importing.cleaning.foot_planting import plant_toes
from mocap.importing.cleaning.foot_sliding import describe_foot_sliding
from mocap.importing.cleaning.glitches import find_usable_segments
from mocap.importing.cleaning.held_frames import interpolate_held_frames
from mocap.importing.cleaning.in_place import find_in_place_repair
from mocap.importing.cleaning.jitter import filter_jitter, measure_jitter
from mocap.importing.cleaning.lazy_motion import LazyMotion
from mocap.importing.cleaning.root_height import find_root_height_repair
from mocap.importing.cleaning.root_scale import RootScale, find_root_scale
from mocap.importing.cleaning.root_transform import RootTransform
from mocap.importing.cleaning.tempo import Tempo
from mocap.importing.cleaning.terrain import describe_uneven_ground, find_level_segments
from mocap.importing.cleaning.tilt import find_tilt_repair
from mocap.importing.cleaning.tracks import Tracks
from mocap.motion import FPS
from mocap.rigging.rig import Rig

FPS_TOLERANCE = 0.05  # fps; 29.97 counts as 30


@dataclass(frozen=True, eq=False)
class _Segment:
    """A glitch-free part of a take, with tracks that match its motion."""

    motion: LazyMotion  # at 30 Hz
    tracks: Tracks
    start_seconds: float  # from the start of the take
    pose_rate: float  # independent poses per second in the source, at most 30
    is_filtered: bool = False

    def apply_transform(self, transform: RootTransform) -> _Segment:
        motion = self.motion.map_chunks(
            lambda chunk, frames: transform[frames].apply_to_motion(chunk)
        )
        return replace(self, motion=motion, tracks=self.tracks.apply_transform(transform))

    def slice_frames(self, frames: slice) -> _Segment:
        return replace(
            self,
            motion=self.motion.slice_frames(frames),
            tracks=self.tracks[frames],
            start_seconds=self.start_seconds + frames.start / FPS,
        )

    def format_time_range(self) -> str:
        return f"{self.start_seconds:.1f} to {self.start_seconds + len(self.motion) / FPS:.1f} s"


def clean_take(
    rig: Rig,
    take: LazyMotion,
    *,
    check_tempo: bool = True,
    typical_floor_height: float | None = None,
) -> tuple[dict[float, LazyMotion], list[Change]]:
    """Return the clips of `take` by their start time in seconds, and the changes that were made.

    `take` is in metres with Y up. `typical_floor_height` is the floor's height in most takes of
    its skeleton. Raises InputError if nothing is usable, or if `check_tempo` is set and the frame
    rate is implausible.
    """
    changes: list[Change] = []
    segments = _repair_take(rig, take, changes)
    # The rate is checked before the ground, because a jump in slow motion resembles a step up.
    if check_tempo and (anomaly := _measure_segment_tempo(segments).anomaly):
        raise InputError(
            f"{anomaly}, so the stated {take.fps:g} fps looks wrong; "
            f"{format_parameter('fps')} sets or confirms the rate"
        )
    clips = {}
    for segment in _remove_uneven_ground(segments, changes):
        transform, change = find_floor_repair(segment.tracks, typical_floor_height)
        changes.append(change)
        finished = _plant_toes_if_filtered(segment.apply_transform(transform))
        if sliding := describe_foot_sliding(finished.tracks):
            changes.append(sliding)
        clips[segment.start_seconds] = finished.motion
    return clips, changes


def measure_tempo(rig: Rig, take: LazyMotion) -> Tempo:
    """Return the tempo by which `clean_take` would check the frame rate of `take`."""
    return _measure_segment_tempo(_repair_take(rig, take, changes=[]))


def _measure_segment_tempo(segments: list[_Segment]) -> Tempo:
    levelled_tracks = []
    for segment in segments:
        transform, _ = find_floor_repair(segment.tracks)
        levelled_tracks.append(segment.tracks.apply_transform(transform))
    return Tempo.from_tracks(levelled_tracks)


def _plant_toes_if_filtered(segment: _Segment) -> _Segment:
    if not segment.is_filtered:
        return segment
    motion = plant_toes(segment.motion, segment.tracks)
    return replace(segment, motion=motion, tracks=Tracks.from_motion(segment.tracks.rig, motion))


# Each step below appends what it does to `changes`.


def _repair_take(rig: Rig, take: LazyMotion, changes: list[Change]) -> list[_Segment]:
    """Return the segments between glitches: at 30 Hz, filtered, upright, with true root motion."""
    segments = _split_and_resample(rig, take, changes)
    segments = _repair_jitter_and_scale(segments, changes)
    return [_repair_root_motion(segment, changes) for segment in segments]


def _split_and_resample(rig: Rig, take: LazyMotion, changes: list[Change]) -> list[_Segment]:
    frame_ranges, held, split_changes = find_usable_segments(rig, take)
    changes.extend(split_changes)
    pose_rate = take.fps
    if held:
        pose_rate /= held.mean_interval
        changes.append(held.describe_change(take))
    if abs(take.fps - FPS) > FPS_TOLERANCE:
        changes.append(Change(ChangeKind.RESAMPLED, f"resampled from {take.fps:g} fps"))
    segments = []
    for frames in frame_ranges:
        motion = take.slice_frames(frames)
        if held:
            motion = interpolate_held_frames(rig, motion, held.slice_frames(frames))
        motion = motion.resample()
        tracks = Tracks.from_motion(rig, motion)
        segments.append(_Segment(motion, tracks, frames.start / take.fps, min(pose_rate, FPS)))
    return segments


def _repair_jitter_and_scale(segments: list[_Segment], changes: list[Change]) -> list[_Segment]:
    """Filter jitter and correct the root's scale, each of which distorts the other's estimate.

    A root in the wrong unit would be measured as noise, and noise biases the estimated scale.
    """
    scale = find_root_scale([segment.tracks for segment in segments])
    segments = [_filter_if_noisy(segment, scale, changes) for segment in segments]
    if any(segment.is_filtered for segment in segments):
        scale = find_root_scale([segment.tracks for segment in segments], is_filtered=True)
    if scale is None:
        return segments
    changes.append(scale.describe_change())
    return [
        segment.apply_transform(scale.compute_transform(segment.tracks)) for segment in segments
    ]


def _filter_if_noisy(segment: _Segment, scale: RootScale | None, changes: list[Change]) -> _Segment:
    """Filter `segment` if it has jitter, which is measured with its root corrected by `scale`."""
    tracks = segment.tracks
    if scale:
        tracks = tracks.apply_transform(scale.compute_transform(tracks))
    deviation = measure_jitter(tracks, segment.pose_rate)
    if deviation is None:
        return segment
    description = f"filtered jitter of {deviation * 1000:.0f} mm and held planted toes still"
    changes.append(Change(ChangeKind.FILTERED, description))
    motion = filter_jitter(segment.motion, segment.pose_rate)
    filtered_tracks = Tracks.from_motion(tracks.rig, motion)
    return replace(segment, motion=motion, tracks=filtered_tracks, is_filtered=True)


def _repair_root_motion(segment: _Segment, changes: list[Change]) -> _Segment:
    """Correct a tilted world, then a missing root height, then missing travel."""
    for find_repair in (find_tilt_repair, find_root_height_repair, find_in_place_repair):
        if repair := find_repair(segment.tracks):
            transform, change = repair
            segment = segment.apply_transform(transform)
            changes.append(change)
    return segment


def _remove_uneven_ground(segments: list[_Segment], changes: list[Change]) -> list[_Segment]:
    """Remove the parts on ramps, stairs or rough ground. Raise InputError if nothing remains."""
    level_segments = []
    last_cause = None
    for segment in segments:
        cause = describe_uneven_ground(segment.tracks)
        if cause is None:
            level_segments.append(segment)
            continue
        last_cause = cause
        parts = [segment.slice_frames(frames) for frames in find_level_segments(segment.tracks)]
        level_segments.extend(parts)
        description = f"left out {segment.format_time_range()}"
        if parts:
            description += ", but for " + " and ".join(part.format_time_range() for part in parts)
        changes.append(Change(ChangeKind.UNEVEN_GROUND_REMOVED, f"{description}: {cause}"))
    require(level_segments, f"{last_cause}; only motion on level ground is imported")
    return level_segments
