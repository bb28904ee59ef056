from dataclasses import replace

import numpy as np
import pytest

from mocap.geometry.rotations import UP, from_euler
from mocap.importing.cleaning.floor import level_motion
from mocap.motion import Motion


def raise_root(motion, metres):
    return replace(motion, root=motion.root + UP * metres)


def test_tilted_floor_is_levelled(rig, clean_motion, walk):
    (clip,), changes = clean_motion(
        raise_root(walk.transform(from_euler("X", np.array([0.02]))), 0.3)
    )
    assert changes[0].startswith("levelled the floor by -2")
    errors = rig.get_toe_positions(clip) - rig.get_toe_positions(walk)
    assert np.abs(errors[..., 1]).max() < 0.015


def test_lying_with_raised_toes_is_unchanged(rig, lying):
    assert rig.get_toe_positions(lying)[..., 1].min() > 0.1
    np.testing.assert_allclose(level_motion(rig, lying).positions, lying.positions, atol=1e-6)


@pytest.mark.parametrize(("offset", "expected_height"), [(-1.0, 0), (1.0, 0.055)])
def test_lying_far_from_floor_is_moved_without_tilt(rig, lying, offset, expected_height):
    clip = level_motion(rig, raise_root(lying, offset))
    assert clip.positions[..., 1].min() == pytest.approx(expected_height, abs=0.005)
    np.testing.assert_allclose(clip.rotations, lying.rotations, atol=1e-6)


def test_lying_on_bed_keeps_height_if_other_takes_locate_floor(import_takes, walk, idle, lying):
    dataset = import_takes({"walk": walk, "idle": idle, "bed": raise_root(lying, 0.5)})
    assert dataset.clip("bed").motion.positions[..., 1].min() == pytest.approx(0.53, abs=0.005)


def test_mixed_take_is_levelled_by_frames_on_feet(rig, idle, lying):
    clip = level_motion(rig, raise_root(Motion.join([idle[:10], lying, lying, lying]), 0.2))
    assert np.abs(rig.get_toe_positions(clip)[:10, :, 1]).max() < 0.02
    np.testing.assert_allclose(clip.rotations[10:70], lying.rotations, atol=1e-6)


def test_high_toes_do_not_move_lying_frames_below_floor(rig, idle, lying):
    clip = level_motion(rig, Motion.join([raise_root(idle, 0.1), lying]))
    assert clip.positions[len(idle) :, :, 1].min() > -0.025
