import math

import pytest
import torch
from torch.distributions import Normal, kl_divergence

from motionvae.models.gaussian import sample_posterior


@pytest.mark.parametrize(("log_variance", "clamped"), [(-1.0, -1.0), (-50.0, -20.0), (1e5, 10.0)])
def test_sample_and_kl_use_same_clamped_variance(log_variance, clamped):
    moments = torch.tensor([[2.0, log_variance]], dtype=torch.float64)
    latent, kl = sample_posterior(moments, torch.ones(1, 1, dtype=torch.float64))
    assert latent.item() == pytest.approx(2 + math.exp(clamped / 2))
    assert kl.item() == pytest.approx((4 + math.exp(clamped) - clamped - 1) / 2)


def test_kl_matches_closed_form():
    moments = torch.randn(6, 8)
    posterior = Normal(moments[:, :4], (moments[:, 4:] / 2).exp())
    _, kl = sample_posterior(moments, torch.zeros(6, 4))
    torch.testing.assert_close(kl, kl_divergence(posterior, Normal(0, 1)).sum(1))
