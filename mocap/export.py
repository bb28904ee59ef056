"""Exporting a rig's motion, optionally resampled and retargeted to another rig."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from mocap.errors import wrap_read_errors
from mocap.formats import check_writable, write_motion
from mocap.formats.gltf.animation import build_animated_avatar
from mocap.formats.gltf.builder import CLIP_NAME, GltfBuilder
from mocap.formats.gltf.writer import build_animated_mannequin
from mocap.geometry.rotations import UP
from mocap.io.archives import get_suffix
from mocap.io.files import check_output, write_bytes
from mocap.motion import FRAME_EPSILON, MAX_FPS, MIN_FPS, Motion
from mocap.retargeting.terrain_ik import get_placed_sequence, retarget_on_ground, retime_on_ground
from mocap.rig_file import RigFile
from mocap.rigging.mannequin import SOLE_DEPTH
from mocap.rigging.rig import Rig


def export_motion(
    path: str | Path,
    motion: Motion,
    rig: Rig,
    fps: float | None = None,
    onto: str | Path | RigFile | None = None,
    *,
    overwrite: bool = False,
) -> None:
    """Write `motion`, which is on `rig` in metres, in that rig's own units and axes.

    `onto` is a file with a rig to retarget to. An avatar is copied whole, with one more clip.
    An existing `path` is replaced only with `overwrite`, and never if it is `onto`.
    """
    path = Path(path)
    check_writable(path)
    check_output(path, overwrite, [onto.path if isinstance(onto, RigFile) else onto])
    motion = motion if fps is None else _change_frame_rate(rig, motion, fps)
    target = RigFile.read(onto) if isinstance(onto, str | Path) else onto
    if target:
        with wrap_read_errors(target.path, "rig"):
            motion = retarget_on_ground(motion, rig, target.rig)
        rig = target.rig
    if get_suffix(path) == ".glb":
        write_bytes(path, build_animated_gltf({CLIP_NAME: motion}, rig, target).to_glb(), overwrite)
    else:
        write_motion(path, rig.to_source(motion), rig, overwrite=overwrite)


def build_animated_gltf(
    clips: Mapping[str, Motion], rig: Rig, target: RigFile | None
) -> GltfBuilder:
    """Build the avatar of `target`, or else a mannequin, with `clips`: on `rig`, in metres."""
    avatar = target.document if target else None
    # The toe joints lie inside the shoes, so the soles, not the joints, must touch the floor.
    sole_offset = UP * get_sole_depth(rig, has_mesh=bool(avatar))
    clips = {
        name: rig.to_source(replace(motion, root=motion.root + sole_offset))
        for name, motion in clips.items()
    }
    if not (target and avatar):
        return build_animated_mannequin(clips, rig)
    with wrap_read_errors(target.path, "avatar"):
        return build_animated_avatar(avatar, clips, rig)


def get_sole_depth(rig: Rig, has_mesh: bool) -> float:
    """Return the height in metres of a planted toe joint, in an avatar or else the mannequin."""
    return rig.feet.toe_height if has_mesh and rig.feet else SOLE_DEPTH * rig.size


def _change_frame_rate(rig: Rig, motion: Motion, fps: float) -> Motion:
    """Interpolate `motion` to `fps` with the feet kept planted, or low-pass it to a lower rate."""
    # Motion on terrain is interpolated to lower rates too: a filter would blur its footholds.
    min_interpolated_fps = MIN_FPS if get_placed_sequence(motion) else motion.fps
    if not min_interpolated_fps <= fps <= MAX_FPS or fps == motion.fps or len(motion) < 2:
        return motion.resample(fps)
    source_frames = np.arange(0, len(motion) - 1 + FRAME_EPSILON, motion.fps / fps)
    return retime_on_ground(rig, motion, source_frames, fps)
