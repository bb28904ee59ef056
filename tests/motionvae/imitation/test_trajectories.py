import numpy as np
import pytest
import torch

from mocap.motion import FPS
from motionvae.imitation.trajectories import SAMPLE_FRAMES, extract_trajectory, predict_trajectory

DISTANCES_AT_2_M_PER_S = 2 * np.array(SAMPLE_FRAMES) / FPS
TARGET_VELOCITY = torch.tensor([[0, 2.0]])


def extract_straight_trajectory(speeds):
    positions = np.outer(np.cumsum(speeds) / FPS, [0, 0, 1])
    return extract_trajectory(positions, np.zeros(len(speeds)))


def test_steady_clip_is_extrapolated_at_its_speed():
    trajectory = extract_straight_trajectory(np.full(40, 2.0))
    np.testing.assert_allclose(trajectory.commands, [[0, 2, 0]] * 40, atol=1e-6)
    np.testing.assert_allclose(trajectory.positions[-1, :, 1], DISTANCES_AT_2_M_PER_S)


def test_clip_that_ends_in_braking_continues_to_brake():
    assert extract_straight_trajectory(np.linspace(6, 2, 40)).commands[-1, 1] < 1


def test_prediction_at_target_velocity_is_linear():
    positions, _ = predict_trajectory(TARGET_VELOCITY, TARGET_VELOCITY, torch.zeros(1))
    np.testing.assert_allclose(positions[0, :, 1], DISTANCES_AT_2_M_PER_S, atol=1e-6)


def test_prediction_from_rest_lags_by_spring_distance():
    positions, _ = predict_trajectory(torch.zeros(1, 2), TARGET_VELOCITY, torch.zeros(1))
    lag = DISTANCES_AT_2_M_PER_S[-1] - positions[0, -1, 1].item()
    assert lag == pytest.approx(2 * 2 * 0.25 / 1.678, abs=0.01)


def test_predicted_facing_converges_to_turn():
    _, facings = predict_trajectory(torch.zeros(1, 2), TARGET_VELOCITY, torch.ones(1))
    assert 0.5 < facings[0, 0] < 0.65
    assert facings[0, -1] > 0.99
