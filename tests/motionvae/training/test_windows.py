from itertools import product

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mocap.dataset import count_frames
from motionvae import RunOptions
from motionvae.character.features import FeatureLayout
from motionvae.trainer.context import TrainingContext
from motionvae.training import motion_categories, windows
from motionvae.training.windows import (
    VALIDATION_GAP_FRAMES,
    WindowSampler,
    find_window_starts,
    read_poses,
    split_train_validation,
)

WINDOW_LENGTH = 9


@given(st.lists(st.integers(1, 30), min_size=1, max_size=8), st.integers(2, 12))
def test_window_starts_are_all_that_stay_within_one_clip(clip_lengths, window_length):
    clip_indices = torch.arange(len(clip_lengths)).repeat_interleave(torch.tensor(clip_lengths))
    expected = [
        start
        for start in range(len(clip_indices) - window_length + 1)
        if clip_indices[start] == clip_indices[start + window_length - 1]
    ]
    assert find_window_starts(clip_lengths, window_length).tolist() == expected


@pytest.fixture(scope="module")
def layout(dataset):
    return FeatureLayout(dataset.rig, "limbs")


@pytest.fixture(scope="module")
def single_take_split(dataset, layout):
    return split_train_validation(dataset, layout, [(0, dataset.frame_count)])


def test_single_take_gets_small_validation_split(dataset, single_take_split):
    training_spans, validation_spans = single_take_split
    assert validation_spans
    assert count_frames(training_spans) > 0.85 * dataset.frame_count


def test_training_and_validation_spans_have_gap(single_take_split):
    for (start, stop), (validation_start, validation_stop) in product(*single_take_split):
        assert max(validation_start - stop, start - validation_stop) >= VALIDATION_GAP_FRAMES


@pytest.fixture
def sharded_sampler(dataset, layout, monkeypatch):
    monkeypatch.setattr(windows, "POOL_FRAMES", 400)
    sampler = WindowSampler(dataset, layout, dataset.spans, WINDOW_LENGTH)
    sampler.normalize(torch.zeros(()), torch.ones(()))
    return sampler


def test_epochs_load_all_data_through_bounded_pool(dataset, layout, sharded_sampler):
    context = TrainingContext(RunOptions(quiet=True))
    pool_sizes = []
    for epoch in range(1, len(sharded_sampler.shards) + 1):
        context.reseed(epoch)
        sharded_sampler.refresh(context)
        pool_sizes.append(len(sharded_sampler.poses))
    clips = read_poses(dataset, layout, sharded_sampler.training_spans)
    assert max(pool_sizes) < 1.5 * dataset.frame_count
    assert sum(pool_sizes) == 2 * sum(map(len, clips))


def test_feature_range_covers_every_shard(dataset, layout, sharded_sampler):
    poses = torch.cat(read_poses(dataset, layout, sharded_sampler.training_spans))
    assert (poses > sharded_sampler.poses.amax(0)).any()  # the first pool alone does not
    minimum, maximum = sharded_sampler.compute_feature_range(epochs=40)
    assert (poses >= minimum).all()
    assert (poses <= maximum).all()


def test_small_dataset_is_sampled_uniformly(dataset, layout):
    sampler = WindowSampler(dataset, layout, dataset.spans, WINDOW_LENGTH)
    assert torch.equal(sampler.weighted_starts, sampler.starts)


def test_large_dataset_oversamples_rare_categories(dataset, layout, monkeypatch):
    expected_starts = WindowSampler(dataset, layout, dataset.spans, WINDOW_LENGTH).starts
    monkeypatch.setattr(motion_categories, "SATURATION_FRAMES", 5)
    sampler = WindowSampler(dataset, layout, dataset.spans, WINDOW_LENGTH)
    starts, repeat_counts = sampler.weighted_starts.unique(return_counts=True)
    assert torch.equal(starts, expected_starts)
    assert repeat_counts.min() == 1
    assert repeat_counts.max() > 2
