"""The evaluation jobs for a character's styles and actions."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from mocap.analysis.motion_metrics import Metrics
from mocap.dataset import Dataset
from mocap.motion import Motion
from mocap.tags import Tag
from motionvae.character.actions import Action
from motionvae.character.styles import Style

from ..core.rollouts import Evaluator
from .action_trials import ActionTrials
from .animations import SCENE_FRAMES, AnimationScene, find_nearest_steady_clip
from .style_trials import StyleReference, StyleTrials

ACTION_TRIAL_COUNT = 48
THOROUGH_ACTION_TRIAL_COUNT = 200


class SkillResult(NamedTuple):
    """One style's or action's metrics, those of its mocap, and its scenes for the report."""

    generated: Metrics
    reference: Metrics
    scenes: list[AnimationScene]


def create_skill_jobs(
    evaluator: Evaluator, dataset: Dataset | None, plain_motions: Sequence[Motion]
) -> dict[str, Callable[[], SkillResult]]:
    """Return a job for each style and action, by its section name.

    `plain_motions` are the clips of the plain style in `dataset`.
    """
    character = evaluator.character
    reference = None
    if dataset and character.styles:
        reference = StyleReference(character, dataset, plain_motions)
    jobs: dict[str, Callable[[], SkillResult]] = {}
    for style in character.skills.styles:
        jobs[str(Tag("style", style.name))] = partial(_evaluate_style, evaluator, style, reference)
    for action in character.skills.actions:
        takes = _read_action_takes(dataset, action)
        jobs[str(Tag("action", action.name))] = partial(_evaluate_action, evaluator, action, takes)
    return jobs


def _read_action_takes(dataset: Dataset | None, action: Action) -> list[Motion]:
    """Return the takes of `action`, or none unless it was learnt from `dataset`."""
    if dataset is None or dataset.compute_digest() != action.metadata["data"]:
        return []
    spans = dataset.get_tagged_spans()[Tag("action", action.name)]
    return [motion for motion, _ in dataset.read_spans(spans)]


def _evaluate_style(
    evaluator: Evaluator, style: Style, reference: StyleReference | None
) -> SkillResult:
    trials = StyleTrials(evaluator, style)
    cruising_speed = style.coverage.cruising_speed
    clips = reference.training_motions.get(style.name, []) if reference else []
    clip, clip_speed = find_nearest_steady_clip(evaluator.character.rig, clips, cruising_speed)
    scene = AnimationScene(
        title=f"{Tag('style', style.name)}, {cruising_speed:.1f} m/s",
        character=trials.benchmark.get_steady_motion(cruising_speed)[:SCENE_FRAMES],
        mocap=clip,
        mocap_title=f"Mocap, {clip_speed:.1f} m/s",
    )
    return SkillResult(*trials.compute_metrics(reference), [scene])


def _evaluate_action(evaluator: Evaluator, action: Action, takes: Sequence[Motion]) -> SkillResult:
    trial_count = evaluator.choose_sample_size(
        ACTION_TRIAL_COUNT, thorough=THOROUGH_ACTION_TRIAL_COUNT
    )
    trials = ActionTrials(evaluator.character, action, trial_count, evaluator.seed)
    tag = Tag("action", action.name)
    scenes = [
        AnimationScene(f"{tag}, take {index + 1}", motion, takes[index] if takes else None)
        for index, motion in sorted(trials.select_examples().items())
    ]
    return SkillResult(*trials.compute_metrics(), scenes)
