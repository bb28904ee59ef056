"""Metrics of generated images: a digit classifier, VGG features, and the Frechet distance."""

from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, interpolate
from torch.optim import Adam, Optimizer

from benchmarks.common import DATA_DIRECTORY
from generative_zoo import StyleRecipe, load_images
from generative_zoo.data.image_sets import Images
from generative_zoo.style.vgg import VGG
from motionvae.options import RunOptions
from motionvae.trainer.context import TrainingContext
from motionvae.trainer.loop import Schedule, TrainingModule, fit

IMAGE_DATA_DIRECTORY = DATA_DIRECTORY / "images"
CIFAR_DIRECTORY = IMAGE_DATA_DIRECTORY / "cifar10"
PHOTO_DIRECTORY = IMAGE_DATA_DIRECTORY / "style_transfer" / "content"
PAINTING_PATHS = [
    IMAGE_DATA_DIRECTORY / "style_transfer" / "style" / name
    for name in ("starry_night.jpg", "the_scream.jpg")
]

CLASSIFIER_STEPS = 2500
CLASSIFIER_EPOCHS = 2
CLASSIFIER_BATCH_SIZE = 128
CLASSIFIER_LEARNING_RATE = 4e-3
VGG_LAYER = "conv4_1"
VGG_INPUT_SIZE = 32  # pixels
VGG_BATCH_SIZE = 250


class DigitClassifier(TrainingModule):
    """A small CNN for 28 x 28 grey images. Its 64 hidden `features` are for Frechet distances."""

    def __init__(self, images: Images) -> None:
        super().__init__()
        self.images = images
        self.features = nn.Sequential(
            nn.Conv2d(1, 16, kernel_size=5, stride=2, padding=2),
            nn.ReLU(),
            nn.Conv2d(16, 32, kernel_size=3, stride=2, padding=1),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(32 * 7 * 7, 64),
            nn.ReLU(),
        )
        self.logits = nn.Linear(64, len(images.classes))

    def configure_optimizers(self) -> list[Optimizer]:
        return [Adam(self.parameters(), CLASSIFIER_LEARNING_RATE, fused=True)]

    def training_step(self, run: TrainingContext, *optimizers: Optimizer) -> dict[str, Tensor]:
        batch = self.images.sample_batch(CLASSIFIER_BATCH_SIZE, run.draws)
        loss = cross_entropy(self.logits(self.features(batch.values)), batch.labels)
        run.update(loss, *optimizers)
        return {"loss": loss}

    def classify(self, images: Tensor) -> Tensor:
        """Return the (N,) predicted labels of (N, 1, 28, 28) `images`."""
        return self.logits(self.features(images)).argmax(1)


def train_classifier(images: Images, directory: Path) -> DigitClassifier:
    """Train a classifier of `images`, or load its finished checkpoint from `directory`."""
    context = TrainingContext(RunOptions(resume=True, quiet=True, device="cpu"))
    classifier = DigitClassifier(images)
    schedule = Schedule(CLASSIFIER_STEPS, CLASSIFIER_EPOCHS)
    fit(classifier, schedule, context, directory, {"data": images.compute_digest()})
    return classifier.requires_grad_(False)


@cache
def _load_vgg() -> VGG:
    return VGG(StyleRecipe(), VGG_LAYER)


@torch.no_grad()
def extract_vgg_features(images: Tensor) -> Tensor:
    """Return the mean of each channel of ImageNet VGG-16's VGG_LAYER, for colour `images`."""
    vgg = _load_vgg()
    return torch.cat(
        [
            vgg(interpolate(batch, VGG_INPUT_SIZE))[VGG_LAYER].mean((2, 3))
            for batch in images.split(VGG_BATCH_SIZE)
        ]
    )


def compute_frechet_distance(features_a: Tensor, features_b: Tensor) -> float:
    """Return the Frechet distance between Gaussians fitted to two (N, D) sets of features."""
    features_a = features_a.double()
    features_b = features_b.double()
    covariance_a = features_a.T.cov()
    covariance_b = features_b.T.cov()
    eigenvalues = np.linalg.eigvals((covariance_a @ covariance_b).numpy())
    trace_of_root = np.sqrt(eigenvalues.real.clip(min=0)).sum()
    mean_distance = (features_a.mean(0) - features_b.mean(0)).square().sum()
    return float(mean_distance + covariance_a.trace() + covariance_b.trace() - 2 * trace_of_root)


def load_mnist(test: bool = False) -> Images:
    """Load MNIST's training set, or its `test` set."""
    return load_images(IMAGE_DATA_DIRECTORY / "MNIST", test=test)
