"""The environments' keywords, seeding, rendering and state, also under Gymnasium's wrappers."""

import copy
import pickle
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers.vector import RecordEpisodeStatistics

from envs.gymnasium_api.environments import MotionEnv
from mocap.errors import InputError

JOYSTICK = "MotionVAE/Joystick-v0"
TARGET = "MotionVAE/Target-v0"
MAZE = "MotionVAE/Maze-v0"
ASYNC_SCRIPT = """
import gymnasium as gym, torch, envs
torch.set_num_threads(2)
torch.ones(999, 999).matmul(torch.ones(999, 999)).exp()  # starts torch's threads
env = gym.make_vec("MotionVAE/Target-v0", 2, vectorization_mode="async")
env.reset(seed=[1, 2])
print(*env.step(env.action_space.sample())[4]["reward_terms"])
env.close()
"""


def create_zero_action(env):
    return np.zeros(env.action_space.shape, "f4")


def count_steps_until_truncation(env):
    env.reset(seed=0)
    return next(step for step in range(1, 2000) if env.step(create_zero_action(env))[3])


def test_async_workers_do_not_hang_after_fork(run_python):
    assert "progress" in run_python("-c", ASYNC_SCRIPT)


@pytest.fixture
def rendering_env(bundled_character):
    env = gym.make_vec(
        MAZE, 3, character=bundled_character, render_mode="rgb_array", width=96, height=64
    )
    env.reset(seed=0)
    yield env.unwrapped
    env.close()


def test_each_character_gets_image_of_requested_size(rendering_env):
    images = rendering_env.render()
    assert np.shape(images) == (3, 64, 96, 3)
    assert (images[0] != images[1]).any()


def test_render_fps_is_rate_of_actions(rendering_env):
    assert rendering_env.metadata["render_fps"] == 5


def test_copy_renders_after_original_is_closed(rendering_env):
    expected = rendering_env.render()[2]
    copied_env = copy.deepcopy(rendering_env)
    rendering_env.close()
    np.testing.assert_array_equal(copied_env.render()[2], expected)
    copied_env.close()


@pytest.mark.parametrize("limit", [None, 7, 950])
def test_make_applies_shorter_or_longer_step_limit(bundled_character, limit):
    env = gym.make("MotionVAE/RandomWalk-v0", character=bundled_character, max_episode_steps=limit)
    assert count_steps_until_truncation(env) == (limit or 900)


class ActionRepeat(gym.Env):
    """A user's environment, each of whose steps is four steps of an inner one."""

    def __init__(self, character):
        self.inner = MotionEnv("random", character)
        self.observation_space = self.inner.observation_space
        self.action_space = self.inner.action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.inner.reset(seed=seed)

    def step(self, action):
        return [self.inner.step(action) for _ in range(4)][-1]


class SubclassedEnv(MotionEnv):
    def __init__(self, character):
        super().__init__("random", character)


@pytest.mark.parametrize(("entry_point", "limit"), [(ActionRepeat, 10), (SubclassedEnv, 950)])
def test_step_limit_applies_to_outermost_environment(bundled_character, entry_point, limit):
    spec = EnvSpec("User-v0", entry_point, max_episode_steps=limit)
    assert count_steps_until_truncation(gym.make(spec, character=bundled_character)) == limit


def test_seed_list_starts_each_character_as_single_env(bundled_character):
    vector_env = gym.make_vec(TARGET, 3, character=bundled_character)
    single_env = gym.make(TARGET, character=bundled_character)
    observations, _ = vector_env.reset(seed=[5, 9, None])
    expected = [single_env.reset(seed=seed)[0] for seed in (5, 9)]
    np.testing.assert_allclose(observations[:2], expected, atol=1e-4)


def test_seed_list_of_wrong_length_is_refused(bundled_character):
    with pytest.raises(InputError, match="needs 3 seeds"):
        gym.make_vec(TARGET, 3, character=bundled_character).reset(seed=[1])


def test_seed_applies_only_to_rows_in_reset_mask(bundled_character):
    env = gym.make_vec(TARGET, 2, character=bundled_character)
    options = {"reset_mask": np.array([False, True])[::-1]}  # torch refuses negative strides
    initial, _ = env.reset(seed=0)
    first, second, repeated = (env.reset(seed=seed, options=options)[0] for seed in (1, 2, 1))
    assert (first == repeated).all()
    assert (first[0] != second[0]).any()
    assert (second[1] == initial[1]).all()


@pytest.fixture(scope="module", params=[*AutoresetMode, "same_step"])
def finished_episode(request, bundled_character):
    """A vector env in each autoreset mode, and the results of all three steps of an episode."""
    env = gym.make_vec(
        JOYSTICK, 2, character=bundled_character, autoreset_mode=request.param, max_episode_steps=3
    )
    env = RecordEpisodeStatistics(env)
    env.reset(seed=0)
    return env, [env.step(create_zero_action(env)[:, ::-1]) for _ in range(3)]


def test_episode_statistics_hold_in_every_autoreset_mode(finished_episode):
    _, steps = finished_episode
    _, rewards, _, _, infos = zip(*steps, strict=True)
    np.testing.assert_allclose(infos[-1]["episode"]["r"], sum(rewards), rtol=1e-5)
    assert list(infos[-1]["ending"]) == ["time limit"] * 2


def test_only_same_step_mode_resets_within_final_step(finished_episode):
    env, steps = finished_episode
    observations, *_, info = steps[-1]
    episode_frames = env.unwrapped.world.episode_frames.tolist()
    if env.metadata["autoreset_mode"] == AutoresetMode.SAME_STEP:
        assert episode_frames == [0, 0]
        assert (info["final_obs"][0] != observations[0]).any()
    else:
        assert episode_frames == [3, 3]
        assert "final_obs" not in info


def test_info_reports_reason_for_termination(bundled_character):
    env = gym.make(MAZE, character=bundled_character)
    _, info = env.reset(seed=0)
    while "ending" not in info:
        _, _, terminated, _, info = env.step(create_zero_action(env))
    assert terminated
    assert info["ending"] == "collision"
    assert info["is_success"] is False
    assert info["reward_terms"]["collision"] == -20


def step_tensor_env(character, **settings):
    env = gym.make_vec(JOYSTICK, 2, character=character, tensors=True, device="cpu", **settings)
    env.reset(seed=0)
    return env.step(torch.zeros(env.action_space.shape))


def test_motion_penalty_keyword_scales_penalty_terms(bundled_character):
    *_, default_info = step_tensor_env(bundled_character, motion_penalty=1)
    *_, tripled_info = step_tensor_env(bundled_character, motion_penalty=3)
    expected = 3 * default_info["reward_terms"]["shake"]
    torch.testing.assert_close(tripled_info["reward_terms"]["shake"], expected)


def test_returned_tensors_can_be_used_in_autograd(bundled_character):
    observations, rewards, *_ = step_tensor_env(bundled_character)
    layer = torch.nn.Linear(observations.shape[1], 1)
    layer(observations).mul(rewards[:, None]).sum().backward()
    assert layer.weight.grad is not None


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"device": "abacus"}, "`device` abacus"), ({"hld": 1}, "no keyword 'hld'")],
)
def test_invalid_keyword_is_refused(bundled_character, settings, message):
    with pytest.raises(InputError, match=message):
        gym.make(JOYSTICK, character=bundled_character, **settings)


@pytest.mark.parametrize(
    "make_env", [gym.make, partial(gym.make_vec, num_envs=3)], ids=["single", "vector"]
)
class TestState:
    @pytest.fixture
    def env(self, bundled_character, make_env):
        env = make_env(JOYSTICK, character=bundled_character, hold=0.1).unwrapped
        env.reset(seed=0)
        env.step(create_zero_action(env))
        return env

    def test_pickled_state_continues_identically(self, bundled_character, make_env, env):
        other_env = make_env(JOYSTICK, character=bundled_character, hold=0.1).unwrapped
        other_env.set_state(pickle.loads(pickle.dumps(env.get_state())))
        action = create_zero_action(env)
        for _ in range(8):
            np.testing.assert_array_equal(env.step(action)[0], other_env.step(action)[0])

    def test_state_of_another_task_is_refused(self, bundled_character, env):
        with pytest.raises(InputError, match="another task"):
            gym.make(TARGET, character=bundled_character).unwrapped.set_state(env.get_state())

    def test_joint_positions_are_in_metres(self, env):
        assert 0.6 < env.joint_positions[..., env.joint_names.index("Hips"), 1].mean() < 1.2
