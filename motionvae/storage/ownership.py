"""Distinguishing the files that motionvae wrote from the user's, by their content.

A file is replaced or deleted only if both its name and its content are motionvae's. This module
does not import torch.
"""

import json
from collections.abc import Callable
from pathlib import Path

from mocap.errors import require
from mocap.versioning import Format, Header

MAX_HEADER_BYTES = 100_000_000  # the limit of the safetensors library
HEADER_LENGTH_BYTES = 8  # the little-endian integer at the start of a safetensors file

FilePredicate = Callable[[Path], bool]


def read_header(path: Path) -> Header:
    """Read a JSON file or a safetensors file's header, without migrating it.

    Return an empty header if there is none to read. Unlike the safetensors library, this
    recognises a truncated file.
    """
    try:
        with path.open("rb") as file:
            if path.suffix == ".json":
                return dict(json.loads(file.read(MAX_HEADER_BYTES)))
            length = int.from_bytes(file.read(HEADER_LENGTH_BYTES), "little")
            safetensors_header = json.loads(file.read(min(length, MAX_HEADER_BYTES)))
            return dict(json.loads(safetensors_header["__metadata__"]["header"]))
    except OSError, ValueError, LookupError, TypeError, RecursionError:
        return {}


def matches_format(file_format: Format) -> FilePredicate:
    """Return a predicate that accepts files of `file_format`, in any version."""
    return lambda path: read_header(path).get("format") == file_format.name


def matches_prefix(prefix: bytes) -> FilePredicate:
    """Return a predicate that accepts files whose content starts with `prefix`."""

    def has_prefix(path: Path) -> bool:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return file.read(len(prefix)) == prefix

    return has_prefix


def is_inside(path: Path, directory: Path) -> bool:
    """Return whether `path` is in or under `directory`, after resolving symbolic links."""
    return path.resolve().is_relative_to(directory.resolve())


def check_inside(path: Path, directory: Path) -> None:
    """Raise `InputError` if `path` resolves to a location outside `directory`."""
    require(is_inside(path, directory), f"{path} points outside the directory {directory}")


def check_replaceable(path: Path, is_owned: FilePredicate, description: str) -> None:
    """Raise `InputError` if `path` exists and `is_owned` rejects it.

    `description` names the file that the caller is about to write, such as "controller".
    """
    require(
        not path.exists() or is_owned(path),
        f"{path}: is not a motionvae {description}, and would be replaced by one; "
        "move it away first",
    )


def remove_if_owned(path: Path, is_owned: FilePredicate, directory: Path) -> None:
    """Delete `path` if `is_owned` accepts it, unless it resolves to outside `directory`."""
    if is_inside(path, directory) and is_owned(path):
        path.unlink()
