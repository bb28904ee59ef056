import numpy as np
import pytest

from envs import generate, score
from mocap.errors import InputError


def test_user_policy_replaces_controller(bundled_character):
    def choose_zero_actions(observations):
        return np.zeros((len(observations), bundled_character.recipe.latent))

    user_score = score("joystick", bundled_character, policy=choose_zero_actions, episodes=4)
    assert user_score < score("joystick", bundled_character, episodes=4)


def test_user_policy_with_wrong_shape_is_refused(bundled_character):
    with pytest.raises(InputError, match="must be shaped"):
        generate("joystick", bundled_character, policy=lambda observations: observations)


def test_prior_replaces_default_random_walk(bundled_character):
    default_motion = generate("random", bundled_character, seconds=1)
    prior_motion = generate("random", bundled_character, seconds=1, policy="prior")
    assert (default_motion.root[0] == prior_motion.root[0]).all()
    assert (default_motion.root[-1] != prior_motion.root[-1]).any()


def test_prior_is_refused_for_command_actions(bundled_character):
    with pytest.raises(InputError, match="maze task's actions are not latents"):
        generate("maze", bundled_character, policy="prior")
