import numpy as np
import pytest

from mocap.geometry import ik

BONES = np.array([[0, -0.45, 0.002], [0, -0.42, -0.002], [0, -0.06, 0.14]])  # a nearly straight leg
DISPLACEMENTS = np.linspace([0, 0, 0], [0.01, 0.03, 0.02], 31)  # about a millimetre apart


@pytest.fixture(scope="module")
def solved_bones():
    """(3, 31, 3) thigh, shin and foot vectors."""
    bones = np.tile(BONES[:, None], (1, len(DISPLACEMENTS), 1))
    return np.array(ik.solve_leg(*bones, DISPLACEMENTS))


def test_toe_reaches_its_target(solved_bones):
    np.testing.assert_allclose(solved_bones.sum(0), BONES.sum(0) + DISPLACEMENTS, atol=1e-6)


def test_bones_keep_their_lengths(solved_bones):
    length_errors = np.linalg.norm(solved_bones, axis=2).T - np.linalg.norm(BONES, axis=1)
    np.testing.assert_allclose(length_errors, 0, atol=1e-6)


def test_nearly_straight_knee_does_not_snap(solved_bones):
    knee_steps = np.linalg.norm(np.diff(solved_bones[0], axis=0), axis=1)
    assert knee_steps.max() < 0.006
