"""Mirroring on ACCAD's rig, whose rest pose is not symmetric."""

import numpy as np
import pytest

from mocap.importing import import_motion


@pytest.fixture(scope="module")
def accad(external_data_directory, tmp_path_factory):
    path = tmp_path_factory.mktemp("accad") / "accad.h5"
    return import_motion([external_data_directory / "mocap" / "accad"], path)


@pytest.fixture(scope="module")
def left_turn(accad):
    return accad.clip("Male1_C11_RunTurnLeft90").motion


def test_mirrored_motion_matches_reflected_positions(accad, left_turn):
    expected = left_turn.positions[:, accad.rig.anatomy.mirror] * [-1, 1, 1]
    actual = accad.rig.mirror_motion(left_turn).positions
    assert np.linalg.norm(actual - expected, axis=-1).mean() < 0.01


def test_mirroring_twice_restores_motion(accad, left_turn):
    restored = accad.rig.mirror_motion(accad.rig.mirror_motion(left_turn))
    np.testing.assert_allclose(restored.positions, left_turn.positions, atol=1e-6)
