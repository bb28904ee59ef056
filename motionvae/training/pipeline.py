"""Training a character from a data set."""

import math
import warnings
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np

from mocap.analysis.coverage import Coverage, compute_velocity_table
from mocap.analysis.gait_statistics import GaitStatistics
from mocap.analysis.motion_metrics import Trajectory, compute_foot_metrics
from mocap.credits import get_credits, merge_credits
from mocap.dataset import Dataset, Span, count_frames
from mocap.errors import format_parameter, format_run_option, require
from motionvae.character.character import Character
from motionvae.character.io.directory import (
    check_character_directory,
    get_model_run,
    warn_if_mocap_present,
)
from motionvae.character.io.manifest import read_manifest
from motionvae.character.metadata import CharacterMetadata
from motionvae.options import (
    MAX_DEFAULT_WIDTH,
    MIN_DEFAULT_WIDTH,
    WIDTH_FIELDS,
    FootOptions,
    Recipe,
    RunOptions,
)
from motionvae.trainer.checkpoints import mark_finished
from motionvae.trainer.context import TrainingContext
from motionvae.trainer.logs import LogRow
from motionvae.trainer.loop import Schedule, fit
from motionvae.training.fine_tuning import (
    check_architecture,
    find_replaced_base,
    fine_tuning_recipe,
    inherit_bone_frames,
)
from motionvae.training.scheduled_sampling import ScheduledSampling
from motionvae.training.start_poses import create_start_poses
from motionvae.training.windows import WindowSampler, read_representative_motions

DATA_SCALING_EXPONENT = 0.25  # the default steps and width grow with this power of the frame count
MIN_DEFAULT_STEPS = 700
MAX_DEFAULT_STEPS = 12_000
REFERENCE_FRAMES = 7000  # four minutes of motion
REFERENCE_STEPS = 800  # tuned on REFERENCE_FRAMES
MIN_WIDTH_FRAMES = 27_000  # 15 minutes, which a model of MIN_DEFAULT_WIDTH can hold
WIDTH_MULTIPLE = 32  # units
SPEED_HISTOGRAM_BINS = 24  # in the report
BOUND_MARGIN = 0.1  # fraction of each feature's range by which a pose may exceed the data's
COLLAPSED_KL = 0.5  # nats per frame, below which the posterior has collapsed


@dataclass(frozen=True)
class _TrainingPlan:
    """The inputs of `train`, with defaults and inherited settings resolved."""

    dataset: Dataset
    clips: Sequence[str]  # patterns of clip names
    spans: list[Span]  # of the plain frames in those clips
    recipe: Recipe
    foot_options: FootOptions  # its `clearance` may still be None
    base: Character | None  # the character to fine-tune
    base_digest: str | None  # of the decoder that the run began from
    resumed_settings: dict[str, Any]  # from the checkpoint; its defaults may be an older release's


def compute_default_steps(frame_count: int) -> int:
    """Return the default step count: 800 for four minutes of motion, growing as its fourth root."""
    steps = REFERENCE_STEPS * (frame_count / REFERENCE_FRAMES) ** DATA_SCALING_EXPONENT
    return int(min(MAX_DEFAULT_STEPS, max(MIN_DEFAULT_STEPS, steps)))


def compute_default_width(frame_count: int) -> int:
    """Return the default layer width: 128 for up to 15 minutes of motion, and 192 for an hour."""
    width = MIN_DEFAULT_WIDTH * (frame_count / MIN_WIDTH_FRAMES) ** DATA_SCALING_EXPONENT
    rounded_width = WIDTH_MULTIPLE * round(width / WIDTH_MULTIPLE)
    return min(MAX_DEFAULT_WIDTH, max(MIN_DEFAULT_WIDTH, rounded_width))


def train(
    data: str | Path,
    output: str | Path,
    recipe: Recipe | None = None,
    options: RunOptions | None = None,
    *,
    clips: Sequence[str] = (),
    start: Character | str | Path | None = None,
    feet: FootOptions | None = None,
    remade: Collection[Path] = (),
) -> Character:
    """Train a character on the data set `data`, save it in the directory `output` and return it.

    `clips` are patterns of the clip names to train on; the default is all. `start` is a character
    to fine-tune, or its directory: `recipe` then defaults to `fine_tuning_recipe`'s, and `feet` to
    that character's. `remade` is passed to `Character.save`.
    """
    context = TrainingContext(options or RunOptions())
    options = context.options
    directory = Path(output)
    dataset = Dataset(data)
    spans = dataset.get_plain_spans(clips)
    require(spans, f"{data}: has only actions, and a character needs clips of walking too")
    check_character_directory(directory)
    run_directory = get_model_run(directory)
    run_directory.check(options)

    plan = _TrainingPlan(
        dataset,
        clips,
        spans,
        recipe or Recipe(),
        feet or FootOptions(),
        base=None,
        base_digest=None,
        resumed_settings=run_directory.read_settings() if options.resume else {},
    )
    if start is not None:
        base = Character.load(start) if isinstance(start, str | Path) else start
        plan = _plan_fine_tuning(plan, base, recipe, feet, directory, options)
    plan = _resolve_widths(plan)
    is_done = run_directory.is_done(options)

    with context.lock_output(directory, partial(run_directory.check, options)):
        coverage, statistics = _analyse_data(plan)
        feet = _resolve_clearance(plan, statistics, directory if is_done else None)
        character = Character(dataset.rig, plan.recipe, coverage, feet)
        sampler = _create_sampler(plan, character)
        _fit_normalization(character, sampler, plan.base)
        log = _fit_model(plan, character, sampler, context, run_directory.path)
        if is_done:
            return _load_finished_character(directory, feet)
        _warn_of_collapse(log)

        character.cpu().requires_grad_(False).eval()
        character.starts = create_start_poses(character, sampler)
        run_metadata = _describe_run(plan, sampler, options.seed, log)
        character.metadata = cast(CharacterMetadata, statistics | run_metadata)
        if context.rank == 0:
            character.save(directory, overwrite=True, remade=remade)
            mark_finished(run_directory.checkpoint_path)
            warn_if_mocap_present(directory, in_use=dataset.path)
    return character


def _plan_fine_tuning(
    plan: _TrainingPlan,
    base: Character,
    requested_recipe: Recipe | None,
    requested_feet: FootOptions | None,
    directory: Path,
    options: RunOptions,
) -> _TrainingPlan:
    """Inherit from `base` whatever was not requested, and give the data set its bone frames."""
    start_digest = base.compute_fingerprint()["decoder"]
    replaced_digest = find_replaced_base(directory, start_digest, options)
    # If `base` is this run's own result, its recipe is already the fine-tuning one.
    recipe = requested_recipe or (
        base.recipe if replaced_digest else fine_tuning_recipe(base.recipe)
    )
    recipe = recipe.with_default_widths(asdict(base.recipe))
    check_architecture(base.recipe, recipe)
    plan.dataset.rig = inherit_bone_frames(base.rig, plan.dataset)
    return replace(
        plan,
        recipe=recipe,
        foot_options=requested_feet or base.foot_lock.options,
        base=base,
        base_digest=replaced_digest or start_digest,
    )


def _resolve_widths(plan: _TrainingPlan) -> _TrainingPlan:
    """Take each unset layer width from the resumed run, or else from the amount of data."""
    defaults = dict.fromkeys(WIDTH_FIELDS, compute_default_width(count_frames(plan.spans)))
    return replace(plan, recipe=plan.recipe.with_default_widths(defaults | plan.resumed_settings))


def _analyse_data(plan: _TrainingPlan) -> tuple[Coverage, dict[str, Any]]:
    """Return the clips' coverage, and the statistics that a report shows without the clips."""
    rig = plan.dataset.rig
    motions = read_representative_motions(plan.dataset, plan.spans)
    velocity_table = compute_velocity_table(rig, motions)
    coverage = Coverage.from_velocity_table(velocity_table)
    for description in coverage.describe_gaps():
        warnings.warn(description, stacklevel=3)
    frame_counts, bin_edges = np.histogram(velocity_table[:, 0], SPEED_HISTOGRAM_BINS)
    trajectories = [Trajectory.from_motion(rig, motion) for motion in motions]
    return coverage, {
        "source": compute_foot_metrics(trajectories),
        "gait": asdict(GaitStatistics.from_motions(rig, motions)),
        "speeds": [bin_edges.tolist(), (frame_counts / frame_counts.sum()).tolist()],
    }


def _resolve_clearance(
    plan: _TrainingPlan, statistics: dict[str, Any], finished_directory: Path | None
) -> FootOptions:
    """Take an unset toe clearance from the finished character, the resumed run or the data."""
    if plan.foot_options.clearance is not None:
        return plan.foot_options
    defaults = statistics["gait"] | plan.resumed_settings
    if finished_directory is not None:
        defaults |= read_manifest(finished_directory)["feet"]
    return replace(plan.foot_options, clearance=defaults["clearance"])


def _create_sampler(plan: _TrainingPlan, character: Character) -> WindowSampler:
    recipe = plan.recipe
    window_length = recipe.condition_frames + recipe.rollout + len(recipe.future_weights) - 1
    coverage = character.coverage if recipe.fill_gaps else None
    return WindowSampler(plan.dataset, character.layout, plan.spans, window_length, coverage)


def _fit_normalization(
    character: Character, sampler: WindowSampler, base: Character | None
) -> None:
    """Set the features' scales and bounds, and normalise the sampler's poses.

    Fine-tuning copies the weights and the scales of `base`, and widens its bounds.
    """
    if base is None:
        scaling = character.recipe.scaling
        character.centre, character.scale = character.layout.compute_scales(sampler.poses, scaling)
    else:
        character.starts = base.starts.clone()
        character.load_state_dict(base.state_dict())
    sampler.normalize(character.centre, character.scale)
    minimum, maximum = sampler.compute_feature_range(character.recipe.epochs)
    margin = BOUND_MARGIN * (maximum - minimum)
    lower_bound = minimum - margin
    upper_bound = maximum + margin
    if base is not None:
        lower_bound = lower_bound.minimum(character.lowest)
        upper_bound = upper_bound.maximum(character.highest)
    character.lowest = lower_bound
    character.highest = upper_bound


def _fit_model(
    plan: _TrainingPlan,
    character: Character,
    sampler: WindowSampler,
    context: TrainingContext,
    checkpoint_directory: Path,
) -> list[LogRow]:
    """Train the character's VAE by scheduled sampling, and return the log."""
    loss_weights = character.layout.compute_loss_weights(plan.recipe.emphasis)
    module = ScheduledSampling(character.model, plan.recipe, sampler, loss_weights)
    settings = {
        **asdict(plan.recipe),
        **asdict(character.foot_lock.options),
        "data": plan.dataset.compute_sampled_checksum(),
        "motion": plan.dataset.compute_checksum(),
        "clips": list(plan.clips),
        "base model": plan.base_digest,
    }
    schedule = _create_schedule(plan, sampler.frame_count)
    return fit(module, schedule, context, checkpoint_directory, settings)


def _create_schedule(plan: _TrainingPlan, frame_count: int) -> Schedule:
    recipe = plan.recipe
    if recipe.steps:
        steps = recipe.steps
    elif recipe.passes:
        frames_with_mirrors = 2 * frame_count
        steps = recipe.passes * math.ceil(frames_with_mirrors / recipe.batch)
    else:
        steps = plan.resumed_settings.get("steps") or compute_default_steps(frame_count)
    return Schedule(steps, recipe.epochs, recipe.last_rate / recipe.first_rate)


def _describe_run(
    plan: _TrainingPlan, sampler: WindowSampler, seed: int, log: list[LogRow]
) -> dict[str, Any]:
    """Return the credits and the provenance that the character stores as metadata."""
    base_credits = get_credits(plan.base.metadata) if plan.base is not None else []
    return {
        **merge_credits(base_credits, plan.dataset.credits),
        "frames": sampler.frame_count,
        "data": plan.dataset.compute_digest(),
        "data_file": plan.dataset.path.name,
        "clips": list(plan.clips),
        "held_out": sampler.validation_spans,
        "seed": seed,
        "log": log,
    }


def _load_finished_character(directory: Path, foot_options: FootOptions) -> Character:
    """Load the stored character, and compare its foot options, which early checkpoints lack."""
    character = Character.load(directory)
    require(
        character.foot_lock.options == foot_options,
        f"{directory}: is finished, with other foot settings; {format_run_option('overwrite')} "
        "starts again",
    )
    return character


def _warn_of_collapse(log: list[LogRow]) -> None:
    final_kl = log[-1]["kl"]
    if final_kl < COLLAPSED_KL:
        warnings.warn(
            f"posterior collapse: the latent carries {final_kl:.2f} nats a frame, so no "
            f"controller can steer this character. Lower {format_parameter('kl_weight')}, or use "
            f"{format_parameter('kl_rate')} 7",
            stacklevel=3,
        )
