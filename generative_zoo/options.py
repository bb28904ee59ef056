"""The zoo's settings. This imports no torch.

The command line is derived from these dataclasses: a field is a flag and a stored key, and its
docstring is the flag's help.
"""

from dataclasses import dataclass
from typing import Literal

from mocap.errors import format_parameter, require
from motionvae.options import MetaSettings, check_ranges

MIN_IMAGE_SIZE = 4  # pixels, of an image set
MAX_IMAGE_SIZE = 1024  # pixels
MIN_STYLE_SIZE = 32  # pixels, of the longest side in style transfer
MAX_STYLE_SIZE = 2048  # pixels
MAX_SOFT_LABELS = 0.5  # exclusive; beyond it a real image would be labelled as more likely fake


@dataclass(frozen=True)
class DataOptions:
    """How images are read."""

    size: int | None = None
    """Side of the square to crop and scale to. Default: 28 or 32 for small images, else 64."""
    colour: bool | None = None
    """Default: colour if any image has it."""
    invert: bool = False
    """Swap dark and light, for ink on paper such as Omniglot."""
    classes: tuple[str, ...] = ()
    """Use only these classes (labels, or sub-folders); * ? and [0-6] match as in a shell."""

    def __post_init__(self) -> None:
        require(
            self.size is None or MIN_IMAGE_SIZE <= self.size <= MAX_IMAGE_SIZE,
            f"{format_parameter('size')} must be {MIN_IMAGE_SIZE} to {MAX_IMAGE_SIZE}, not "
            f"{self.size}",
        )


@dataclass(frozen=True)
class BaseRecipe:
    """The length and the learning rate of a run."""

    steps: int = 6000
    """Batches to train on."""
    epochs: int = 20
    """How often to log and write a checkpoint."""
    rate: float = 1e-3
    """Learning rate at the start; it falls linearly."""

    def __post_init__(self) -> None:
        check_ranges(
            self,
            "beta",
            "dropout",
            "soft_labels",
            "gradient_penalty",
            "smoothness",
            "style_weight",
            "mix",
        )


@dataclass(frozen=True)
class VAERecipe(BaseRecipe):
    """A VAE with one hidden layer each way and a Bernoulli likelihood."""

    batch: int = 128
    """Images in a batch."""
    steps: int = 20_000
    """Batches to train on."""
    rate: float = 3e-3
    """Learning rate at the start; it falls linearly."""
    hidden: int = 200
    """Width of the hidden layers."""
    latent: int = 20
    """Size of the latent."""
    beta: float = 1.0
    """Weight of the KL. At 1 the loss is the negative ELBO."""


@dataclass(frozen=True)
class AdversarialRecipe(BaseRecipe):
    """The settings that both GANs have."""

    batch: int = 128
    """Images in a batch."""
    noise: int = 100
    """Size of the generator's input."""
    soft_labels: float = 0.1
    """Real images are labelled this much below 1."""
    gradient_penalty: float = 0.0
    """Weight on the squared gradient of the discriminator at real images."""
    conditional: bool = False
    """Tell both networks the class, so that samples of one can be asked for."""
    generator_steps: int = 1
    """Generator updates for each discriminator update."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            self.soft_labels < MAX_SOFT_LABELS,
            f"{format_parameter('soft_labels')} must be below {MAX_SOFT_LABELS}, not "
            f"{self.soft_labels}",
        )


@dataclass(frozen=True)
class GANRecipe(AdversarialRecipe):
    """A GAN of two multilayer perceptrons."""

    steps: int = 12_000
    """Batches to train on."""
    hidden: int = 256
    """Width of the two hidden layers."""
    dropout: float = 0.1
    """Share of hidden units dropped."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            self.dropout < 1, f"{format_parameter('dropout')} must be below 1, not {self.dropout}"
        )


@dataclass(frozen=True)
class DCGANRecipe(AdversarialRecipe):
    """A convolutional GAN for images of 16 to 128 pixels."""

    steps: int = 2000
    """Batches to train on."""
    batch: int = 64
    """Images in a batch."""
    width: int = 64
    """Channels next to the image; they double at each layer inward. 16 or 32 suits a CPU."""
    core: int = 4
    """Layers halve the image until its side is at most this."""


@dataclass(frozen=True)
class MetaRecipe(MetaSettings):
    """Meta-learning, with a few images of one class as each task."""

    support: int = 5
    """Images that a task adapts to."""
    query: int = 5
    """Images that judge the adaptation."""
    turned: bool = False
    """Rotate or mirror each task at random, so that its class is new to the model."""
    adapt_steps: int | None = None
    """Gradient steps of `adapt`. Default: 3 for a VAE, and 300 for a GAN."""
    jitter: float = 0.0
    """How much each step stretches, slants and bends the images that it adapts to."""

    def __post_init__(self) -> None:
        check_ranges(self, "boost_rate", "jitter")


# Default inner steps of `adapt`. A discriminator must be trained before its gradient is useful.
ADAPT_STEPS = {"vae": 3, "gan": 300, "dcgan": 300}
# RMS-normalised steps move both networks at the same rate, whatever the size of their gradients.
_GAN_META_RECIPE = MetaRecipe(
    algorithm="reptile",
    steps=100,
    tasks=2,
    inner="rms",
    inner_steps=20,
    inner_rate=5e-3,
    falling=True,
    jitter=0.08,
    turned=True,
    outer_rate=3e-3,
    boost_rate=0.02,
)
META_RECIPES = {
    "vae": MetaRecipe(steps=120, turned=True, inner_rate=1e-4, outer_rate=5e-5),
    "gan": _GAN_META_RECIPE,
    "dcgan": _GAN_META_RECIPE,
}
# The recipe of the model that meta-training starts from, where none is given.
PRETRAINING_RECIPES = {
    "vae": VAERecipe(steps=4000),
    "gan": GANRecipe(steps=4000),
    "dcgan": DCGANRecipe(width=16, core=7, steps=1000),
}


@dataclass(frozen=True)
class PerceptualRecipe(BaseRecipe):
    """The settings of the perceptual loss."""

    size: int = 384
    """Longest side, in pixels, at which pictures are compared."""
    mix: tuple[float, ...] = ()
    """One weight for each style. Default: equal."""
    style_weight: float = 30.0
    """Weight of the style, against the content's 1."""
    smoothness: float = 1.0
    """Weight of total variation."""
    network: Literal["vgg16", "vgg19"] = "vgg16"
    """The pretrained network."""
    weights: str | None = None
    """A safetensors file of it, with keys features.N.*. Default: timm's, from huggingface.co."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            MIN_STYLE_SIZE <= self.size <= MAX_STYLE_SIZE,
            f"{format_parameter('size')} must be {MIN_STYLE_SIZE} to {MAX_STYLE_SIZE}, not "
            f"{self.size}",
        )
        require(
            not self.mix or sum(self.mix) > 0,
            f"{format_parameter('mix')} needs a positive weight, not {self.mix}",
        )


@dataclass(frozen=True)
class StyleRecipe(PerceptualRecipe):
    """Gatys's style transfer, which optimises one picture."""

    steps: int = 100
    """Optimiser steps."""
    epochs: int = 5
    """How often to log and write a checkpoint."""
    rate: float = 0.05
    """Learning rate at the start; it falls linearly."""


@dataclass(frozen=True)
class FastStyleRecipe(PerceptualRecipe):
    """A network that applies one style, or one mix, in a single pass."""

    steps: int = 900
    """Batches to train on."""
    batch: int = 2
    """Crops in a batch."""
    rate: float = 6e-3
    """Learning rate at the start; it falls linearly."""
    crop: int = 96
    """Side of the crops that it trains on."""
    width: int = 16
    """Channels next to the image."""
    skips: bool = True
    """Pass the picture's fine details on to the output."""
