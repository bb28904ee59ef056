"""Parsing the HIERARCHY section of a BVH file."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from mocap.errors import InputError, require
from mocap.formats.text_numbers import parse_number, separate_numbers
from mocap.motion import MAX_DEPTH, MAX_JOINTS

# A name extends to the brace that opens its joint: a Shift-JIS letter may end in a brace's byte.
_STATEMENT = re.compile(r"(?:ROOT|JOINT)\b.{0,999}(?=\s{0,999}\{)|[{}\n]|[^{}\s][^{}\n]*", re.I)
_CHANNEL = re.compile(r"([XYZ])(POSITION|ROTATION|SCALE)")


@dataclass
class BvhJoint:
    """A ROOT or JOINT block."""

    name: str
    parent: int  # an index into the same actor's joints; -1 for a root
    offset: list[float] = field(default_factory=lambda: [0.0] * 3)
    tip: list[float] = field(default_factory=lambda: [0.0] * 3)  # the OFFSET of its End Site
    # The column in a frame, by channel type and then by axis: channels["ROTATION"]["Z"].
    channels: dict[str, dict[str, int]] = field(default_factory=lambda: defaultdict(dict))


class _Block(NamedTuple):
    """A pair of braces: a joint's own, or those of its End Site."""

    joint_index: int
    is_end_site: bool


def parse_hierarchy(header: str) -> tuple[list[list[BvhJoint]], int]:
    """Parse the text before MOTION. Return the joints of each ROOT, and the total channel count."""
    parser = _HierarchyParser()
    line = 0
    for line, statement in _iterate_statements(header):
        parser.parse_statement(statement, line)
    require(
        not parser.open_blocks and not parser.pending_block,
        f"line {line}: a brace of the hierarchy is never closed",
    )
    require(parser.channel_count, "the hierarchy has no channels")
    return parser.actors, parser.channel_count


def _iterate_statements(header: str) -> Iterator[tuple[int, str]]:
    """Yield the line number and text of each brace, and of each part of a line between braces."""
    line = 1
    for match in _STATEMENT.finditer(header):
        if match[0] == "\n":
            line += 1
        else:
            yield line, match[0].rstrip(" \t\r")


class _HierarchyParser:
    """The state of a hierarchy that is parsed one statement at a time."""

    def __init__(self) -> None:
        self.actors: list[list[BvhJoint]] = []
        self.open_blocks: list[_Block] = []  # outermost first
        self.pending_block: _Block | None = None  # declared, but its "{" has not been read
        self.joint_count = 0
        self.channel_count = 0

    def parse_statement(self, statement: str, line: int) -> None:
        words = statement.split()
        keyword = words[0].upper()
        if keyword in ("ROOT", "JOINT") and not self.pending_block:
            self._declare_joint(keyword, statement[len(keyword) :].lstrip(" \t"), line)
        elif keyword == "HIERARCHY" or keyword.startswith(("#", "//")) or not self.actors:
            return  # comments, and any text before the first joint, are ignored
        elif keyword == "{" and self.pending_block:
            self._open_block(self.pending_block)
        elif not self.open_blocks or not self._parse_in_block(keyword, words, line):
            raise InputError(f"line {line}: cannot parse {statement[:60]!r}")

    def _declare_joint(self, keyword: str, name: str, line: int) -> None:
        if not self.open_blocks:
            require(
                keyword == "ROOT" or not self.actors,
                f"line {line}: a JOINT outside any ROOT; a brace closes too early",
            )
            self.actors.append([])
        self.joint_count += 1
        if self.joint_count > MAX_JOINTS:
            raise InputError(f"more joints than the limit of {MAX_JOINTS}")
        joints = self.actors[-1]
        parent = self.open_blocks[-1].joint_index if self.open_blocks else -1
        self.pending_block = _Block(len(joints), is_end_site=False)
        joints.append(BvhJoint(name or f"joint{len(joints)}", parent))

    def _open_block(self, block: _Block) -> None:
        if len(self.open_blocks) >= MAX_DEPTH:
            raise InputError(f"joints nest deeper than the limit of {MAX_DEPTH}")
        self.open_blocks.append(block)
        self.pending_block = None

    def _parse_in_block(self, keyword: str, words: list[str], line: int) -> bool:
        """Parse a statement of the innermost open block. Return False if it is malformed."""
        block = self.open_blocks[-1]
        joint = self.actors[-1][block.joint_index]
        if keyword == "}":
            self.open_blocks.pop()
        elif keyword in ("END", "ENDSITE"):
            self.pending_block = _Block(block.joint_index, is_end_site=True)
        elif keyword == "OFFSET":
            numbers = separate_numbers(" ".join(words[1:])).split()
            if len(numbers) != 3:
                return False
            vector = joint.tip if block.is_end_site else joint.offset
            vector[:] = [parse_number(number, line) for number in numbers]
        elif keyword == "CHANNELS" and words[1:2] == [str(len(words) - 2)]:
            self._add_channels(joint, words[2:], line)
        else:
            return False
        return True

    def _add_channels(self, joint: BvhJoint, names: list[str], line: int) -> None:
        for name in names:
            match = _CHANNEL.fullmatch(name.upper())
            if match is None:
                raise InputError(f"line {line}: unknown channel {name[:40]!r}")
            axis, channel_type = match.groups()
            joint.channels[channel_type][axis] = self.channel_count
            self.channel_count += 1
