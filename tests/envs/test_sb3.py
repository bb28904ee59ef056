import numpy as np
import pytest
from stable_baselines3.common.evaluation import evaluate_policy

from envs.sb3 import MotionVecEnv
from mocap.errors import InputError


@pytest.fixture
def env(bundled_character):
    env = MotionVecEnv("target", 3, bundled_character)
    env.reset()
    return env


def test_env_method_asks_only_given_indices(env):
    assert env.env_method("ask", action="jump", indices=[0, 2]) == [None, None]
    assert env.get_attr("running") == ["jump", None, "jump"]


def test_env_method_asks_every_character_by_default(env):
    env.env_method("ask", None, "kick")
    assert env.env_method("get_wrapper_attr", "running") == ["kick"] * 3


def test_env_method_resets_only_given_indices(env):
    env.step(np.zeros((3, 16)))
    ((observation, _),) = env.env_method("reset", indices=1)
    assert observation.shape == env.observation_space.shape
    assert env.get_attr("world", 0)[0].episode_frames.tolist() == [1, 0, 1]


def test_env_method_calls_other_methods_on_whole_batch(env):
    state = env.env_method("get_state")[0]
    expected = env.step(np.zeros((3, 16)))[0]
    env.env_method("set_state", state)
    np.testing.assert_array_equal(env.step(np.zeros((3, 16)))[0], expected)


def test_whole_batch_method_refuses_subset_of_indices(env):
    with pytest.raises(InputError, match="get_state applies to all 3 characters"):
        env.env_method("get_state", indices=[1])


def test_evaluate_policy_sees_step_limit_of_gymnasium_id(bundled_character):
    class ZeroPolicy:
        def predict(self, observations, **_):
            return np.zeros((len(observations), 16)), None

    env = MotionVecEnv("MotionVAE/Target-v0", 4, bundled_character, max_episode_steps=4)
    _, episode_lengths = evaluate_policy(ZeroPolicy(), env, 4, return_episode_rewards=True)
    assert episode_lengths == [4] * 4


def test_render_tiles_images_of_all_characters(bundled_character):
    env = MotionVecEnv("target", 4, bundled_character, render_mode="rgb_array", width=32, height=32)
    env.reset()
    assert env.render().shape == (64, 64, 3)
    env.close()
