"""The first pass of an import, which samples every take, and the cache for reading them again."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from mocap.errors import InputError
from mocap.formats import read_motion, read_takes
from mocap.geometry.rotations import Array
from mocap.importing.sources import SourceFile
from mocap.io.archives import get_suffix
from mocap.motion import Motion, Skin
from mocap.worker_pool import WorkerPool

MAX_SAMPLE_FRAMES = 512  # per take
MIN_SAMPLE_FRAMES = 4  # per take, even if that exceeds MAX_SAMPLED_POSES
MAX_SAMPLED_POSES = 200_000  # frames times joints, over all takes of one hierarchy: 14 MB
MAX_CACHE_BYTES = 128 << 20  # of parsed files that are kept for the second pass
MAX_WORKER_FILE_BYTES = 32 << 20  # a larger file is parsed in the main process
MAX_WORKER_POSES = 1_000_000  # frames times joints, 72 MB; a longer take is converted there too


@dataclass(eq=False)
class Take:
    """The metadata of one animation in a source file, with a sample of its frames."""

    source_file: SourceFile
    key: str  # its name inside the file; "" for a file's only take
    frame_count: int
    fps: float  # as stated in the file
    sample: Motion  # frames from throughout the take, in the file's axes and unit
    digest: bytes  # of its motion; a sort key that is independent of file names and order

    @property
    def name(self) -> str:
        """Return the name of its clips."""
        clip_name = self.source_file.clip_name
        return f"{clip_name}:{self.key}" if self.key else clip_name

    @property
    def label(self) -> str:
        """Return the path and key that identify it in error messages."""
        file = self.source_file.file
        return f"{file}:{self.key}" if self.key else str(file)


class TakeReader:
    """Reads takes, caching the last file and up to `MAX_CACHE_BYTES` of the slow formats."""

    def __init__(self) -> None:
        self._cache: dict[SourceFile, dict[str, Motion]] = {}
        self._last_file: dict[SourceFile, dict[str, Motion]] = {}  # at most one entry
        self._remaining_bytes = MAX_CACHE_BYTES

    def read_file(
        self, source_file: SourceFile, load_motions: Callable[[], dict[str, Motion]] | None = None
    ) -> dict[str, Motion]:
        """Return a file's motions by key. On a cache miss, `load_motions` replaces parsing it."""
        if motions := self._cache.get(source_file) or self._last_file.get(source_file):
            return motions
        self._last_file.clear()  # before parsing, so that two long files are never in memory
        motions = load_motions() if load_motions else _parse_file(source_file)
        self._last_file[source_file] = motions
        byte_count = sum(motion.rotations.nbytes for motion in motions.values())
        is_slow_to_parse = get_suffix(source_file.file) != ".bvh"
        if is_slow_to_parse and byte_count <= self._remaining_bytes:
            self._cache[source_file] = motions
            self._remaining_bytes -= byte_count
        return motions

    def read_motion(self, take: Take) -> Motion:
        """Return all frames of `take`."""
        return self.read_file(take.source_file)[take.key]

    def get_picklable_loader(self, take: Take) -> Callable[[], Motion] | None:
        """Return a function that loads `take` in a worker, or None if that would be expensive."""
        pose_count = take.frame_count * len(take.sample.skeleton)
        if pose_count > MAX_WORKER_POSES or not _can_parse_in_worker(take.source_file):
            return None
        if motions := self._cache.get(take.source_file):
            return partial(replace, motions[take.key])  # returns a shallow copy
        if take.key:  # the worker would parse the whole file for each of its takes
            return None
        return partial(read_motion, str(take.source_file.file))


def scan_takes(
    source_files: Iterable[SourceFile], reader: TakeReader, pool: WorkerPool
) -> tuple[list[Take], list[str]]:
    """Return every take in `source_files`, and an error message for each unreadable file."""
    takes = []
    errors = []
    takes_by_hierarchy: dict[object, list[Take]] = defaultdict(list)
    skins_by_digest: dict[bytes, Skin] = {}
    for source_file, load_motions in pool.map_jobs(_parse_file, source_files, _can_parse_in_worker):
        try:
            file_takes = [
                _create_take(source_file, key, motion)
                for key, motion in reader.read_file(source_file, load_motions).items()
            ]
        except InputError as error:
            errors.append(str(error))
            continue
        for take in file_takes:
            take.sample = _deduplicate_skin(take.sample, skins_by_digest)
            skeleton = take.sample.skeleton
            _append_and_downsample(takes_by_hierarchy[skeleton.names, skeleton.parents], take)
        takes += file_takes
    return takes, errors


def _parse_file(source_file: SourceFile) -> dict[str, Motion]:
    return read_takes(source_file.file)


def _can_parse_in_worker(source_file: SourceFile) -> bool:
    """Return whether the file is small and on disk. An open archive cannot be pickled."""
    file = source_file.file
    if not (isinstance(file, Path) and file.is_file()):
        return False
    return file.stat().st_size <= MAX_WORKER_FILE_BYTES


def _create_take(source_file: SourceFile, key: str, motion: Motion) -> Take:
    sample = motion.sample(MAX_SAMPLE_FRAMES)
    digest = _hash_arrays(sample.rotations, sample.root, sample.skeleton.offsets)
    return Take(source_file, key, len(motion), motion.fps, sample, digest)


def _hash_arrays(*arrays: Array) -> bytes:
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).digest()


def _deduplicate_skin(sample: Motion, skins_by_digest: dict[bytes, Skin]) -> Motion:
    """Share one copy of equal skins, since a clip library often repeats a mesh in every file."""
    if sample.binding is None or (skin := sample.binding.skin) is None:
        return sample
    digest = _hash_arrays(skin.joints, skin.points, skin.has_weights)
    shared_skin = skins_by_digest.setdefault(digest, skin)
    return replace(sample, binding=replace(sample.binding, skin=shared_skin))


def _append_and_downsample(takes: list[Take], new_take: Take) -> None:
    """Append `new_take`, and halve the samples until they fit in `MAX_SAMPLED_POSES`.

    The frames that remain depend on the number of takes, but not on their order.
    """
    joint_count = len(new_take.sample.skeleton)
    previous_limit = _compute_sample_limit(len(takes), joint_count)
    takes.append(new_take)
    limit = _compute_sample_limit(len(takes), joint_count)
    affected_takes = takes if limit < previous_limit else [new_take]
    for take in affected_takes:
        while len(take.sample) > limit:
            take.sample = take.sample[np.arange(1, len(take.sample), 2)]


def _compute_sample_limit(take_count: int, joint_count: int) -> int:
    """Return the number of frames that each take's sample may have."""
    limit = MAX_SAMPLE_FRAMES
    while limit > MIN_SAMPLE_FRAMES and limit * take_count * joint_count > MAX_SAMPLED_POSES:
        limit //= 2
    return limit
