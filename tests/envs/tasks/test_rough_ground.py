import gymnasium
import numpy as np
import pytest


def create_env(character, hills):
    return gymnasium.make_vec("MotionVAE/RoughGround-v0", 16, character=character, hills=hills)


def compute_scripted_reward(env):
    """Return the mean reward per step of the task's own policy."""
    env.reset(seed=0)
    world = env.world
    return np.mean(
        [env.step(world.task.own_policy(world.body, world.goal).numpy())[1] for _ in range(30)]
    )


@pytest.mark.parametrize("hills", [0, 3])
def test_height_scan_shows_hills(bundled_character, hills):
    observations, _ = create_env(bundled_character, hills).reset(seed=0)
    assert (np.abs(observations[:, -16:]).max() > 0.3) == (hills > 0)


def test_climbing_reduces_reward(bundled_character):
    flat_reward = compute_scripted_reward(create_env(bundled_character, hills=0))
    assert 0 < compute_scripted_reward(create_env(bundled_character, hills=3)) < flat_reward
