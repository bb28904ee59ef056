from pathlib import Path

import pytest

from mocap.io.source_snapshot import SourceSnapshot
from motionvae.runtime import session_cache
from motionvae.runtime.session_cache import load_or_trace


@pytest.fixture(autouse=True)
def graph_directory(monkeypatch, tmp_path):
    """The directory of an empty cache."""
    monkeypatch.setenv("MOTIONVAE_CACHE", str(tmp_path))
    return tmp_path / "graphs"


def test_entry_serves_only_its_own_key():
    assert load_or_trace("a", lambda: b"first graph") == b"first graph"
    assert load_or_trace("a", lambda: b"second graph") == b"first graph"
    assert load_or_trace("b", lambda: b"third graph") == b"third graph"


def test_eviction_limits_entries_and_keeps_foreign_files(monkeypatch, graph_directory):
    monkeypatch.setattr(session_cache, "MAX_DISK_ENTRIES", 2)
    load_or_trace("a", lambda: b"graph")
    foreign_file = graph_directory / "mine.onnx"
    foreign_file.touch()
    load_or_trace("b", lambda: b"graph")
    load_or_trace("c", lambda: b"graph")
    assert len(list(graph_directory.iterdir())) == 3
    assert foreign_file.exists()


def test_unusable_cache_directory_falls_back_to_tracing(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("MOTIONVAE_CACHE", str(tmp_path / "file"))
    assert load_or_trace("key", lambda: b"graph") == b"graph"


@pytest.mark.parametrize(
    "damage",
    [lambda entry: entry[:-3], lambda entry: b"", lambda entry: entry[:-1] + b"!"],
    ids=["truncated", "empty", "changed byte"],
)
def test_damaged_entry_is_traced_again_and_replaced(graph_directory, damage):
    load_or_trace("key", lambda: b"first graph")
    (path,) = graph_directory.glob("*.onnx")
    path.write_bytes(damage(path.read_bytes()))
    assert load_or_trace("key", lambda: b"second graph") == b"second graph"
    assert load_or_trace("key", lambda: b"third graph") == b"second graph"


@pytest.mark.parametrize("upgrade", [Path.unlink, lambda path: path.write_text("VERSION = 22")])
@pytest.mark.parametrize("during_trace", [False, True])
def test_graph_is_not_cached_after_source_changes(monkeypatch, tmp_path, upgrade, during_trace):
    source = tmp_path / "package/__init__.py"
    source.parent.mkdir()
    source.write_text("VERSION = 1")
    monkeypatch.setattr("motionvae.SOURCE_SNAPSHOT", SourceSnapshot(str(source)))

    def trace():
        if during_trace:
            upgrade(source)
        return b"old graph"

    if not during_trace:
        upgrade(source)
    assert load_or_trace("key", trace) == b"old graph"
    assert not any(tmp_path.glob("graphs/*"))
