"""The Muon optimiser: momentum, with the singular values of each matrix's update brought near 1."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim import Optimizer

# Jordan et al.'s odd polynomial. It is steep at 0, so five iterations raise even small singular
# values, at the price of leaving them between about 0.7 and 1.2 rather than at 1.
LINEAR_COEFFICIENT = 3.4445
CUBIC_COEFFICIENT = -4.775
QUINTIC_COEFFICIENT = 2.0315
NEWTON_SCHULZ_ITERATIONS = 5
MIN_NORM = 1e-7  # avoids dividing a zero update by 0


def orthogonalise(matrix: Tensor) -> Tensor:
    """Bring the singular values of `matrix` near 1 by Newton-Schulz iteration.

    The singular vectors do not change.
    """
    matrix = matrix / matrix.norm().clamp(min=MIN_NORM)  # convergence needs values of at most 1
    for _ in range(NEWTON_SCHULZ_ITERATIONS):
        gram = matrix @ matrix.T
        higher_terms = QUINTIC_COEFFICIENT * gram @ gram + CUBIC_COEFFICIENT * gram
        matrix = LINEAR_COEFFICIENT * matrix + higher_terms @ matrix
    return matrix


class Muon(Optimizer):
    """Muon in float32. torch's iterates in bfloat16, which many CPUs emulate slowly."""

    def __init__(self, matrices: Iterable[Tensor], learning_rate: float, momentum: float) -> None:
        super().__init__(matrices, {"lr": learning_rate, "momentum": momentum})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        """Update each matrix along its orthogonalised Nesterov momentum."""
        (group,) = self.param_groups
        for matrix in group["params"]:
            average = self.state[matrix].setdefault("average", torch.zeros_like(matrix))
            average.lerp_(matrix.grad, 1 - group["momentum"])
            nesterov_update = matrix.grad.lerp(average, group["momentum"])
            matrix.sub_(orthogonalise(nesterov_update), alpha=group["lr"])
