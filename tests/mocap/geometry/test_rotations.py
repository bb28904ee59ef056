import numpy as np
import pytest
from hypothesis import given, strategies
from scipy.spatial.transform import Rotation

from mocap.geometry.rotations import from_euler, to_quaternions

EULER_ORDERS = strategies.sampled_from(["XYZ", "XZY", "YXZ", "YZX", "ZXY", "ZYX"])
ANGLES = strategies.floats(-20, 20) | strategies.just(np.pi)
HALF_TURNS = np.pi * np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [0.6, 0, -0.8]])
RANDOM_ROTATION_VECTORS = np.random.default_rng(0).normal(0, 2, (195, 3))
ROTATIONS = Rotation.from_rotvec([*HALF_TURNS, [0, 0, 0], *RANDOM_ROTATION_VECTORS])


@pytest.fixture(params=["f4", "f8"])
def quaternions(request):
    return to_quaternions(ROTATIONS.as_matrix().astype(request.param).reshape(100, 2, 3, 3))


def test_quaternions_match_scipy(quaternions):
    dot_products = (quaternions.reshape(-1, 4) * ROTATIONS.as_quat()).sum(1)
    np.testing.assert_allclose(np.abs(dot_products), 1, atol=1e-12)


def test_quaternion_signs_are_continuous(quaternions):
    assert ((quaternions[1:] * quaternions[:-1]).sum(-1) >= 0).all()


@given(EULER_ORDERS, strategies.lists(ANGLES, min_size=3, max_size=3))
def test_euler_angles_match_scipy(order, angles):
    expected = Rotation.from_euler(order, angles).as_matrix()
    np.testing.assert_allclose(from_euler(order, np.array(angles)), expected, atol=1e-12)
