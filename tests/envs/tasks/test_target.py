"""The target task. Expected values are in closed form, for a cruising speed of 1 m/s."""

from math import hypot, pi

import numpy as np
import pytest
from torch import tensor

from envs.tasks.target import Target, compute_route_metrics
from motionvae.draws import Draws

GOAL = {"target": tensor([[0.0, 10]])}
MIN_FACING_PENALTY = 0.4 * 0.2  # when facing the target, since the norm is smoothed


@pytest.mark.parametrize(
    ("size", "target", "expected"),
    [
        (1, [5, 4], [2, 0, pi / 2, 0.75]),  # 1 m to the left
        (0.5, [5, 4], [2, 0, pi / 2, 0.5]),
        (1, [15, 15], [-(2**0.5), 2**0.5, -pi / 4, 0]),
    ],
)
def test_observation_holds_bearing_and_proximity(sized, body, size, target, expected):
    state = body(position=[5, 5], heading=pi / 2)
    observation = Target(sized(size)).observe(state, {"target": tensor([target]).float()})
    assert observation[0].tolist() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, 1 - MIN_FACING_PENALTY),
        ({"velocity": [0, 0, 1]}, 2 - MIN_FACING_PENALTY),  # the maximum
        (
            {"velocity": [0, 0, 2]},
            1 - MIN_FACING_PENALTY,
        ),  # twice the progress for four times the energy
        ({"velocity": [1, 0, 0]}, 0 - MIN_FACING_PENALTY),
        ({"velocity": [0, 0, -1], "heading": pi}, 2 - 0.4 * hypot(pi, 0.2)),  # backwards
        ({"position": [0, 9.39]}, 1 - MIN_FACING_PENALTY),
        ({"position": [0, 9.41]}, 21 - MIN_FACING_PENALTY),
    ],
)
def test_reward_is_progress_minus_energy(sized, body, fields, expected):
    assert Target(sized()).reward(body(**fields), GOAL).item() == pytest.approx(expected, abs=1e-5)


def test_gradients_match_finite_differences(sized, body, differentiable):
    task = Target(sized())
    state = body(position=[1, 8], heading=0.3, velocity=[0.2, 0, 1.3])
    differentiable(task.reward, state, GOAL, "heading", "velocity")
    differentiable(task.observe, state, GOAL, "heading")


def test_target_is_kept_until_reached(sized, body):
    goal = Target(sized(), within=2).advance(body(), GOAL, Draws(0))
    assert goal["target"].tolist() == [[0, 10]]


def test_reached_target_is_replaced_within_range(sized, body):
    state = body(position=[0, 9.5])
    target = Target(sized(), within=2).advance(state, GOAL, Draws(0))["target"]
    assert target.tolist() != [[0, 10]]
    assert 0.6 <= (target - state.position).norm() <= 2


def test_arrival_radius_scales_with_size(sized, body):
    assert not Target(sized(0.5)).has_arrived(body(position=[0, 9.5]), GOAL)


@pytest.fixture
def route():
    """Positions and targets: the first is reached by a detour, and the second never."""
    frames = np.arange(300)
    x = np.interp(frames, [0, 30, 60], [0, 3, 3])
    z = np.interp(frames, [0, 30, 60], [0, 0, 4])
    targets = np.where(frames[:, None] < 60, (3.0, 4.0), (3.0, 6.0))
    return np.stack([x, z], 1)[None], targets[None]


def test_route_metrics_count_detour_and_missed_target(route):
    expected = {"targets": 2, "reached": 50, "route_ratio": 7 / 5}
    assert compute_route_metrics(*route, cruising_speed=1.0) == pytest.approx(expected)


def test_route_metrics_ignore_targets_with_deadline_after_rollout(route):
    assert compute_route_metrics(*route, cruising_speed=0.4)["targets"] == 0
