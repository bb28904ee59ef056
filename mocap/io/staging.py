"""Staging directories, in which outputs are completed before they are renamed into position.

Each is a hidden directory beside the output, locked by its process. The operating system releases
the lock of a killed process, so a later writer can tell an abandoned directory from one in use.
"""

import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

STAGING_PATTERN = ".motionvae-*.partial"
_LOCK_NAME = "lock"
_CONTENT_NAME = "content"  # created only once the lock is held


@contextmanager
def create_staging_directory(parent: Path) -> Iterator[Path]:
    """Yield an empty directory on the file system of `parent`, and delete it afterwards."""
    parent.mkdir(parents=True, exist_ok=True)
    remove_abandoned_staging(parent)
    directory = parent / STAGING_PATTERN.replace("*", secrets.token_hex(4))
    directory.mkdir()
    try:
        with FileLock(directory / _LOCK_NAME):
            (directory / _CONTENT_NAME).mkdir()
            yield directory / _CONTENT_NAME
    finally:
        shutil.rmtree(directory, ignore_errors=True)


def remove_abandoned_staging(parent: Path) -> None:
    """Delete the staging directories in `parent` whose processes have died."""
    for directory in parent.glob(STAGING_PATTERN):
        if directory.is_symlink() or not (directory / _CONTENT_NAME).is_dir():
            continue
        with suppress(OSError):  # which includes the timeout of a lock that is held
            with FileLock(directory / _LOCK_NAME, blocking=False):
                pass
            shutil.rmtree(directory)


def rename_all(destinations: Mapping[Path, Path]) -> None:
    """Rename each staged path to its destination. If one rename fails, undo the others."""
    with ExitStack() as rollback:
        for staged, destination in destinations.items():
            if destination.exists():
                backup = staged.with_name(f"{staged.name}.replaced")
                destination.replace(backup)
                rollback.callback(backup.replace, destination)
            staged.replace(destination)
            rollback.callback(destination.replace, staged)
        rollback.pop_all()
