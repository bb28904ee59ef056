from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d

from mocap.formats import read_motion
from mocap.geometry.rotations import from_euler, yaw_to_matrix
from mocap.importing import import_motion
from mocap.importing.cleaning.in_place import find_in_place_repair
from mocap.importing.cleaning.lazy_motion import LazyMotion
from mocap.importing.cleaning.root_transform import RootTransform
from mocap.importing.cleaning.tracks import Tracks
from mocap.rig_inference.inference import infer_rig

PATH_EXTRACTORS = {  # the part of the root path that exporters remove
    "all": lambda path: path,
    "smoothed": lambda path: gaussian_filter1d(path, 6, axis=0, mode="nearest"),
}


def remove_travel(motion, extract_path):
    """Subtract the result of `extract_path`, a function of the horizontal root path."""
    return replace(motion, root=motion.root - extract_path(motion.root * [1, 0, 1]))


def measure_path_error(actual, expected):
    """Return the largest distance between the root paths, over the expected path's length."""
    actual_path = actual.root[:, ::2] - actual.root[0, ::2]
    expected_path = expected.root[:, ::2] - expected.root[0, ::2]
    length = np.linalg.norm(np.diff(expected_path, axis=0), axis=1).sum()
    return np.linalg.norm(actual_path - expected_path, axis=1).max() / length


@pytest.fixture(scope="module")
def stepped_turn(rig, idle):
    """A stationary quarter turn in four steps, in which the feet alternately turn 45 degrees."""
    progress = np.clip((np.arange(len(idle))[:, None] - [6, 18, 30, 42]) / 10, 0, 1)
    yaws = np.radians(45) * (progress[:, :2] + progress[:, 2:])  # (T, legs)
    lifts = 0.06 * (np.sin(np.pi * progress[:, :2]) + np.sin(np.pi * progress[:, 2:]))
    standing = idle[np.zeros(len(idle), int)]
    orientations = yaw_to_matrix(yaws.mean(1))[:, None] @ standing.world[0]
    for leg, yaw, lift in zip(rig.legs, yaws.T, lifts.T, strict=True):
        joints = list(rig.skeleton.get_subtree(leg.upper))
        orientations[:, joints] = yaw_to_matrix(yaw)[:, None] @ standing.world[0][:, joints]
        hip_flexion = from_euler("YXY", np.stack([yaw, -8 * lift, -yaw], axis=1))
        orientations[:, leg.upper] = hip_flexion @ orientations[:, leg.upper]
    return rig.create_motion(orientations, rig.get_hip_centre(standing), 30)


@pytest.mark.parametrize("extractor_name", PATH_EXTRACTORS)
def test_path_is_restored_through_start_turn_run_and_stop(clean_motion, locomotion, extractor_name):
    (clip,), changes = clean_motion(remove_travel(locomotion, PATH_EXTRACTORS[extractor_name]))
    assert changes[0].startswith("restored")
    assert measure_path_error(clip, locomotion) < 0.06
    assert np.ptp(clip.root[:20], axis=0).max() < 0.05  # the first frames still stand


def test_path_is_restored_if_only_mean_velocity_was_removed(clean_motion, locomotion):
    start = locomotion[:100]
    (clip,), _ = clean_motion(
        remove_travel(start, lambda path: np.linspace(path[0], path[-1], len(path)))
    )
    assert measure_path_error(clip, start) < 0.06


def test_treadmill_travel_is_restored(clean_motion, walk):
    steady = walk[20:60]
    (clip,), _ = clean_motion(replace(steady, root=steady.root * [1, 1, 0]))
    assert np.ptp(clip.root[:, 2]) == pytest.approx(np.ptp(steady.root[:, 2]), rel=0.1)


def test_travelling_standing_and_lying_clips_need_no_repair(rig, locomotion, idle, lying):
    for motion in (locomotion, idle, remove_travel(idle, PATH_EXTRACTORS["all"]), lying):
        assert find_in_place_repair(Tracks.from_motion(rig, LazyMotion.from_motion(motion))) is None


def test_in_place_turn_angle_is_restored(rig, clean_motion, stepped_turn):
    heading = rig.compute_heading(stepped_turn)
    undo_turn = RootTransform.from_ground_path(
        np.zeros((len(stepped_turn), 2)), heading[0] - heading
    )
    (clip,), changes = clean_motion(
        undo_turn.apply_to_motion(remove_travel(stepped_turn, PATH_EXTRACTORS["all"]))
    )
    assert changes[0].startswith("restored a turn")
    restored = rig.compute_heading(clip)
    assert restored[-1] - restored[0] == pytest.approx(heading[-1] - heading[0], rel=0.2)


@pytest.mark.parametrize("extractor_name", PATH_EXTRACTORS)
@pytest.mark.parametrize("name", ["B1_StandToWalk", "B15_WalkTurnAround", "C02_RunToStand"])
def test_path_of_real_take_is_restored(external_data_directory, name, extractor_name):
    take = read_motion(external_data_directory / "mocap" / "accad" / f"Male1_{name}.bvh")
    rig = infer_rig([take])
    expected = rig.from_source(take)
    in_place = remove_travel(expected, PATH_EXTRACTORS[extractor_name])
    transform, _ = find_in_place_repair(Tracks.from_motion(rig, LazyMotion.from_motion(in_place)))
    assert measure_path_error(transform.apply_to_motion(in_place), expected) < 0.1


def test_real_boxing_and_dancing_are_not_moved(formats_directory, tmp_path):
    names = ["optitrack_assimp_Boxing_Toes", "rokoko_jesse_dance", "threejs_pirouette"]
    dataset = import_motion(
        [formats_directory / f"{name}.bvh" for name in names], tmp_path / "a.h5"
    )
    assert not dataset.provenance["skipped"]
    assert "moved off the spot" not in dataset.provenance["change_counts"]


def test_keyed_loops_travel_at_speed_of_stance_feet(external_data_directory, tmp_path):
    dataset = import_motion(
        [external_data_directory / "avatars" / "quaternius_library"], tmp_path / "a.h5"
    )
    speeds = {}
    for name in dataset.names:
        path = dataset.rig.get_hip_centre(dataset.clip(name).motion)[:, ::2]
        speeds[name.partition(":")[2]] = np.linalg.norm(path[-1] - path[0]) * 30 / (len(path) - 1)
    for name, speed in {"Walk_Loop": 1.0, "Jog_Fwd_Loop": 5.9, "Sprint_Loop": 8.6}.items():
        assert speeds[name] == pytest.approx(speed, rel=0.08)
    assert max(speeds[name] for name in ("Idle_Loop", "Dance_Loop", "Punch_Jab")) < 0.15
