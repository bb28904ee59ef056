import pytest
import torch

from motionvae.trainer.muon import Muon, orthogonalise


def iterate_polynomial(value):
    for _ in range(5):
        value = 3.4445 * value - 4.775 * value**3 + 2.0315 * value**5
    return value


@pytest.mark.parametrize("shape", [(3, 7), (7, 3)])
def test_orthogonalise_brings_only_singular_values_near_one(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    u, _, vh = torch.linalg.svd(matrix, full_matrices=False)
    singular_values = torch.tensor([50, 5, 0.5])
    actual = u.T @ orthogonalise(u * singular_values @ vh) @ vh.T
    expected = iterate_polynomial(singular_values / singular_values.norm()).diag()
    torch.testing.assert_close(actual, expected, atol=1e-3, rtol=0)
    assert actual.diag().min() > 0.65
    assert actual.diag().max() < 1.25


def test_steps_follow_nesterov_momentum():
    matrix = torch.zeros(1, 2)
    optimizer = Muon([matrix], learning_rate=0.1, momentum=0.75)
    for gradient in ([16.0, 0], [0, 48 / 7]):
        matrix.grad = torch.tensor([gradient])
        optimizer.step()
    # The averages are (4, 0) and (3, 12 / 7), so the steps go against (7, 0) and (2.25, 3).
    expected = -0.1 * iterate_polynomial(1.0) * torch.tensor([[1 + 0.6, 0.8]])
    torch.testing.assert_close(matrix, expected, atol=1e-4, rtol=0)


def test_zero_gradient_gives_zero_update():
    assert not orthogonalise(torch.zeros(2, 2)).any()
