"""The mixture-of-experts VAE of Ling et al."""

import torch
from torch import Tensor, nn
from torch.nn.functional import elu

from motionvae.models.base import MotionModel
from motionvae.models.symmetry import MirrorMap, SymmetricLinear, create_mlp
from motionvae.options import MIN_DEFAULT_WIDTH, Recipe

GATE_WIDTH = 64  # units in each hidden layer of the gating network
SMALL_INITIAL_BIAS = 0.01  # with `Recipe.small_start`, as in the paper's code


class ExpertsVAE(MotionModel):
    """A VAE whose decoder blends experts by a gating network. One expert gives a plain CVAE."""

    def __init__(self, pose_mirror: MirrorMap, recipe: Recipe) -> None:
        super().__init__(pose_mirror, recipe)
        experts = MirrorMap.from_pairs(1 if recipe.model == "plain" else recipe.experts)
        hidden = MirrorMap.from_pairs(recipe.hidden or MIN_DEFAULT_WIDTH)
        layer_mirrors = [(self.history, hidden), (hidden, hidden), (hidden, self.future)]
        # Each layer holds all experts' matrices stacked, expert by expert.
        layers = [
            SymmetricLinear(self.latent + inputs, outputs.repeat_blocks(experts.sources))
            for inputs, outputs in layer_mirrors
        ]
        self.layers = nn.ModuleList(layers)
        if recipe.small_start:
            for layer, (_, outputs) in zip(layers, layer_mirrors, strict=True):
                _initialize_small(layer, len(outputs))
        has_gate = len(experts) > 1
        self.gate = (
            create_mlp(self.latent + self.history, GATE_WIDTH, experts) if has_gate else None
        )

    def decode(self, latent: Tensor, history: Tensor) -> Tensor:
        """Predict the future, blending the experts' outputs at each layer.

        That equals blending their weights, and takes one matrix product for the whole batch.
        """
        inputs = torch.cat([latent, history], 1)
        coefficients = None if self.gate is None else self.gate(inputs).softmax(1).unsqueeze(2)
        for index, layer in enumerate(self.layers):
            outputs = layer(inputs)
            if coefficients is not None:
                expert_outputs = outputs.unflatten(1, (coefficients.shape[1], -1))
                outputs = (expert_outputs * coefficients).sum(1)
            if index < len(self.layers) - 1:
                inputs = torch.cat([latent, elu(outputs)], 1)
        return outputs


def _initialize_small(layer: nn.Linear, output_size: int) -> None:
    """Apply He uniform initialisation with inputs times outputs as the fan-in.

    The paper's code does this. `output_size` is one expert's.
    """
    bound = (6 / (layer.in_features * output_size)) ** 0.5
    nn.init.uniform_(layer.weight, -bound, bound)
    nn.init.constant_(layer.bias, SMALL_INITIAL_BIAS)
