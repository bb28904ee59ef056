"""Writing Biovision Hierarchy (BVH) files."""

import io
import re
import warnings

import numpy as np

from mocap.geometry.rotations import Array, to_quaternions
from mocap.io.files import encode_text
from mocap.motion import Motion

_MIN_TRANSLATION_RANGE = 1e-5  # fraction of the skeleton's length; a smaller range is rounding
_POSITION_CHANNELS = ["Xposition", "Yposition", "Zposition"]


def serialize_bvh(motion: Motion) -> bytes:
    """Encode `motion` as a BVH file, in its own units and axes.

    A joint with position channels gets an OFFSET of zero. Three.js adds such channels to the OFFSET
    and Blender substitutes them for it, so only then do both play the same motion.
    """
    position_tracks = _find_position_tracks(motion)
    lines = ["HIERARCHY"]
    columns: list[Array] = []
    _append_joint(motion, position_tracks, 0, "", lines, columns)
    lines += ["MOTION", f"Frames: {len(motion)}", f"Frame Time: {1 / motion.fps:.8f}\n"]
    file = io.BytesIO()
    file.write(encode_text("\n".join(lines)))
    np.savetxt(file, np.concatenate(columns, axis=1), fmt="%.5f")
    return file.getvalue()


def _append_joint(
    motion: Motion,
    position_tracks: dict[int, Array],
    joint: int,
    indent: str,
    lines: list[str],
    columns: list[Array],
) -> None:
    """Append the subtree of `joint`: its hierarchy to `lines`, its (T, 3) channels to `columns`."""
    skeleton = motion.skeleton
    channels = [f"{axis}rotation" for axis in skeleton.orders[joint]]
    offset = motion.bone_offsets[0, joint]
    if joint in position_tracks:
        channels = _POSITION_CHANNELS + channels
        offset = np.zeros(3)
        columns.append(position_tracks[joint])
    columns.append(_to_euler_degrees(motion.rotations[:, joint], skeleton.orders[joint]))

    inner_indent = indent + "\t"
    lines += [
        f"{indent}{'JOINT' if joint else 'ROOT'} {_sanitize_name(skeleton.names[joint])}",
        indent + "{",
        inner_indent + _format_offset(offset),
        f"{inner_indent}CHANNELS {len(channels)} {' '.join(channels)}",
    ]
    for child in skeleton.children[joint]:
        _append_joint(motion, position_tracks, child, inner_indent, lines, columns)
    if not skeleton.children[joint]:
        end_site = ("End Site", "{", "\t" + _format_offset(skeleton.tips[joint]), "}")
        lines += [inner_indent + line for line in end_site]
    lines.append(indent + "}")


def _find_position_tracks(motion: Motion) -> dict[int, Array]:
    """Return the (T, 3) positions of the root, and of each joint whose translation is animated."""
    tracks = {}
    if motion.translations is not None:
        ranges = np.ptp(motion.translations, axis=0).max(1)
        joints = np.flatnonzero(ranges > _MIN_TRANSLATION_RANGE * motion.skeleton.chain_lengths[0])
        tracks = {int(joint): motion.translations[:, joint] for joint in joints}
    return tracks | {0: motion.root}


def _to_euler_degrees(rotations: Array, order: str) -> Array:
    """Convert (T, 3, 3) `rotations` to (T, 3) Euler angles that are continuous in time."""
    from scipy.spatial.transform import Rotation

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Gimbal lock")  # the angles are still exact
        angles = Rotation.from_quat(to_quaternions(rotations)).as_euler(order, degrees=True)
    return np.unwrap(angles, period=360, axis=0)


def _format_offset(vector: Array) -> str:
    return "OFFSET {:.6f} {:.6f} {:.6f}".format(*vector)


def _sanitize_name(name: str) -> str:
    """Replace line breaks and braces, except a brace that is half of a Shift-JIS character."""
    name = re.sub(r"(?<![^\x00-\x7f])[{}]", "_", name)
    return re.sub(r"\s+", " ", name, flags=re.ASCII).strip(" ")
