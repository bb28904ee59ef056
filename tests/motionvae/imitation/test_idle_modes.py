import pytest
import torch

from motionvae.character.idle_noise import IDLE_NOISE_SIGNS
from motionvae.imitation.idle_modes import compute_idle_modes
from motionvae.imitation.motion_database import MotionDatabase


@pytest.fixture(scope="module", params=["with standing", "walking only"])
def idle_modes(request, character, clips, database):
    if request.param == "walking only":
        database = MotionDatabase(character, [clips[1]])
    return compute_idle_modes(database)


def test_idle_modes_are_not_zero(idle_modes):
    assert idle_modes.norm(dim=1).max() > 0.01


def test_idle_modes_mirror_as_their_channels_do(character, idle_modes):
    expected = idle_modes * torch.tensor(IDLE_NOISE_SIGNS)[:, None]
    torch.testing.assert_close(character.layout.mirror(idle_modes), expected, atol=1e-3, rtol=0)
