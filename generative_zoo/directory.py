"""The layout of a zoo model's directory, and which files a run may replace. This needs no torch."""

from pathlib import Path

import numpy as np
from PIL import Image

from motionvae.options import RunOptions
from motionvae.storage.migrations import ZOO_MODEL
from motionvae.storage.ownership import check_replaceable, matches_format, read_header
from motionvae.trainer.run_directory import RunDirectory, check_output_directory

WEIGHTS_FILE = "model.safetensors"
SAMPLES_FILE = "samples.png"
PRETRAINED_DIRECTORY = "ordinary"  # subdirectory of the model that `zoo meta` trains first
GRID_BORDER_VALUE = 128  # of 255: the grey around each image of a grid


def get_model_run(directory: Path) -> RunDirectory:
    """Return the files of the run that trains the model in `directory`."""
    return RunDirectory(directory / "training", directory / WEIGHTS_FILE)


def get_image_run(image_path: Path) -> RunDirectory:
    """Return the files of the style transfer that writes `image_path`."""
    return RunDirectory(image_path.with_name(f"{image_path.name}.run") / "training", image_path)


def read_model_kind(directory: Path) -> str:
    """Return the model's kind from its header, or "" if `directory` has no model."""
    return str(read_header(directory / WEIGHTS_FILE).get("kind", ""))


def check_model_directory(directory: Path, options: RunOptions, first: str | None = None) -> None:
    """Raise InputError if training into `directory` would replace what `options` do not allow.

    `first` is the subdirectory of an earlier stage of the same command.
    """
    is_owned = _contains_model(directory) or _contains_model(directory / PRETRAINED_DIRECTORY)
    check_output_directory(directory, is_owned, "zoo model")
    run_directory = get_model_run(directory)
    if first and options.resume:
        first_run = get_model_run(directory / first)
        if first_run.has_checkpoint():
            options = run_directory.get_stage_options(options, first_run.is_done(options))
    run_directory.check(options)
    check_weights_file(directory)
    if not run_directory.is_done(options):
        check_replaceable(directory / SAMPLES_FILE, _is_sample_grid, "grid of samples")


def check_weights_file(directory: Path) -> None:
    """Raise InputError if the weights file in `directory` exists and is not a zoo model's."""
    check_replaceable(directory / WEIGHTS_FILE, matches_format(ZOO_MODEL), "zoo model")


def check_image_run(image_path: Path, options: RunOptions) -> None:
    """Raise InputError if a style transfer would replace what `options` do not allow."""
    run_directory = get_image_run(image_path)
    is_owned = run_directory.has_checkpoint()
    check_output_directory(run_directory.path.parent, is_owned, "style transfer")
    run_directory.check(options)


def _contains_model(directory: Path) -> bool:
    has_weights = matches_format(ZOO_MODEL)(directory / WEIGHTS_FILE)
    return has_weights or get_model_run(directory).has_checkpoint()


def _is_sample_grid(path: Path) -> bool:
    """Return whether the image's whole border is GRID_BORDER_VALUE."""
    try:
        with Image.open(path) as image:
            is_border_value = np.asarray(image) == GRID_BORDER_VALUE
    except OSError:
        return False
    return bool(is_border_value[[0, -1]].all() and is_border_value[:, [0, -1]].all())
