"""DeepMimic motion files for its standard humanoid, which the files themselves do not describe."""

import json
from typing import NamedTuple

import numpy as np

from mocap.errors import require
from mocap.geometry.rotations import Array, from_euler, from_quaternions, to_quaternions
from mocap.motion import DEFAULT_EULER_ORDER, FPS, Motion, Skeleton, check_pose_count

# A frame holds its duration, the root's position, and then the joints' rotations.
_COLUMN_COUNT = 44
_FIRST_ROTATION_COLUMN = 4
_MAX_MAGNITUDE = 1e9  # of any number in a frame
_MIN_FRAME_SECONDS = 1e-3
_MAX_FRAME_SECONDS = 10
_DURATION_TOLERANCE = 0.01  # relative; durations that differ by less were only rounded
_MAX_RESAMPLED_FPS = 120  # for uneven frames, however short the shortest is

# The number of columns of each type of joint.
_BALL = 4  # a quaternion with w first
_HINGE = 1  # an angle about Z
_FIXED = 0


class _Joint(NamedTuple):
    """A joint of the humanoid. Vectors are in metres, with X forward and Y up."""

    name: str
    parent: int
    offset: tuple[float, float, float]
    column_count: int
    tip: tuple[float, float, float] = (0, 0, 0)


_JOINTS = [
    _Joint("root", -1, (0, 0, 0), _BALL),
    _Joint("chest", 0, (0, 0.236151, 0), _BALL),
    _Joint("neck", 1, (0, 0.223894, 0), _BALL, tip=(0, 0.28, 0)),
    _Joint("right_shoulder", 1, (-0.02405, 0.2435, 0.18311), _BALL),
    _Joint("right_elbow", 3, (0, -0.274788, 0), _HINGE),
    _Joint("right_wrist", 4, (0, -0.258947, 0), _FIXED, tip=(0, -0.06, 0)),
    _Joint("left_shoulder", 1, (-0.02405, 0.2435, -0.18311), _BALL),
    _Joint("left_elbow", 6, (0, -0.274788, 0), _HINGE),
    _Joint("left_wrist", 7, (0, -0.258947, 0), _FIXED, tip=(0, -0.06, 0)),
    _Joint("right_hip", 0, (0, 0, 0.084887), _BALL),
    _Joint("right_knee", 9, (0, -0.421546, 0), _HINGE),
    _Joint("right_ankle", 10, (0, -0.40987, 0), _BALL, tip=(0.12, -0.05, 0)),
    _Joint("left_hip", 0, (0, 0, -0.084887), _BALL),
    _Joint("left_knee", 12, (0, -0.421546, 0), _HINGE),
    _Joint("left_ankle", 13, (0, -0.40987, 0), _BALL, tip=(0.12, -0.05, 0)),
]
_FILE_ORDER = (0, 1, 2, 9, 10, 11, 3, 4, 5, 12, 13, 14, 6, 7, 8)  # indices into _JOINTS


def parse_deepmimic(text: str) -> Motion:
    """Parse a DeepMimic file. A looping clip gives one cycle."""
    document = json.loads(text)
    frames = _validate_frames(document["Frames"])
    durations = frames[:-1, 0]  # seconds to the next frame
    require((durations >= 0).all(), f"frame {durations.argmin()} has a negative duration")
    require(
        _MIN_FRAME_SECONDS < durations.mean() < _MAX_FRAME_SECONDS,
        f"a frame cannot last {durations.mean():g} seconds; "
        f"the mean must lie between {_MIN_FRAME_SECONDS} and {_MAX_FRAME_SECONDS}",
    )
    rotations = _extract_rotations(frames)
    root = frames[:, 1:_FIRST_ROTATION_COLUMN]
    frame_seconds = float(np.median(durations))
    if np.abs(durations - frame_seconds).max() > _DURATION_TOLERANCE * frame_seconds:
        rotations, root, frame_seconds = _resample_uniformly(rotations, root, durations)
    fps = round(1 / frame_seconds, 2)
    loops = document.get("Loop") == "wrap"
    return Motion(_build_skeleton(), rotations, root, fps, metres_per_unit=1.0, loops=loops)


def _validate_frames(rows: list[list[float]]) -> Array:
    """Check the file's rows, and return them as a (T, _COLUMN_COUNT) array."""
    require(len(rows) > 1, "holds fewer than two frames")
    check_pose_count(len(rows), len(_JOINTS))
    for index, row in enumerate(rows):
        require(
            len(row) == _COLUMN_COUNT,
            f"frame {index} has {len(row)} numbers; the humanoid has {_COLUMN_COUNT}",
        )
        is_finite = np.abs(np.array(row, float)).max() < _MAX_MAGNITUDE
        require(is_finite, f"frame {index} is not all finite numbers")
    return np.array(rows, float)


def _build_skeleton() -> Skeleton:
    return Skeleton(
        names=tuple(joint.name for joint in _JOINTS),
        parents=tuple(joint.parent for joint in _JOINTS),
        offsets=np.array([joint.offset for joint in _JOINTS], float),
        tips=np.array([joint.tip for joint in _JOINTS], float),
        orders=(DEFAULT_EULER_ORDER,) * len(_JOINTS),
    )


def _extract_rotations(frames: Array) -> Array:
    """Convert the rotation columns of `frames` to (T, J, 3, 3) local rotations."""
    rotations = np.tile(np.eye(3), (len(frames), len(_JOINTS), 1, 1))
    column = _FIRST_ROTATION_COLUMN
    for joint in _FILE_ORDER:
        column_count = _JOINTS[joint].column_count
        values = frames[:, column : column + column_count]
        if column_count == _BALL:
            rotations[:, joint] = from_quaternions(np.roll(values, -1, axis=1))
        elif column_count == _HINGE:
            rotations[:, joint] = from_euler("Z", values)
        column += column_count
    return rotations


def _resample_uniformly(
    rotations: Array, root: Array, durations: Array
) -> tuple[Array, Array, float]:
    """Interpolate frames of uneven `durations` as DeepMimic does, keeping the first and the last.

    Return the rotations, the root positions and the new frame duration in seconds.
    """
    from scipy.spatial.transform import Rotation, Slerp

    key_times, key_frames = np.unique(np.cumsum([0, *durations]), return_index=True)
    interval = np.clip(np.diff(key_times).min(), 1 / _MAX_RESAMPLED_FPS, 1 / FPS)
    interval_count = max(1, round(key_times[-1] / interval))
    check_pose_count(interval_count, len(_JOINTS))
    times = np.linspace(0, key_times[-1], interval_count + 1)
    joint_rotations = [
        Slerp(key_times, Rotation.from_quat(track))(times).as_matrix()
        for track in to_quaternions(rotations[key_frames]).swapaxes(0, 1)
    ]
    root_coordinates = [np.interp(times, key_times, track) for track in root[key_frames].T]
    return np.stack(joint_rotations, 1), np.stack(root_coordinates, 1), float(times[1])
