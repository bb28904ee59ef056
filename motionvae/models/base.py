"""The base of all Motion VAEs: the encoder, the Gaussian latent and the action's scale.

Shapes use B for the batch, D for a pose's features, C for the condition frames, F for the
predicted frames and Z for the latent.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import elu

from motionvae.draws import Draws
from motionvae.models.gaussian import get_posterior_mean, sample_posterior
from motionvae.models.symmetry import MirrorMap, SymmetricLinear
from motionvae.options import MIN_DEFAULT_WIDTH, Recipe

ACTION_SCALE = 4.0  # latent = ACTION_SCALE * action, for actions in [-1, 1]


class VAEOutput(NamedTuple):
    """A batch's prediction and loss terms."""

    prediction: Tensor  # (B, F * D)
    reconstruction: Tensor  # weighted mean squared error
    kl: Tensor  # nats per frame
    penalty: Tensor | float = 0.0  # any other loss term
    latent: Tensor | None = None  # (B, Z) encoder output, for models that keep statistics of it


class MotionModel(nn.Module):
    """A conditional VAE that predicts the next poses from the last ones.

    In every method, `history` is (B, C * D), newest frame first, and `future` is (B, F * D),
    earliest frame first. The attributes `history`, `future` and `latent` are their mirror maps.
    """

    gaussian = True  # whether the latent is Gaussian, so that the loss has a KL term

    def __init__(self, pose_mirror: MirrorMap, recipe: Recipe) -> None:
        super().__init__()
        self.history = pose_mirror.repeat_blocks(range(recipe.condition_frames))
        self.future = pose_mirror.repeat_blocks(range(len(recipe.future_weights)))
        self.latent = MirrorMap.from_pairs(recipe.latent)
        hidden = MirrorMap.from_pairs(recipe.encoder_hidden or MIN_DEFAULT_WIDTH)
        moment_count = 2 if self.gaussian else 1  # the mean, and a Gaussian's log-variance
        moments = self.latent.repeat_blocks(range(moment_count))
        self.encoder = nn.ModuleList(
            [
                SymmetricLinear(self.future + self.history, hidden),
                SymmetricLinear(self.future + hidden, hidden),
                SymmetricLinear(self.future + hidden, moments),
            ]
        )

    def run_encoder(self, history: Tensor, future: Tensor) -> Tensor:
        """Return (B, 2 Z) means and log-variances, or (B, Z) if the latent is not Gaussian."""
        first_layer, second_layer, output_layer = self.encoder
        hidden = elu(first_layer(torch.cat([future, history], 1)))
        hidden = elu(second_layer(torch.cat([future, hidden], 1)))
        return output_layer(torch.cat([future, hidden], 1))

    def encode(self, history: Tensor, future: Tensor) -> Tensor:
        """Return the (B, Z) latent that takes `history` to `future`, without sampling."""
        return get_posterior_mean(self.run_encoder(history, future))

    def sample_latent(self, history: Tensor, future: Tensor, draws: Draws) -> tuple[Tensor, Tensor]:
        """Return a (B, Z) sample of the posterior, and its mean KL divergence from the prior."""
        noise = draws.normal(len(history), len(self.latent))
        latent, kl = sample_posterior(self.run_encoder(history, future), noise)
        return latent, kl.mean()

    def decode(self, latent: Tensor, history: Tensor) -> Tensor:
        """Predict the (B, F * D) future from a (B, Z) `latent` and `history`."""
        raise NotImplementedError

    def compute_losses(
        self, history: Tensor, future: Tensor, loss_weights: Tensor, draws: Draws
    ) -> VAEOutput:
        """Reconstruct `future` for training. `loss_weights` is (F * D,)."""
        latent, kl = self.sample_latent(history, future, draws)
        prediction = self.decode(latent, history)
        reconstruction = ((prediction - future).square() * loss_weights).mean()
        return VAEOutput(prediction, reconstruction, kl)

    def sample_actions(self, count: int, draws: Draws) -> Tensor:
        """Draw (count, Z) actions from the prior."""
        return (draws.normal(count, len(self.latent)) / ACTION_SCALE).clamp(-1, 1)
