import pytest
import torch

from benchmarks.baseline import BlendedWeightsVAE
from motionvae.models import make_model
from motionvae.models.symmetry import MirrorMap
from motionvae.options import PRESETS


def compute_output_and_gradients(model, inputs):
    output = model.decode(*inputs)
    parameters = [*model.layers.parameters(), *model.gate.parameters()]
    return [output, *torch.autograd.grad(output.square().sum(), [inputs, *parameters])]


def test_blending_outputs_equals_blending_weights(pose_mirror, small_recipe):
    model = make_model(pose_mirror, small_recipe).double()
    reference = BlendedWeightsVAE(pose_mirror, small_recipe).double()
    reference.load_state_dict(model.state_dict())
    inputs = torch.randn(2, 9, 4, dtype=torch.double, requires_grad=True)
    torch.testing.assert_close(
        compute_output_and_gradients(model, inputs), compute_output_and_gradients(reference, inputs)
    )


def test_paper_preset_has_published_initialization():
    first_layer = make_model(MirrorMap.from_pairs(267), PRESETS["paper"]).layers[0]
    assert first_layer.weight.std().item() == pytest.approx((2 / 299 / 256) ** 0.5, rel=0.02)
