"""The decoder in the paper's plain form: the baseline of benchmarks, and the oracle of a test."""

import torch
from torch import Tensor
from torch.nn.functional import elu

from motionvae.models.experts import ExpertsVAE


class BlendedWeightsVAE(ExpertsVAE):
    """Blends the experts' matrices for each sample, then multiplies each sample by its own."""

    def decode(self, latent: Tensor, history: Tensor) -> Tensor:
        """Predict the next poses from a batch of latents and of previous poses."""
        assert self.gate is not None
        gate_weights = self.gate(torch.cat([latent, history], 1)).softmax(1)
        batch_size, expert_count = gate_weights.shape
        hidden = history
        for index, layer in enumerate(self.layers):
            assert isinstance(layer.weight, Tensor)
            assert isinstance(layer.bias, Tensor)
            inputs = torch.cat([latent, hidden], 1)
            weights = gate_weights @ layer.weight.view(expert_count, -1)
            biases = gate_weights @ layer.bias.view(expert_count, -1)
            matrices = weights.view(batch_size, -1, inputs.shape[1]).mT
            hidden = torch.baddbmm(biases[:, None], inputs[:, None], matrices)[:, 0]
            if index < len(self.layers) - 1:
                hidden = elu(hidden)
        return hidden
