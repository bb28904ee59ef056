"""Style transfer: optimising one image, or training a network to do it in one pass."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import affine_grid, avg_pool2d, grid_sample, interpolate
from torch.optim import Adam, Optimizer

from generative_zoo.data.image_files import check_image_name, write_grid, write_image
from generative_zoo.data.image_sets import Images
from generative_zoo.directory import SAMPLES_FILE, check_image_run, get_image_run
from generative_zoo.models.stylist import Stylist
from generative_zoo.options import FastStyleRecipe, StyleRecipe
from generative_zoo.store import save
from generative_zoo.style.vgg import (
    MIN_IMAGE_SIZE,
    PerceptualLoss,
    compute_pixel_sum,
    read_resized_image,
)
from generative_zoo.training import run_training, train_model
from mocap.errors import format_parameter, require
from mocap.io.files import check_not_input
from motionvae.draws import Draws
from motionvae.options import RunOptions
from motionvae.storage.tensor_files import hash_arrays
from motionvae.trainer.context import TrainingContext
from motionvae.trainer.loop import TrainingModule

PYRAMID_LEVELS = 4  # each half the size of the last
PYRAMID_ADAM_BETAS = (0.8, 0.9)
STYLIST_CLIP_NORM = 1.0
CROP_SUPERSAMPLING = 2  # crops are sampled this much larger and then averaged, for antialiasing
GRID_PHOTOGRAPH_COUNT = 4  # in the grid of samples
# VGG's deep features barely distinguish an image from its negative, and a network may converge to
# that. So its loss also penalises changing the brightness of patches.
TONE_WEIGHT = 100.0
TONE_PATCH_SIZE = 8  # pixels


class ImageOptimization(TrainingModule):
    """The method of Gatys et al., on an image that is the content plus a pyramid of residuals.

    Pixels alone learn broad strokes slowly; a coarse level moves a whole patch in one step.
    """

    content: Tensor  # (1, 3, H, W)

    def __init__(self, content: Tensor, loss: PerceptualLoss, learning_rate: float) -> None:
        super().__init__()
        self.loss = loss
        self.learning_rate = learning_rate
        self.register_buffer("content", content, persistent=False)
        level_sizes = [
            [max(1, side >> level) for side in content.shape[2:]] for level in range(PYRAMID_LEVELS)
        ]
        self.changes = nn.ParameterList(torch.zeros(1, 3, *size) for size in level_sizes)

    def compose_image(self) -> Tensor:
        """Return the (1, 3, H, W) image, clamped to [0, 1]."""
        size = self.content.shape[2:]
        residuals = (
            interpolate(residual, size, mode="bilinear") / 2**level
            for level, residual in enumerate(self.changes)
        )
        image = sum(residuals, self.content)
        # The gradient passes straight through the clamp, so that a clipped pixel can return.
        return image + (image.clamp(0, 1) - image).detach()

    def configure_optimizers(self) -> list[Optimizer]:
        return [Adam(self.changes, self.learning_rate, PYRAMID_ADAM_BETAS, fused=True)]

    def on_epoch_start(self, context: TrainingContext) -> None:
        self.content_features = self.loss.extract_content(self.content)

    def training_step(self, context: TrainingContext, *optimizers: Optimizer) -> dict[str, Tensor]:
        terms = self.loss(self.compose_image(), self.content_features)
        context.update(terms["loss"], *optimizers)
        return terms


class StylistTraining(TrainingModule):
    """Training of a feed-forward style network on random crops of photographs."""

    def __init__(self, images: Images, loss: PerceptualLoss, recipe: FastStyleRecipe) -> None:
        super().__init__()
        self.model = Stylist(recipe)
        self.images = images
        self.loss = loss
        self.recipe = recipe

    def configure_optimizers(self) -> list[Optimizer]:
        return [Adam(self.model.parameters(), self.recipe.rate, fused=True)]

    def on_epoch_start(self, context: TrainingContext) -> None:
        self.images = self.images.to(context.device)
        self.running_grams: dict[str, Tensor] = {}

    def training_step(self, context: TrainingContext, *optimizers: Optimizer) -> dict[str, Tensor]:
        crops = self._sample_crops(context.get_local_batch_size(self.recipe.batch), context.draws)
        stylized = self.model(crops)
        terms = self.loss(stylized, self.loss.extract_content(crops), self.running_grams)
        tone_loss = avg_pool2d((stylized - crops).mean(1), TONE_PATCH_SIZE).square().mean()
        total = terms["loss"] + TONE_WEIGHT * tone_loss
        context.update(total, *optimizers, clip_norm=STYLIST_CLIP_NORM)
        return terms | {"tone": tone_loss}

    def _sample_crops(self, count: int, draws: Draws) -> Tensor:
        """Draw (count, 3, crop, crop) crops, with a random scale, mirroring and channel order.

        The augmentation lets a few photographs suffice.
        """
        images = self.images.sample_batch(count, draws).values.expand(-1, 3, -1, -1)
        side_fraction = (self.recipe.crop / images.shape[2]) ** draws.uniform(count, 1)
        mirror_sign = (draws.uniform(count, 1) - 0.5).sign()
        scales = torch.cat([side_fraction * mirror_sign, side_fraction], 1)
        centres = (1 - side_fraction) * (2 * draws.uniform(count, 2) - 1)
        transforms = torch.cat([scales.diag_embed(), centres[..., None]], 2)
        sampled_size = CROP_SUPERSAMPLING * self.recipe.crop
        grid = affine_grid(transforms, [count, 3, sampled_size, sampled_size], align_corners=False)
        crops = grid_sample(images, grid, padding_mode="border", align_corners=False)
        channel_order = draws.uniform(count, 3, 1, 1).argsort(1)
        return avg_pool2d(crops, CROP_SUPERSAMPLING).take_along_dim(channel_order, 1)


def transfer(
    content: str | Path,
    styles: Sequence[str | Path],
    output: str | Path,
    recipe: StyleRecipe | None = None,
    options: RunOptions | None = None,
) -> Tensor:
    """Repaint the image file `content` in the manner of the image files `styles`.

    Writes the result to `output`, and the log to a directory beside it. Returns (3, H, W) values.
    """
    recipe = recipe or StyleRecipe()
    options = options or RunOptions()
    output = Path(output)
    check_image_name(output)
    check_not_input(output, [content, *styles])
    check_image_run(output, options)
    image = read_resized_image(content, recipe.size)
    loss = PerceptualLoss(styles, recipe)
    settings = {"content": compute_pixel_sum(image), "picture": hash_arrays(image), **loss.settings}

    def save_result(module: ImageOptimization) -> None:
        write_image(output, module.compose_image()[0], overwrite=True)

    create_module = partial(ImageOptimization, image, loss, recipe.rate)
    run_directory = get_image_run(output)
    module = run_training(create_module, recipe, run_directory, options, settings, save_result)
    return module.compose_image()[0].detach()


def train_stylist(
    images: Images,
    styles: Sequence[str | Path],
    output: str | Path,
    recipe: FastStyleRecipe | None = None,
    options: RunOptions | None = None,
) -> Stylist:
    """Train a network to apply the image files `styles`, and save it in the directory `output`.

    `images` are photographs to train on, at least as large as `recipe.crop`.
    """
    recipe = recipe or FastStyleRecipe()
    directory = Path(output)
    image_size = images.pixels.shape[2]
    require(
        MIN_IMAGE_SIZE <= recipe.crop <= image_size,
        f"{format_parameter('crop')} must be {MIN_IMAGE_SIZE} to {image_size}, the images' size, "
        f"not {recipe.crop}",
    )
    check_not_input(directory / SAMPLES_FILE, styles)
    loss = PerceptualLoss(styles, recipe, recipe.crop)

    @torch.no_grad()
    def save_result(module: StylistTraining) -> None:
        module.model.recipe = replace(recipe, weights=None)  # a local path is not stored
        save(module.model, directory, overwrite=True)
        originals = images[:GRID_PHOTOGRAPH_COUNT].values.expand(-1, 3, -1, -1)
        grid_images = torch.cat([originals, module.model(originals)])
        write_grid(directory / SAMPLES_FILE, grid_images, len(originals), overwrite=True)

    create_module = partial(StylistTraining, images, loss, recipe)
    settings = {"data": images.compute_digest(), **loss.settings}
    return train_model(create_module, recipe, directory, options, settings, save_result)
