"""The commands that keys give a task, tested without a window."""

from math import pi
from types import SimpleNamespace

import pytest

from envs.tasks.joystick import Joystick
from envs.viewer.controls import CAMERA_YAW_BEHIND, Controls
from motionvae.draws import Draws

SHIFT = 1


@pytest.fixture
def controls():
    """Controls whose camera is behind a character that faces +Z."""
    arrow_keys = {f"B3G_{direction}_ARROW": -1 for direction in ("LEFT", "RIGHT", "UP", "DOWN")}
    camera = SimpleNamespace(yaw=CAMERA_YAW_BEHIND)
    client = SimpleNamespace(B3G_SHIFT=SHIFT, get_window_camera=lambda: camera, **arrow_keys)
    return Controls(SimpleNamespace(client=client))


@pytest.fixture
def character(sized):
    """A character whose cruising speed is 1 m/s, and whose top speed is 4 m/s."""
    return sized()


@pytest.fixture
def hold_keys(character, controls):
    """A function that holds keys, and returns the joystick task's resulting command."""
    task = Joystick(character)
    body = character.start(2)
    goal = task.reset(body, Draws(0))

    def hold(*keys):
        controls.held_keys = {ord(key) if isinstance(key, str) else key for key in keys}
        return task.user_goal(body, goal, controls)["command"][1].tolist()

    return hold


def test_keys_walk_at_cruising_speed(hold_keys):
    assert hold_keys("w", "d") == pytest.approx([-pi / 4, 1, -pi / 4])


def test_shift_runs(hold_keys):
    assert hold_keys("a", SHIFT) == pytest.approx([pi / 2, 3.6, pi / 2])


def test_strafing_keeps_facing_and_limits_speed(character, hold_keys):
    backward_speed = character.coverage.speeds_by_direction[-1]
    hold_keys("a")
    assert hold_keys("d", "f", SHIFT) == pytest.approx([-pi / 2, backward_speed, pi / 2])


def test_releasing_keys_stops_with_last_facing(hold_keys):
    hold_keys("a")
    hold_keys("d", "f")
    assert hold_keys() == pytest.approx([pi / 2, 0, pi / 2])


def test_scripted_task_ignores_keys(bundled_character, controls):
    task = Joystick(bundled_character, commands=[[1, 1, 1]])
    body = bundled_character.start()
    goal = task.reset(body, Draws(0))
    assert task.user_goal(body, goal, controls) is goal
    assert not task.key_help
