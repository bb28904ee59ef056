"""Each zoo model with its defaults, except the DCGAN's width. Writes images into docs/images."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import matplotlib
import torch
from torch import Tensor

import generative_zoo as zoo
from benchmarks.common import Row, measure_median_time, print_table, time_call
from benchmarks.zoo_quality import (
    CIFAR_DIRECTORY,
    PAINTING_PATHS,
    PHOTO_DIRECTORY,
    compute_frechet_distance,
    extract_vgg_features,
    load_mnist,
    train_classifier,
)
from generative_zoo.data.image_sets import Images
from generative_zoo.models.dcgan import DCGAN
from generative_zoo.style.vgg import PerceptualLoss, read_resized_image
from motionvae import RunOptions
from motionvae.draws import Draws

QUIET = RunOptions(quiet=True)
OUTPUT_DIRECTORY = Path("docs/images")
DCGAN_RECIPE = zoo.DCGANRecipe(width=24)
DIGIT_SAMPLE_COUNT = 10_000
GRID_COLUMNS = 20
STYLE_IMAGE_SIZE = 256  # pixels
MOSAIC_COUNT = 100  # of CIFAR images, in the style network's training set
MOSAIC_SIDE = 4  # images along each side of a mosaic
STYLE_MIXES = ((1, 0), (0.5, 0.5), (0, 1))  # weights of PAINTING_PATHS


def measure_mnist_models(scratch_directory: Path) -> Iterator[Row]:
    """Yield a row for real digits and for each model, and write digits.png."""
    images = load_mnist()
    test_images = load_mnist(test=True)
    classifier = train_classifier(images, scratch_directory / "classifier")
    accuracy = (classifier.classify(test_images.values) == test_images.labels).float().mean()
    test_features = classifier.features(test_images.values)

    def score_samples(samples: Tensor) -> tuple[float, str]:
        rarest_fraction = classifier.classify(samples).bincount(minlength=10).min() / len(samples)
        distance = compute_frechet_distance(classifier.features(samples), test_features)
        return distance, f"{rarest_fraction:.1%}"

    real_scores = score_samples(images[:DIGIT_SAMPLE_COUNT].values)
    yield f"Real images (classifier: {accuracy:.1%})", None, *real_scores, None
    examples = []
    recipes = {"VAE": zoo.VAERecipe(), "GAN": zoo.GANRecipe(), "DCGAN": DCGAN_RECIPE}
    for name, recipe in recipes.items():
        seconds, model = time_call(zoo.train, recipe, images, scratch_directory / name, QUIET)
        samples = model.requires_grad_(False).sample(DIGIT_SAMPLE_COUNT, Draws(0))
        examples.append(samples[: 3 * GRID_COLUMNS])
        negative_elbo = f"{model('', test_images, Draws(0)):.1f}" if name == "VAE" else None
        yield name, seconds, *score_samples(samples), negative_elbo
    path = OUTPUT_DIRECTORY / "digits.png"
    zoo.write_grid(path, torch.cat(examples), GRID_COLUMNS, overwrite=True)


def measure_cifar_dcgan(scratch_directory: Path) -> Iterator[Row]:
    """Yield a row for real images and for the DCGAN at each stage, and write cifar.png."""
    all_images = zoo.load_images(CIFAR_DIRECTORY)
    is_held_out = torch.arange(len(all_images)) % 4 == 0
    images = all_images[~is_held_out]
    held_out_features = extract_vgg_features(all_images[is_held_out].values)
    sample_count = len(held_out_features)

    def score_samples(samples: Tensor) -> float:
        return compute_frechet_distance(extract_vgg_features(samples), held_out_features)

    yield "Real images", None, score_samples(images[::3].values)  # as many as are held out
    untrained = DCGAN(DCGAN_RECIPE, [3, 32, 32], images.classes).requires_grad_(False)
    yield "Untrained", None, score_samples(untrained.sample(sample_count, Draws(0)))
    for steps in (DCGAN_RECIPE.steps // 8, DCGAN_RECIPE.steps):
        recipe = replace(DCGAN_RECIPE, steps=steps)
        seconds, model = time_call(zoo.train, recipe, images, scratch_directory / str(steps), QUIET)
        samples = model.requires_grad_(False).sample(sample_count, Draws(0))
        yield f"{steps} steps", seconds, score_samples(samples)
    path = OUTPUT_DIRECTORY / "cifar.png"
    zoo.write_grid(path, samples[: 4 * GRID_COLUMNS], GRID_COLUMNS, overwrite=True)


def create_style_training_set() -> Images:
    """Return varied images: half are copies of the two photographs, and half CIFAR mosaics."""
    size = STYLE_IMAGE_SIZE
    cifar = zoo.load_images(CIFAR_DIRECTORY, zoo.DataOptions(size // MOSAIC_SIDE))
    tiles = cifar.sample_batch(MOSAIC_COUNT * MOSAIC_SIDE**2, Draws(0)).pixels
    tiles = tiles.unflatten(0, (MOSAIC_COUNT, MOSAIC_SIDE, MOSAIC_SIDE))
    mosaics = tiles.permute(0, 3, 1, 4, 2, 5).reshape(MOSAIC_COUNT, 3, size, size)
    photos = zoo.load_images(PHOTO_DIRECTORY, zoo.DataOptions(size)).pixels
    pixels = torch.cat([photos.repeat(MOSAIC_COUNT // 2, 1, 1, 1), mosaics])
    return Images(pixels, torch.zeros(len(pixels), dtype=torch.long), [""])


def measure_style_transfer(scratch_directory: Path) -> Iterator[Row]:
    """Yield a row for each Gatys mix and for the feed-forward network, and write style.jpg."""
    photo_path = Path(matplotlib.get_data_path(), "sample_data/grace_hopper.jpg")
    content = read_resized_image(photo_path, STYLE_IMAGE_SIZE)
    recipe = zoo.StyleRecipe(size=STYLE_IMAGE_SIZE)
    loss_functions = [PerceptualLoss([path], recipe) for path in PAINTING_PATHS]

    def compute_losses(image: Tensor) -> list[float]:
        """Return the content loss, and then the style loss against each painting."""
        terms = [loss(image[None], loss.extract_content(content)) for loss in loss_functions]
        return [float(terms[0]["content"]), *(float(term["style"]) for term in terms)]

    images = [content[0]]
    for mix in STYLE_MIXES:
        output = scratch_directory / f"{mix[0]}.png"
        seconds, image = time_call(
            zoo.transfer, photo_path, PAINTING_PATHS, output, replace(recipe, mix=mix), QUIET
        )
        images.append(image)
        yield f"Gatys, mix {mix}", seconds, *compute_losses(image)

    training_seconds, network = time_call(
        zoo.train_stylist,
        create_style_training_set(),
        PAINTING_PATHS[:1],
        scratch_directory / "fast_style",
        zoo.FastStyleRecipe(size=STYLE_IMAGE_SIZE),
        QUIET,
    )
    network.requires_grad_(False)
    seconds = measure_median_time(lambda: network(content))
    images.append(network(content)[0])
    name = f"Feed-forward, trained for {training_seconds:.0f} s on other photographs"
    yield name, seconds, *compute_losses(images[-1])
    zoo.write_grid(OUTPUT_DIRECTORY / "style.jpg", torch.stack(images), overwrite=True)


def main(scratch_directory: Path) -> None:
    """Print the tables of MNIST, of CIFAR-10 and of style transfer."""
    header = ["MNIST", "Seconds", "Frechet distance", "Rarest digit", "-ELBO"]
    print_table(header, measure_mnist_models(scratch_directory))
    header = ["DCGAN on CIFAR-10", "Seconds", "Frechet distance"]
    print_table(header, measure_cifar_dcgan(scratch_directory))
    header = ["Style", "Seconds", "Content loss", "Style loss, Van Gogh", "Style loss, Munch"]
    print_table(header, measure_style_transfer(scratch_directory))
