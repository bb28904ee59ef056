import numpy as np
import pytest

from mocap.analysis.contacts import label_contacts
from mocap.analysis.motion_metrics import Trajectory, compute_foot_metrics
from motionvae.training.stride_warping import warp_strides


@pytest.fixture(scope="module")
def straight_walk(read_recording):
    return read_recording("forward_1.2")[60:180]


@pytest.fixture(scope="module")
def contacts(rig, straight_walk):
    return label_contacts(rig, straight_walk)


@pytest.fixture(scope="module")
def original(rig, straight_walk):
    return Trajectory.from_motion(rig, straight_walk)


@pytest.fixture(scope="module", params=[(0.4, 0), (1.2, 0), (0.8, 0.7), (1, -0.7)], ids=str)
def scale_and_angle(request):
    return request.param


@pytest.fixture(scope="module")
def warped(rig, straight_walk, contacts, scale_and_angle):
    motion = warp_strides(rig, straight_walk, contacts, *scale_and_angle, run_weight=0)
    return Trajectory.from_motion(rig, motion)


def test_identity_warp_barely_changes_motion(rig, straight_walk, contacts):
    motion = warp_strides(rig, straight_walk, contacts, stride_scale=1, turn_angle=0, run_weight=0)
    assert np.abs(motion.positions - straight_walk.positions).max() < 0.02


def test_velocity_is_scaled_and_turned(original, warped, scale_and_angle):
    leftward, forward = warped.velocity.mean(0)
    scale = np.hypot(leftward, forward) / original.speed.mean()
    assert (scale, np.arctan2(leftward, forward)) == pytest.approx(scale_and_angle, abs=0.04)


def test_facing_is_kept(original, warped):
    assert abs(warped.heading.mean() - original.heading.mean()) < 0.02


def test_feet_stay_planted(warped):
    metrics = compute_foot_metrics([warped])
    assert metrics["planted_foot_speed"] < 2.5
    assert metrics["off_floor"] == 0


def test_stance_knee_angle_is_kept(original, warped, contacts):
    assert abs(
        warped.knee_angles[contacts].mean() - original.knee_angles[contacts].mean()
    ) < np.radians(6)
