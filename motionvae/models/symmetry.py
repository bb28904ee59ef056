"""Networks that are equivariant to left-right mirroring.

Mirroring a pose permutes its features and flips some signs. If hidden units also swap in pairs,
tying each weight to its mirror image makes the whole network commute with mirroring, at no cost
in inference. That keeps a character from limping, or from turning better to one side.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class MirrorMap:
    """A signed permutation: `mirrored[i] = signs[i] * vector[sources[i]]`."""

    sources: tuple[int, ...]
    signs: tuple[int, ...]

    @staticmethod
    def from_signs(signs: Sequence[int]) -> MirrorMap:
        """Create a map that multiplies by `signs` and permutes nothing."""
        return MirrorMap(tuple(range(len(signs))), tuple(signs))

    @staticmethod
    def from_pairs(size: int) -> MirrorMap:
        """Create a map that swaps elements 0 and 1, 2 and 3, and so on. An odd last one stays."""
        return MirrorMap(tuple(min(index ^ 1, size - 1) for index in range(size)), (1,) * size)

    def __len__(self) -> int:
        return len(self.sources)

    def __add__(self, other: MirrorMap) -> MirrorMap:
        """Return the map for the concatenation of the two vectors."""
        shifted_sources = tuple(len(self) + source for source in other.sources)
        return MirrorMap(self.sources + shifted_sources, self.signs + other.signs)

    def repeat_blocks(self, order: Sequence[int]) -> MirrorMap:
        """Return the map for concatenated vectors, where block i mirrors block `order[i]`."""
        sources = tuple(block * len(self) + source for block in order for source in self.sources)
        return MirrorMap(sources, self.signs * len(order))

    def __call__(self, vectors: Tensor) -> Tensor:
        """Mirror `vectors` along their last dimension."""
        return vectors[..., list(self.sources)] * vectors.new_tensor(self.signs)


class SymmetricLinear(nn.Linear):
    """A linear layer that stores the mirror maps of its inputs and outputs, for `symmetrise`."""

    rows: Tensor  # the outputs' `sources`
    columns: Tensor  # the inputs' `sources`
    row_signs: Tensor
    column_signs: Tensor

    def __init__(self, inputs: MirrorMap, outputs: MirrorMap) -> None:
        super().__init__(len(inputs), len(outputs))
        buffers = {
            "rows": torch.tensor(outputs.sources),
            "row_signs": torch.tensor(outputs.signs, dtype=torch.float32),
            "columns": torch.tensor(inputs.sources),
            "column_signs": torch.tensor(inputs.signs, dtype=torch.float32),
        }
        for name, tensor in buffers.items():
            self.register_buffer(name, tensor, persistent=False)


def create_mlp(inputs: MirrorMap, hidden_size: int, outputs: MirrorMap) -> nn.Sequential:
    """Create an MLP of `SymmetricLinear` layers, with two hidden layers and ELU activations."""
    hidden = MirrorMap.from_pairs(hidden_size)
    return nn.Sequential(
        SymmetricLinear(inputs, hidden),
        nn.ELU(),
        SymmetricLinear(hidden, hidden),
        nn.ELU(),
        SymmetricLinear(hidden, outputs),
    )


@torch.no_grad()
def symmetrise(network: nn.Module) -> None:
    """Average the parameters of each `SymmetricLinear` with their mirror image, in place."""
    for layer in network.modules():
        if isinstance(layer, SymmetricLinear):
            mirrored_weight = layer.weight[layer.rows][:, layer.columns] * layer.column_signs
            layer.weight.add_(mirrored_weight * layer.row_signs[:, None]).mul_(0.5)
            layer.bias.add_(layer.bias[layer.rows] * layer.row_signs).mul_(0.5)
