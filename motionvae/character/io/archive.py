"""Keeping a copy of a character whose replacement would lose trained parts."""

import warnings
from collections.abc import Collection
from itertools import count
from pathlib import Path

from mocap.io.files import write_directory_atomically
from motionvae.character.io.directory import (
    META_START_FILE,
    copy_character_files,
    get_controller_path,
    has_meta_start,
    list_controller_names,
    read_skill_headers,
)
from motionvae.character.io.manifest import MANIFEST_FILE
from motionvae.storage.ownership import read_header

ARCHIVE_DIRECTORY = Path("replaced")  # holds one numbered subdirectory for each archived character


def archive_character(directory: Path, retrained_paths: Collection[Path]) -> None:
    """Copy the character in `directory` into `ARCHIVE_DIRECTORY`, if it has parts to lose.

    Controllers, styles and actions run only on the decoder that they were trained on, so all of
    the character is kept. `retrained_paths` are those of the parts that the caller will retrain.
    """
    parts = _describe_trained_parts(directory)
    lost_parts = [description for path, description in parts.items() if path not in retrained_paths]
    if not lost_parts:
        return
    candidates = (directory / ARCHIVE_DIRECTORY / str(number) for number in count(1))
    archive = next(path for path in candidates if not path.exists())
    with write_directory_atomically(archive) as staging_directory:
        copy_character_files(directory, staging_directory)
    warnings.warn(
        f"the new character lacks the old one's {', '.join(lost_parts)}; the old character is kept "
        f"whole in {archive}, which you may delete",
        stacklevel=2,
    )


def _describe_trained_parts(directory: Path) -> dict[Path, str]:
    """Return a description, such as "zombie style", for the path of each trained part."""
    tasks = list_controller_names(directory, read_header(directory / MANIFEST_FILE))
    parts = {get_controller_path(directory, task): f"{task} controller" for task in tasks}
    for path, header in read_skill_headers(directory).items():
        parts[path] = f"{header.get('name')} {path.parent.name.removesuffix('s')}"
    if has_meta_start(directory):
        parts[directory / META_START_FILE] = "meta-trained start"
    return parts
