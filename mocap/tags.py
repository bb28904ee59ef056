"""Tags that mark a segment of mocap as a style or an action, and the rules for their names."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple

from mocap.errors import InputError, require

TagKind = Literal["plain", "style", "action", "unused"]
MAX_NAME_BYTES = 60  # in UTF-8; the name becomes part of a file name


class Tag(NamedTuple):
    """The role of a segment in training. Only styles and actions have a name."""

    kind: TagKind
    name: str = ""

    def __str__(self) -> str:
        return f"{self.kind}s/{self.name}" if self.name else self.kind


PLAIN = Tag("plain")
UNUSED = Tag("unused")


@dataclass(frozen=True)
class TaggedSegment:
    """Frames of a data set that are not the plain style."""

    kind: TagKind
    name: str
    start: int
    stop: int
    take: str  # the name of the source take
    seconds: tuple[float, float]  # start and end within that take
    found: bool  # True if the import detected the segment, False if the user specified it

    @property
    def tag(self) -> Tag:
        return Tag(self.kind, self.name)


def normalize_name(name: str) -> str:
    """Return the key by which names are compared, ignoring case and the encoding of accents."""
    return unicodedata.normalize("NFKC", name).casefold().strip()


def create_tag(kind: TagKind, name: str) -> Tag:
    """Validate `name` and create its tag. A style named "plain" gives `PLAIN`."""
    name = unicodedata.normalize("NFKC", name).strip()
    is_valid = name.isprintable() and 0 < len(name.encode()) <= MAX_NAME_BYTES
    require(
        is_valid, f"{name!r} cannot name a {kind}: it needs 1 to {MAX_NAME_BYTES} printable letters"
    )
    return PLAIN if (kind, normalize_name(name)) == ("style", PLAIN.kind) else Tag(kind, name)


def get_directory_kind(directory_name: str) -> TagKind | None:
    """Return the kind of tag that a directory named `styles` or `actions` implies, or None."""
    kinds: dict[str, TagKind] = {"style": "style", "action": "action"}
    return kinds.get(normalize_name(directory_name).removesuffix("s"))


def get_path_tag(clip_name: str) -> Tag:
    """Return the tag of a clip whose path contains styles/NAME or actions/NAME, else `PLAIN`."""
    parts = clip_name.split("/")
    for directory_name, name in pairwise(parts):
        if kind := get_directory_kind(directory_name):
            return create_tag(kind, name)
    return PLAIN


def find_name_index(name: object, names: Iterable[str], kind: TagKind) -> int:
    """Return the index of `name` among a character's style or action `names`."""
    names = list(names)
    for index, candidate in enumerate(names):
        if isinstance(name, str) and normalize_name(candidate) == normalize_name(name):
            return index
    choices = f"there are {', '.join(names)}" if names else f"the character has no {kind}s"
    raise InputError(f"no {kind} {name!r}; {choices}")
