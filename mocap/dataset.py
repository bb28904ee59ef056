"""The HDF5 data set: concatenated clips on one rig. docs/formats.md describes the file."""

import hashlib
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from fnmatch import fnmatchcase
from itertools import pairwise
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from mocap.credits import get_credits
from mocap.errors import require, wrap_read_errors
from mocap.geometry.rotations import Array, from_quaternions, to_quaternions
from mocap.io.files import write_atomically
from mocap.motion import FPS, Motion
from mocap.rigging.reference_pose import fit_reference_pose
from mocap.rigging.rig import Rig
from mocap.tags import Tag, TaggedSegment
from mocap.versioning import DATA_SET, Arrays, Header

CHUNK_FRAMES = 2000  # long takes are read in chunks, so that memory does not grow with their length
SAMPLED_FRAMES = 2000  # in a version 1 checkpoint's checksum, and for fitting a reference pose
HDF5_CHUNK_FRAMES = 256  # rows in each storage chunk of a table
DIGEST_LENGTH = 16  # hexadecimal digits
Span = tuple[int, int]  # first frame, and one past the last


@dataclass(frozen=True, eq=False)
class Clip:
    """A named motion with its foot contact labels."""

    name: str
    motion: Motion  # metres, Y up, 30 Hz, planted toes at height 0
    contacts: Array  # (T, legs), bool
    take: str = ""  # the source take; set only during an import
    start: float = 0.0  # seconds into that take


class Dataset:
    """A data set file. Its metadata is read at once, and its frames on demand."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        require(
            not self.path.is_dir(), f"{path}: is a directory; `motionvae import` makes a data set"
        )
        with self._open_file() as (header, tables):
            self.rig = Rig.from_json(header["rig"])
            self.provenance: dict[str, Any] = header["provenance"]
            self.names: list[str] = [name.decode() for name in tables["clip_names"][()]]
            clip_ranges = tables["clip_ranges"][()].tolist()
            self.spans: list[Span] = [(start, stop) for start, stop in clip_ranges]
            self.segments = [TaggedSegment(**fields) for fields in header["tags"]]
            self._check_tables(tables)
            if self.rig.reference is None:
                self.rig = fit_reference_pose(self.rig, self._sample_poses(tables))

    def _check_tables(self, tables: Arrays) -> None:
        """Raise InputError unless the tables agree with the rig, the clips and the tags."""
        frame_count = len(tables["root"])
        actual_shape = tables["rotations"].shape
        expected_shape = (frame_count, len(self.rig.skeleton), 4)
        require(
            actual_shape == expected_shape,
            f"is damaged: 'rotations' has shape {actual_shape}, expected {expected_shape}",
        )
        for start, stop in self.spans + self._list_segment_spans():
            require(
                0 <= start < stop <= frame_count,
                f"is damaged: frames {start} to {stop} are not a range within 0 to {frame_count}",
            )

    def _sample_poses(self, tables: Arrays) -> Motion:
        """Read at most `SAMPLED_FRAMES` evenly spaced poses, with the root at the origin."""
        stride = 1 + len(tables["root"]) // SAMPLED_FRAMES
        rotations = from_quaternions(tables["rotations"][::stride])
        return Motion(self.rig.skeleton, rotations, np.zeros((len(rotations), 3)), FPS)

    def _list_segment_spans(self) -> list[Span]:
        return [(segment.start, segment.stop) for segment in self.segments]

    @contextmanager
    def _open_file(self) -> Iterator[tuple[Header, Arrays]]:
        """Yield the file's header and tables, migrated to the current version."""
        with wrap_read_errors(self.path, "data set"), h5py.File(self.path) as file:
            header = dict(file.attrs)
            DATA_SET.check(header)
            for name in file:
                require(_is_stored_in_file(file, name), f"{name!r} points outside the file")
            tables = dict(file)
            json_names = tables.keys() & {"rig", "provenance", "tags"}
            header |= {name: json.loads(tables.pop(name)[()]) for name in json_names}
            DATA_SET.upgrade(header, tables)
            yield header, tables

    @property
    def credits(self) -> list[str]:
        return get_credits(self.provenance["options"] | self.provenance)

    @property
    def frame_count(self) -> int:
        return count_frames(self.spans)

    def compute_digest(self) -> str:
        """Compute a hash of the clips' names, ranges and tags."""
        tags = [[str(segment.tag), segment.start, segment.stop] for segment in self.segments]
        text = json.dumps([self.names, self.spans, *tags])
        return hashlib.sha256(text.encode()).hexdigest()[:DIGEST_LENGTH]

    def compute_checksum(self) -> str:
        """Compute a hash of everything that training reads: the clips, the rig and every frame."""
        digest = hashlib.sha256(self.compute_digest().encode())
        with wrap_read_errors(self.path, "data set"), h5py.File(self.path) as file:
            digest.update(file["rig"][()])  # as stored, so that a migration changes no checksum
            for table in (file[name] for name in ("root", "rotations", "contacts")):
                for start in range(0, len(table), CHUNK_FRAMES):
                    digest.update(table[start : start + CHUNK_FRAMES].tobytes())
        return digest.hexdigest()[:DIGEST_LENGTH]

    def compute_sampled_checksum(self) -> str:
        """Compute a hash of the clips and a sample of frames, as version 1 checkpoints store."""
        stride = 1 + self.frame_count // SAMPLED_FRAMES
        with wrap_read_errors(self.path, "data set"), h5py.File(self.path) as file:
            sample = b"".join(file[name][::stride].tobytes() for name in ("root", "rotations"))
        return self.compute_digest() + hashlib.sha256(sample).hexdigest()[:DIGEST_LENGTH]

    def select_spans(self, patterns: Sequence[str]) -> list[Span]:
        """Return the spans of the clips that match any glob pattern, or all if there is none."""
        selected = set() if patterns else set(self.names)
        examples = ", ".join(self.names[:: 1 + len(self.names) // 4])
        for pattern in patterns:
            matches = {name for name in self.names if name == pattern or fnmatchcase(name, pattern)}
            require(
                matches, f"{self.path}: no clip matches {pattern!r}; some of them are {examples}"
            )
            selected |= matches
        return [span for name, span in zip(self.names, self.spans, strict=True) if name in selected]

    def get_tagged_spans(self, patterns: Sequence[str] = ()) -> dict[Tag, list[Span]]:
        """Return the spans of each style and action, within the clips that match `patterns`."""
        clip_spans = self.select_spans(patterns)
        spans_by_tag: dict[Tag, list[Span]] = {}
        for segment in self.segments:
            if segment.name and any(start <= segment.start < stop for start, stop in clip_spans):
                spans_by_tag.setdefault(segment.tag, []).append((segment.start, segment.stop))
        return dict(sorted(spans_by_tag.items(), key=lambda item: str(item[0]).casefold()))

    def get_plain_spans(self, patterns: Sequence[str] = ()) -> list[Span]:
        """Return the spans of the plain style, or if it has none, those of the longest style."""
        if plain_spans := subtract_spans(self.select_spans(patterns), self._list_segment_spans()):
            return plain_spans
        tagged_spans = self.get_tagged_spans(patterns)
        styles = [spans for tag, spans in tagged_spans.items() if tag.kind == "style"]
        return max(styles, key=count_frames, default=[])

    def read_spans(self, spans: Iterable[Span]) -> Iterator[tuple[Motion, Array]]:
        """Yield the motion and the (T, legs) contact labels of each span."""
        with self._open_file() as (_, tables):
            for start, stop in spans:
                rotations = from_quaternions(tables["rotations"][start:stop])
                root = tables["root"][start:stop].astype(float)
                contacts = tables["contacts"][start:stop]
                yield Motion(self.rig.skeleton, rotations, root, FPS), contacts

    def clip(self, name: str) -> Clip:
        """Read the clip called `name`."""
        require(name in self.names, f"{self.path}: no clip {name!r}; `inspect` lists them")
        ((motion, contacts),) = self.read_spans([self.spans[self.names.index(name)]])
        return Clip(name, motion, contacts)


def split_spans(spans: Iterable[Span], max_frames: int | None = None) -> list[Span]:
    """Split `spans` into chunks, and subsample those evenly to about `max_frames` in total."""
    chunks: list[Span] = []
    for start, stop in spans:
        chunk_count = math.ceil((stop - start) / CHUNK_FRAMES)
        chunks += pairwise(np.linspace(start, stop, chunk_count + 1).astype(int).tolist())
    if max_frames is None:
        return chunks
    return chunks[:: max(1, math.ceil(count_frames(chunks) / max_frames))]


def count_frames(spans: Iterable[Span]) -> int:
    """Count the frames in all `spans`."""
    return sum(stop - start for start, stop in spans)


def subtract_spans(spans: list[Span], excluded: list[Span], gap: int = 0) -> list[Span]:
    """Remove the sorted `excluded` spans, and `gap` frames on both sides of each, from `spans`.

    Remainders of fewer than two frames are dropped.
    """
    remaining: list[Span] = []
    for start, stop in spans:
        edges = [start]
        for excluded_start, excluded_stop in excluded:
            if start <= excluded_start < stop:
                edges += [excluded_start - gap, excluded_stop + gap]
        edges.append(stop)
        remaining += zip(edges[::2], edges[1::2], strict=True)
    return [(start, stop) for start, stop in remaining if stop - start > 1]


def _is_stored_in_file(file: h5py.File, name: str) -> bool:
    """Check that `name` is a table whose data is in `file`, not behind a link or external."""
    if not isinstance(file.get(name, getlink=True), h5py.HardLink):
        return False
    item = file[name]
    return isinstance(item, h5py.Dataset) and not item.external and not item.is_virtual


def write_dataset(
    path: Path,
    rig: Rig,
    clips: Iterable[Clip],
    provenance: dict[str, Any],
    segments: Sequence[TaggedSegment] = (),
    *,
    overwrite: bool = False,
) -> None:
    """Write a data set, holding one clip in memory at a time.

    Consecutive clips of the same name are joined, as the chunks of one long clip. `provenance`
    and `segments` are stored last, so the iteration of `clips` may still add to them.
    """
    # HDF5 crashes if a write fails while it closes a table. With no chunk cache nothing is left
    # to write then, and through a Python file object the failure is an ordinary OSError.
    with (
        write_atomically(path, overwrite) as staged,
        staged.open("w+b") as stream,
        h5py.File(stream, "w", rdcc_nbytes=0) as file,
    ):
        file.attrs.update(DATA_SET.create_header(), fps=FPS)
        names, spans = _append_clips(_create_frame_tables(file, rig), clips)
        encoded_names = [name.encode(errors="replace") for name in names]
        file["clip_names"] = np.array(encoded_names, h5py.string_dtype())
        file["clip_ranges"] = np.array(spans, np.int64)
        file["rig"] = json.dumps(rig.to_json())
        file["provenance"] = json.dumps(provenance)
        file["tags"] = json.dumps([asdict(segment) for segment in segments])


def _create_frame_tables(file: h5py.File, rig: Rig) -> list[h5py.Dataset]:
    """Create the empty, resizable tables of rotations, root positions and contacts."""
    row_layouts = {
        "rotations": ((len(rig.skeleton), 4), "f4"),
        "root": ((3,), "f4"),
        "contacts": ((len(rig.legs),), "?"),
    }
    return [
        file.create_dataset(
            name, (0, *shape), dtype, maxshape=(None, *shape), chunks=(HDF5_CHUNK_FRAMES, *shape)
        )
        for name, (shape, dtype) in row_layouts.items()
    ]


def _append_clips(
    tables: list[h5py.Dataset], clips: Iterable[Clip]
) -> tuple[list[str], list[Span]]:
    """Append the frames of `clips` to `tables`. Return the name and span of each joined clip."""
    names: list[str] = []
    spans: list[Span] = []
    stop = 0
    for clip in clips:
        start = stop
        stop += len(clip.motion)
        arrays = (to_quaternions(clip.motion.rotations), clip.motion.root, clip.contacts)
        for table, values in zip(tables, arrays, strict=True):
            table.resize(stop, axis=0)
            table[start:] = values
        if names and clip.name == names[-1]:
            spans[-1] = (spans[-1][0], stop)
        else:
            names.append(clip.name)
            spans.append((start, stop))
    return names, spans
