from itertools import groupby

import pytest
import torch

from envs.core.world import World
from envs.tasks import make_task
from mocap.errors import InputError
from motionvae import Driver
from motionvae.character.actions import QUEUE_LENGTH, ActionState
from motionvae.draws import Draws

MAX_FRAMES = 600


def run_until_idle(driver):
    """Return the names of the actions that start, in order."""
    started_actions = []
    for _ in range(MAX_FRAMES):
        driver.step(0, 0)
        if driver._state[0, driver._layout["elapsed_frames"]] == 1:
            started_actions.append(driver.action)
        if driver.action is None:
            return started_actions
    raise AssertionError("the actions did not end")


def get_queue(driver):
    return [number for number in driver._state[0, driver._layout["asked"]].tolist() if number]


def test_requests_in_one_frame_run_in_order(bundled_character):
    driver = Driver(bundled_character, posed=False)
    for name in ("punch", "kick", "jump"):
        driver.act(name)
    assert run_until_idle(driver) == ["punch", "kick", "jump"]


def test_separate_requests_for_one_action_each_run(bundled_character):
    driver = Driver(bundled_character, posed=False)
    for _ in range(3):
        driver.act("punch")
        driver.step(0, 0)
        driver.step(0, 0)
    assert driver.action == "punch"
    assert run_until_idle(driver) == ["punch", "punch"]


@pytest.mark.parametrize("dt", [None, 1 / 144])
def test_request_repeated_in_every_frame_counts_once(bundled_character, dt):
    driver = Driver(bundled_character, posed=False)
    for _ in range(30):
        driver.act("bow")
        driver.step(0, 0, dt=dt)
    assert driver.action == "bow"
    assert get_queue(driver) == []


def test_held_requests_for_two_actions_do_not_overflow_queue(bundled_character):
    driver = Driver(bundled_character, posed=False)
    for _ in range(10):
        driver.act("bow")
        driver.act("kick")
        driver.step(0, 0)
    assert len(get_queue(driver)) == QUEUE_LENGTH


def test_request_beyond_queue_length_is_refused(bundled_character):
    driver = Driver(bundled_character, posed=False)
    for index in range(QUEUE_LENGTH):
        driver.act(bundled_character.actions[index % 2])
    queue = get_queue(driver)
    with pytest.raises(InputError, match="8 actions are already waiting"):
        driver.act(bundled_character.actions[2])
    assert get_queue(driver) == queue


@pytest.mark.parametrize("times", [(0.1, 0.3, 0.5), (0.1, 0.105, 0.11)])
def test_scripted_actions_all_run_in_order(bundled_character, times):
    names = ["punch", "kick", "jump"]
    actions = dict(zip(times, names, strict=True))
    task = make_task("joystick", bundled_character, commands=[[0, 0, 0]], actions=actions)
    world = World(task, 1, Draws(0), standing=True)
    running = []
    with torch.no_grad():
        for _ in range(240):
            world.advance_frame(bundled_character.steer(world.body, torch.zeros(1, 3)))
            running.append(int(ActionState.from_state(world.body).running))
    actual = [bundled_character.actions[number - 1] for number, _ in groupby(running) if number]
    assert actual == names
