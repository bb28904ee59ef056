"""The split of a data set into training and validation frames, and the sampler of its windows."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mocap.analysis.contacts import label_contacts
from mocap.analysis.coverage import Coverage
from mocap.analysis.t_poses import remove_t_poses
from mocap.dataset import Dataset, Span, count_frames, split_spans, subtract_spans
from mocap.errors import require
from mocap.geometry.rotations import Array
from mocap.motion import Motion
from motionvae.character.features import FeatureLayout
from motionvae.draws import Draws
from motionvae.trainer.context import TrainingContext
from motionvae.training.augmentation import fill_gaps
from motionvae.training.motion_categories import categorize_frames, compute_repeat_counts

POOL_FRAMES = 150_000  # in memory at once, before mirroring; a larger data set is sharded
REPRESENTATIVE_FRAMES = POOL_FRAMES // 3  # these are held as motions, which are larger than poses
VALIDATION_FRACTION = 0.06  # of the frames
MAX_VALIDATION_SPANS = 40
VALIDATION_SPAN_FRAMES = 62  # two frames to start from, and two seconds to predict
VALIDATION_GAP_FRAMES = 5  # unused on each side of such a span, as they nearly duplicate it
# The largest fraction of one category to hold out. The second applies if the first gives too few.
MAX_CATEGORY_FRACTIONS = (0.15, 0.4)
MAX_VALIDATION_WINDOWS = 512


class _ValidationCandidate(NamedTuple):
    span: Span
    categories: Array  # of the frames that training would lose: the span and its gaps


class _PosePool(NamedTuple):
    poses: Tensor  # (N, D): the clips, their mirrors, the augmented clips, and their mirrors
    starts: Tensor  # the indices at which a window may start
    weighted_starts: Tensor  # `starts`, each repeated by its oversampling factor


def read_poses(dataset: Dataset, layout: FeatureLayout, spans: list[Span]) -> list[Tensor]:
    """Read (T, D) unnormalised features for each span."""
    return [
        layout.extract_features(motion, contacts) for motion, contacts in dataset.read_spans(spans)
    ]


def read_representative_motions(dataset: Dataset, spans: list[Span]) -> list[Motion]:
    """Read `spans` without their T-poses, sampled evenly if they exceed REPRESENTATIVE_FRAMES."""
    motions = [
        motion for motion, _ in dataset.read_spans(split_spans(spans, REPRESENTATIVE_FRAMES))
    ]
    return remove_t_poses(dataset.rig, motions)


def split_train_validation(
    dataset: Dataset, layout: FeatureLayout, spans: list[Span]
) -> tuple[list[Span], list[Span]]:
    """Split `spans` into training and validation spans, with gaps between them.

    A span is held out only if most of each motion category in it remains for training, so that a
    small data set never loses its only sidestep to validation.
    """
    sampled_spans = split_spans(spans, POOL_FRAMES)
    span_categories = [
        categorize_frames(layout, poses.numpy())
        for poses in read_poses(dataset, layout, sampled_spans)
    ]
    candidates = []
    stride = VALIDATION_SPAN_FRAMES + 2 * VALIDATION_GAP_FRAMES
    for (offset, _), categories in zip(sampled_spans, span_categories, strict=True):
        for start in range(0, len(categories) - VALIDATION_SPAN_FRAMES + 1, stride):
            stop = start + VALIDATION_SPAN_FRAMES
            with_gaps = slice(max(0, start - VALIDATION_GAP_FRAMES), stop + VALIDATION_GAP_FRAMES)
            span = (offset + start, offset + stop)
            candidates.append(_ValidationCandidate(span, categories[with_gaps]))
    category_counts = np.bincount(np.concatenate(span_categories))
    validation_spans = _select_validation_spans(candidates, category_counts)
    return subtract_spans(spans, validation_spans, VALIDATION_GAP_FRAMES), validation_spans


def _select_validation_spans(
    candidates: list[_ValidationCandidate], category_counts: Array
) -> list[Span]:
    """Select candidates in a fixed random order. `category_counts` is each category's frames."""
    target_count = round(VALIDATION_FRACTION * category_counts.sum() / VALIDATION_SPAN_FRAMES)
    target_count = min(MAX_VALIDATION_SPANS, max(1, target_count))
    selected: set[Span] = set()
    removed_counts = np.zeros_like(category_counts)
    for max_fraction in MAX_CATEGORY_FRACTIONS:
        for index in np.random.default_rng(0).permutation(len(candidates)):
            span, categories = candidates[index]
            new_counts = removed_counts + np.bincount(categories, minlength=len(category_counts))
            is_within_limit = (new_counts <= max_fraction * category_counts).all()
            if len(selected) < target_count and span not in selected and is_within_limit:
                selected.add(span)
                removed_counts = new_counts
    return sorted(selected)


def find_window_starts(clip_lengths: Sequence[int], window_length: int) -> Tensor:
    """Return each index in the concatenated clips at which a window fits within one clip."""
    starts = [
        np.arange(stop - length, stop - window_length + 1)
        for stop, length in zip(np.cumsum(clip_lengths, dtype=int), clip_lengths, strict=True)
    ]
    return torch.from_numpy(np.concatenate([np.zeros(0, int), *starts]))


def _split_into_shards(spans: list[Span]) -> list[list[Span]]:
    """Deal `spans` in a fixed random order into shards of about POOL_FRAMES at most."""
    shard_count = min(len(spans), math.ceil(count_frames(spans) / POOL_FRAMES))
    shuffled = np.random.default_rng(0).permutation(spans).tolist()
    return [
        sorted((start, stop) for start, stop in shuffled[index::shard_count])
        for index in range(shard_count)
    ]


class WindowSampler:
    """A sampler of pose windows from the training spans and their mirror images.

    `poses` is the pool in memory. A data set that exceeds POOL_FRAMES is split into shards, and
    each epoch loads the next. Call `normalize` once before sampling.
    """

    def __init__(
        self,
        dataset: Dataset,
        layout: FeatureLayout,
        spans: list[Span],
        window_length: int,
        coverage: Coverage | None = None,
    ) -> None:
        """Split `spans` and load the pool. With `coverage`, add clips that fill its gaps."""
        self.dataset = dataset
        self.layout = layout
        self.window_length = window_length
        training_spans, self.validation_spans = split_train_validation(dataset, layout, spans)
        self.training_spans = [
            (start, stop)
            for start, stop in split_spans(training_spans)
            if stop - start >= window_length
        ]
        longest = max(stop - start for start, stop in spans)
        require(
            self.training_spans,
            f"{dataset.path}: the longest clip has {longest} frames, and a rollout needs "
            f"{window_length}",
        )
        self.frame_count = count_frames(self.training_spans)
        self.shards = _split_into_shards(self.training_spans)
        self._augmented_clips = self._create_augmented_clips(coverage) if coverage else []

        # The first pool, from which the features' scales are computed.
        self.representative_spans = split_spans(self.training_spans, POOL_FRAMES)
        self._loaded_spans = self.representative_spans
        self.poses, self.starts, self.weighted_starts = self._read_pool(
            self._loaded_spans, self._augmented_clips
        )
        self._centre = torch.zeros(())
        self._scale = torch.ones(())
        self.held_out = torch.zeros(0)

    @property
    def real_starts(self) -> Tensor:
        """The `starts` of the windows that are not augmented."""
        augmented_frames = 2 * sum(map(len, self._augmented_clips))  # with their mirror images
        return self.starts[self.starts < len(self.poses) - augmented_frames]

    def normalize(self, centre: Tensor, scale: Tensor) -> None:
        """Normalise this and every later pool by (D,) `centre` and `scale`, and load `held_out`."""
        self._centre = centre.cpu()
        self._scale = scale.cpu()
        self.poses.sub_(self._centre).div_(self._scale)
        if self.validation_spans:
            pool = self._read_pool(self.validation_spans)
            starts = pool.starts[:: 1 + len(pool.starts) // MAX_VALIDATION_WINDOWS]
            windows = pool.poses[starts[:, None] + torch.arange(self.window_length)]
            self.held_out = (windows - self._centre) / self._scale

    def refresh(self, context: TrainingContext) -> None:
        """Load the shard for `context.epoch`, and move it to the training device."""
        self._load_shard(context.epoch)
        self.poses = self.poses.to(context.device)
        self.weighted_starts = self.weighted_starts.to(context.device)

    def load_pool(self, spans: list[Span]) -> None:
        """Replace the pool with `spans`, unless the whole data set is already in memory."""
        if len(self.shards) > 1 and spans != self._loaded_spans:
            del self.poses  # so that two pools are never in memory together
            self._loaded_spans = spans
            self.poses, self.starts, self.weighted_starts = self._read_pool(
                spans, self._augmented_clips
            )
            self.poses.sub_(self._centre).div_(self._scale)

    def compute_feature_range(self, epochs: int) -> tuple[Tensor, Tensor]:
        """Return each feature's minimum and maximum, over the shards that `epochs` epochs load."""
        ranges = [self.poses.aminmax(dim=0)]
        for epoch in range(1, 1 + min(epochs, len(self.shards))):
            self._load_shard(epoch)
            ranges.append(self.poses.aminmax(dim=0))
        minima, maxima = map(torch.stack, zip(*ranges, strict=True))
        return minima.amin(0), maxima.amax(0)

    def sample(self, count: int, draws: Draws) -> Tensor:
        """Draw (count, window_length, D) windows from the pool."""
        starts = self.weighted_starts[draws.below(len(self.weighted_starts), count)]
        return self.poses[starts[:, None] + torch.arange(self.window_length, device=starts.device)]

    def _load_shard(self, epoch: int) -> None:
        self.load_pool(self.shards[epoch % len(self.shards)])

    def _create_augmented_clips(self, coverage: Coverage) -> list[Tensor]:
        rig = self.layout.rig
        motions = read_representative_motions(self.dataset, self.training_spans)
        return [
            self.layout.extract_features(motion, label_contacts(rig, motion))
            for motion in fill_gaps(rig, motions, coverage)
        ]

    def _read_pool(self, spans: list[Span], augmented_clips: Sequence[Tensor] = ()) -> _PosePool:
        real_clips = read_poses(self.dataset, self.layout, spans)
        categories = [categorize_frames(self.layout, clip.numpy()) for clip in real_clips]
        real_repeats = compute_repeat_counts(np.concatenate(categories))
        # Augmented frames fill gaps, so they count as the rarest category.
        augmented_repeats = np.full(2 * sum(map(len, augmented_clips)), real_repeats.max())
        repeats = torch.from_numpy(np.concatenate([real_repeats, real_repeats, augmented_repeats]))
        clips = [
            *real_clips,
            *map(self.layout.mirror, real_clips),
            *augmented_clips,
            *map(self.layout.mirror, augmented_clips),
        ]
        starts = find_window_starts([len(clip) for clip in clips], self.window_length)
        return _PosePool(torch.cat(clips), starts, starts.repeat_interleave(repeats[starts]))
