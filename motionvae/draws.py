"""The source of random numbers for models, tasks and training."""

from collections.abc import Callable
from itertools import cycle, islice

import numpy as np
import torch
from torch import Tensor


class Draws:
    """A seeded generator of random tensors whose first dimension is the batch.

    Under torchrun every process draws the global batch and keeps its own rows, so that several
    processes compute the same update as one.
    """

    def __init__(
        self, *seed: int, device: torch.device | str = "cpu", rank: int = 0, world_size: int = 1
    ) -> None:
        self.device = torch.device(device)
        self.rank = rank
        self.world_size = world_size
        self.seed = seed
        self.generator = torch.Generator(self.device)
        self.generator.manual_seed(derive_seed(*seed))

    def normal(self, count: int, *shape: int) -> Tensor:
        """Draw (count, *shape) standard normal values."""
        size = (count * self.world_size, *shape)
        return self._select_local_rows(
            torch.randn(size, generator=self.generator, device=self.device)
        )

    def uniform(self, count: int, *shape: int, low: float = 0.0, high: float = 1.0) -> Tensor:
        """Draw (count, *shape) values uniformly from [low, high)."""
        values = torch.empty((count * self.world_size, *shape), device=self.device)
        return self._select_local_rows(values.uniform_(low, high, generator=self.generator))

    def angles(self, count: int) -> Tensor:
        """Draw (count,) angles uniformly from [-pi, pi) radians."""
        return self.uniform(count, low=-torch.pi, high=torch.pi)

    def below(self, limit: int, count: int, *shape: int) -> Tensor:
        """Draw (count, *shape) integers uniformly from [0, limit)."""
        size = (count * self.world_size, *shape)
        return self._select_local_rows(
            torch.randint(limit, size, generator=self.generator, device=self.device)
        )

    def draw_shared_uniform(self) -> Tensor:
        """Draw one scalar from [0, 1), which is the same in every process."""
        return torch.rand((), generator=self.generator, device=self.device)

    def _select_local_rows(self, values: Tensor) -> Tensor:
        """Select this process's rows of the global batch `values`."""
        return values if self.world_size == 1 else values.chunk(self.world_size)[self.rank]


class DrawsByRow(Draws):
    """A generator that draws each row of a batch from its own entry of `sources`."""

    def __init__(self, sources: list[Draws]) -> None:
        seed = derive_seed(*(source.seed[0] for source in sources))
        super().__init__(seed, device=sources[0].device)
        self.sources = sources

    def _draw_rows(self, count: int, draw_row: Callable[[Draws], Tensor]) -> Tensor:
        return torch.cat([draw_row(source) for source in islice(cycle(self.sources), count)])

    def normal(self, count: int, *shape: int) -> Tensor:
        return self._draw_rows(count, lambda source: source.normal(1, *shape))

    def uniform(self, count: int, *shape: int, low: float = 0.0, high: float = 1.0) -> Tensor:
        return self._draw_rows(count, lambda source: source.uniform(1, *shape, low=low, high=high))

    def below(self, limit: int, count: int, *shape: int) -> Tensor:
        return self._draw_rows(count, lambda source: source.below(limit, 1, *shape))


def derive_seed(*numbers: int) -> int:
    """Hash `numbers` into one 32-bit seed, which is independent of any other sequence's."""
    entropy = [len(numbers), *(number % 2**64 for number in numbers)]
    return int(np.random.SeedSequence(entropy).generate_state(1)[0])
