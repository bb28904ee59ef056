import pytest
from torch import nn

import generative_zoo as zoo
from generative_zoo.models.dcgan import DCGAN
from motionvae.draws import Draws


@pytest.fixture(scope="module")
def model():
    return DCGAN(zoo.DCGANRecipe(), [3, 64, 64], [""])


def test_generator_has_published_channels(model):
    layers = [layer for layer in model.generator if isinstance(layer, nn.ConvTranspose2d)]
    assert [layer.in_channels for layer in layers] == [512, 256, 128, 64]


def test_weights_have_published_deviation(model):
    assert model.generator[4].weight.std().item() == pytest.approx(0.02, rel=0.02)


def test_samples_have_image_shape(model):
    assert model.sample(2, Draws(0)).shape == (2, 3, 64, 64)
