"""A mixture of specialists, with hard gating."""

import torch
from torch import Tensor, nn
from torch.nn.functional import elu

from motionvae.draws import Draws
from motionvae.models.base import MotionModel, VAEOutput
from motionvae.models.experts import GATE_WIDTH
from motionvae.models.symmetry import MirrorMap, SymmetricLinear, create_mlp
from motionvae.options import MIN_DEFAULT_WIDTH, Recipe

OUTPUT_VARIANCE = 0.1  # of each specialist's Gaussian, in squared normalised features


class SpecialistsVAE(MotionModel):
    """A VAE with E separate decoders, of which a gating network selects one for each frame."""

    def __init__(self, pose_mirror: MirrorMap, recipe: Recipe) -> None:
        super().__init__(pose_mirror, recipe)
        hidden = MirrorMap.from_pairs(recipe.hidden or MIN_DEFAULT_WIDTH)
        layer_mirrors = [(self.history, hidden), (hidden, hidden), (hidden, self.future)]
        self.specialists = nn.ModuleList(
            nn.ModuleList(
                SymmetricLinear(self.latent + inputs, outputs) for inputs, outputs in layer_mirrors
            )
            for _ in range(recipe.experts)
        )
        logits = MirrorMap.from_signs([1] * recipe.experts)
        self.gate = create_mlp(self.latent + self.history, GATE_WIDTH, logits)

    def _run_specialists(self, latent: Tensor, history: Tensor) -> tuple[Tensor, Tensor]:
        """Return the (B, E, F * D) predictions, and the gate's (B, E) log-probabilities."""
        inputs = torch.cat([latent, history], 1)
        predictions = []
        for specialist in self.specialists:
            first_layer, second_layer, output_layer = specialist.children()
            hidden = elu(first_layer(inputs))
            hidden = elu(second_layer(torch.cat([latent, hidden], 1)))
            predictions.append(output_layer(torch.cat([latent, hidden], 1)))
        return torch.stack(predictions, 1), self.gate(inputs).log_softmax(1)

    def decode(self, latent: Tensor, history: Tensor) -> Tensor:
        return _select_prediction(*self._run_specialists(latent, history))

    def compute_losses(
        self, history: Tensor, future: Tensor, loss_weights: Tensor, draws: Draws
    ) -> VAEOutput:
        """Compute the mixture's negative log-likelihood, scaled to read as a mean squared error."""
        latent, kl = self.sample_latent(history, future, draws)
        predictions, log_probabilities = self._run_specialists(latent, history)
        errors = ((predictions - future[:, None]).square() * loss_weights).mean(2)
        precision = future.shape[1] / (2 * OUTPUT_VARIANCE)
        reconstruction = -(log_probabilities - precision * errors).logsumexp(1).mean() / precision
        return VAEOutput(_select_prediction(predictions, log_probabilities), reconstruction, kl)


def _select_prediction(predictions: Tensor, log_probabilities: Tensor) -> Tensor:
    """Select the most probable specialist's prediction.

    The selection has no gradient, because a sharp gate's destabilises controller training.
    """
    indices = torch.arange(log_probabilities.shape[1], device=log_probabilities.device)
    is_selected = indices == log_probabilities.argmax(1, keepdim=True)
    return (predictions * is_selected.unsqueeze(2)).sum(1)
