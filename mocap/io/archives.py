"""Uniform access to files in directories and in zip archives."""

import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import cast

from mocap.errors import require, wrap_read_errors

File = Path | zipfile.Path
MAX_BYTES = 1 << 29  # in one input file: 512 MiB


def get_suffix(file: File) -> str:
    """Return the suffix of `file` in lower case, with its dot."""
    return Path(file.name).suffix.lower()


def get_directory(file: File) -> File:
    """Return the directory that contains `file`, on disk or in its archive."""
    return cast(File, file.parent)


def read_file(file: File) -> bytes:
    """Read `file`, or raise InputError if it is empty or larger than `MAX_BYTES`.

    Checking an archive entry's declared size suffices, because zipfile never unpacks more.
    """
    size = file.stat().st_size if isinstance(file, Path) else file.root.getinfo(file.at).file_size
    require(
        size <= MAX_BYTES, f"{size >> 20} MiB is past the limit of {MAX_BYTES >> 20} MiB a file"
    )
    require(size, "the file is empty")
    with file.open("rb") as stream:
        return stream.read(size)


def walk_files(path: Path, archives: ExitStack) -> Iterator[tuple[str, File]]:
    """Yield the relative name and path of each visible file under `path`, also in zip archives.

    Archives are opened in `archives`, and their entries are readable until it is closed.
    """
    visited = set()
    stack = [("", path)]
    while stack:
        name, entry = stack.pop()
        if entry.resolve() in visited:
            continue
        visited.add(entry.resolve())
        has_zip_suffix = get_suffix(entry) == ".zip" and entry.is_file()
        # A damaged archive raises here only if it is `path` itself. Others are yielded as files.
        if has_zip_suffix and (not name or zipfile.is_zipfile(entry)):
            yield from _walk_archive(entry, name.removesuffix(entry.suffix), archives)
        elif entry.is_dir():
            children = [child for child in entry.iterdir() if not _is_hidden(child.name)]
            for child in sorted(children, reverse=True):
                stack.append((f"{name}/{child.name}".lstrip("/"), child))
        elif entry.is_file():
            yield name or entry.name, entry


def _walk_archive(path: Path, prefix: str, archives: ExitStack) -> Iterator[tuple[str, File]]:
    with wrap_read_errors(path, "zip archive"):
        archive = archives.enter_context(zipfile.ZipFile(path))
    root = zipfile.Path(archive)
    for name in sorted(archive.namelist(), key=lambda name: name.split("/")):
        if not name.endswith("/") and not any(map(_is_hidden, name.split("/"))):
            yield f"{prefix}/{name}".lstrip("/"), root / name


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "__MACOSX")) and name != "."
