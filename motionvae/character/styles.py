"""Styles: ways of moving that persist until they are changed.

A style has a posture, an offset that is added to every pose and is hidden from the decoder. So the
plain gait already walks, turns and stands in it. The style's network then replaces the joystick
controller: it chooses the latent, and corrects the decoded pose.
"""

from collections.abc import Sequence
from operator import attrgetter

import torch
from torch import Tensor, nn
from torch.nn.functional import elu, pad

from mocap.analysis.coverage import Coverage
from motionvae.character.controller import EXTENSION_SIZE, Controller
from motionvae.character.metadata import StyleMetadata

MAX_CORRECTION = 3.0  # feature scales per frame; the bound keeps every rollout finite
MAX_RETENTION = 0.9  # weight of the last pose against the decoded one, for the same reason


class Style(nn.Module):
    """One style, as it is trained and stored. `StyleBank` runs it."""

    posture: Tensor  # (D,) in feature scales

    def __init__(self, name: str, coverage: Coverage, sizes: Sequence[int]) -> None:
        """Create a style with the `sizes` of its input, a hidden layer, the latent and a pose."""
        super().__init__()
        input_size, hidden_size, latent_size, pose_size = sizes
        self.name = name
        self.coverage = coverage
        self.sizes = list(sizes)
        self.first = nn.Linear(input_size, hidden_size)
        self.second = nn.Linear(hidden_size, hidden_size)
        self.last = nn.Linear(hidden_size, latent_size + pose_size)
        # The retention of each feature: the weight of the last pose against the decoded one.
        # Without it, the correction would have to cancel the plain gait's arm swing.
        self.kept = nn.Parameter(torch.zeros(pose_size))
        self.register_buffer("posture", torch.zeros(pose_size))
        self.metadata: StyleMetadata = {}

    @staticmethod
    @torch.no_grad()
    def from_controller(
        joystick: Controller, name: str, coverage: Coverage, pose_size: int
    ) -> Style:
        """Create a style that moves as the `joystick` controller does."""
        observation_size, hidden_size, latent_size = joystick.sizes
        sizes = [observation_size + EXTENSION_SIZE, hidden_size, latent_size, pose_size]
        style = Style(name, coverage, sizes)
        layers = (style.first, style.second, style.last)
        for layer, source in zip(layers, joystick.layers, strict=True):
            layer.weight.copy_(_pad_to_shape(source.weight, layer.weight.shape))
            layer.bias.copy_(_pad_to_shape(source.bias, layer.bias.shape))
        return style.to(joystick.layers[-1].weight.device)

    def copy_weights_from(self, other: Style) -> None:
        """Copy the weights of `other`, except its posture."""
        self.load_state_dict(other.state_dict() | {"posture": self.posture})


def _pad_to_shape(values: Tensor, shape: Sequence[int]) -> Tensor:
    """Append zeros to each dimension of `values`, up to `shape`."""
    shortfalls = [target - size for size, target in zip(values.shape, shape, strict=True)]
    return pad(values, [count for shortfall in reversed(shortfalls) for count in (0, shortfall)])


class StyleBank:
    """The stacked weights of several styles, so that any blend takes three matrix products."""

    def __init__(self, styles: Sequence[Style]) -> None:
        hidden_size = max(style.sizes[1] for style in styles)
        input_size, _, latent_size, pose_size = styles[0].sizes
        output_size = latent_size + pose_size

        def stack_tensors(name: str, *shape: int) -> Tensor:
            return torch.stack([_pad_to_shape(attrgetter(name)(style), shape) for style in styles])

        bounds = [1] * latent_size + [MAX_CORRECTION] * pose_size
        self.max_output = styles[0].posture.new_tensor(bounds)
        self.min_output = -self.max_output
        self.first_weight = stack_tensors("first.weight", hidden_size, input_size).mT
        self.first_bias = stack_tensors("first.bias", hidden_size)[:, None]
        self.second_weight = stack_tensors("second.weight", hidden_size, hidden_size).mT
        self.second_bias = stack_tensors("second.bias", hidden_size)[:, None]
        self.last_weight = stack_tensors("last.weight", output_size, hidden_size).mT.flatten(0, 1)
        self.last_bias = stack_tensors("last.bias", output_size)
        self.postures = stack_tensors("posture", pose_size)
        self.retentions = stack_tensors("kept", pose_size).clamp(max=MAX_RETENTION)

    def compute_action(
        self, observation: Tensor, weights: Tensor, plain_action: Tensor | float = 0.0
    ) -> Tensor:
        """Return the (B, latent + D) blend of the styles' actions and pose corrections.

        `observation` is extended, `weights` are (B, styles), and `plain_action` is the plain
        style's contribution, already weighted.
        """
        is_used = (weights.T[..., None] > 0).float()  # the C export skips products with zeros
        hidden = elu((observation * is_used) @ self.first_weight + self.first_bias) * is_used
        hidden = elu(hidden @ self.second_weight + self.second_bias)
        hidden = hidden.transpose(0, 1) * weights[..., None]
        output = hidden.flatten(1) @ self.last_weight + weights @ self.last_bias + plain_action
        return output.clamp(self.min_output, self.max_output)
