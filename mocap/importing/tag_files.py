"""Parsing of tag files: CSV tables of clip, start, end and tag.

A tag file tags the takes of a flat directory, or overrides the automatic trimming.
"""

import math
import re
from collections.abc import Sequence
from contextlib import ExitStack
from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from mocap.errors import InputError, require, wrap_read_errors
from mocap.formats import READABLE_SUFFIXES
from mocap.io.archives import File, walk_files
from mocap.io.csv_table import SECONDS, TEXT, Row, read_table
from mocap.tags import (
    PLAIN,
    UNUSED,
    Tag,
    create_tag,
    get_directory_kind,
    get_path_tag,
    normalize_name,
)

TAG_FILE_NAME = "tags.csv"
REQUIRED_COLUMNS = {"clip": TEXT, "tag": TEXT}
OPTIONAL_COLUMNS = {"start": SECONDS, "end": SECONDS}
# Any other text after a dot is part of the take's name, as in Blender's "walk.002".
MOTION_EXTENSIONS = (*READABLE_SUFFIXES, ".txt", ".json", ".*")
KIND_AND_NAME_PATTERN = re.compile(r"(\w+)\s*[/\\: ]\s*(.+)")  # such as "styles/zombie"


class Annotation(NamedTuple):
    """One row of a tag file, applied to one take."""

    tag: Tag
    start: float | None  # s; if both times are None, the import detects them
    end: float | None  # s
    location: str  # the file and line, for error messages

    @property
    def has_times(self) -> bool:
        """Return whether the row tags a time range, rather than the whole take."""
        return self.start is not None or self.end is not None


def find_tag_files(sources: Sequence[str | Path], archives: ExitStack) -> list[tuple[str, File]]:
    """Return each tags.csv in the directories and archives, with its directory's relative path."""
    paths = [path for path in map(Path, sources) if path.is_dir() or path.suffix.lower() == ".zip"]
    return [
        (relative_path[: -len(TAG_FILE_NAME)], file)
        for path in paths
        for relative_path, file in walk_files(path, archives)
        if file.name.lower() == TAG_FILE_NAME
    ]


def read_annotations(
    tag_files: Sequence[tuple[str, File]], take_names: Sequence[str], default_tag: Tag | None = None
) -> dict[str, list[Annotation]]:
    """Return the annotations in `tag_files`, by take name.

    Each file applies to the takes under its directory. `default_tag` is the tag of every take,
    instead of the one that its directory implies.
    """
    annotations: dict[str, list[Annotation]] = {}
    for directory, file in tag_files:
        names_in_directory = [name for name in take_names if f"/{directory}" in f"/{name}"]
        with wrap_read_errors(file, "tag file"):
            for row in read_table(file, REQUIRED_COLUMNS, OPTIONAL_COLUMNS):
                start, end = _parse_times(row)
                for take_name in _match_takes(row, names_in_directory):
                    tag = _parse_tag(row, default_tag or get_path_tag(take_name))
                    annotation = Annotation(tag, start, end, f"{file}: line {row.line}")
                    annotations.setdefault(take_name, []).append(annotation)
    return annotations


def _parse_times(row: Row) -> tuple[float | None, float | None]:
    start = row.parse_number("start") if row.get_text("start") else None
    end = row.parse_number("end") if row.get_text("end") else None
    require(
        0 <= (start or 0) < (math.inf if end is None else end),
        f"line {row.line}: start must be 0 or more, and before end; "
        f"got start {row.get_text('start')!r} and end {row.get_text('end')!r}",
    )
    return start, end


def _match_takes(row: Row, take_names: list[str]) -> list[str]:
    """Return the takes that the row's `clip` names. Its directories and extension are optional."""
    clip = row.get_text("clip")
    pattern = normalize_name(clip).replace("\\", "/").removeprefix("./")
    extension = PurePosixPath(pattern).suffix
    stem = pattern.removesuffix(extension) if extension in MOTION_EXTENSIONS else pattern
    if matches := _match_pattern(row, pattern, take_names) or _match_pattern(row, stem, take_names):
        return matches
    message = f"line {row.line}: there is no usable clip {clip!r}"
    if closest := get_close_matches(clip, take_names, n=1, cutoff=0):
        message += f"; {closest[0]!r} is one"
    raise InputError(message)


def _match_pattern(row: Row, pattern: str, take_names: list[str]) -> list[str]:
    """Match `pattern` as a full name, else as a unique end of a path, else as a glob."""
    if matches := [name for name in take_names if normalize_name(name) == pattern]:
        return matches
    if matches := [name for name in take_names if normalize_name(name).endswith(f"/{pattern}")]:
        require(
            len(matches) == 1,
            f"line {row.line}: {row.get_text('clip')!r} may be {' or '.join(matches[:2])}",
        )
        return matches
    return [name for name in take_names if fnmatchcase(f"/{normalize_name(name)}", f"*/{pattern}")]


def _parse_tag(row: Row, take_tag: Tag) -> Tag:
    """Parse the row's `tag`. The take's existing tag may be given without its kind, or omitted."""
    text = row.get_text("tag")
    if (match := KIND_AND_NAME_PATTERN.fullmatch(text)) and (kind := get_directory_kind(match[1])):
        return create_tag(kind, match[2])
    tags_by_name = {
        PLAIN.kind: PLAIN,
        UNUSED.kind: UNUSED,
        normalize_name(take_tag.name): take_tag,
        "": take_tag,
    }
    require(
        normalize_name(text) in tags_by_name,
        f"line {row.line}: is {text!r} a style or an action? Write styles/{text} or actions/{text}",
    )
    return tags_by_name[normalize_name(text)]
