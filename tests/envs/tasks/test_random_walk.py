import pytest
import torch

from envs.core.world import World
from envs.evaluation.evaluate import create_evaluator
from envs.tasks.random_walk import RandomWalk
from motionvae.draws import Draws


@pytest.fixture
def world(bundled_character):
    world = World(RandomWalk(bundled_character), 2, Draws(0))
    world.advance_frame(torch.zeros(2, 16))
    return world


def test_observation_is_only_body(world):
    expected = torch.cat([world.body.history, 30 * world.body.lock.flatten(1)], 1)
    torch.testing.assert_close(world.observe(), expected)


def test_reward_is_one(world):
    assert world.task.reward(world.body, world.goal).tolist() == [1, 1]


def test_metrics_are_measured_with_given_policy(bundled_character, brief):
    batch_sizes = []

    def choose_zero_actions(observations):
        batch_sizes.append(len(observations))
        return torch.zeros(len(observations), 16)

    metrics = RandomWalk.measure(create_evaluator(bundled_character, policy=choose_zero_actions))
    assert batch_sizes
    assert (metrics["walks"], metrics["seconds"], metrics["diverged"]) == (1, 1, 0)
    assert round(metrics["standing"] + metrics["walking"] + metrics["running"]) == 100
