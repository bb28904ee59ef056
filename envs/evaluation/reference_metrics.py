"""The metrics that compare a character with the clips of a data set."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from mocap.analysis import gait, motion_metrics
from mocap.analysis.gait import Gait
from mocap.analysis.motion_metrics import (
    MIN_WALKING_SPEED,
    Metrics,
    Trajectory,
    compute_root_relative_poses,
)
from mocap.dataset import Dataset, Span, split_spans, subtract_spans
from mocap.geometry.rotations import Array
from mocap.motion import FPS, Motion
from mocap.rigging.rig import Rig
from motionvae.character.character import Character
from motionvae.character.state import State
from motionvae.draws import Draws
from motionvae.training.windows import VALIDATION_GAP_FRAMES

from .locomotion_trials import LocomotionBenchmark

# These four bound the work on a large data set. Neighbouring frames are alike, so little is lost.
MAX_REFERENCE_FRAMES = 60_000
POSE_QUERY_STRIDE = 15  # frames between the generated poses that are looked up
QUERY_STRIDE = 10  # frames between the mocap poses, or generated windows, that are looked up
MAX_FOLD_COUNT = 60  # approximate; clips that are left out in turn

SINGLE_CLIP_FOLD_COUNT = 5  # equal parts that replace the clips where there is only one
WINDOW_PERCENTILE = 95

MAX_STEADY_HEADING_RANGE = 0.7  # radians; it allows for the swing of the hips in each step
MIN_STEADY_SPEED_FRACTION = 0.6  # of a steady clip's highest speed

PREDICTION_CLIP_COUNT = 8
PREDICTION_SAMPLE_COUNT = 50  # rollouts from each clip
DIVERSITY_FRAMES = 150  # of each rollout, for APD
ACCURACY_FRAMES = 60  # of each rollout, for ADE and FDE
CONTEXT_FRAMES = 2  # of the clip, from which a rollout starts: a pose and its velocity


class ReferenceMocap:
    """The clips that a character was trained on, or every plain clip of any other data set."""

    def __init__(self, character: Character, dataset: Dataset) -> None:
        self.character = character
        self.rig = character.rig
        self.dataset = dataset
        metadata = character.metadata
        is_training_data = dataset.compute_digest() == metadata["data"]
        self.held_out_spans: list[Span] = []
        if is_training_data:
            self.held_out_spans = [(start, stop) for start, stop in metadata["held_out"]]
        spans = dataset.get_plain_spans(metadata["clips"] if is_training_data else ())
        spans = subtract_spans(spans, self.held_out_spans, VALIDATION_GAP_FRAMES)
        self.spans = split_spans(spans, MAX_REFERENCE_FRAMES)
        self.prediction_spans = (
            self.held_out_spans if is_training_data else _select_prediction_spans(self.spans)
        )
        self.motions = [motion for motion, _ in dataset.read_spans(self.spans)]
        # (frames, 2, body joints, 3): each pose as recorded, and mirrored.
        self.poses = np.concatenate(
            [_compute_pose_pairs(self.rig, motion) for motion in self.motions]
        )

    @cached_property
    def windows(self) -> Array:
        """Every half-second window of the clips and of their mirror images."""
        motions = [*self.motions, *map(self.rig.mirror_motion, self.motions)]
        return np.concatenate([gait.extract_windows(self.rig, motion) for motion in motions])

    def compute_pose_distance(self, motions: Sequence[Motion]) -> float:
        """Return the distance in cm from the poses of `motions` to the nearest reference poses."""
        queries = [
            compute_root_relative_poses(self.rig, motion)[::POSE_QUERY_STRIDE] for motion in motions
        ]
        return motion_metrics.compute_pose_distance(
            np.concatenate(queries), _flatten_pose_pairs(self.poses)
        )

    def compute_leave_one_out_pose_distance(self) -> float:
        """Return the mocap's own pose distance: each clip, and its mirror, is left out in turn."""
        frame_folds = self._assign_folds()
        folds = np.unique(frame_folds)
        folds = folds[:: 1 + len(folds) // MAX_FOLD_COUNT]
        distances = []
        for fold in folds:
            queries = self.poses[frame_folds == fold][::QUERY_STRIDE, 0]
            candidates = _flatten_pose_pairs(self.poses[frame_folds != fold])
            distances.append(motion_metrics.compute_pose_distance(queries, candidates))
        return float(np.average(distances, weights=np.bincount(frame_folds)[folds]))

    def compute_window_metrics(
        self, benchmark: LocomotionBenchmark, random_motions: Sequence[Motion]
    ) -> tuple[Metrics, Metrics]:
        """Return the character's window distances, and those of the held-out mocap.

        "window_distance" is in steady travel at the velocities of the held-out clips.
        "random_window_distance" is of `random_motions`, whose random commands mostly ask for
        motion that a small data set lacks.
        """
        held_out = [motion for motion, _ in self.dataset.read_spans(self.held_out_spans)]
        steady_held_out = [
            motion for motion in held_out if len(Gait.from_motions(self.rig, [motion]).speed) >= FPS
        ]
        steady_generated = benchmark.generate_matching_motions(steady_held_out)
        generated: Metrics = {
            "window_distance": self.compute_window_distance(steady_generated, QUERY_STRIDE),
            "random_window_distance": self.compute_window_distance(random_motions, QUERY_STRIDE),
        }
        mocap: Metrics = {
            "window_distance": self.compute_window_distance(steady_held_out),
            "random_window_distance": self.compute_window_distance(held_out),
        }
        return generated, mocap

    def compute_window_distance(self, motions: Sequence[Motion], stride: int = 1) -> float | None:
        """Return the WINDOW_PERCENTILE of the distance in cm to the nearest reference window.

        The windows of `motions` are taken `stride` frames apart.
        """
        if not motions or not len(self.windows):
            return None
        queries = np.concatenate(
            [gait.extract_windows(self.rig, motion, stride) for motion in motions]
        )
        distances = gait.compute_window_distances(queries, self.windows)
        return float(np.percentile(distances, WINDOW_PERCENTILE))

    def compute_gait_asymmetry(self) -> float | None:
        """Return the gait asymmetry of the clips that go straight at a steady speed."""
        trajectories = (Trajectory.from_motion(self.rig, motion) for motion in self.motions)
        return motion_metrics.compute_gait_asymmetry(list(filter(_is_steady, trajectories)))

    def compute_prediction_metrics(self, seed: int) -> Metrics:
        """Return APD, ADE and FDE, or nothing if no clip is both unseen and long enough."""
        clips = self.dataset.read_spans(self.prediction_spans[:PREDICTION_CLIP_COUNT])
        rows = [_evaluate_predictions(self.character, motion, seed) for motion, _ in clips]
        if not rows:
            return {}
        return dict(zip(("apd", "ade", "fde"), np.mean(rows, axis=0).tolist(), strict=True))

    def _assign_folds(self) -> Array:
        """Return the fold of each row of `poses`: its clip, or its part of the only clip."""
        clip_starts = [start for start, _ in self.dataset.spans]
        clip_indices = np.searchsorted(clip_starts, [start for start, _ in self.spans], "right")
        if len(set(clip_indices)) == 1:
            return np.arange(len(self.poses)) * SINGLE_CLIP_FOLD_COUNT // len(self.poses)
        return np.repeat(clip_indices, [len(motion) for motion in self.motions])


def _select_prediction_spans(spans: Sequence[Span]) -> list[Span]:
    """Return the first frames of each of `spans` that is long enough to score a prediction."""
    length = CONTEXT_FRAMES + ACCURACY_FRAMES
    return [(start, start + length) for start, stop in spans if stop - start >= length]


def _compute_pose_pairs(rig: Rig, motion: Motion) -> Array:
    poses = compute_root_relative_poses(rig, motion)
    mirrored_poses = compute_root_relative_poses(rig, rig.mirror_motion(motion))
    return np.stack([poses, mirrored_poses], 1)


def _flatten_pose_pairs(pairs: Array) -> Array:
    return pairs.reshape(-1, *pairs.shape[2:])


def _is_steady(trajectory: Trajectory) -> bool:
    """Return whether all of `trajectory` is straight travel at about one speed."""
    speed = trajectory.speed
    min_speed = max(MIN_WALKING_SPEED, MIN_STEADY_SPEED_FRACTION * speed.max())
    return speed.min() > min_speed and np.ptp(trajectory.heading) < MAX_STEADY_HEADING_RANGE


def _evaluate_predictions(character: Character, clip: Motion, seed: int) -> tuple[float, ...]:
    """Return APD, ADE and FDE of rollouts of the prior from the first frames of `clip`."""
    draws = Draws(seed, device=character.device)
    state = State.join([character.start_from(clip, CONTEXT_FRAMES - 1)] * PREDICTION_SAMPLE_COUNT)
    states = []
    for _ in range(DIVERSITY_FRAMES):
        actions = character.model.sample_actions(PREDICTION_SAMPLE_COUNT, draws)
        state = character.step(state, actions)
        states.append(state)
    poses = compute_root_relative_poses(character.rig, character.to_motion(State.join(states)))
    poses = poses.reshape(DIVERSITY_FRAMES, PREDICTION_SAMPLE_COUNT, -1, 3).swapaxes(0, 1)
    clip_poses = compute_root_relative_poses(character.rig, clip)
    ground_truth = clip_poses[CONTEXT_FRAMES : CONTEXT_FRAMES + ACCURACY_FRAMES]
    diversity = motion_metrics.compute_diversity(poses)
    return diversity, *motion_metrics.compute_prediction_errors(poses, ground_truth)
