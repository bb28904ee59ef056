"""The settings that a fine-tuned character inherits from its base. This imports no torch."""

from dataclasses import replace
from pathlib import Path

from mocap.dataset import Dataset
from mocap.errors import format_parameter, require
from mocap.rigging.bone_matching import is_same_layout
from mocap.rigging.rig import Rig
from motionvae.character.io.directory import get_model_run
from motionvae.character.io.manifest import read_manifest
from motionvae.options import ARCHITECTURE_FIELDS, Recipe, RunOptions

LEARNING_RATE_FRACTION = 0.25  # of the base's; the full rate makes it forget the base's data
PHASES = (0, 1, 9)  # no teacher forcing, since the base is already stable on its own output


def fine_tuning_recipe(base: Recipe) -> Recipe:
    """Return the default recipe for fine-tuning a character that was trained with `base`."""
    first_rate = base.first_rate * LEARNING_RATE_FRACTION
    return replace(base, steps=None, passes=None, first_rate=first_rate, phases=PHASES)


def find_replaced_base(
    directory: Path, start_digest: str | None, options: RunOptions
) -> str | None:
    """Return the digest of the base decoder that a finished fine-tune in `directory` replaced.

    Repeating an in-place fine-tune with --resume passes its own result as the start. Returns None
    unless `start_digest` is that result's.
    """
    run_directory = get_model_run(directory)
    if run_directory.is_done(options) and read_manifest(directory)["decoder"] == start_digest:
        return run_directory.read_settings().get("base model")
    return None


def check_architecture(base: Recipe, recipe: Recipe) -> None:
    """Raise InputError if `recipe` describes other weights than `base` does."""
    parameter = format_parameter("start", flag="from")
    for name in ARCHITECTURE_FIELDS:
        expected = getattr(base, name)
        actual = getattr(recipe, name)
        require(
            actual == expected,
            f"{parameter} keeps the character's {name}: {expected}, not {actual}",
        )
    expected_count = len(base.future_weights)
    actual_count = len(recipe.future_weights)
    require(
        actual_count == expected_count,
        f"{parameter} keeps {expected_count} future frames, and "
        f"{format_parameter('future_weights')} has {actual_count}",
    )


def inherit_bone_frames(base_rig: Rig, dataset: Dataset) -> Rig:
    """Return the data set's rig with the base's bone frames, in which its weights are expressed."""
    require(
        base_rig.skeleton.names == dataset.rig.skeleton.names
        and is_same_layout(base_rig, dataset.rig),
        f"{dataset.path}: is on another rig than the character; import it with "
        f"{format_parameter('rig')} and a file of the character's own mocap",
    )
    require(
        base_rig.body == dataset.rig.body,
        f"{dataset.path}: its proportions differ too much from the character's",
    )
    return replace(dataset.rig, bone_frames=base_rig.bone_frames)
