"""Motion that is computed in chunks, so that memory does not grow with a take's length."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from mocap.geometry.rotations import Array, from_axes
from mocap.motion import FPS, Motion, get_resampling_stride

MAX_CHUNK_POSES = 200_000  # frames times joints: 14 MB of matrices, which a step copies a few times
FILTER_MARGIN_FRAMES = 30  # at 30 Hz; beyond it, a chunk's edge does not affect the low-pass filter
ALIGNMENT_SEARCH_FRAMES = 300  # output frames, of which one is within 1 ms of a source frame
CROSSFADE_FRAMES = 30  # between consecutive chunks
MIN_CHUNK_FRAMES = 4 * FILTER_MARGIN_FRAMES  # so that margins are never most of the work


@dataclass(frozen=True, eq=False)
class LazyMotion:
    """A motion whose frames are computed when they are read."""

    frame_count: int
    poses_per_frame: int  # joint poses that are computed for each frame that is read
    fps: float
    read_frames: Callable[[int, int], Motion]  # from a start index to an exclusive stop index

    @staticmethod
    def from_motion(motion: Motion) -> LazyMotion:
        """Wrap a motion that is already in memory."""

        def read_frames(start: int, stop: int) -> Motion:
            # A full read returns `motion` itself, to reuse its cached world transforms.
            return motion if stop - start == len(motion) else motion[start:stop]

        return LazyMotion(len(motion), len(motion.skeleton), motion.fps, read_frames)

    def __len__(self) -> int:
        return self.frame_count

    def slice_frames(self, frames: slice) -> LazyMotion:
        """Return a view of the contiguous range `frames`."""
        offset, end, _ = frames.indices(self.frame_count)

        def read_frames(start: int, stop: int) -> Motion:
            return self.read_frames(offset + start, offset + stop)

        return replace(self, frame_count=end - offset, read_frames=read_frames)

    def map_chunks(self, transform: Callable[[Motion, slice], Motion]) -> LazyMotion:
        """Apply `transform`, which receives each chunk that is read and its frame range."""

        def read_frames(start: int, stop: int) -> Motion:
            return transform(self.read_frames(start, stop), slice(start, stop))

        return replace(self, read_frames=read_frames).cache_if_short()

    def iterate_chunks(self, margin: int = 0) -> Iterator[tuple[Motion, slice]]:
        """Yield each chunk with up to `margin` extra frames on each side.

        The slice that accompanies a chunk selects its frames without the margins.
        """
        chunk_count = math.ceil(self.frame_count / self._max_chunk_frames)
        for index in range(chunk_count):
            start = self.frame_count * index // chunk_count
            stop = self.frame_count * (index + 1) // chunk_count
            padded_start = max(0, start - margin)
            padded_stop = min(self.frame_count, stop + margin)
            interior = slice(start - padded_start, stop - padded_start)
            yield self.read_frames(padded_start, padded_stop), interior

    def iterate_crossfaded_chunks(self) -> Iterator[tuple[Motion, slice]]:
        """Yield chunks as `iterate_chunks` does, each crossfaded from the previous one.

        A stateful transform, such as retargeting, restarts in each chunk and would leave seams.
        """
        previous_tail = None
        for chunk, interior in self.iterate_chunks(CROSSFADE_FRAMES):
            yield (chunk if previous_tail is None else _crossfade(previous_tail, chunk)), interior
            previous_tail = chunk[-2 * CROSSFADE_FRAMES :]

    def compute_per_frame(
        self, function: Callable[[Motion], tuple[Array, ...]], margin: int = 0
    ) -> list[Array]:
        """Apply `function` to each chunk, and concatenate each of the (T, ...) arrays it returns.

        A row may depend on frames up to `margin` away.
        """
        chunk_results = [
            [values[interior] for values in function(chunk)]
            for chunk, interior in self.iterate_chunks(margin)
        ]
        return [np.concatenate(arrays) for arrays in zip(*chunk_results, strict=True)]

    def resample(self) -> LazyMotion:
        """Return the motion at 30 Hz."""
        stride = get_resampling_stride(self.fps, FPS)
        if stride == 1:
            return replace(self, fps=FPS).map_chunks(lambda chunk, _: chunk.resample(FPS))
        margin = FILTER_MARGIN_FRAMES * int(np.ceil(1 / stride))

        def read_frames(start: int, stop: int) -> Motion:
            aligned_start = _find_aligned_frame(start - margin, stride)
            source_stop = min(self.frame_count, int((stop + margin) * stride))
            chunk = self.read_frames(round(aligned_start * stride), source_stop).resample(FPS)
            indices = np.arange(start - aligned_start, stop - aligned_start)
            return chunk[indices.clip(max=len(chunk) - 1)]

        frame_count = int((self.frame_count - 1 + 1e-6) / stride) + 1
        poses_per_frame = int(self.poses_per_frame * max(1, stride))
        return LazyMotion(frame_count, poses_per_frame, FPS, read_frames).cache_if_short()

    def cache_if_short(self) -> LazyMotion:
        """Compute and keep all frames if they fit in one chunk. Otherwise return `self`."""
        if self.frame_count > self._max_chunk_frames:
            return self
        return LazyMotion.from_motion(self.read_frames(0, self.frame_count))

    @property
    def _max_chunk_frames(self) -> int:
        return max(MIN_CHUNK_FRAMES, MAX_CHUNK_POSES // self.poses_per_frame)


def _find_aligned_frame(latest_frame: int, stride: float) -> int:
    """Return an output frame, up to `latest_frame`, that nearly coincides with a source frame.

    A chunk must start on both. `stride` is the number of source frames per output frame.
    """
    candidates = np.arange(latest_frame - ALIGNMENT_SEARCH_FRAMES, latest_frame + 1).clip(0)
    misalignments = np.abs(candidates * stride - np.round(candidates * stride))
    return int(candidates[misalignments.argmin()])


def _crossfade(tail: Motion, chunk: Motion) -> Motion:
    """Blend from `tail` to `chunk` during the second half of their overlap, which is `tail`."""
    weights = np.linspace(-1, 1, len(tail)).clip(min=0)
    head = chunk[: len(tail)]
    matrices = tail.rotations + weights[:, None, None, None] * (head.rotations - tail.rotations)
    root = tail.root + weights[:, None] * (head.root - tail.root)
    blended = replace(head, rotations=from_axes(matrices[..., 0], matrices[..., 1]), root=root)
    return Motion.join([blended, chunk[len(tail) :]])
