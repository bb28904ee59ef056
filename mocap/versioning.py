"""Versioned file formats, the two that this package stores, and comparison of stored settings.

To raise a version, append one function to that format's `migrations`. It updates the header and the
arrays of the previous version in place, in memory: reading never rewrites a user's file. The arrays
are tables or tensors by name, and are empty when only a header is read.
"""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from mocap.errors import require

Header = dict[str, Any]
Arrays = dict[str, Any]
_DIGEST_PATTERN = re.compile("[0-9a-f]{16,}")


@dataclass(frozen=True)
class Format:
    """A file format, whose current version is one more than its number of migrations."""

    kind: str
    migrations: tuple[Callable[[Header, Arrays], None], ...] = ()  # the first is from version 1

    @property
    def name(self) -> str:
        return f"motionvae {self.kind}"

    @property
    def version(self) -> int:
        return 1 + len(self.migrations)

    def create_header(self) -> Header:
        """Create the header fields that identify a file in the current version."""
        return {"format": self.name, "version": self.version}

    def check(self, header: Header) -> None:
        """Raise InputError if `header` is of another format, or from a later release."""
        require(header.get("format") == self.name, f"not a {self.name}")
        version = header.get("version")
        require(isinstance(version, Integral), f"its version, {version!r}, is not a whole number")
        require(
            version in range(1, self.version + 1),
            f"{self.name} format {version} is newer than this release reads ({self.version}); "
            "upgrade motionvae",
        )

    def upgrade(self, header: Header, arrays: Arrays | None = None) -> None:
        """Check the header, and migrate it and the arrays in place."""
        self.check(header)
        for migrate in self.migrations[int(header["version"]) - 1 :]:
            migrate(header, {} if arrays is None else arrays)
        header.update(self.create_header())


def describe_first_difference(stored: dict[str, Any], current: dict[str, Any]) -> str | None:
    """Describe the first setting that differs, or return None if all are equal.

    Only the keys of `stored` are compared, because a file from an earlier release has fewer.
    """
    current = json.loads(json.dumps(current))  # tuples are stored as lists
    for name, stored_value in stored.items():
        current_value = current.get(name)
        if current_value == stored_value:
            continue
        if _is_digest(stored_value) or _is_digest(current_value):
            return f"its {name} has changed"
        return (
            f"was made with {name} {_format_value(stored_value)}, "
            f"not {_format_value(current_value)}"
        )
    return None


def _is_digest(value: Any) -> bool:
    return _DIGEST_PATTERN.fullmatch(str(value)) is not None


def _format_value(value: Any) -> str:
    return repr(value) if value == "" else str(value)


def add_rig_reference_pose(header: Header, arrays: Arrays) -> None:
    """Migrate a version 1 rig, which has no reference pose. The reader then fits one."""
    header["rig"] |= {"reference": None, "hierarchy": None, "found_by": "geometry"}


def _add_dataset_tags(header: Header, arrays: Arrays) -> None:
    """Migrate a version 2 data set, in which every frame is the plain style."""
    header["tags"] = []


DATA_SET = Format("data set", (add_rig_reference_pose, _add_dataset_tags))
BONE_MAP = Format("bone map")
