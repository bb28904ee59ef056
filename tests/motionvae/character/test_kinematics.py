import numpy as np
import pytest
import torch

MAX_TOE_OFFSET = 0.02  # m along each axis
TOE_LIFT = 0.03  # m, which keeps every offset toe within the reach of its leg


@pytest.fixture(scope="module")
def locked_state(untrained_character, walk):
    """The frames of a recorded walk, with each toe locked away from its recorded position."""
    state = untrained_character.create_state(untrained_character.extract_normalized_features(walk))
    offsets = np.random.default_rng(0).uniform(-MAX_TOE_OFFSET, MAX_TOE_OFFSET, state.toes.shape)
    offsets[..., 1] += TOE_LIFT
    return state._replace(toes=state.toes + torch.tensor(offsets, dtype=torch.float32))


def test_torch_and_numpy_kinematics_agree(untrained_character, locked_state):
    np.testing.assert_allclose(
        untrained_character.to_motion(locked_state).positions,
        untrained_character.pose(locked_state).positions,
        atol=1e-5,
    )


def test_leg_ik_puts_toes_at_locked_positions(untrained_character, rig, locked_state):
    motion = untrained_character.to_motion(locked_state)
    np.testing.assert_allclose(rig.get_toe_positions(motion), locked_state.toes, atol=1e-3)
