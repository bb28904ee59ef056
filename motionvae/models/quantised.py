"""A VQ-VAE whose codebook lies on a sphere."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from motionvae.draws import Draws
from motionvae.models.base import ACTION_SCALE, VAEOutput
from motionvae.models.experts import ExpertsVAE
from motionvae.models.symmetry import MirrorMap
from motionvae.options import Recipe

EMA_DECAY = 0.99  # per update, of the codebook's exponential moving averages
# On an encoded latent's cosine with each code. The softmax then almost selects one code.
INVERSE_TEMPERATURE = 10.0
LATENT_SCALE = 4.0  # norm of an encoded latent, in codebook radii
RESIDUAL_LATENT_SCALE = 2.0  # the same with a residual, which gives a Gaussian latent's norm
# Weight of the unquantised latent. Codes alone turn no faster than the data's average turn.
RESIDUAL_WEIGHT = 0.5
COMMITMENT_WEIGHT = 0.02  # on the squared distance between the encoder's output and its code
DEAD_USAGE = 0.03  # fraction of uniform usage below which a code is reinitialised
RESET_USAGE = 0.3  # fraction of uniform usage that it then gets, to have time to attract latents

type Reducer = Callable[[Tensor], Tensor]


class QuantisedVAE(ExpertsVAE):
    """A mixture-of-experts decoder whose latent is one of a codebook's vectors."""

    gaussian = False
    codebook: Tensor  # (codes, Z), each of norm `radius`
    usage: Tensor  # (codes,) moving average of the fraction of a batch assigned to each code

    def __init__(self, pose_mirror: MirrorMap, recipe: Recipe) -> None:
        super().__init__(pose_mirror, recipe)
        self.radius = recipe.latent**0.5 / 2
        self.residual_weight = RESIDUAL_WEIGHT if recipe.residual else 0.0
        self.latent_scale = RESIDUAL_LATENT_SCALE if recipe.residual else LATENT_SCALE
        codes = normalize(torch.randn(recipe.codes, recipe.latent)) * self.radius
        self.register_buffer("codebook", codes)
        self.register_buffer("usage", torch.full((recipe.codes,), 1 / recipe.codes))

    def encode(self, history: Tensor, future: Tensor) -> Tensor:
        return normalize(self.run_encoder(history, future)) * (self.latent_scale * self.radius)

    def find_nearest_codes(self, latent: Tensor) -> Tensor:
        """Return the (B,) index of the code most similar to each row of `latent`."""
        return (latent @ self.codebook.T).argmax(1)

    def decode(self, latent: Tensor, history: Tensor) -> Tensor:
        """Decode a softmax blend of the codes, through which a controller gets a gradient."""
        latent = latent / self.latent_scale
        logits = INVERSE_TEMPERATURE / self.radius**2 * latent @ self.codebook.T
        codes = logits.softmax(1) @ self.codebook
        return super().decode(codes + self.residual_weight * (latent - codes), history)

    def compute_losses(
        self, history: Tensor, future: Tensor, loss_weights: Tensor, draws: Draws
    ) -> VAEOutput:
        """Reconstruct from the nearest code, with a straight-through gradient.

        The output's `kl` is the entropy of the codes' usage.
        """
        latent = self.encode(history, future) / self.latent_scale
        code = self.codebook[self.find_nearest_codes(latent)]
        prediction = super().decode(code + (latent - latent.detach()), history)
        commitment = (latent - code).square().mean()
        reconstruction = ((prediction - future).square() * loss_weights).mean()
        entropy = torch.special.entr(self.usage / self.usage.sum()).sum()
        penalty = COMMITMENT_WEIGHT * commitment
        return VAEOutput(prediction, reconstruction, entropy, penalty, latent.detach())

    @torch.no_grad()
    def update_codebook(self, latent: Tensor, all_reduce_mean: Reducer) -> None:
        """Move each code toward its rows of `latent`, and dead codes to the worst quantised rows.

        `all_reduce_mean` averages a tensor over processes.
        """
        assignments = one_hot(self.find_nearest_codes(latent), len(self.codebook)).float()
        code_sums = self.codebook * self.usage[:, None] * EMA_DECAY
        code_sums += all_reduce_mean(assignments.T @ latent / len(latent)) * (1 - EMA_DECAY)
        self.usage.lerp_(all_reduce_mean(assignments.mean(0)), 1 - EMA_DECAY)
        similarities = (latent * (assignments @ self.codebook)).sum(1)
        codes = self._reset_dead_codes(code_sums, latent[similarities.argsort()], all_reduce_mean)
        self.codebook.copy_(normalize(codes) * self.radius)

    def _reset_dead_codes(
        self, codes: Tensor, candidates: Tensor, all_reduce_mean: Reducer
    ) -> Tensor:
        """Return `codes` with each dead one replaced by the next candidate; reset its usage."""
        is_dead = self.usage < DEAD_USAGE / len(codes)
        replacements = all_reduce_mean(candidates[(is_dead.cumsum(0) - 1) % len(candidates)])
        self.usage.masked_fill_(is_dead, RESET_USAGE / len(codes))
        return torch.where(is_dead[:, None], replacements, codes)

    def sample_actions(self, count: int, draws: Draws) -> Tensor:
        """Draw (count, Z) actions from the codes, in proportion to their usage."""
        cumulative_usage = (self.usage / self.usage.sum()).cumsum(0)
        indices = torch.searchsorted(cumulative_usage[:-1], draws.uniform(count))
        return (self.codebook[indices] * (self.latent_scale / ACTION_SCALE)).clamp(-1, 1)
