from math import pi

import pytest
import torch

from envs.tasks.maze import Maze
from envs.tasks.maze.grid import GRID_SIZE, MazeSet
from motionvae.draws import Draws

POINT_COUNT = 200
MAZE_INDICES = torch.zeros(POINT_COUNT, dtype=torch.long)


@pytest.fixture(scope="module")
def mazes():
    return MazeSet(1, 0, torch.device("cpu"))


@pytest.fixture(scope="module")
def points():
    return torch.rand(POINT_COUNT, 2, generator=torch.Generator().manual_seed(0)) * GRID_SIZE


def compute_wall_distances(mazes, points):
    """Return each point's distance to the nearest drawn wall segment, by brute force."""
    segments = mazes.get_wall_segments(MAZE_INDICES[0])
    nearest_points = points[:, None].clamp(segments[:, 0], segments[:, 1])
    return (points[:, None] - nearest_points).norm(dim=2).amin(1)


def test_clearance_matches_wall_segments(mazes, points):
    expected = compute_wall_distances(mazes, points).clamp(max=0.5)
    torch.testing.assert_close(mazes.compute_clearance(MAZE_INDICES, points), expected)


def test_rays_stop_at_first_wall_segment(mazes, points):
    ray = torch.tensor([0.6, -0.8])
    lengths = mazes.cast_rays(MAZE_INDICES, points, ray.expand(POINT_COUNT, 1, 2))
    has_hit = lengths[:, 0] < 3
    assert (compute_wall_distances(mazes, points + lengths * ray)[has_hit] < 1e-4).all()
    for fraction in torch.linspace(0, 0.99, 50):
        assert (compute_wall_distances(mazes, points + fraction * lengths * ray) > 0).all()


@pytest.fixture
def task(sized):
    """A maze whose only walls are three around the start cell, which is open toward +Z."""
    task = Maze(sized(), mazes=1)
    walls = task.mazes.walls[0]
    centre = GRID_SIZE // 2
    walls[:] = False
    walls[0, centre : centre + 2, centre] = True
    walls[1, centre, centre] = True
    return task


@pytest.fixture
def goal(task, body):
    return task.reset(body(), Draws(0))


def test_rays_are_densest_ahead(task):
    assert task.ray_angles[8].item() == pytest.approx(pi / 16 * (0.3 + 0.7 / 16))


def test_observation_holds_wall_distances_unvisited_cells_and_velocity(task, goal, body):
    observation = task.observe(body(velocity=[0.2, 9, 1]), goal)[0]
    log_distances, is_unvisited, velocity = observation.split([16, 16, 2])
    angles = task.ray_angles
    leaves_cell = angles.abs() < pi / 4
    wall_distances = 0.5 / torch.maximum(angles.sin().abs(), angles.cos().abs())  # in cells
    torch.testing.assert_close(log_distances.exp(), wall_distances.where(~leaves_cell, 3.0))
    assert is_unvisited.tolist() == leaves_cell.tolist()
    assert velocity.tolist() == pytest.approx([0.2, 1])


@pytest.mark.parametrize(
    ("fields", "expected_reward", "is_terminal"),
    [
        ({}, 0, False),
        ({"velocity": [0, 0, 0.5]}, 0.01, False),
        ({"velocity": [3, 0, 0]}, 0.02, False),
        ({"position": [0, 1.6]}, 1, False),  # just inside the next cell
        ({"position": [1.1, 0]}, -0.1 * 0.6, False),
        ({"position": [1.2, 0]}, -0.1 * 0.7 - 20, True),
    ],
)
def test_state_determines_reward_and_termination(
    task, goal, body, fields, expected_reward, is_terminal
):
    assert task.reward(body(**fields), goal).item() == pytest.approx(expected_reward, abs=1e-5)
    assert task.ended(body(**fields), goal).item() == is_terminal


def test_cell_is_rewarded_once_and_new_until_left(task, goal, body):
    rewards = []
    new_flags = []
    for z in (3, 3, 0, 3):
        state = body(position=[0, z])
        rewards.append(round(task.reward(state, goal).item()))
        goal = task.advance(state, goal, None)
        new_flags.append(goal["new"].item())
    assert rewards == [1, 0, 0, 0]
    assert new_flags == [True, True, False, False]


def test_action_commands_joystick_controller(task, body):
    state = body(heading=1)
    expected = task.character.steer(state, torch.tensor([[1 - pi / 4, 1.4, 1 - pi / 4]]))
    torch.testing.assert_close(task.motor(state, torch.tensor([[-0.5, 1]])), expected)


def test_encoded_action_uses_speed_range_of_maze(task, body):
    action = task.encode_action(body(heading=1), torch.tensor([1 - pi / 4]), torch.tensor([1.3]))
    torch.testing.assert_close(action, torch.tensor([[-0.5, 0.5]]))
