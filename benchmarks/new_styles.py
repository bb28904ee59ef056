"""`learn` on styles that the starting point never saw: fine-tuning against meta-learning."""

from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from benchmarks.common import MOCAP_DIRECTORY, Row, print_table, time_call
from envs.core.rollouts import Evaluator
from envs.evaluation.style_trials import (
    QUERY_STRIDE,
    RANDOM_WALK_COUNT,
    RANDOM_WALK_FRAMES,
    StyleClassifier,
    collect_windows,
)
from envs.policies.agents import make_agent
from envs.tasks.joystick import Joystick
from envs.training.learning import DEFAULT_LEARN_STEPS
from envs.training.style_meta import META_RECIPES, meta_train
from envs.training.styles import create_style, train_style, with_trainable_style
from mocap.analysis.gait import compute_window_distances
from mocap.geometry.vectors import compute_safe_norm
from mocap.importing import import_motion
from mocap.motion import FPS, Motion
from mocap.tags import Tag
from motionvae import Character, RunOptions
from motionvae.character.styles import Style
from motionvae.geometry import yaw_to_vector
from motionvae.trainer.context import TrainingContext

CMU_DIRECTORY = MOCAP_DIRECTORY / "cmu_more"
SEEN_STYLES = ["chicken", "drunk", "normal", "sneak", "zombie"]  # besides the six of 100STYLE
UNSEEN_STYLES = ["cat", "dinosaur", "gangly", "graceful", "hurt_leg", "mummy", "old", "strong"]
STEP_COUNTS = (DEFAULT_LEARN_STEPS, 15)
MAX_TRAINING_FRAMES = 20 * FPS  # of each unseen style
MAX_TRAINING_FRACTION = 2 / 3  # of each unseen style; the rest is held out


class StyleSplit(NamedTuple):
    """The mocap of one unseen style."""

    training: list[Motion]
    held_out: list[Motion]


class StyleScore(NamedTuple):
    """The metrics of one learnt style under random commands."""

    recall: float  # percent of windows that are classified as the style
    recall_with_path: float
    window_distance: float  # cm
    velocity_error: float  # m/s


def read_style(character: Character, directory: Path, scratch_directory: Path) -> list[Motion]:
    """Import the clips in `directory` onto the rig of `character`, as one style."""
    tag = Tag("style", directory.name)
    dataset = import_motion(
        [directory], scratch_directory / "style.h5", overwrite=True, onto=character.rig, tag=tag
    )
    return [motion for motion, _ in dataset.read_spans(dataset.get_tagged_spans()[tag])]


def split_motions(motions: list[Motion]) -> StyleSplit:
    """Split each motion into a start to train on, if that lasts a second, and the rest."""
    fraction = min(MAX_TRAINING_FRACTION, MAX_TRAINING_FRAMES / sum(map(len, motions)))
    cuts = [(motion, round(fraction * len(motion))) for motion in motions]
    return StyleSplit(
        training=[motion[:frame] for motion, frame in cuts if frame >= FPS],
        held_out=[motion[frame:] for motion, frame in cuts],
    )


def score_style(character: Character, style: Style, classifier: StyleClassifier) -> StyleScore:
    """Run `character` in `style` under random commands, and score its motion."""
    styled = with_trainable_style(character, style)
    rollout = Evaluator(styled, make_agent).collect_rollout(
        Joystick(styled), RANDOM_WALK_COUNT, RANDOM_WALK_FRAMES
    )
    heading, speed, _ = rollout.goal["command"].unbind(1)
    velocity_errors = rollout.body.ground_velocity - yaw_to_vector(heading) * speed[:, None]
    windows = collect_windows(character.rig, rollout.motions, QUERY_STRIDE)
    distances = compute_window_distances(windows, classifier.windows[style.name])
    return StyleScore(
        recall=classifier.compute_recall(style.name, rollout.motions) or 0,
        recall_with_path=classifier.compute_recall(style.name, rollout.motions, True) or 0,
        window_distance=float(distances.mean()),
        velocity_error=float(compute_safe_norm(velocity_errors).mean()),
    )


def read_seen_styles(character: Character, scratch_directory: Path) -> dict[str, list[Motion]]:
    """Return the mocap of each style that meta-training uses, by its name."""
    directories = sorted((MOCAP_DIRECTORY / "100style_more").iterdir())
    directories += [CMU_DIRECTORY / name for name in SEEN_STYLES]
    return {
        directory.name: read_style(character, directory, scratch_directory)
        for directory in directories
    }


def measure_methods(scratch_directory: Path) -> Iterator[Row]:
    """Yield a row for each step count and each initialisation, averaged over the unseen styles."""
    character = Character.load()
    context = TrainingContext(RunOptions(quiet=True))
    seen = read_seen_styles(character, scratch_directory)
    unseen = {
        name: split_motions(read_style(character, CMU_DIRECTORY / name, scratch_directory))
        for name in UNSEEN_STYLES
    }
    classifier = StyleClassifier(
        character.rig,
        {
            **{name: seen[name] for name in SEEN_STYLES},
            **{name: split.held_out for name, split in unseen.items()},
        },
    )

    meta_tasks = [create_style(character, name, motions) for name, motions in seen.items()]
    # By method: the seconds of meta-training, and the style whose weights training starts from.
    initialisations: dict[str, tuple[float | None, Style | None]] = {"fine-tuning": (None, None)}
    for method in META_RECIPES:
        initialisations[method] = time_call(meta_train, meta_tasks, method, context)
    test_tasks = [create_style(character, name, split.training) for name, split in unseen.items()]

    for steps in STEP_COUNTS:
        for method, (meta_seconds, initial_style) in initialisations.items():
            results = []
            for untrained_style, database in test_tasks:
                style = deepcopy(untrained_style)
                if initial_style:
                    style.copy_weights_from(initial_style)
                seconds, _ = time_call(train_style, style, database, steps, context)
                results.append([seconds, *score_style(character, style, classifier)])
            durations, recalls, *other_metrics = np.transpose(results)
            summary = [durations.mean(), recalls.mean(), recalls.min(), *np.mean(other_metrics, 1)]
            yield [method, meta_seconds, steps, *summary]


def main(scratch_directory: Path) -> None:
    """Print the table of methods."""
    torch.set_num_threads(1)
    header = ["Start", "Meta-training, s", "Steps", "Seconds", "Recognised, %", "Least, %"]
    header += ["With its path, %", "Window distance, cm", "Velocity error, m/s"]
    print_table(header, measure_methods(scratch_directory))
