"""The adversarial losses, and the GAN of multilayer perceptrons."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, one_hot, softplus

from generative_zoo.data.image_sets import Images
from generative_zoo.models.base import ZooModel
from generative_zoo.options import AdversarialRecipe, GANRecipe
from mocap.errors import format_parameter, require
from motionvae.draws import Draws

MIN_FAKE_COUNT = 16  # in a batch, however few the real images, for batch norm's statistics
LEAKY_SLOPE = 0.2  # of the leaky ReLUs, as in the DCGAN paper
CLASS_GAIN = 4  # on the one-hot class, so that it stands out among a hundred inputs of noise
BATCH_NORM_UPDATE_COUNT = 40  # the running statistics then keep 0.9 ** 40, or 1.5%, of the old ones
BATCH_NORM_BATCH_SIZE = 64


class AdversarialModel(ZooModel):
    """A generator and a discriminator, with the non-saturating loss.

    The generator outputs images in [-1, 1]. The discriminator outputs one logit, and if conditional
    one more for each class, which is added where the image is of that class.
    """

    betas = (0.5, 0.999)
    generator: nn.Module
    discriminator: nn.Module

    def __init__(self, recipe: AdversarialRecipe, shape: list[int], classes: list[str]) -> None:
        super().__init__(recipe, shape, classes)
        require(
            not recipe.conditional or len(classes) > 1,
            f"{format_parameter('conditional')} needs images in two or more classes, not "
            f"{len(classes)}",
        )
        self.condition_size = len(classes) if recipe.conditional else 0

    def get_update_order(self) -> list[str]:
        return ["discriminator", *["generator"] * self.recipe.generator_steps]

    def generate_images(self, labels: Tensor, draws: Draws) -> Tensor:
        """Return one image in [-1, 1] for each of the (B,) class `labels`."""
        inputs = draws.normal(len(labels), self.recipe.noise)
        if self.condition_size:
            inputs = torch.cat([inputs, CLASS_GAIN * one_hot(labels, self.condition_size)], 1)
        return self.generator(inputs)

    def compute_logits(self, images: Tensor, labels: Tensor) -> Tensor:
        """Return the discriminator's (B,) logits that `images`, in [-1, 1], are real."""
        logits = self.discriminator(images)
        if not self.condition_size:
            return logits[:, 0]
        return logits[:, 0] + logits.gather(1, 1 + labels[:, None])[:, 0]

    def forward(self, component: str, batch: Images, draws: Draws) -> Tensor:
        """Return the loss of the "generator" or the "discriminator"."""
        fake_labels = batch.labels.repeat(math.ceil(MIN_FAKE_COUNT / len(batch)))
        # Never detached, because second-order MAML differentiates through them.
        fakes = self.generate_images(fake_labels, draws)
        if component == "generator":
            return softplus(-self.compute_logits(fakes, fake_labels)).mean()  # -log D(G(z))
        real_loss = self._compute_real_loss(batch)
        return real_loss + softplus(self.compute_logits(fakes, fake_labels)).mean()

    def _compute_real_loss(self, batch: Images) -> Tensor:
        """Return the discriminator's loss on real images, with label smoothing and R1 penalty."""
        penalty_weight = self.recipe.gradient_penalty
        images = (batch.values * 2 - 1).requires_grad_(penalty_weight > 0)
        logits = self.compute_logits(images, batch.labels)
        targets = torch.full_like(logits, 1 - self.recipe.soft_labels)
        loss = binary_cross_entropy_with_logits(logits, targets)
        if penalty_weight:
            (gradient,) = torch.autograd.grad(logits.sum(), images, create_graph=True)
            loss = loss + penalty_weight / 2 * gradient.square().sum() / len(images)
        return loss

    @torch.no_grad()
    def update_statistics(self, images: Images, draws: Draws) -> None:
        """Bring the generator's batch norm statistics up to date with its weights."""
        self.train()
        for _ in range(BATCH_NORM_UPDATE_COUNT):
            self.generate_images(images.sample_batch(BATCH_NORM_BATCH_SIZE, draws).labels, draws)
        self.eval()

    def sample(self, count: int, draws: Draws, label: str | None = None) -> Tensor:
        require(
            label is None or self.condition_size,
            f"this GAN was trained without {format_parameter('conditional')}, so it knows no "
            "classes",
        )
        labels = torch.arange(count, device=draws.device) % len(self.classes)
        if label is not None:
            labels.fill_(self.get_class_index(label))
        return self.generate_images(labels, draws) / 2 + 0.5


class GAN(AdversarialModel):
    """A GAN of two multilayer perceptrons."""

    kind = "gan"
    recipe_type = GANRecipe

    def __init__(self, recipe: GANRecipe, shape: list[int], classes: list[str]) -> None:
        super().__init__(recipe, shape, classes)
        image_size = math.prod(shape)
        self.discriminator = nn.Sequential(
            nn.Flatten(), *_create_mlp_layers(recipe, image_size, 1 + self.condition_size)
        )
        self.generator = nn.Sequential(
            *_create_mlp_layers(recipe, recipe.noise + self.condition_size, image_size),
            nn.Tanh(),
            nn.Unflatten(1, self.shape),
        )


def _create_mlp_layers(recipe: GANRecipe, input_size: int, output_size: int) -> list[nn.Module]:
    return [
        nn.Linear(input_size, recipe.hidden),
        nn.LeakyReLU(LEAKY_SLOPE),
        nn.Dropout(recipe.dropout),
        nn.Linear(recipe.hidden, recipe.hidden),
        nn.LeakyReLU(LEAKY_SLOPE),
        nn.Dropout(recipe.dropout),
        nn.Linear(recipe.hidden, output_size),
    ]
