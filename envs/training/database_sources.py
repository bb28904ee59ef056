"""The sources of a controller's reference motion.

A character stores no mocap. So where its data set is unavailable, it generates reference motion:
with a joystick controller that was trained on the mocap, or failing that from its prior.
"""

from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Literal

import torch
from torch import Tensor

from mocap.dataset import Dataset, subtract_spans
from mocap.errors import InputError, require
from mocap.motion import FPS, Motion
from motionvae.character.character import Character
from motionvae.character.state import State
from motionvae.draws import Draws
from motionvae.imitation.motion_database import MotionDatabase
from motionvae.training.augmentation import fill_gaps
from motionvae.training.windows import VALIDATION_GAP_FRAMES, read_representative_motions

from ..core.world import World
from ..policies.agents import make_agent
from ..tasks import make_task
from ..tasks.joystick import Joystick

type DatabaseSource = Dataset | Literal["joystick controller", "prior"]

JOYSTICK_CLIP_COUNT = 32  # six minutes in all, with over a hundred changes of command
JOYSTICK_CLIP_FRAMES = 12 * FPS
# The prior soon drifts from the data, so it is followed briefly from many start poses.
PRIOR_CLIP_COUNT = 192
PRIOR_CLIP_FRAMES = 2 * FPS
PRIOR_TEMPERATURE = 0.5  # factor on its actions


def choose_source(character: Character, directory: Path, data: str | Path | None) -> DatabaseSource:
    """Return the best available source of reference motion for the character in `directory`.

    In order: the data set `data`, the character's data set beside `directory`, its joystick
    controller, and its prior.
    """
    if data is not None:
        return _open_training_dataset(character, data)
    if data_file := character.metadata.get("data_file"):
        adjacent_path = directory.resolve().parent / Path(data_file).name
        with suppress(InputError):
            return _open_training_dataset(character, adjacent_path)
    # Only an extended controller was trained to imitate the mocap.
    if character.joystick.is_trained and character.controllers["joystick"].extended:
        return "joystick controller"
    return "prior"


def get_source_name(source: DatabaseSource) -> str:
    """Return the name under which a controller's metadata records `source`."""
    return source if isinstance(source, str) else "mocap"


@torch.no_grad()
def create_database(character: Character, source: DatabaseSource) -> MotionDatabase:
    """Read or generate the reference motion from `source`."""
    if isinstance(source, Dataset):
        motions = _read_training_motions(character, source)
        return _build_database(character, motions, augment=character.recipe.fill_gaps)
    if source == "prior":
        return _build_database(character, _sample_prior_motions(character), augment=True)
    task = Joystick.for_training(character)
    clips = generate_joystick_clips(task, JOYSTICK_CLIP_COUNT, JOYSTICK_CLIP_FRAMES)
    return MotionDatabase(character, clips)


def generate_joystick_clips(task: Joystick, clip_count: int, frame_count: int) -> list[Tensor]:
    """Run the joystick controller, and return (frame_count, D) normalised poses for each clip."""
    world = World(task, clip_count, Draws(0, device=task.character.device))
    clips = _split_by_character(islice(world.iterate_frames(make_agent(task)), frame_count))
    return [clip.history[:, : task.character.layout.size] for clip in clips]


def _open_training_dataset(character: Character, path: str | Path) -> Dataset:
    dataset = Dataset(path)
    require(
        dataset.compute_digest() == character.metadata["data"],
        f"{path}: has other clips than the character was trained on",
    )
    return dataset


def _read_training_motions(character: Character, dataset: Dataset) -> list[Motion]:
    """Read what the decoder was trained on; its validation spans stay held out."""
    dataset.rig = character.rig  # a fine-tuned character keeps its base's bone frames
    spans = dataset.get_plain_spans(character.metadata["clips"])
    validation_spans = [(start, stop) for start, stop in character.metadata["held_out"]]
    training_spans = subtract_spans(spans, validation_spans, VALIDATION_GAP_FRAMES)
    return read_representative_motions(dataset, training_spans)


def _sample_prior_motions(character: Character) -> list[Motion]:
    draws = Draws(0, device=character.device)
    world = World(make_task("random", character), PRIOR_CLIP_COUNT, draws)
    frames = world.iterate_frames(
        lambda _: PRIOR_TEMPERATURE * character.model.sample_actions(PRIOR_CLIP_COUNT, draws)
    )
    clips = _split_by_character(islice(frames, PRIOR_CLIP_FRAMES))
    return [character.to_motion(clip) for clip in clips]


def _build_database(character: Character, motions: list[Motion], augment: bool) -> MotionDatabase:
    augmented_motions = fill_gaps(character.rig, motions, character.coverage) if augment else []
    return MotionDatabase(
        character,
        [character.extract_normalized_features(motion) for motion in motions],
        [character.extract_normalized_features(motion) for motion in augmented_motions],
    )


def _split_by_character(frames: Iterable[State]) -> list[State]:
    """Transpose T states of B characters into B states of T frames."""
    batches = list(frames)
    batch_size = len(batches[0].heading)
    states = State.join(batches)
    return [states.select_rows(slice(index, None, batch_size)) for index in range(batch_size)]
