from itertools import islice

import numpy as np
import pytest
import torch

from envs import generate
from mocap.analysis.motion_metrics import compute_root_relative_poses
from mocap.errors import InputError
from mocap.motion import FPS
from motionvae import State
from motionvae.draws import Draws


def iterate_random_walk(character, count):
    draws = Draws(0)
    state = character.start(count, draws)
    while True:
        state = character.step(state, character.model.sample_actions(count, draws))
        yield state


@pytest.fixture(scope="module")
def long_rollout(bundled_character):
    """One frame of each second, for 32 characters over a minute."""
    frames = islice(iterate_random_walk(bundled_character, 32), 0, 60 * FPS, FPS)
    return State.join(list(frames))


@pytest.fixture(scope="module")
def long_rollout_positions(bundled_character, long_rollout):
    return bundled_character.pose(long_rollout).positions.numpy()


def test_long_rollout_keeps_hip_height(long_rollout):
    assert long_rollout.height.min() > 0.6
    assert long_rollout.height.max() < 1.3


def test_long_rollout_stays_upright(bundled_character, long_rollout, long_rollout_positions):
    head_heights = long_rollout_positions[:, bundled_character.rig.anatomy.head, 1]
    assert (head_heights > long_rollout.height.numpy() + 0.2).all()


def test_long_rollout_keeps_bone_lengths(bundled_character, long_rollout_positions):
    skeleton = bundled_character.rig.skeleton
    bones = long_rollout_positions[:, 1:] - long_rollout_positions[:, skeleton.parents[1:]]
    expected = np.linalg.norm(skeleton.offsets[1:], axis=1)
    assert np.abs(np.linalg.norm(bones, axis=-1) - expected).max() < 1e-4


def test_random_walk_keeps_locked_toes_within_reach(bundled_character):
    state = next(islice(iterate_random_walk(bundled_character, 64), 40, None))
    state = state._replace(
        position=torch.zeros_like(state.position), heading=torch.zeros_like(state.heading)
    )
    toes = bundled_character.rig.get_toe_positions(bundled_character.to_motion(state))
    errors = np.abs(toes - state.toes.numpy()).max(2)
    assert np.percentile(errors, 98) < 1e-3
    assert errors.max() < 0.02


def generate_random_positions(character, seed):
    return generate("random", character, seconds=2, seed=seed).positions


@pytest.fixture(scope="module")
def positions_for_seed_1(bundled_character):
    return generate_random_positions(bundled_character, seed=1)


def test_same_seed_reproduces_rollout(bundled_character, positions_for_seed_1):
    actual = generate_random_positions(bundled_character, seed=1)
    assert np.array_equal(actual, positions_for_seed_1)


def test_other_seed_changes_rollout(bundled_character, positions_for_seed_1):
    actual = generate_random_positions(bundled_character, seed=2)
    assert not np.allclose(actual, positions_for_seed_1)


def test_final_pose_is_differentiable_in_action(bundled_character):
    action = torch.zeros(1, bundled_character.recipe.latent, requires_grad=True)
    state = bundled_character.step(bundled_character.start(), action)
    bundled_character.pose(state).positions.sum().backward()
    assert action.grad.isfinite().all()
    assert action.grad.abs().sum() > 0


def test_encode_and_decode_reconstruct_motion(bundled_character, walk):
    latents = bundled_character.encode(walk)
    decoded = bundled_character.decode(latents, bundled_character.start_from(walk, 0))
    assert len(decoded) == len(walk)
    actual = compute_root_relative_poses(bundled_character.rig, decoded)
    expected = compute_root_relative_poses(bundled_character.rig, walk)
    assert np.linalg.norm(actual - expected, axis=-1).mean() < 0.03


@pytest.mark.parametrize(
    ("latents", "message"),
    [
        (torch.zeros(2, 3), r"shaped \(frames, 4\), got \(2, 3\)"),
        (torch.full((2, 4), torch.nan), "must be finite"),
    ],
)
def test_decode_refuses_invalid_latents(untrained_character, latents, message):
    with pytest.raises(InputError, match=message):
        untrained_character.decode(latents)


def test_start_from_refuses_frame_out_of_range(untrained_character, walk):
    with pytest.raises(InputError, match="frame must be from -10 to 9, got 10"):
        untrained_character.start_from(walk[:10], 10)
