"""Training the skills that a data set tags. A skill is a style or an action."""

from dataclasses import asdict

from mocap.analysis.gait_statistics import GaitStatistics
from mocap.credits import merge_credits
from mocap.dataset import Dataset, Span, count_frames, split_spans, subtract_spans
from mocap.errors import format_parameter, require
from mocap.motion import FPS, Motion
from mocap.tags import Tag
from motionvae.character.actions import Action
from motionvae.character.character import Character
from motionvae.character.metadata import SkillMetadata
from motionvae.character.styles import Style
from motionvae.options import MetaAlgorithm, StyleRecipe
from motionvae.trainer.context import TrainingContext
from motionvae.training.action_fitting import check_take_lengths, fit_action
from motionvae.training.windows import VALIDATION_GAP_FRAMES, VALIDATION_SPAN_FRAMES

from .style_meta import meta_train
from .styles import create_style, train_style

MIN_STYLE_FRAMES = 2 * FPS  # a stride or two
MIN_STYLE_SPAN_FRAMES = FPS  # of a style's longest span
MAX_STYLE_FRAMES = 300 * FPS  # a longer style is sampled evenly
MIN_FRAMES_FOR_VALIDATION = 24 * FPS  # a shorter style has none held out
VALIDATION_INTERVAL = 6  # one span in this many is held out, for evaluation


def check_tagged_spans(tagged_spans: dict[Tag, list[Span]], recipe: StyleRecipe) -> None:
    """Raise InputError, before any training, if a tag's spans could not be learnt."""
    style_count = sum(tag.kind == "style" for tag in tagged_spans)
    require(
        not recipe.meta or style_count > 1,
        f"{format_parameter('meta')} needs two or more styles, and there are {style_count}",
    )
    for tag, spans in tagged_spans.items():
        lengths = [stop - start for start, stop in spans]
        if tag.kind == "action":
            check_take_lengths(tag.name, lengths)
        else:
            _check_style_lengths(tag.name, lengths)


def _check_style_lengths(name: str, frame_counts: list[int]) -> None:
    require(
        sum(frame_counts) >= MIN_STYLE_FRAMES,
        f"the style {name} has {sum(frame_counts) / FPS:.1f} s of motion, and needs "
        f"{MIN_STYLE_FRAMES // FPS} s; 10 to 20 s are better",
    )
    require(
        max(frame_counts) >= MIN_STYLE_SPAN_FRAMES,
        f"the style {name} has at most {max(frame_counts) / FPS:.1f} s of continuous motion, and "
        f"needs {MIN_STYLE_SPAN_FRAMES // FPS} s; 10 to 20 s are better",
    )


def select_validation_spans(spans: list[Span]) -> list[Span]:
    """Return the parts of a style's `spans` that are held out from training."""
    if count_frames(spans) < MIN_FRAMES_FOR_VALIDATION:
        return []
    candidates = [
        (frame, frame + VALIDATION_SPAN_FRAMES)
        for start, stop in spans
        for frame in range(start, stop - VALIDATION_SPAN_FRAMES, VALIDATION_SPAN_FRAMES)
    ]
    return candidates[VALIDATION_INTERVAL // 2 :: VALIDATION_INTERVAL]


def read_training_motions(dataset: Dataset, spans: list[Span]) -> list[Motion]:
    """Read a style's `spans` without its validation spans, up to MAX_STYLE_FRAMES."""
    training_spans = subtract_spans(spans, select_validation_spans(spans), VALIDATION_GAP_FRAMES)
    clips = dataset.read_spans(split_spans(training_spans, MAX_STYLE_FRAMES))
    return [motion for motion, _ in clips if len(motion) > VALIDATION_GAP_FRAMES]


def train_skill(
    character: Character,
    dataset: Dataset,
    tag: Tag,
    steps: int,
    context: TrainingContext,
    initial_style: Style | None = None,
) -> Style | Action:
    """Train the style or action `tag` on its spans of `dataset`.

    A style trains for `steps`, from the weights of `initial_style` or else the joystick's.
    """
    spans = dataset.get_tagged_spans()[tag]
    skill: Style | Action
    if tag.kind == "action":
        takes = [motion for motion, _ in dataset.read_spans(spans)]
        skill = fit_action(character, tag.name, takes, context)
    else:
        motions = read_training_motions(dataset, spans)
        skill, database = create_style(character, tag.name, motions)
        if initial_style is not None and initial_style.sizes == skill.sizes:
            skill.copy_weights_from(initial_style)
        train_style(skill, database, steps, context)
        gait = GaitStatistics.from_motions(character.rig, motions)
        skill.metadata |= {"gait": asdict(gait), "steps": steps}
    _record_provenance(skill.metadata, character, dataset, context)
    skill.metadata["frames"] = count_frames(spans)
    return skill


def train_initial_style(
    character: Character, dataset: Dataset, algorithm: MetaAlgorithm, context: TrainingContext
) -> Style:
    """Meta-train, across the data set's styles, the weights that a new style starts from."""
    untrained_styles = [
        create_style(character, tag.name, read_training_motions(dataset, spans))
        for tag, spans in dataset.get_tagged_spans().items()
        if tag.kind == "style"
    ]
    initial_style = meta_train(untrained_styles, algorithm, context)
    _record_provenance(initial_style.metadata, character, dataset, context)
    return initial_style


def _record_provenance(
    metadata: SkillMetadata, character: Character, dataset: Dataset, context: TrainingContext
) -> None:
    merged_credits = merge_credits(dataset.credits)
    metadata["character"] = character.compute_fingerprint()
    metadata["data"] = dataset.compute_digest()
    metadata["credit"] = merged_credits["credit"]
    metadata["credits"] = merged_credits["credits"]
    metadata["seed"] = context.options.seed
