"""The error of round trips between rigs, and the time to animate an avatar."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.avatars import list_known_avatars
from benchmarks.common import MOCAP_DIRECTORY, Row, measure_median_time, print_table
from mocap.export import export_motion
from mocap.importing import import_motion
from mocap.motion import FPS, Motion
from mocap.retargeting.retargeter import retarget
from mocap.rig_file import RigFile
from mocap.rigging.rig import Rig

TIMED_TAKE = "100style/angry_reference.bvh"
TAKES = [
    "accad/Male1_B9_WalkToTurnLeft90.bvh",
    "accad/Male1_C11_RunTurnLeft90.bvh",
    "formats/cmu_cgspeed_02_01.bvh",
    TIMED_TAKE,
    "formats/cmu_daz_05_20.bvh",
    "formats/pymo_AV_8Walk.bvh",
    "formats/optitrack_assimp_Boxing_Toes.bvh",
]
TIMED_AVATARS = (
    "human-male.glb",
    "kaykit_knight.glb",
    "rig_collars_fingers.glb",
    "rig_many_clips.glb",
)
CLIP_FRAMES = 10 * FPS
LONG_CLIP_COPIES = 60  # of the clip, which make ten minutes
ERROR_LIMIT = 2  # cm; round trips above it are counted


def read_first_clip(take: str, scratch_directory: Path) -> tuple[Rig, Motion]:
    """Import `take`, and return its rig and the start of its first clip."""
    dataset = import_motion([MOCAP_DIRECTORY / take], scratch_directory / "take.h5", overwrite=True)
    return dataset.rig, dataset.clip(dataset.names[0]).motion[:CLIP_FRAMES]


def measure_round_trip_error(motion: Motion, rig: Rig, other_rig: Rig) -> float:
    """Return the mean displacement in cm of the body's joints, to `other_rig` and back."""
    returned = retarget(retarget(motion, rig, other_rig), other_rig, rig)
    distances = np.linalg.norm(returned.positions - motion.positions, axis=-1)
    return 100 * float(distances[:, rig.body].mean())


def measure_round_trips(scratch_directory: Path) -> Iterator[Row]:
    """Yield a row for each take, over the rigs of every avatar and every other take."""
    rig_paths = [*list_known_avatars(), *(MOCAP_DIRECTORY / take for take in TAKES)]
    rig_files = [RigFile.read(path) for path in rig_paths]
    for take in TAKES:
        rig, motion = read_first_clip(take, scratch_directory)
        errors = {
            rig_file.path.name: measure_round_trip_error(motion, rig, rig_file.rig)
            for rig_file in rig_files
            if rig_file.path.name != Path(take).name
        }
        mean_error = float(np.mean(list(errors.values())))
        over_limit_count = sum(error > ERROR_LIMIT for error in errors.values())
        worst_rig, max_error = max(errors.items(), key=lambda item: item[1])
        yield Path(take).stem, len(errors), mean_error, over_limit_count, max_error, worst_rig


def measure_export_times(scratch_directory: Path) -> Iterator[Row]:
    """Yield the seconds to put a short and a long motion on each of TIMED_AVATARS."""
    rig, clip = read_first_clip(TIMED_TAKE, scratch_directory)

    def export(motion: Motion, avatar_path: Path) -> None:
        uncached = motion[:]  # a slice has no cached world transforms
        export_motion(scratch_directory / "a.glb", uncached, rig, onto=avatar_path, overwrite=True)

    for path in list_known_avatars():
        if path.name not in TIMED_AVATARS:
            continue
        durations = [
            measure_median_time(partial(export, motion, path))
            for motion in (clip, Motion.join([clip] * LONG_CLIP_COPIES))
        ]
        document = RigFile.read(path).document
        assert document is not None
        yield path.name, len(document.gltf.get_items("animations")), *durations


def main(scratch_directory: Path) -> None:
    """Print the tables of round trips and of export times."""
    header = ["Take", "Rigs", "Mean, cm", f"Over {ERROR_LIMIT} cm", "Worst, cm", "By way of"]
    print_table(header, measure_round_trips(scratch_directory))
    header = ["Avatar", "Its clips", "10 s of motion, s", "10 minutes, s"]
    print_table(header, measure_export_times(scratch_directory))
