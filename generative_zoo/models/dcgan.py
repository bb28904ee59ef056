"""The DCGAN of Radford, Metz and Chintala."""

import math
from typing import NamedTuple

from torch import nn

from generative_zoo.models.gan import LEAKY_SLOPE, AdversarialModel
from generative_zoo.options import DCGANRecipe
from mocap.errors import format_parameter, require

MIN_IMAGE_SIZE = 16  # pixels
MAX_IMAGE_SIZE = 128  # pixels
MIN_CORE_SIZE = 2  # pixels; a feature map of this side is not halved again
INITIAL_STD = 0.02  # of the weights, as in the paper


class StridedLayer(NamedTuple):
    """A layer that halves the image in the discriminator, and doubles it in the generator."""

    outer_channels: int  # on the image's side
    inner_channels: int
    kernel_size: int  # 4 for an even side and 3 for an odd one, so that doubling restores it


class DCGAN(AdversarialModel):
    """A GAN of strided convolutions with batch norm."""

    kind = "dcgan"
    recipe_type = DCGANRecipe

    def __init__(self, recipe: DCGANRecipe, shape: list[int], classes: list[str]) -> None:
        super().__init__(recipe, shape, classes)
        channels, side = shape[:2]
        require(
            MIN_IMAGE_SIZE <= side <= MAX_IMAGE_SIZE,
            f"a DCGAN takes {MIN_IMAGE_SIZE} to {MAX_IMAGE_SIZE} pixels, not {side}; set "
            f"{format_parameter('size')}",
        )
        layers, core_shape = _plan_layers(recipe, channels, side)
        # The layers at the core see one pixel, so as linear layers they do the same work faster.
        self.discriminator = _create_discriminator(layers, core_shape, 1 + self.condition_size)
        self.generator = _create_generator(layers, core_shape, recipe.noise + self.condition_size)
        for module in self.modules():
            if isinstance(module, nn.BatchNorm2d):
                nn.init.normal_(module.weight, 1.0, INITIAL_STD)
            elif isinstance(module, nn.Conv2d | nn.ConvTranspose2d | nn.Linear):
                nn.init.normal_(module.weight, 0.0, INITIAL_STD)


def _plan_layers(
    recipe: DCGANRecipe, channels: int, side: int
) -> tuple[list[StridedLayer], tuple[int, int, int]]:
    """Return the layers from the image inward, and the (C, H, W) of the innermost feature map."""
    layers: list[StridedLayer] = []
    while not layers or side > max(MIN_CORE_SIZE, recipe.core):
        inner_channels = recipe.width * 2 ** len(layers)
        layers.append(StridedLayer(channels, inner_channels, kernel_size=3 if side % 2 else 4))
        channels = inner_channels
        side = math.ceil(side / 2)
    return layers, (channels, side, side)


def _create_discriminator(
    layers: list[StridedLayer], core_shape: tuple[int, ...], logit_count: int
) -> nn.Sequential:
    modules: list[nn.Module] = []
    for index, (outer_channels, inner_channels, kernel_size) in enumerate(layers):
        has_norm = index > 0  # none next to the image
        modules.append(
            nn.Conv2d(
                outer_channels, inner_channels, kernel_size, stride=2, padding=1, bias=not has_norm
            )
        )
        if has_norm:
            modules.append(nn.BatchNorm2d(inner_channels))
        modules.append(nn.LeakyReLU(LEAKY_SLOPE))
    return nn.Sequential(*modules, nn.Flatten(), nn.Linear(math.prod(core_shape), logit_count))


def _create_generator(
    layers: list[StridedLayer], core_shape: tuple[int, ...], input_size: int
) -> nn.Sequential:
    modules: list[nn.Module] = [
        nn.Linear(input_size, math.prod(core_shape), bias=False),
        nn.Unflatten(1, core_shape),
    ]
    for outer_channels, inner_channels, kernel_size in reversed(layers):
        convolution = nn.ConvTranspose2d(
            inner_channels, outer_channels, kernel_size, stride=2, padding=1, bias=False
        )
        modules += [nn.BatchNorm2d(inner_channels), nn.ReLU(), convolution]
    return nn.Sequential(*modules, nn.Tanh())
