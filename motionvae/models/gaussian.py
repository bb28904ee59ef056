"""The diagonal Gaussian posterior of the motion and image VAEs."""

import torch
from torch import Tensor

# These limits keep the exponential and its gradient finite.
MIN_LOG_VARIANCE = -20.0
MAX_LOG_VARIANCE = 10.0


def sample_posterior(moments: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """Return a (B, Z) reparameterised sample, and the (B,) KL divergence from N(0, I) in nats.

    `moments` is (B, 2 Z) means and log-variances, and `noise` is (B, Z) standard normal.
    """
    mean, log_variance = moments.chunk(2, dim=-1)
    log_variance = log_variance.clamp(MIN_LOG_VARIANCE, MAX_LOG_VARIANCE)
    std = (0.5 * log_variance).exp()
    kl = 0.5 * (mean.square() + std.square() - log_variance - 1).sum(-1)
    return torch.addcmul(mean, std, noise), kl


def get_posterior_mean(moments: Tensor) -> Tensor:
    """Return the (B, Z) means of (B, 2 Z) `moments`."""
    return moments.chunk(2, dim=-1)[0]
