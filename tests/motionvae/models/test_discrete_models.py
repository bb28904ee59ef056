"""The models that make a discrete choice: the specialists and the VQ-VAE."""

from dataclasses import replace

import pytest
import torch
from torch.nn.functional import normalize

from motionvae.models import make_model


@pytest.mark.parametrize("model_name", ["specialists", "vq"])
def test_latent_gets_gradient_through_discrete_choice(pose_mirror, small_recipe, model_name):
    model = make_model(pose_mirror, replace(small_recipe, model=model_name))
    latent = torch.randn(5, 4, requires_grad=True)
    model.decode(latent, torch.randn(5, 4)).sum().backward()
    assert (latent.grad.abs().sum(1) > 0).all()


def test_dead_codes_move_to_data(pose_mirror, small_recipe):
    torch.manual_seed(0)
    model = make_model(pose_mirror, replace(small_recipe, model="vq"))
    cluster_centre = torch.tensor([1, 0, 0, 0])
    for _ in range(600):
        latents = normalize(torch.randn(64, 4) * 0.1 + cluster_centre) * model.radius
        model.update_codebook(latents, all_reduce_mean=lambda value: value)
    assert len(model.find_nearest_codes(latents).unique()) >= 7
