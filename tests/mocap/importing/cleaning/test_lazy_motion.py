import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from mocap.importing.cleaning import lazy_motion
from mocap.importing.cleaning.lazy_motion import LazyMotion
from mocap.importing.cleaning.pipeline import clean_take


@pytest.mark.parametrize("fps", [24, 30, 47.3, 59.94, 100, 120])
def test_chunked_import_equals_whole_import(import_takes, locomotion, monkeypatch, fps):
    in_place = replace(locomotion, root=locomotion.root * [0, 1, 0]).resample(fps)
    whole = import_takes({"a": in_place}).clip("a")
    monkeypatch.setattr(lazy_motion, "MAX_CHUNK_POSES", 1)
    dataset = import_takes({"a": in_place})
    assert dataset.names == ["a"]
    chunked = dataset.clip("a")
    assert np.abs(chunked.motion.positions - whole.motion.positions).max() < 2e-3
    assert (chunked.contacts == whole.contacts).all()


def test_transform_that_restarts_in_each_chunk_leaves_no_seam(locomotion, monkeypatch):
    monkeypatch.setattr(lazy_motion, "MAX_CHUNK_POSES", 1)

    def offset_later_chunks(chunk, frames):
        return replace(chunk, root=chunk.root + (0.03 if frames.start else 0))

    chunks = (
        LazyMotion.from_motion(locomotion)
        .map_chunks(offset_later_chunks)
        .iterate_crossfaded_chunks()
    )
    offsets = np.concatenate([chunk.root[interior] for chunk, interior in chunks]) - locomotion.root
    np.testing.assert_allclose(offsets[[0, -1], 0], [0, 0.03], atol=1e-6)
    assert np.abs(np.diff(offsets, axis=0)).max() < 0.0011


def test_cleaning_keeps_no_copy_of_long_take(rig, locomotion, monkeypatch):
    monkeypatch.setattr(lazy_motion, "MAX_CHUNK_POSES", 10_000)
    round_trip = np.r_[np.arange(len(locomotion)), np.arange(len(locomotion))[::-1]]
    take = locomotion[np.tile(round_trip, 20)]
    tracemalloc.start()
    clips, _ = clean_take(rig, LazyMotion.from_motion(take))
    (clip,) = clips.values()
    frame_count = sum(len(chunk) for chunk, _ in clip.iterate_chunks())
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    matrix_bytes = len(take) * len(take.skeleton) * 9 * 8
    assert frame_count == len(take)
    assert peak_bytes < 0.75 * matrix_bytes
