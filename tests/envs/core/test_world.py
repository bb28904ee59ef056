import pytest
import torch

from envs import Task
from envs.core.motion_penalty import compute_motion_penalties
from envs.core.world import World
from envs.tasks.joystick import Joystick
from motionvae.draws import Draws


class ConstantReward(Task):
    """Gives a reward of 1 per frame."""

    name = "constant"

    def observe(self, body, goal):
        return body.position

    def reward(self, body, goal):
        return torch.ones_like(body.heading)


@pytest.mark.parametrize(
    ("attributes", "has_penalty"),
    [
        ({}, True),
        ({"sees_body": False}, False),
        ({"sees_body": False, "penalises_motion": True}, True),
        ({"penalises_motion": False}, False),
    ],
)
class TestBodyAttributes:
    @pytest.fixture
    def world(self, bundled_character, attributes, has_penalty):
        task_class = type("UserTask", (ConstantReward,), attributes)
        return World(task_class(bundled_character), 2, Draws(0))

    def test_penalty_follows_sees_body_unless_set(self, world, has_penalty):
        action = torch.full((2, 16), 0.2)
        reward, _, _ = world.step(action)
        penalty = compute_motion_penalties(world.character, world.body, action).sum(1)
        torch.testing.assert_close(reward, 1 - has_penalty * penalty)

    def test_observation_includes_body_by_sees_body(self, world, attributes):
        assert (world.observe().shape[1] > 2) == attributes.get("sees_body", True)


def test_multi_frame_action_is_rewarded_until_termination(bundled_character):
    class Countdown(ConstantReward):
        frames_per_action = 4
        penalises_motion = False

        def reset(self, body, draws):
            return {"remaining": torch.tensor([2, 9])}

        def advance(self, body, goal, draws):
            return {"remaining": goal["remaining"] - 1}

        def ended(self, body, goal):
            return goal["remaining"] == 0

    world = World(Countdown(bundled_character), 2, Draws(0))
    reward, terminated, _ = world.step(torch.zeros(2, 16))
    assert reward.tolist() == [2, 4]
    assert terminated.tolist() == [True, False]


@pytest.fixture
def joystick_world(bundled_character):
    """Two characters that get a new random command in every frame."""
    return World(Joystick(bundled_character, hold=1 / 30), 2, Draws(0))


def test_copies_start_from_state_of_original(joystick_world):
    expected = joystick_world.observe().repeat_interleave(3, 0)
    torch.testing.assert_close(joystick_world.repeat_characters(3).observe(), expected)


def test_copies_share_random_numbers_only_within_character(joystick_world):
    copies = joystick_world.repeat_characters(3)
    copies.step(torch.zeros(6, 16))
    commands = copies.goal["command"].view(2, 3, 3)
    assert (commands == commands[:, :1]).all()
    assert (commands[0] != commands[1]).all()


def test_stepping_copies_leaves_original_unchanged(joystick_world):
    expected = joystick_world.observe()
    joystick_world.repeat_characters(3).step(torch.zeros(6, 16))
    assert torch.equal(joystick_world.observe(), expected)
    assert joystick_world.episode_frames.tolist() == [0, 0]
