"""The joystick task. Expected values are in closed form, for a top speed of 4 m/s."""

from math import hypot, pi

import numpy as np
import pytest
import torch

from envs.core.world import World
from envs.tasks.joystick import Joystick
from motionvae.draws import Draws

MIN_STEERING_ERROR = 1.5 * 0.2 + 0.8 * 0.15  # of perfect steering, since the norms are smoothed
FIDGET_FIELDS = {"toes": [[0, 0.11, 0], [0, 0, 0]], "toe_steps": [[0, 0.03, 0.04], [0, 0, 0]]}
FIDGET_PENALTY = 0.2 * 30 * (hypot(0.05, 0.001) + 0.001) + 5 * 0.1


def create_goal(heading, speed, facing):
    return {"command": torch.tensor([[heading, speed, facing]], dtype=torch.float32)}


def test_observation_is_command_in_local_frame(sized, body):
    goal = create_goal(pi, 2, pi / 2 - pi / 6)  # travel to the left, facing slightly right
    observation = Joystick(sized()).observe(body(heading=pi / 2), goal)
    assert observation[0].tolist() == pytest.approx([1.5, 1.5, -1, 0, 3**0.5, -pi / 6], abs=1e-6)


def test_observed_speed_is_clamped_to_top_speed(sized, body):
    assert Joystick(sized()).observe(body(heading=pi / 2), create_goal(0, 9, 0))[0, 0] == 3


@pytest.mark.parametrize(
    ("size", "fields", "command", "expected"),
    [
        (1, {"velocity": [0, 5, 1], "heading": 1}, (1, 1, 1), 2 - 1.5 * MIN_STEERING_ERROR),
        (1, {}, (0, 2, 0), 2 - 1.5 * (1.5 * hypot(2, 0.2) + 0.8 * 0.15)),
        (0.5, {}, (0, 1, 0), 2 - 1.5 * (1.5 * hypot(2, 0.2) + 0.8 * 0.15)),
        (1, {"velocity": [1, 0, 0]}, (pi / 2, 1, 0), 2 - 2.5 * MIN_STEERING_ERROR),  # strafing
        (  # a facing error of 0.28 rad, across the wrap at pi
            1,
            {"velocity": [0, 0, 1], "heading": 3},
            (3, 1, -3),
            2 - 1.5 * (1.5 * 0.2 + 0.8 * hypot(2 * pi - 6, 0.15)),
        ),
    ],
)
def test_reward_decreases_with_steering_error(sized, body, size, fields, command, expected):
    reward = Joystick(sized(size)).reward(body(**fields), create_goal(*command))
    assert reward.item() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("size", [1, 0.5])
def test_stop_command_penalises_toe_motion(sized, body, size):
    reward = Joystick(sized(size)).reward(body(**FIDGET_FIELDS), create_goal(0, 0, 0))
    assert reward.item() == pytest.approx(2 - 1.5 * MIN_STEERING_ERROR - FIDGET_PENALTY / size)


def test_moving_command_does_not_penalise_toe_motion(sized, body):
    task = Joystick(sized())
    goal = create_goal(0, 0.11, 0)
    assert task.reward(body(**FIDGET_FIELDS), goal) == task.reward(body(), goal)


@pytest.mark.parametrize(
    "members",
    [
        {"reward": lambda self, body, goal: body.height},
        {"terms": lambda self, body, goal: {"height": body.height}},
    ],
    ids=["reward", "terms"],
)
def test_subclass_is_trained_on_its_own_reward(sized, body, members):
    task = type("UserTask", (Joystick,), members)(sized())
    assert task.practice_reward(body(), create_goal(0, 1, 0)) == body().height


def test_subclass_without_own_reward_keeps_practice_reward(sized, body):
    task = type("UserTask", (Joystick,), {})(sized())
    reward = task.practice_reward(body(), create_goal(0, 1, 0))
    assert reward.item() == pytest.approx(-1.5 * (0.4 * hypot(1, 0.2) + 0.8 * 0.15))


def test_pace_is_relative_to_commanded_facing(sized, body):
    pace = Joystick(sized()).pace(body(heading=2), create_goal(1 + pi / 2, 2, 1))
    assert pace[0].tolist() == pytest.approx([2, 0], abs=1e-6)


def test_gradients_match_finite_differences(sized, body, differentiable):
    task = Joystick(sized())
    state = body(heading=0.3, velocity=[0.2, 0, 1], toes=[[0, 0.1, 0], [0, 0.02, 0]])
    differentiable(task.reward, state, create_goal(1, 0.05, 2), "heading", "velocity", "toes")
    differentiable(task.observe, state, create_goal(1, 2, 2), "heading")


def test_random_command_changes_after_hold(bundled_character):
    task = Joystick(bundled_character, hold=0.1, strafing=0.3, stopping=0.1)
    state = bundled_character.start()
    draws = Draws(0)
    goals = [task.reset(state, draws)]
    for _ in range(6):
        goals.append(task.advance(state, goals[-1], draws))
    has_changed = torch.cat([goal["command"] for goal in goals]).diff(dim=0).any(1)
    assert has_changed.tolist() == [False, False, True] * 2


@pytest.fixture(scope="module")
def sampled_commands(bundled_character):
    task = Joystick(bundled_character, strafing=0.3, stopping=0.1)
    return task.sample_commands(4000, Draws(0))


def test_random_commands_strafe_and_stop_in_given_fractions(sampled_commands):
    heading, speed, facing = sampled_commands.unbind(1)
    assert (speed == 0).float().mean() == pytest.approx(0.1, abs=0.02)
    assert (heading != facing).float().mean() == pytest.approx(0.3, abs=0.03)


def test_random_commands_stay_in_range(sampled_commands, bundled_character):
    heading, speed, _ = sampled_commands.unbind(1)
    assert speed.max() <= bundled_character.coverage.top_speed
    assert heading.abs().max() <= pi


def test_copies_follow_script_of_their_character_and_hold_last_row(bundled_character):
    script = np.zeros((2, 2, 3))
    script[..., 1] = [[1, 2], [3, 4]]
    world = World(Joystick(bundled_character, script), 2, Draws(0)).repeat_characters(2)
    for speeds in ([1, 1, 2, 2], [3, 3, 4, 4], [3, 3, 4, 4]):
        assert world.advance_frame(torch.zeros(4, 16))["command"][:, 1].tolist() == speeds
