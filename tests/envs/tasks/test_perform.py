import gymnasium
import numpy as np
import pytest

STYLE_ACTION_OFFSET = 2  # after the turn and the speed
STYLE_OBSERVATION_OFFSET = 6  # after the target and the velocity


@pytest.fixture
def env(bundled_character):
    env = gymnasium.make("MotionVAE/Perform-v0", character=bundled_character)
    env.reset(seed=0)
    return env


def test_style_weight_is_applied_and_observed(env, bundled_character):
    index = bundled_character.styles.index("chicken")
    action = np.zeros(env.action_space.shape, "f4")
    action[STYLE_ACTION_OFFSET + index] = 1
    for _ in range(6):
        observation, *_ = env.step(action)
    assert observation[STYLE_OBSERVATION_OFFSET + index] == pytest.approx(1, abs=0.01)
    assert env.unwrapped.running == [None]


def test_button_starts_action_and_is_observed(env, bundled_character):
    index = len(bundled_character.styles) + bundled_character.actions.index("bow")
    action = np.zeros(env.action_space.shape, "f4")
    action[STYLE_ACTION_OFFSET + bundled_character.styles.index("chicken")] = 1
    for _ in range(6):
        env.step(action)
    action[STYLE_ACTION_OFFSET + index] = 1
    observation, *_ = env.step(action)
    assert observation[STYLE_OBSERVATION_OFFSET + index] == 1
    assert env.unwrapped.running == ["bow"]
