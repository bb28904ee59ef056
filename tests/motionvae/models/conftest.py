import pytest

from motionvae import Recipe
from motionvae.models.symmetry import MirrorMap


@pytest.fixture
def pose_mirror():
    """Of a pose with four features: one swapped pair, one negated and one unchanged."""
    return MirrorMap((1, 0, 2, 3), (1, 1, -1, 1))


@pytest.fixture
def small_recipe():
    return Recipe(latent=4, hidden=8, encoder_hidden=8, codes=8)
