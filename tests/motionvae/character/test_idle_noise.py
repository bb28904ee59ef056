from functools import cache

import numpy as np
import pytest
import torch

from envs import generate
from motionvae.character.idle_noise import CLOCK_PERIOD, IdleNoise, advance_clock

SPEEDS = [0, 1.2]  # m/s
WARM_UP_FRAMES = 90


@pytest.fixture(scope="module")
def noise():
    return IdleNoise()(torch.arange(CLOCK_PERIOD).float())


def test_channels_are_uncorrelated_with_unit_variance(noise):
    np.testing.assert_allclose(np.cov(noise.T), np.eye(6), atol=0.01)


def test_noise_is_smooth_across_clock_wrap(noise):
    assert (noise.roll(1, 0) - noise).abs().max() < 0.1


def test_clock_wraps_at_period():
    assert advance_clock(torch.tensor([0.0, CLOCK_PERIOD - 1])).tolist() == [1, 0]


def test_crowd_starts_with_distinct_clocks(untrained_character):
    assert len(set(untrained_character.start(100).clock.tolist())) == 100


def generate_positions(character, speed, seed):
    motion = generate("joystick", character, seconds=8, commands=[[0, speed, 0]], seed=seed)
    return motion.positions[WARM_UP_FRAMES:]


@pytest.fixture(scope="module")
def get_positions_for_seed_1(bundled_character):
    return cache(lambda speed: generate_positions(bundled_character, speed, seed=1))


@pytest.mark.parametrize("speed", SPEEDS)
def test_same_seed_repeats_motion(bundled_character, get_positions_for_seed_1, speed):
    actual = generate_positions(bundled_character, speed, seed=1)
    assert np.array_equal(actual, get_positions_for_seed_1(speed))


@pytest.mark.parametrize("speed", SPEEDS)
def test_other_seed_changes_poses(bundled_character, get_positions_for_seed_1, speed):
    first = get_positions_for_seed_1(speed)
    second = generate_positions(bundled_character, speed, seed=2)
    differences = (first - first[:, :1]) - (second - second[:, :1])
    assert np.linalg.norm(differences, axis=-1).mean() > 0.005
