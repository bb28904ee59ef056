from math import hypot, pi

import numpy as np
import pytest
from torch import tensor
from torch.testing import assert_close

from envs import generate
from envs.core.command_files import read_waypoints
from envs.tasks.path_follow import PathFollow

GOAL = {"path": tensor([0]), "station": tensor([20]), "speed": tensor([1.5])}  # 2 m along


def test_waypoints_are_passed_in_order(bundled_character, tmp_path):
    path = tmp_path / "waypoints.csv"
    path.write_text("x,z\n0,4\n4,4\n4,-2\n")
    positions = generate("path", bundled_character, seconds=40, path=path).root[:, ::2]
    distances = np.linalg.norm(positions - read_waypoints(path)[:, None], axis=-1)
    assert (np.diff(distances.argmin(1)) > 0).all()


@pytest.fixture
def task(sized):
    """A straight path of 10 m along +X, at 1.5 m/s."""
    return PathFollow(sized(), [[10, 0]], speed=1.5)


def test_observation_holds_speed_and_points_ahead(task, body):
    state = body(position=[2, 0.5], heading=pi / 2)  # half a metre to the right
    points = [[2 * 0.5 / distance**0.5, 2 * distance**0.5] for distance in (0.3, 0.8, 1.4, 2.2)]
    expected = [1.5, *np.ravel(points)]
    assert task.observe(state, GOAL)[0].tolist() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("offset", "speed", "heading"),
    [(0, 1.5, pi / 2), (0.5, 1.5, pi / 2), (0, 0, 1), (0, 2, pi / 2)],
)
def test_reward_decreases_with_steering_error_and_offset(task, body, offset, speed, heading):
    state = body(position=[2.04, offset], heading=heading, velocity=[0, 0, speed])
    steering_error = 1.5 * hypot(speed - 1.5, 0.2) + 0.8 * hypot(heading - pi / 2, 0.15)
    expected = 2 - steering_error - 2.5 * hypot(offset, 0.05)
    assert task.reward(state, GOAL).item() == pytest.approx(expected, abs=1e-4)


def test_task_is_invariant_to_character_size(task, sized, body):
    state = body(position=[2, 0.3], heading=1, velocity=[0.2, 0, 1])
    half_task = PathFollow(sized(0.5), [[5, 0]], speed=0.75)
    half_state = state._replace(position=state.position / 2, velocity=state.velocity / 2)
    half_goal = GOAL | {"speed": GOAL["speed"] / 2}
    assert_close(half_task.observe(half_state, half_goal), task.observe(state, GOAL))
    assert_close(half_task.reward(half_state, half_goal), task.reward(state, GOAL))


def test_gradients_match_finite_differences(task, body, differentiable):
    state = body(position=[2, 0.3], heading=1, velocity=[0.2, 0, 1])
    differentiable(task.reward, state, GOAL, "position", "heading", "velocity")
    differentiable(task.observe, state, GOAL, "position", "heading")


@pytest.mark.parametrize(("x", "station"), [(2.22, 22), (1, 20), (9, 24)])
def test_station_advances_to_nearest_in_search_range(task, body, x, station):
    assert task.advance(body(position=[x, 0.3]), GOAL, None)["station"] == station


@pytest.mark.parametrize(("offset", "is_terminal"), [(1.9, False), (2.1, True)])
def test_episode_terminates_two_metres_from_path(task, body, offset, is_terminal):
    assert task.ended(body(position=[2, offset]), GOAL).item() == is_terminal


def test_episode_terminates_at_last_station(task, body):
    assert task.ended(body(position=[10, 0]), GOAL | {"station": tensor([task.last_station])})
