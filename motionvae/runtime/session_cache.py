"""The one cache of traced graphs: sessions in memory, and graphs in the user's cache directory.

Tracing takes seconds and reading does not. An entry on disk is a checksum of its key and its graph,
followed by the graph.
"""

import hashlib
from collections.abc import Callable, Hashable
from contextlib import suppress
from pathlib import Path

import torch
from onnxruntime import InferenceSession

import mocap
import motionvae
from mocap.io.downloads import get_cache_directory
from mocap.io.files import write_bytes
from motionvae.runtime.tracing import create_session

MAX_DISK_ENTRIES = 24  # graphs of about 4 MB; the least recently used is evicted
_CHECKSUM_SIZE = hashlib.sha256().digest_size


class SessionCache:
    """ONNX Runtime sessions of one traced object, by the variant of its graph."""

    def __init__(self, content_key: str | None = None) -> None:
        """Cache on disk too if given `content_key`, which identifies all data in the graphs."""
        self._content_key = content_key
        self._sessions: dict[Hashable, InferenceSession] = {}

    def __contains__(self, variant: Hashable) -> bool:
        return variant in self._sessions

    def get_session(self, variant: Hashable, trace: Callable[[], bytes]) -> InferenceSession:
        """Return the session of `variant`, calling `trace` only if no cache holds its graph."""
        if variant not in self._sessions:
            if self._content_key is None:
                graph = trace()
            else:
                graph = load_or_trace(f"{self._content_key} {variant}", trace)
            self._sessions[variant] = create_session(graph)
        return self._sessions[variant]

    def __getstate__(self) -> dict[str, object]:
        """Omit the sessions, which cannot be pickled."""
        return vars(self) | {"_sessions": {}}


def load_or_trace(key: str, trace: Callable[[], bytes]) -> bytes:
    """Return the graph that `key` identifies. A cache that cannot be used only costs time."""
    path = _get_entry_path(key)
    graph = _read_entry(path) if path else None
    if graph is None:
        graph = trace()
        if path and path == _get_entry_path(key):  # tracing imports modules, perhaps newer ones
            _write_entry(path, graph)
    return graph


def _get_entry_path(key: str) -> Path | None:
    """Return the entry's path, or None if the source on disk is not the code that is running."""
    hasher = hashlib.sha256(f"{torch.__version__} {key}".encode())
    for snapshot in (mocap.SOURCE_SNAPSHOT, motionvae.SOURCE_SNAPSHOT):
        try:
            digest = snapshot.get_digest()
        except OSError:  # an upgrade has deleted a file
            return None
        if digest is None:
            return None
        hasher.update(digest)
    return get_cache_directory("graphs") / f"{hasher.hexdigest()}.onnx"


def _compute_checksum(path: Path, graph: bytes) -> bytes:
    return hashlib.sha256(path.stem.encode() + graph).digest()


def _read_entry(path: Path) -> bytes | None:
    """Return the graph at `path`, or None if it is missing or damaged."""
    try:
        entry = path.read_bytes()
    except OSError:
        return None
    with suppress(OSError):
        path.touch()  # marks it as recently used
    graph = entry[_CHECKSUM_SIZE:]
    return graph if entry[:_CHECKSUM_SIZE] == _compute_checksum(path, graph) else None


def _write_entry(path: Path, graph: bytes) -> None:
    with suppress(OSError):
        write_bytes(path, _compute_checksum(path, graph) + graph)
        _evict_entries(path)


def _evict_entries(newest: Path) -> None:
    """Delete the least recently used entries beside `newest`, and no file with another name."""
    entries = newest.parent.glob("[0-9a-f]" * len(newest.stem) + newest.suffix)
    for entry in sorted(entries, key=lambda path: path.stat().st_mtime)[:-MAX_DISK_ENTRIES]:
        entry.unlink()
