"""The models and the ablations, each on ACCAD with one seed and the same number of steps."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import torch

from benchmarks.common import MOCAP_DIRECTORY, Row, print_table
from envs import train_controller
from envs.evaluation.evaluate import create_evaluator
from envs.tasks.joystick import Joystick
from mocap.importing import import_motion
from motionvae import Character, Recipe, RunOptions, train
from motionvae.options import ControllerRecipe, FootOptions

BASE_RECIPE = Recipe(steps=1000)
CONTROLLER_RECIPE = ControllerRecipe(steps=500)
QUIET = RunOptions(quiet=True)
VARIANTS = {
    "Mixture of experts (default)": (BASE_RECIPE, FootOptions()),
    "Plain conditional VAE": (replace(BASE_RECIPE, model="plain"), FootOptions()),
    "Mixture of specialists": (replace(BASE_RECIPE, model="specialists"), FootOptions()),
    "VQ-VAE": (replace(BASE_RECIPE, model="vq"), FootOptions()),
    "Default, teacher forcing alone": (replace(BASE_RECIPE, phases=(1, 0, 0)), FootOptions()),
    "Default, no anchoring": (BASE_RECIPE, FootOptions(anchoring=0)),
}
MOTION_METRIC_KEYS = [
    "turn_time",
    "settle_time",
    "velocity_error",
    "planted_foot_speed",
    "foot_skate",
    "off_floor",
    "hip_shake",
]
METRIC_KEYS = [*MOTION_METRIC_KEYS, "lock_correction"]


def measure_variants(scratch_directory: Path) -> Iterator[Row]:
    """Train and yield a row for each variant, and one without foot lock for the base recipe."""
    data_path = import_motion([MOCAP_DIRECTORY / "accad"], scratch_directory / "accad.h5").path
    for index, (name, (recipe, foot_options)) in enumerate(VARIANTS.items()):
        directory = scratch_directory / str(index)
        character = train(data_path, directory, recipe, QUIET, feet=foot_options)
        validation_error = character.metadata["log"][-1]["validation_reconstruction"]
        train_controller(directory, "joystick", CONTROLLER_RECIPE, QUIET, data=data_path)
        with torch.no_grad():
            metrics = Joystick.measure(create_evaluator(Character.load(directory)))
        yield [name, validation_error, *(metrics[key] for key in METRIC_KEYS)]
        if recipe == BASE_RECIPE:
            unlocked = [metrics.get(f"unlocked_{key}", metrics[key]) for key in MOTION_METRIC_KEYS]
            yield [f"{name}, without foot lock", validation_error, *unlocked, None]


def main(scratch_directory: Path) -> None:
    """Print the table of variants."""
    titles = [key.replace("_", " ").capitalize() for key in METRIC_KEYS]
    print_table(["Variant", "Validation error", *titles], measure_variants(scratch_directory))
