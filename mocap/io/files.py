"""Reading users' text, and writing so that an interruption loses nothing."""

import errno
import io
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from mocap.errors import InputError, format_parameter, require
from mocap.io.staging import STAGING_PATTERN, create_staging_directory, rename_all

_DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)


def decode_text(data: bytes) -> str:
    """Decode UTF-8, 16 or 32. Invalid bytes become surrogates, which `encode_text` restores."""
    return data.decode(json.detect_encoding(data), "surrogateescape")


def encode_text(text: str) -> bytes:
    """Encode `text` as UTF-8, restoring the invalid bytes that `decode_text` preserved."""
    return text.encode("utf-8", "surrogateescape")


def escape_invalid_unicode(text: str) -> str:
    """Escape each invalid byte that `decode_text` preserved, as in \\xe9, for Unicode formats."""
    return encode_text(text).decode("utf-8", "backslashreplace")


def check_output(path: Path, overwrite: bool, inputs: Iterable[str | Path | None] = ()) -> None:
    """Refuse to replace `path` without `overwrite`, and to replace one of `inputs` at all."""
    check_not_input(path, inputs)
    if path.exists():
        require(not path.is_dir(), f"{path}: is a directory")
        require(overwrite, f"{path}: already exists; {format_parameter('overwrite')} replaces it")


def check_not_input(output: Path, inputs: Iterable[str | Path | None]) -> None:
    """Refuse an `output` that is one of `inputs`, under any spelling or through any link."""
    for source in filter(None, inputs):
        if output.exists() and os.path.exists(source) and output.samefile(source):
            raise InputError(f"{output}: is also an input, and would be lost; name another output")


@contextmanager
def write_atomically(path: Path, overwrite: bool = True) -> Iterator[Path]:
    """Yield a staged path to write, which replaces `path` once it is complete.

    Without `overwrite`, a file that is at `path` before or after the write is refused.
    """
    check_output(path, overwrite)
    with _report_full_disk(path), create_staging_directory(path.parent) as staging:
        staged = staging / path.name
        yield staged
        _sync_file(staged)
        check_output(path, overwrite)
        staged.replace(path)


def write_bytes(path: Path, data: bytes, overwrite: bool = True) -> None:
    """Write `data` to `path` atomically."""
    with write_atomically(path, overwrite) as staged:
        staged.write_bytes(data)


def write_files(contents: Mapping[Path, bytes], overwrite: bool = True) -> None:
    """Write several files of one directory, so that a failure leaves all of them as they were."""
    (directory,) = {path.parent for path in contents}
    with _report_full_disk(next(iter(contents))), create_staging_directory(directory) as staging:
        for path, data in contents.items():
            (staging / path.name).write_bytes(data)
            _sync_file(staging / path.name)
        for path in contents:
            check_output(path, overwrite)
        rename_all({staging / path.name: path for path in contents})


@contextmanager
def write_buffered(path: Path, overwrite: bool = True) -> Iterator[io.BytesIO]:
    """Yield a file in memory, then write it. Given a real one, Pillow overlooks a full disk."""
    file = io.BytesIO()
    file.name = path.name
    yield file
    write_bytes(path, file.getvalue(), overwrite)


@contextmanager
def write_directory_atomically(path: Path) -> Iterator[Path]:
    """Yield a staged directory, whose content then appears at `path`.

    `path` must be missing or empty. An empty directory is filled, not replaced, because it may be
    a mount point or a shell's working directory.
    """
    check_new_directory(path)
    exists = path.exists()
    with create_staging_directory(path if exists else path.parent) as staging:
        yield staging
        check_new_directory(path)
        if exists:
            rename_all({entry: path / entry.name for entry in staging.iterdir()})
        else:
            staging.rename(path)


def check_new_directory(path: Path, expected: str = "a new directory") -> None:
    """Refuse a `path` that is neither missing nor an empty directory."""
    is_empty = path.is_dir() and all(entry.match(STAGING_PATTERN) for entry in path.iterdir())
    require(is_empty or not path.exists(), f"{path}: already exists; name {expected}")


@contextmanager
def _report_full_disk(path: Path) -> Iterator[None]:
    """Name `path` in an error for lack of space, which names no file or a staged one."""
    try:
        yield
    except OSError as error:
        if error.errno in _DISK_FULL_ERRNOS:
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise


def _sync_file(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Lock `directory` against other processes. The lock is released if this process dies."""
    directory.mkdir(parents=True, exist_ok=True)
    lock = FileLock(directory.resolve() / ".lock", blocking=False, is_singleton=True)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"{directory}: another run is writing here") from None
    try:
        yield
    finally:
        lock.release()
