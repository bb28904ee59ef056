from dataclasses import replace

import pytest
import torch

from motionvae.models import make_model
from motionvae.models.symmetry import symmetrise


@pytest.mark.parametrize("model_name", ["plain", "experts", "specialists"])
def test_symmetrised_decoder_commutes_with_mirroring(pose_mirror, small_recipe, model_name):
    model = make_model(pose_mirror, replace(small_recipe, model=model_name, experts=3))
    symmetrise(model)
    latent, pose = torch.randn(2, 20, 4)
    expected = pose_mirror(model.decode(latent, pose))
    torch.testing.assert_close(model.decode(model.latent(latent), pose_mirror(pose)), expected)
