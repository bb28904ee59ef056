"""The contract that every built-in environment satisfies."""

import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.wrappers.vector import DictInfoToList

import envs
from envs.sb3 import MotionVecEnv
from mocap.errors import InputError


@pytest.fixture(scope="module", params=list(envs.IDS))
def env_id(request):
    return request.param


@pytest.fixture(scope="module")
def single_env(env_id, bundled_character):
    """Shared, so that its graphs are traced once. Reset it before use."""
    return gymnasium.make(env_id, character=bundled_character)


def test_gymnasium_checker_gives_no_warning(env_id, bundled_character):
    with warnings.catch_warnings(action="error"):
        env = gymnasium.make(env_id, character=bundled_character)
        check_env(env.unwrapped, skip_render_check=True)


def test_rendered_image_shows_character(env_id, bundled_character):
    with gymnasium.make(env_id, character=bundled_character, render_mode="rgb_array") as env:
        env.reset(seed=0)
        image = env.render().astype(int)
    assert image.shape == (368, 640, 3)
    assert (image[..., 0] - image[..., 2] > 80).sum() > 100  # the orange torso


def test_single_env_matches_batch_of_one(single_env, env_id, bundled_character):
    vector_env = gymnasium.make_vec(env_id, 1, character=bundled_character)
    observation, _ = single_env.reset(seed=3)
    np.testing.assert_allclose(observation, vector_env.reset(seed=3)[0][0], atol=1e-5)
    single_env.action_space.seed(0)
    for _ in range(5):
        action = single_env.action_space.sample() / 4
        single_results = single_env.step(action)[:4]
        vector_results = vector_env.step(action[None])[:4]
        for value, batch in zip(single_results, vector_results, strict=True):
            np.testing.assert_allclose(value, batch[0], atol=2e-3)


@pytest.fixture(scope="module")
def limited_run(env_id, bundled_character):
    """A vector env with a limit of 3 steps, its first observations, and 8 steps' results."""
    env = gymnasium.make_vec(env_id, 4, character=bundled_character, max_episode_steps=3)
    first_observations, _ = env.reset(seed=0)
    return env, first_observations, [env.step(np.zeros(env.action_space.shape)) for _ in range(8)]


def test_vector_env_truncates_and_resets_on_next_step(limited_run):
    _, _, steps = limited_run
    _, rewards, _, truncations, _ = zip(*steps, strict=True)
    assert [index for index, truncated in enumerate(truncations) if truncated.all()] == [2, 6]
    assert not rewards[3].any()
    assert rewards[4].all()


def test_observations_lie_in_observation_space(limited_run):
    env, _, steps = limited_run
    assert all(env.observation_space.contains(observations) for observations, *_ in steps)


def test_seed_determines_first_observation(limited_run):
    env, first_observations, _ = limited_run
    assert np.array_equal(env.reset(seed=0)[0], first_observations)
    assert not np.array_equal(env.reset(seed=1)[0], first_observations)


def test_reward_terms_sum_to_reward(env_id, bundled_character):
    env = DictInfoToList(gymnasium.make_vec(env_id, 2, character=bundled_character))
    env.reset(seed=0)
    _, rewards, _, _, infos = env.step(np.zeros(env.action_space.shape, "f4"))
    sums = [sum(info["reward_terms"].values()) for info in infos]
    np.testing.assert_allclose(sums, rewards, atol=1e-5)


@pytest.mark.parametrize("message", ["must be shaped", "NaN", "numbers"])
def test_invalid_action_is_refused(single_env, message):
    env = single_env.unwrapped
    actions = {
        "must be shaped": np.zeros(3),
        "NaN": np.full(env.action_space.shape, np.nan),
        "numbers": "left",
    }
    env.reset(seed=0)
    with pytest.raises(InputError, match=message):
        env.step(actions[message])


def test_extreme_actions_stay_finite_and_do_not_affect_other_rows(env_id, bundled_character):
    env = gymnasium.make_vec(env_id, 4, character=bundled_character)
    reference_env = gymnasium.make_vec(env_id, 4, character=bundled_character)
    zero_actions = np.zeros(env.action_space.shape)
    alternating_signs = (-1) ** np.arange(zero_actions.shape[1])
    extreme_actions = np.array([[0], [np.inf], [-1], [1]]) * alternating_signs
    env.reset(seed=0)
    reference_env.reset(seed=0)
    task = env.world.task
    # Row 0 is compared during its first episode, unless it observes the other characters.
    is_comparable = not task.together
    for _ in range(int(min(task.seconds, 30) * 30 / task.frames_per_action)):
        observations, rewards, *_ = env.step(extreme_actions)
        assert np.isfinite(observations).all()
        assert np.isfinite(rewards).all()
        if is_comparable:
            expected, _, terminated, truncated, _ = reference_env.step(zero_actions)
            np.testing.assert_array_equal(observations[0], expected[0])
            is_comparable = not (terminated[0] or truncated[0])


def test_sb3_adapter_resets_within_final_step(env_id, bundled_character):
    env = MotionVecEnv(envs.IDS[env_id], 3, bundled_character)
    env.world.task.seconds = 2 * env.world.task.frames_per_action / 30
    env.seed(0)
    env.reset()
    actions = np.zeros((3, *env.action_space.shape))
    _, first_rewards, first_dones, _ = env.step(actions)
    observations, second_rewards, second_dones, infos = env.step(actions)
    assert not first_dones.any()
    assert second_dones.all()
    assert infos[0]["TimeLimit.truncated"]
    assert not np.array_equal(infos[0]["terminal_observation"], observations[0])
    assert infos[0]["episode"]["r"] == pytest.approx(first_rewards[0] + second_rewards[0])
