"""The paths of an export's files. It imports no torch, so that a bad path is refused at once."""

import re
from pathlib import Path

from mocap.errors import require
from mocap.versioning import Format
from motionvae.character.io.manifest import MANIFEST_FILE
from motionvae.storage.migrations import BAKED_CLIPS, EXPORT
from motionvae.storage.ownership import check_replaceable, matches_format, matches_prefix

HEADER_PREFIX = b"/* A character exported by motionvae."  # how character.h.in begins
PAGE_DESCRIPTION = "step.json"
PAGE_SOURCES = ("index.html", "main.js", "character.js", "input.js", "level.js", "panel.js")
PAGE_FILES = (PAGE_DESCRIPTION, "step.onnx", "avatar.glb", "level.glb", *PAGE_SOURCES)


def get_description_path(output: Path, file_format: Format = EXPORT) -> Path:
    """Return the JSON file beside `output`, which is an export or baked clips by `file_format`.

    That is NAME.json, unless the other kind of output has it: then NAME.onnx.json or NAME.glb.json,
    which stays in use once it exists. A path that holds any other file is refused.
    """
    path = output.with_suffix(".json")
    require(path.name != MANIFEST_FILE, f"{output}: choose another name than 'character'")
    qualified_path = output.with_name(f"{output.name}.json")
    other_format = BAKED_CLIPS if file_format == EXPORT else EXPORT
    if matches_format(other_format)(path) or matches_format(file_format)(qualified_path):
        path = qualified_path
    check_replaceable(path, matches_format(file_format), "export's description")
    return path


def get_header_path(source: Path) -> Path:
    """Return the header beside the C file `source`. Refuse one that no export wrote."""
    header = source.with_suffix(".h")
    check_replaceable(header, matches_prefix(HEADER_PREFIX), "export's header")
    return header


def get_page_paths(directory: Path) -> list[Path]:
    """Return a page's files in `directory`. Any that exist must belong to an earlier page."""
    require(
        directory.is_dir() or not directory.exists(),
        f"{directory}: is a file, but a page needs a directory",
    )

    def is_page_file(_: Path) -> bool:
        return matches_format(EXPORT)(directory / PAGE_DESCRIPTION)

    paths = [directory / name for name in PAGE_FILES]
    for path in paths:
        check_replaceable(path, is_page_file, "page's file")
    return paths


def get_c_prefix(source: Path) -> str:
    """Return the prefix of every public identifier in the C file `source`."""
    require(
        re.fullmatch(r"[A-Za-z][\w-]*", source.stem, re.ASCII),
        f"{source}: its name prefixes every C identifier, so use letters, digits and _, "
        "and begin with a letter",
    )
    return source.stem.replace("-", "_")
