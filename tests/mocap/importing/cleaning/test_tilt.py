from dataclasses import replace

import numpy as np
import pytest

from mocap.geometry.rotations import UP, from_euler, to_unit_vectors


def tilt_world(motion, axis, degrees):
    return motion.transform(from_euler(axis, np.radians([degrees])))


def measure_lean(rig, actual, expected):
    """Return the degrees between the mean trunk directions of two motions."""
    actual_axis, expected_axis = (
        to_unit_vectors(
            (motion.positions[:, rig.anatomy.head] - rig.get_hip_centre(motion)).mean(0)
        )
        for motion in (actual, expected)
    )
    return np.degrees(np.arccos(min(1, actual_axis @ expected_axis)))


@pytest.mark.parametrize("axis", ["X", "Z"])
@pytest.mark.parametrize("degrees", [-30, -6, 6, 12])
def test_straight_walk_in_tilted_world_is_made_upright(
    rig, import_takes, straight_walk, axis, degrees
):
    clip = import_takes({"take": tilt_world(straight_walk, axis, degrees)}).clip("take")
    assert measure_lean(rig, clip.motion, straight_walk) < 2


def test_tilt_is_recorded(clean_motion, locomotion):
    _, changes = clean_motion(tilt_world(locomotion, "Z", 20))
    assert changes[0] == "rotated a world that was tilted by 20 degrees"


@pytest.mark.parametrize("axis", ["X", "Z"])
def test_standing_in_tilted_world_is_made_upright(rig, clean_motion, idle, axis):
    (clip,), _ = clean_motion(tilt_world(idle, axis, 15))
    assert measure_lean(rig, clip, idle) < 3


@pytest.mark.parametrize("axis", ["X", "Z"])
def test_tilted_walk_without_root_translation_is_made_upright(
    rig, clean_motion, straight_walk, axis
):
    (clip,), _ = clean_motion(
        tilt_world(replace(straight_walk, root=np.zeros_like(straight_walk.root)), axis, 15)
    )
    assert measure_lean(rig, clip, straight_walk) < 3


def test_run_around_corner_keeps_its_lean(rig, clean_motion, locomotion):
    corner = locomotion[115:235]
    (clip,), _ = clean_motion(corner)
    assert measure_lean(rig, clip, corner) < 0.5


@pytest.mark.parametrize("axis", ["X", "Z"])
def test_style_with_leaning_trunk_keeps_its_lean(rig, clean_motion, straight_walk, axis):
    rig = rig
    trunk = rig.skeleton.get_subtree(
        rig.skeleton.get_joints_between(rig.anatomy.hips, rig.chest)[1]
    )
    orientations = straight_walk.world[0].copy()
    orientations[:, trunk] = from_euler(axis, np.radians([15])) @ orientations[:, trunk]
    leaning = rig.create_motion(orientations, rig.get_hip_centre(straight_walk), 30)
    (clip,), _ = clean_motion(leaning)
    assert measure_lean(rig, clip, leaning) < 0.5


def test_combined_video_faults_are_all_repaired(
    import_takes, locomotion, cleaned_locomotion, add_noise, measure_pose_error
):
    scaled = replace(locomotion, root=locomotion.root * 1.4 - UP)
    damaged = add_noise(tilt_world(scaled, "X", -14), 1, 0.007)[np.arange(len(locomotion)) // 2 * 2]
    clip = import_takes({"take": damaged}).clip("take").motion
    assert measure_pose_error(clip, cleaned_locomotion) < 0.025
    assert np.ptp(clip.root[:, 0]) == pytest.approx(np.ptp(locomotion.root[:, 0]), rel=0.06)
