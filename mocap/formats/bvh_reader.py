"""Reading Biovision Hierarchy (BVH) files."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from mocap.errors import InputError, require
from mocap.formats.bvh_hierarchy import BvhJoint, parse_hierarchy
from mocap.formats.text_numbers import MAX_MAGNITUDE, parse_number, separate_numbers
from mocap.geometry.rotations import Array, from_euler
from mocap.motion import DEFAULT_EULER_ORDER, Motion, Skeleton, check_pose_count

_HIERARCHY_KEYWORD = re.compile(r"\b(HIERARCHY|ROOT)\b", re.I)
_MOTION_KEYWORD = re.compile(r"^[ \t]*MOTION[ \t\r]*$", re.I | re.M)
_TIMING = re.compile(r"\s*Frames\s*:?\s*(\d{1,18})\s+Frame\s*Time\s*:?[ \t]*(\S+)[^\n]*\n?", re.I)
_END_OF_FILE_PADDING = "\x1a\x00 \t\r"

_NEWLINE_SEARCH_LENGTH = 4096  # characters; with no LF among them, the lines end in CR
_HIERARCHY_SEARCH_LENGTH = 65536  # characters
_MIN_FRAME_SECONDS = 1e-4
_MAX_FRAME_SECONDS = 10
_CHUNK_LENGTH = 1 << 20  # characters parsed at a time, so that the text is never copied whole
_BLOCK_POSES = 4000  # joint poses converted to matrices at a time, to stay in the CPU cache
_MAX_FLOAT64_POSES = 1_000_000  # 72 MB of matrices; a longer take is held in float32
_FPS_TOLERANCE = 5e-4  # relative error of a rate whose frame time is written to five decimals
# Fraction of OFFSET. Position channels that stay below it are added to OFFSET, not substituted.
_MAX_ADDITIVE_FRACTION = 0.4
# Fraction of a bone's length by which its end may typically deviate from its median position.
_MAX_BONE_DEVIATION = 0.15


class _Timing(NamedTuple):
    """The lines between MOTION and the first frame."""

    frame_count: int
    frame_seconds: float
    end: int  # the offset in the text of the first frame


def parse_bvh(text: str) -> Motion:
    """Parse the motion of the first actor in a BVH file."""
    return next(iter(parse_actors(text).values()))


def parse_actors(text: str) -> dict[str, Motion]:
    """Parse the motion under each ROOT. The keys count from "1", or are "" for a single actor."""
    if "\n" not in text[:_NEWLINE_SEARCH_LENGTH]:
        text = text.replace("\r", "\n")
    hierarchy_end, timing_start = _find_motion_keyword(text)
    actors, channel_count = parse_hierarchy(text[:hierarchy_end])
    timing = _parse_timing(text, timing_start)
    joint_count = sum(map(len, actors))
    check_pose_count(timing.frame_count, joint_count)
    values = _parse_frames(text, timing, channel_count)
    check_pose_count(len(values), joint_count)
    del text  # a long take's text is as large as its rotations
    motions = [_build_motion(joints, values, timing.frame_seconds) for joints in actors]
    if len(motions) == 1:
        return {"": motions[0]}
    return {str(number): motion for number, motion in enumerate(motions, 1)}


def _get_line_number(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def _find_motion_keyword(text: str) -> tuple[int, int]:
    """Return the start and end offsets of the MOTION line."""
    has_hierarchy = _HIERARCHY_KEYWORD.search(text[:_HIERARCHY_SEARCH_LENGTH])
    require(has_hierarchy, "not a BVH file: no HIERARCHY")
    match = _MOTION_KEYWORD.search(text)
    if match is None:
        line = _get_line_number(text, len(text))
        raise InputError(f"line {line}: the file ends before its MOTION section")
    return match.span()


def _parse_timing(text: str, start: int) -> _Timing:
    line = _get_line_number(text, start)
    match = _TIMING.match(text, start)
    if match is None:
        raise InputError(f"line {line}: MOTION is not followed by 'Frames:' and 'Frame Time:'")
    frame_time_line = line + 2
    frame_seconds = parse_number(match[2], frame_time_line)
    require(
        _MIN_FRAME_SECONDS <= frame_seconds <= _MAX_FRAME_SECONDS,
        f"line {frame_time_line}: a frame cannot last {match[2]} seconds; "
        f"Frame Time must be from {_MIN_FRAME_SECONDS} to {_MAX_FRAME_SECONDS}",
    )
    return _Timing(int(match[1]), frame_seconds, match.end())


def _parse_frames(text: str, timing: _Timing, channel_count: int) -> Array:
    """Parse the rows after `timing` as a (T, channel_count) array, one chunk of text at a time."""
    start = timing.end
    first_line = _get_line_number(text, start)
    chunks = []
    while start < len(text):
        stop = text.find("\n", start + _CHUNK_LENGTH) + 1 or len(text)
        lines = text[start:stop].replace(",", ".").split("\n")
        next_first_line = first_line + len(lines) - 1
        _strip_trailing_padding(lines)
        if lines:
            chunks.append(_parse_rows(lines, channel_count, first_line))
        last_line = first_line + len(lines) - 1
        first_line = next_first_line
        start = stop
    require(chunks, f"line {first_line}: the file holds no frames")
    values = np.concatenate(chunks)
    if len(values) < timing.frame_count - 1:  # exporters disagree by one on how to count
        raise InputError(
            f"line {last_line}: the file is cut short at frame {len(values)} "
            f"of {timing.frame_count}"
        )
    return values


def _strip_trailing_padding(lines: list[str]) -> None:
    """Remove trailing blank lines and end-of-file characters from `lines`, in place."""
    while lines:
        lines[-1] = lines[-1].rstrip(_END_OF_FILE_PADDING)
        if lines[-1].strip():
            return
        lines.pop()


def _parse_rows(lines: list[str], channel_count: int, first_line: int) -> Array:
    """Parse `lines` as a (T, channel_count) array, with the fastest parser that accepts them."""
    if (values := _try_load_rows(lines, channel_count)) is not None:
        return values
    lines = [separate_numbers(line) for line in lines]
    if (values := _try_load_rows(lines, channel_count)) is not None:
        return values
    rows = _iterate_validated_rows(lines, channel_count, first_line)
    return np.fromiter(rows, (float, (channel_count,)))


def _try_load_rows(lines: list[str], channel_count: int) -> Array | None:
    """Parse `lines` with NumPy. Return None unless each has `channel_count` finite numbers."""
    with suppress(ValueError):
        values = np.loadtxt(lines, comments=None, ndmin=2)
        has_all_channels = values.shape[1] == channel_count
        if has_all_channels and -MAX_MAGNITUDE < values.min() <= values.max() < MAX_MAGNITUDE:
            return values
    return None


def _iterate_validated_rows(
    lines: list[str], channel_count: int, first_line: int
) -> Iterator[list[float]]:
    """Parse `lines` one at a time. This is slow, but an error names its line."""
    for line, text in enumerate(lines, first_line):
        require("HIERARCHY" not in text, f"line {line}: a second BVH file begins; split them")
        row = [parse_number(word, line) for word in text.split()]
        if len(row) == channel_count:
            yield row
        elif row:
            cause = "; the file is cut short" if len(row) < channel_count else ""
            raise InputError(
                f"line {line}: {len(row)} values where the hierarchy has {channel_count} "
                f"channels{cause}"
            )


def _build_motion(joints: list[BvhJoint], values: Array, frame_seconds: float) -> Motion:
    """Build one actor's motion from its joints and the file's (T, channels) `values`."""
    dtype = "f4" if len(values) * len(joints) > _MAX_FLOAT64_POSES else "f8"
    root = _compute_position_track(joints[0], values)
    offsets, translations = _compute_offsets(joints, values, dtype)
    orders = ["".join(joint.channels["ROTATION"]) for joint in joints]
    skeleton = Skeleton(
        names=tuple(joint.name for joint in joints),
        parents=tuple(joint.parent for joint in joints),
        offsets=offsets,
        tips=np.array([joint.tip for joint in joints]),
        orders=tuple(order if len(order) == 3 else DEFAULT_EULER_ORDER for order in orders),
    )
    fps = 1 / frame_seconds
    if abs(fps - round(fps)) < _FPS_TOLERANCE * fps:
        fps = round(fps)
    rotations = _compute_rotations(joints, orders, values, dtype)
    return Motion(skeleton, rotations, root, fps, translations)


def _compute_offsets(
    joints: list[BvhJoint], values: Array, dtype: str
) -> tuple[Array, Array | None]:
    """Return (J, 3) rest offsets, and (T, J, 3) translations if any non-root joint has them."""
    offsets = np.array([joint.offset for joint in joints])
    translated_indices = [
        index for index in range(1, len(joints)) if joints[index].channels["POSITION"]
    ]
    translations = None
    if translated_indices:
        translations = np.tile(offsets.astype(dtype), (len(values), 1, 1))
        for index in translated_indices:
            track = _compute_position_track(joints[index], values)
            translations[:, index] = track
            if not offsets[index].any():
                offsets[index] = _estimate_rest_offset(track)
    offsets[0] = 0
    return offsets, translations


def _compute_rotations(
    joints: list[BvhJoint], orders: list[str], values: Array, dtype: str
) -> Array:
    """Compute (T, J, 3, 3) local rotations, with time as the contiguous axis."""
    rotations = np.empty((len(joints), 3, 3, len(values)), dtype)
    joints_per_block = 1 + _BLOCK_POSES // len(values)
    for order in set(orders):
        indices = [index for index, joint_order in enumerate(orders) if joint_order == order]
        columns = np.array(
            [list(joints[index].channels["ROTATION"].values()) for index in indices], int
        )
        for start in range(0, len(indices), joints_per_block):
            block = slice(start, start + joints_per_block)
            radians = np.moveaxis(values.T[columns[block].T] * (np.pi / 180), 0, -1)
            rotations[indices[block]] = np.moveaxis(from_euler(order, radians), 1, -1)
    return np.moveaxis(rotations, -1, 0)


def _compute_position_track(joint: BvhJoint, values: Array) -> Array:
    """Compute a joint's (T, 3) positions in its parent's frame.

    Position channels replace OFFSET, unless they are too small to be the bone: then they add to it.
    """
    offset = np.array(joint.offset)
    track = np.tile(offset, (len(values), 1))
    if channels := joint.channels["POSITION"]:
        axes = ["XYZ".index(axis) for axis in channels]
        positions = values[:, list(channels.values())]
        additive_limit = _MAX_ADDITIVE_FRACTION * np.abs(offset).max()
        is_additive = joint.parent >= 0 and np.abs(positions).max() < additive_limit
        track[:, axes] = positions + offset[axes] * is_additive
    return track


def _estimate_rest_offset(track: Array) -> Array:
    """Estimate the bone of a joint whose OFFSET is zero, from its (T, 3) positions.

    A joint that travels, as the hips may, has no bone and gets zero.
    """
    median = np.median(track, axis=0)
    deviation = np.median(np.linalg.norm(track - median, axis=1))
    is_rigid = deviation < _MAX_BONE_DEVIATION * np.linalg.norm(median)
    return median * is_rigid
