"""Assignment of the imported frames to styles and actions."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from operator import attrgetter

import numpy as np

from mocap.analysis.runs import find_runs
from mocap.dataset import Clip, Span
from mocap.errors import require
from mocap.geometry.rotations import Array
from mocap.importing.action_trimming import MIN_ACTION_FRAMES, MIN_REACH_FRACTION, find_action_spans
from mocap.importing.style_trimming import find_style_spans
from mocap.importing.tag_files import Annotation
from mocap.importing.trimming_features import TrimmingFeatures
from mocap.motion import FPS
from mocap.rigging.rig import Rig
from mocap.tags import PLAIN, UNUSED, Tag, TaggedSegment, get_path_tag, normalize_name

MAX_OVERRUN_SECONDS = 1.0  # of a row past the end of its take; more suggests a frame number
MIN_PLAIN_FRAMES = FPS  # between two rows; a shorter gap is not kept as the plain style


@dataclass(frozen=True, eq=False)
class _ClipState:
    """The clip that is being tagged."""

    take_name: str
    start_seconds: float  # within its take
    frame_offset: int  # within the data set
    is_untagged: Array  # (T,), cleared as segments are added


class Tagger:
    """Builds the tagged segments of a data set from its clips, as they are written."""

    def __init__(
        self, annotations: dict[str, list[Annotation]], default_tag: Tag | None = None
    ) -> None:
        """Take `annotations` by take name. `default_tag` replaces each take's directory tag."""
        self.segments: list[TaggedSegment] = []
        self._annotations = annotations
        self._default_tag = default_tag
        self._action_reaches: dict[TaggedSegment, float] = {}  # m, of each detected action
        self._first_spellings: dict[Tag, Tag] = {}  # by the tag with its name normalized
        self._applied_annotations: set[Annotation] = set()
        self._take_end_seconds: dict[str, float] = {}

    def get_take_tag(self, take_name: str) -> Tag:
        """Return the tag of a whole take: from its last row without times, or else the default."""
        for annotation in reversed(self._annotations.get(take_name, [])):
            if not annotation.has_times:
                return annotation.tag
        return self._default_tag or get_path_tag(take_name)

    def tag_clips(self, rig: Rig, chunks: Iterable[Clip]) -> Iterator[Clip]:
        """Yield `chunks` unchanged. `segments` is complete once the iterator is exhausted."""
        frame_offset = 0
        for _, clip_chunks in groupby(chunks, attrgetter("name")):
            chunk_features = []
            frame_count = 0
            for chunk in clip_chunks:
                if chunk.take in self._annotations or self.get_take_tag(chunk.take) != PLAIN:
                    chunk_features.append(TrimmingFeatures.from_motion(rig, chunk.motion))
                frame_count += len(chunk.motion)
                yield chunk
            if chunk_features:
                clip = _ClipState(chunk.take, chunk.start, frame_offset, np.ones(frame_count, bool))
                self._tag_clip(clip, TrimmingFeatures.concatenate(chunk_features))
            frame_offset += frame_count
        self._validate_annotations()
        self._discard_minor_actions()
        self.segments.sort(key=attrgetter("start"))

    def _get_timed_annotations(self, take_name: str) -> list[Annotation]:
        annotations = self._annotations.get(take_name, [])
        return [annotation for annotation in annotations if annotation.has_times]

    def _tag_clip(self, clip: _ClipState, features: TrimmingFeatures) -> None:
        """Tag the annotated ranges, then the detected ones, and mark the remainder unused.

        In a plain take, a remainder of `MIN_PLAIN_FRAMES` or more stays plain.
        """
        self._take_end_seconds[clip.take_name] = clip.start_seconds + len(features) / FPS
        take_tag = self.get_take_tag(clip.take_name)
        annotations = self._get_timed_annotations(clip.take_name)
        for annotation in annotations:
            self._apply_annotation(clip, annotation)
        annotated_tags = {normalize_name(str(annotation.tag)) for annotation in annotations}
        is_trimmed_by_user = normalize_name(str(take_tag)) in annotated_tags
        if take_tag.name and not is_trimmed_by_user:
            for span in find_runs(clip.is_untagged):
                self._detect_segments(clip, take_tag, features, span)
        for start, stop in find_runs(clip.is_untagged):
            if take_tag != PLAIN or is_trimmed_by_user or stop - start < MIN_PLAIN_FRAMES:
                self._add_segment(clip, UNUSED, (start, stop), is_detected=True)

    def _apply_annotation(self, clip: _ClipState, annotation: Annotation) -> None:
        """Tag the frames of `clip` in the annotation's time range, if there are enough."""
        end_seconds = math.inf if annotation.end is None else annotation.end
        times = np.array([annotation.start or 0, end_seconds]) - clip.start_seconds
        start, stop = np.rint(times * FPS).clip(0, len(clip.is_untagged)).astype(int).tolist()
        min_frame_count = MIN_ACTION_FRAMES if annotation.tag.name else 1
        if stop - start < min_frame_count:
            return
        require(
            clip.is_untagged[start:stop].all(), f"{annotation.location}: overlaps an earlier row"
        )
        self._add_segment(clip, annotation.tag, (start, stop), is_detected=False)
        self._applied_annotations.add(annotation)

    def _detect_segments(
        self, clip: _ClipState, tag: Tag, features: TrimmingFeatures, search_span: Span
    ) -> None:
        """Tag the parts of `search_span` in which the style or action `tag` is performed."""
        offset = search_span[0]
        features = features.slice_frames(*search_span)
        if tag.kind != "action":
            for start, stop in find_style_spans(features):
                self._add_segment(clip, tag, (offset + start, offset + stop), is_detected=True)
            return
        for (start, stop), reach in find_action_spans(features):
            span = (offset + start, offset + stop)
            self._action_reaches[self._add_segment(clip, tag, span, is_detected=True)] = reach

    def _add_segment(
        self, clip: _ClipState, tag: Tag, span: Span, *, is_detected: bool
    ) -> TaggedSegment:
        """Tag the frames `span` of `clip`, and return the segment. A plain one is not stored."""
        tag = self._first_spellings.setdefault(tag._replace(name=normalize_name(tag.name)), tag)
        start, stop = span
        start_seconds = round(clip.start_seconds + start / FPS, 2)
        end_seconds = round(clip.start_seconds + stop / FPS, 2)
        segment = TaggedSegment(
            tag.kind,
            tag.name,
            clip.frame_offset + start,
            clip.frame_offset + stop,
            clip.take_name,
            (start_seconds, end_seconds),
            is_detected,
        )
        if tag != PLAIN:
            self.segments.append(segment)
        clip.is_untagged[start:stop] = False
        return segment

    def _validate_annotations(self) -> None:
        """Raise InputError for a time range that is past its take's end, or was never applied."""
        for take_name, end_seconds in self._take_end_seconds.items():
            for annotation in self._get_timed_annotations(take_name):
                latest_seconds = max(annotation.start or 0, annotation.end or 0)
                require(
                    latest_seconds <= end_seconds + MAX_OVERRUN_SECONDS,
                    f"{annotation.location}: {take_name} ends at {end_seconds:.1f} s; "
                    "start and end are in seconds",
                )
                require(
                    annotation in self._applied_annotations,
                    f"{annotation.location}: too little of {take_name} is usable there",
                )

    def _discard_minor_actions(self) -> None:
        """Mark as unused each detected action whose reach is far below the largest of its tag.

        An action's takes also contain steps and shifts of weight.
        """
        max_reaches: dict[Tag, float] = {}
        for segment, reach in self._action_reaches.items():
            max_reaches[segment.tag] = max(reach, max_reaches.get(segment.tag, 0))
        for index, segment in enumerate(self.segments):
            if segment not in self._action_reaches:
                continue
            if self._action_reaches[segment] < MIN_REACH_FRACTION * max_reaches[segment.tag]:
                self.segments[index] = replace(segment, kind=UNUSED.kind, name="")
