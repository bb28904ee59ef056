"""Recognising a character's directory by its manifest. This module does not import torch."""

import json
from pathlib import Path

from mocap.errors import format_run_option, require, wrap_read_errors
from mocap.versioning import Header
from motionvae.storage.migrations import CHARACTER
from motionvae.storage.ownership import is_inside

MANIFEST_FILE = "character.json"
MODEL_RUN_DIRECTORY = Path("training", "model")  # holds the decoder's checkpoint and log
BUNDLED_DIRECTORY = Path(__file__).parents[2] / "bundled"


def read_manifest(directory: Path) -> Header:
    """Read the manifest of the character in `directory`, migrated to the current version."""
    require(directory.exists(), f"{directory}: no such character")
    path = directory / MANIFEST_FILE
    message = f"{directory}: not a character: it has no {MANIFEST_FILE}"
    if (directory / MODEL_RUN_DIRECTORY).is_dir():
        message += f"; its training has not finished ({format_run_option('resume')})"
    require(path.is_file(), message)
    with wrap_read_errors(path, "character"):
        require(path.resolve().parent == directory.resolve(), "points outside the directory")
        manifest = json.loads(path.read_bytes())
        CHARACTER.upgrade(manifest)
    return dict(manifest)


def check_outside_package(directory: Path) -> None:
    """Raise `InputError` if writing to `directory` would modify the bundled character."""
    require(
        not is_inside(directory, BUNDLED_DIRECTORY),
        f"{directory}: the bundled character is read-only; `motionvae copy` it",
    )
