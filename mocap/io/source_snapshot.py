"""Identifying the code that a process runs, which an upgrade may replace on disk at any time."""

import hashlib
from pathlib import Path


class SourceSnapshot:
    """The status of a package's source files when the package was imported."""

    def __init__(self, package_file: str) -> None:
        """Record the status. `package_file` is the `__file__` of the package's `__init__`."""
        self._directory = Path(package_file).parent
        self._statuses = self._read_statuses()
        self._digest: bytes | None = None

    def get_digest(self) -> bytes | None:
        """Return a digest of the source, or None if any file has changed since the import.

        After a change, the process may hold modules of both versions.
        """
        if self._digest is None:
            contents = (path.read_bytes() for path in sorted(self._statuses))
            self._digest = hashlib.sha256(b"".join(contents)).digest()
        return self._digest if self._read_statuses() == self._statuses else None

    def _read_statuses(self) -> dict[Path, tuple[int, ...]]:
        paths = self._directory.rglob("[!.]*.py")
        return {path: read_file_status(path) for path in paths}


def read_file_status(path: Path) -> tuple[int, ...]:
    """Return numbers that change when the file does, even if its modification time is restored."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns
