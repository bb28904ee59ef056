"""Writing all of a character's clips as one GLB, with a JSON description beside it."""

import json
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

from mocap.errors import require
from mocap.formats.gltf.builder import GltfBuilder
from mocap.io.files import escape_invalid_unicode, write_files
from mocap.motion import FPS, Motion
from mocap.retargeting.retargeter import retarget
from mocap.rig_file import RigFile
from mocap.rigging.rig import Rig
from motionvae.character.character import Character
from motionvae.export.bake.clips import BakedClip, extract_clip
from motionvae.export.bake.root_motion import build_clips
from motionvae.export.bake.takes import BakeTake, Recording, list_takes, record_takes
from motionvae.export.paths import get_description_path
from motionvae.runtime.step import copy_to_cpu
from motionvae.storage.migrations import BAKED_CLIPS


def bake_clips(
    character: Character,
    path: Path,
    avatar: RigFile | None = None,
    root_motion: bool = False,
    seed: int = 0,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write the clips of `character` to the GLB at `path`, and return their JSON description.

    They are on `avatar`, or else on a mannequin. If either file fails, neither is replaced.
    """
    description_path = get_description_path(path, BAKED_CLIPS)
    character = copy_to_cpu(character.with_style(None))
    rig = avatar.rig if avatar else character.rig
    takes = list_takes(character)
    _check_unique_names(takes)
    clips = _extract_clips(character, record_takes(character, takes, seed), avatar)
    builder = build_clips(clips, rig, avatar, root_motion)
    description = BAKED_CLIPS.create_header() | {
        "fps": FPS,
        "root_motion": root_motion,
        "credit": character.credit,
        "left_out": [take.name for take in takes if take.name not in clips and not take.action],
        "clips": _describe_clips(clips, rig, builder),
    }
    contents = {
        path: builder.to_glb(),
        description_path: json.dumps(description, indent=1).encode(),
    }
    write_files(contents, overwrite)
    return description


def _check_unique_names(takes: list[BakeTake]) -> None:
    for name, count in Counter(take.name for take in takes).items():
        require(
            count == 1,
            f"{count} clips would be named {name!r}; rename the style or action in that name",
        )


def _extract_clips(
    character: Character, recordings: list[Recording], avatar: RigFile | None
) -> dict[str, BakedClip]:
    """Return the clip of each recording in which the character did its take, by name."""
    rig = avatar.rig if avatar else character.rig

    def read_motion(recording: Recording, start: int, stop: int) -> Motion:
        motion = character.to_motion(recording.frames.select_rows(slice(start, stop)))
        return retarget(motion, character.rig, rig) if avatar else motion

    clips = {}
    for recording in recordings:
        if clip := extract_clip(recording, rig, partial(read_motion, recording)):
            clips[recording.take.name] = clip
    require(
        clips,
        f"the character manages none of the {len(recordings)} clips, so there is nothing to bake; "
        "train it for longer, or on more mocap",
    )
    return clips


def _describe_clips(
    clips: dict[str, BakedClip], rig: Rig, builder: GltfBuilder
) -> dict[str, dict[str, Any]]:
    """Return the description of each clip, under the name that its animation has in `builder`."""
    toe_names = [escape_invalid_unicode(rig.skeleton.names[leg.toe]) for leg in rig.legs]
    animations = builder.json["animations"][-len(clips) :]  # an avatar's own come first
    return {
        animation["name"]: clip.describe(toe_names)
        for animation, clip in zip(animations, clips.values(), strict=True)
    }
