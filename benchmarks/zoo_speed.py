"""The zoo against tutorial training loops, to equal quality.

The tutorial loop runs first. The zoo then gets more and more steps until it is at least as good.
Both are timed from images in memory to trained weights; the zoo includes its checkpoints and plots.
"""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.optim import Adam
from torch.utils.data import DataLoader, Dataset

import generative_zoo as zoo
from benchmarks.common import Row, print_table, time_call
from benchmarks.zoo_quality import (
    PAINTING_PATHS,
    PHOTO_DIRECTORY,
    compute_frechet_distance,
    load_mnist,
    train_classifier,
)
from generative_zoo.data.image_sets import Images
from generative_zoo.models.base import ZooModel
from generative_zoo.models.gan import GAN
from generative_zoo.models.vae import VAE
from generative_zoo.style.vgg import VGG, PerceptualLoss, read_resized_image
from motionvae import RunOptions
from motionvae.draws import Draws

MNIST_SHAPE = [1, 28, 28]
GAN_SAMPLE_COUNT = 10_000  # for the Frechet distance
TUTORIAL_EPOCHS = 3
GATYS_STEPS = 200  # of the tutorial loop
GATYS_LEARNING_RATE = 0.02
GATYS_IMAGE_SIZE = 192  # pixels
STEP_GROWTH = 1.5  # factor on the zoo's steps after each attempt that is not good enough
RUN_OPTIONS = RunOptions(quiet=True, overwrite=True, device="cpu")


class TutorialDataset(Dataset[tuple[Tensor, int]]):
    """Converts an image to PIL and back to a tensor on every access, as tutorials do."""

    def __init__(self, images: Images) -> None:
        self.images = images

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        image = Image.fromarray(self.images.pixels[index, 0].numpy())
        return torch.from_numpy(np.array(image))[None].float(), int(self.images.labels[index])


def train_with_tutorial_loop(
    model: ZooModel, images: Images, batch_size: int, learning_rate: float
) -> ZooModel:
    """Train `model` with a DataLoader and an unfused Adam for each of its parts, and return it."""
    draws = Draws(0)
    optimizers = {
        part: Adam(model.get_submodule(part).parameters(), learning_rate, model.betas)
        for part in model.get_update_order()
    }
    for _ in range(TUTORIAL_EPOCHS):
        for pixels, labels in DataLoader(TutorialDataset(images), batch_size, shuffle=True):
            for part, optimizer in optimizers.items():
                optimizer.zero_grad()
                model(part, Images(pixels, labels, images.classes), draws).backward()
                optimizer.step()
    return model.eval()


def transfer_with_tutorial_loop(content: Tensor, loss: PerceptualLoss) -> Tensor:
    """Optimise the pixels of the (1, 3, H, W) `content` with Adam, and return the image."""
    image = content.clone().requires_grad_()
    content_features = loss.extract_content(content)
    optimizer = Adam([image], GATYS_LEARNING_RATE)
    for _ in range(GATYS_STEPS):
        optimizer.zero_grad()
        loss(image, content_features)["loss"].backward()
        optimizer.step()
        image.data.clamp_(0, 1)
    return image[0].detach()


def compare_at_equal_quality[T](
    name: str,
    compute_score: Callable[[T], float],
    run_tutorial: Callable[[], T],
    run_zoo: Callable[[int], T],
    steps: int,
) -> Row:
    """Raise the zoo's `steps` until it scores as low as the tutorial, or takes longer than it."""
    tutorial_seconds, result = time_call(run_tutorial)
    tutorial_score = compute_score(result)
    while True:
        seconds, result = time_call(run_zoo, steps)
        score = compute_score(result)
        if score <= tutorial_score or seconds > tutorial_seconds:
            speedup = tutorial_seconds / seconds
            return name, tutorial_score, tutorial_seconds, score, steps, seconds, speedup
        steps = round(steps * STEP_GROWTH)


def compare_mnist_models(scratch_directory: Path) -> Iterator[Row]:
    """Yield the rows of the GAN and of the VAE."""
    images = load_mnist()
    test_images = load_mnist(test=True)
    extract_features = train_classifier(images, scratch_directory / "classifier").features

    @torch.no_grad()
    def score_gan(gan: ZooModel) -> float:
        features = extract_features(gan.sample(GAN_SAMPLE_COUNT, Draws(0)))
        return compute_frechet_distance(features, extract_features(test_images.values))

    @torch.no_grad()
    def score_vae(vae: ZooModel) -> float:
        return float(vae("", test_images, Draws(0)))

    def run_tutorial_gan() -> ZooModel:
        gan = GAN(zoo.GANRecipe(), MNIST_SHAPE, images.classes)
        return train_with_tutorial_loop(gan, images, batch_size=16, learning_rate=2e-4)

    def run_tutorial_vae() -> ZooModel:
        vae = VAE(zoo.VAERecipe(), MNIST_SHAPE, images.classes)
        return train_with_tutorial_loop(vae, images, batch_size=32, learning_rate=1e-3)

    def run_zoo_gan(steps: int) -> ZooModel:
        return zoo.train(zoo.GANRecipe(steps, 2), images, scratch_directory / "gan", RUN_OPTIONS)

    def run_zoo_vae(steps: int) -> ZooModel:
        return zoo.train(zoo.VAERecipe(steps, 2), images, scratch_directory / "vae", RUN_OPTIONS)

    yield compare_at_equal_quality(
        "GAN, Frechet distance", score_gan, run_tutorial_gan, run_zoo_gan, steps=1000
    )
    yield compare_at_equal_quality(
        "VAE, negative ELBO", score_vae, run_tutorial_vae, run_zoo_vae, steps=1000
    )


def compare_style_transfer(scratch_directory: Path) -> Row:
    """Return the row of Gatys's method."""
    photo_path = PHOTO_DIRECTORY / "coffee.png"
    style_paths = PAINTING_PATHS[:1]
    content = read_resized_image(photo_path, GATYS_IMAGE_SIZE)
    loss = PerceptualLoss(style_paths, zoo.StyleRecipe(size=GATYS_IMAGE_SIZE))
    loss.vgg = VGG(loss.recipe, "conv5_3")  # a tutorial runs every layer

    def score_image(image: Tensor) -> float:
        return float(loss(image[None], loss.extract_content(content))["loss"])

    def run_tutorial() -> Tensor:
        return transfer_with_tutorial_loop(content, loss)

    def run_zoo(steps: int) -> Tensor:
        recipe = zoo.StyleRecipe(steps, 1, size=GATYS_IMAGE_SIZE)
        output = scratch_directory / "styled.png"
        return zoo.transfer(photo_path, style_paths, output, recipe, RUN_OPTIONS)

    return compare_at_equal_quality("Gatys, final loss", score_image, run_tutorial, run_zoo, 40)


def compare_models(scratch_directory: Path) -> Iterator[Row]:
    """Yield every row."""
    yield from compare_mnist_models(scratch_directory)
    yield compare_style_transfer(scratch_directory)


def main(scratch_directory: Path) -> None:
    """Print the table of comparisons."""
    torch.manual_seed(0)
    header = ["Work", "Tutorial's", "Seconds", "Ours", "Steps", "Seconds", "Times as fast"]
    print_table(header, compare_models(scratch_directory))
