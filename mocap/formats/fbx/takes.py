"""FBX's animation stacks, baked to evenly spaced glTF keys."""

from typing import Any, NamedTuple

import numpy as np

from mocap.formats.gltf.builder import GltfBuilder
from mocap.formats.gltf.nodes import Tracks
from mocap.geometry.rotations import Array, make_signs_continuous
from mocap.motion import FPS, check_pose_count

# The columns of a flattened transform.
_TRS_COLUMNS = {"translation": slice(0, 3), "rotation": slice(3, 7), "scale": slice(7, 10)}
_COLUMN_COUNT = 10
_CONSTANT_TOLERANCE = 1e-7  # about the precision of the 32-bit numbers that both formats store
_MAX_FPS = 1000  # the highest rate that FBX defines


class _Take(NamedTuple):
    """An animation stack, and the frames at which it is baked."""

    stack: Any
    start_time: float  # s
    frame_count: int
    fps: float


def add_takes(builder: GltfBuilder, scene: Any, nodes: list[Any]) -> None:
    """Add a clip for each stack that animates `nodes`, unlike Mixamo's empty "Take 001"."""
    element_ids = {node.element_id for node in nodes}
    takes = []
    for stack in scene.anim_stacks:
        if curves := _list_transform_curves(stack, element_ids):
            start, stop = _get_time_range(stack, curves)
            fps = _choose_frame_rate(scene, curves)
            takes.append(_Take(stack, start, round((stop - start) * fps) + 1, fps))
    check_pose_count(sum(take.frame_count for take in takes), len(nodes))
    for take in takes:
        times = take.start_time + np.arange(take.frame_count) / take.fps
        if tracks := _bake_tracks(take.stack, nodes, times):
            builder.add_animation(tracks, take.frame_count, take.fps, take.stack.name)


def _list_transform_curves(stack: Any, element_ids: set[int]) -> list[Any]:
    return [
        curve
        for layer in stack.layers
        for prop in layer.anim_props
        if prop.element.element_id in element_ids and prop.prop_name.startswith("Lcl ")
        for curve in prop.anim_value.curves
        if curve and len(curve.keyframes)
    ]


def _get_time_range(stack: Any, curves: list[Any]) -> tuple[float, float]:
    """Return the keyed part of the stack's stated range, or of all time if the two are disjoint."""
    first_key_time = min(curve.min_time for curve in curves)
    last_key_time = max(curve.max_time for curve in curves)
    start = max(first_key_time, stack.time_begin)
    stop = min(last_key_time, stack.time_end)
    return (start, stop) if start < stop else (first_key_time, last_key_time)


def _choose_frame_rate(scene: Any, curves: list[Any]) -> float:
    """Choose the scene's rate, or the keys' if it is higher, as for mocap in a 24 fps scene."""
    scene_fps = scene.settings.frames_per_second
    if not 1 <= scene_fps <= _MAX_FPS:
        scene_fps = FPS
    densest = max(curves, key=lambda curve: len(curve.keyframes))
    duration = densest.max_time - densest.min_time
    key_fps = round((len(densest.keyframes) - 1) / duration) if duration > 0 else 0
    return float(key_fps if round(scene_fps) < key_fps <= _MAX_FPS else scene_fps)


def _bake_tracks(stack: Any, nodes: list[Any], times: Array) -> Tracks:
    """Evaluate `nodes` at `times`. Omit unchanged properties, except the rotations of bones."""
    tracks: Tracks = {}
    for index, node in enumerate(nodes):
        transforms = (node.evaluate_transform(stack.anim, time) for time in times.tolist())
        rows = np.fromiter(
            map(_flatten_transform, transforms), (float, (_COLUMN_COUNT,)), len(times)
        )
        deviations = np.abs(rows - _flatten_transform(node.local_transform)).max(0)
        is_animated = ~(deviations <= _CONSTANT_TOLERANCE)  # NaN too, which the builder refuses
        make_signs_continuous(rows[:, _TRS_COLUMNS["rotation"]])
        for path, columns in _TRS_COLUMNS.items():
            if is_animated[columns].any() or (path == "rotation" and node.bone):
                tracks[index, path] = rows[:, columns].astype("f4")
    return tracks


def _flatten_transform(transform: Any) -> tuple[float, ...]:
    return (*transform.translation, *transform.rotation, *transform.scale)
