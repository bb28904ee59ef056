"""Five-shot adaptation to unseen classes, after ordinary training and after meta-training.

Each VAE gets the adaptation (steps and rate) that is best for it on tuning tasks, and is then
scored on other tasks. Every DCGAN gets the default adaptation, and then the short one that it was
meta-trained for. Draws docs/images/meta.png.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

import generative_zoo as zoo
from benchmarks.common import Row, print_table
from benchmarks.zoo_quality import (
    CIFAR_DIRECTORY,
    IMAGE_DATA_DIRECTORY,
    compute_frechet_distance,
    extract_vgg_features,
    load_mnist,
    train_classifier,
)
from generative_zoo.data.augmentation import ORIENTATION_COUNT, apply_jitter, rotate_and_mirror
from generative_zoo.data.image_sets import Images
from generative_zoo.models.base import ZooModel
from generative_zoo.options import ADAPT_STEPS, PRETRAINING_RECIPES
from mocap.errors import InputError
from motionvae import RunOptions
from motionvae.draws import Draws

SEEDS = (0, 1, 2)
SHOT_COUNT = 5
QUERY_COUNT = 300  # real images of a task's class, and samples to compare with them
TUNING_TASK_COUNT = 3
TEST_TASK_COUNT = 6
DRAWN_TASK_COUNT = 3  # in the image, side by side
IMAGE_PATH = "docs/images/meta.png"


class Adaptation(NamedTuple):
    """The settings of `zoo.adapt`."""

    optimizer: str
    steps: int
    learning_rate: float

    def apply(self, model: ZooModel, shots: Images) -> ZooModel:
        """Return a copy of `model` that is adapted to `shots`."""
        return zoo.adapt(
            model,
            shots,
            inner=self.optimizer,
            adapt_steps=self.steps,
            inner_rate=self.learning_rate,
        )


VAE_ADAPTATIONS = [
    *map(Adaptation._make, product(["sgd"], (3, 10, 30), (3e-5, 1e-4, 3e-4, 1e-3))),
    *map(Adaptation._make, product(["rms"], (3, 10, 30), (1e-4, 3e-4, 1e-3))),
]
DCGAN_META_RECIPE = zoo.META_RECIPES["dcgan"]
DCGAN_ADAPTATION = Adaptation("rms", ADAPT_STEPS["dcgan"], DCGAN_META_RECIPE.inner_rate)
SHORT_DCGAN_ADAPTATION = DCGAN_ADAPTATION._replace(steps=DCGAN_META_RECIPE.inner_steps)


class FewShotTask(NamedTuple):
    """Images of one unseen class: the `shots` to adapt to, and the `queries` to score against."""

    shots: Images
    queries: Images


class Score(NamedTuple):
    """The quality of an adapted model. A value that does not apply is NaN."""

    distance: float  # the Frechet distance, or a VAE's negative ELBO
    diversity: float  # the spread of the samples' features over that of real images
    accuracy: float  # the fraction of samples that are classified as the task's digit


def average_scores(scores: list[Score]) -> Score:
    """Return the mean of each field."""
    return Score(*np.mean(scores, axis=0).tolist())


@dataclass
class FewShotProtocol:
    """The classes to train on and to adapt to, and how samples of the latter are scored."""

    name: str
    seen: Images
    unseen: Images
    extract_features: Callable[[Tensor], Tensor]
    classify: Callable[[Tensor], Tensor] | None = None  # only where the unseen classes are digits
    # The meta-learning algorithms to compare. If it is empty, each model's default is used.
    algorithms: tuple[Literal["maml", "first-order", "reptile"], ...] = ()

    def sample_tasks(self, count: int, seed: int) -> list[FewShotTask]:
        """Sample `count` tasks, cycling through the unseen classes in a random order."""
        draws = Draws(seed, count)
        labels = draws.uniform(len(self.unseen.classes)).argsort()
        tasks = []
        for label in labels.repeat(count)[:count]:
            images = self.unseen[self.unseen.labels == label]
            images = images[draws.uniform(len(images)).argsort()[: SHOT_COUNT + QUERY_COUNT]]
            tasks.append(FewShotTask(images[:SHOT_COUNT], images[SHOT_COUNT:]))
        return tasks

    @torch.no_grad()
    def score_samples(self, samples: Tensor, queries: Images) -> Score:
        """Score `samples` against the real images in `queries`."""
        generated = self.extract_features(samples)
        real = self.extract_features(queries.values)
        diversity = float(generated.var(0).sum().sqrt() / real.var(0).sum().sqrt())
        accuracy = np.nan
        if self.classify:
            digit = int(queries.classes[queries.labels[0]])
            accuracy = float((self.classify(samples) == digit).float().mean())
        return Score(compute_frechet_distance(generated, real), diversity, accuracy)

    def score_model(
        self, model: ZooModel, tasks: list[FewShotTask], adaptation: Adaptation
    ) -> Score:
        """Adapt `model` to each of `tasks`, and return the mean score."""
        scores = []
        for shots, queries in tasks:
            try:
                adapted = adaptation.apply(model, shots)
            except InputError:  # the adaptation diverged
                return Score(np.inf, 0, 0)
            with torch.no_grad():
                if model.kind == "vae":
                    scores.append(Score(float(adapted("", queries, Draws(0))), np.nan, np.nan))
                else:
                    samples = adapted.sample(QUERY_COUNT, Draws(0))
                    scores.append(self.score_samples(samples, queries))
        return average_scores(scores)

    def score_copies(self, tasks: list[FewShotTask], jitter: float) -> Score:
        """Score the baseline that only repeats the shots, with this much `jitter`."""
        shot_indices = torch.arange(QUERY_COUNT) % SHOT_COUNT
        scores = []
        for shots, queries in tasks:
            copies = apply_jitter(shots[shot_indices], jitter, Draws(0))
            scores.append(self.score_samples(copies.values, queries))
        return average_scores(scores)

    @torch.no_grad()
    def score_oracle(self, tasks: list[FewShotTask]) -> Score:
        """Score samples that would have the class's true spread, around the mean of the shots."""
        distances = []
        for shots, queries in tasks:
            shot_mean = self.extract_features(shots.values).mean(0)
            query_mean = self.extract_features(queries.values).mean(0)
            distances.append(float((shot_mean - query_mean).square().sum()))
        return Score(float(np.mean(distances)), 1, np.nan)


def iterate_protocols(scratch_directory: Path) -> Iterator[FewShotProtocol]:
    """Yield each protocol, loading its images only when it is needed."""
    digits = load_mnist()
    classifier = train_classifier(digits, scratch_directory / "classifier")
    yield FewShotProtocol(
        "MNIST",
        digits.select_classes("[0-6]"),
        digits.select_classes("[7-9]"),
        classifier.features,
        classifier.classify,
        algorithms=("maml", "first-order", "reptile"),
    )

    seen_letters, unseen_letters = load_omniglot()
    yield FewShotProtocol("Omniglot by alphabet", seen_letters, unseen_letters, classifier.features)
    yield FewShotProtocol(
        "Omniglot to MNIST", seen_letters, digits, classifier.features, classifier.classify
    )

    cifar = zoo.load_images(CIFAR_DIRECTORY)
    yield FewShotProtocol(
        "CIFAR-10",
        cifar.select_classes(*cifar.classes[:7]),
        cifar.select_classes(*cifar.classes[7:]),
        extract_vgg_features,
    )


def load_omniglot() -> tuple[Images, Images]:
    """Return Omniglot's first small set, and the alphabets that only its second set has."""
    options = zoo.DataOptions(size=28, invert=True)
    directory = IMAGE_DATA_DIRECTORY / "omniglot"
    first_set = zoo.load_images(directory / "images_background_small1.zip", options)
    second_set = zoo.load_images(directory / "images_background_small2.zip", options)
    seen_alphabets = {name.split("/")[0] for name in first_set.classes}
    unseen_classes = [
        name for name in second_set.classes if name.split("/")[0] not in seen_alphabets
    ]
    return first_set, second_set.select_classes(*unseen_classes)


def add_orientations(images: Images) -> Images:
    """Return `images` in every orientation, which is what meta-training draws its tasks from."""
    pixels = torch.cat(
        [rotate_and_mirror(images, orientation).pixels for orientation in range(ORIENTATION_COUNT)]
    )
    return replace(images, pixels=pixels, labels=images.labels.repeat(ORIENTATION_COUNT))


def train_models(
    kind: str, protocol: FewShotProtocol, seed: int, scratch_directory: Path
) -> dict[str, ZooModel]:
    """Train each model to compare, by its label. Protocols with the same images share the runs."""
    base_directory = scratch_directory / f"{kind}-{protocol.seen.compute_digest()}-{seed}"

    def get_options(directory: Path) -> RunOptions:
        return RunOptions(seed, resume=directory.exists(), quiet=True)

    def pretrain(images: Images, directory: Path) -> ZooModel:
        return zoo.train(PRETRAINING_RECIPES[kind], images, directory, get_options(directory))

    models = {"ordinary": pretrain(protocol.seen, base_directory)}
    if protocol.algorithms:
        models["ordinary, on turned images"] = pretrain(
            add_orientations(protocol.seen), base_directory / "turned"
        )
    default_recipe = zoo.META_RECIPES[kind]
    for algorithm in protocol.algorithms or (default_recipe.algorithm,):
        directory = base_directory / algorithm
        recipe = replace(default_recipe, algorithm=algorithm)
        models[algorithm] = zoo.meta_train(
            models["ordinary"], protocol.seen, directory, recipe, get_options(directory)
        )
    return models


def score_vaes(
    protocol: FewShotProtocol, models: dict[str, ZooModel], seed: int
) -> dict[str, Score]:
    """Score each of `models` with the adaptation that is best for it on the tuning tasks."""
    tuning_tasks = protocol.sample_tasks(TUNING_TASK_COUNT, seed)
    test_tasks = protocol.sample_tasks(TEST_TASK_COUNT, seed)
    scores = {}
    for label, model in models.items():
        distances = {
            adaptation: protocol.score_model(model, tuning_tasks, adaptation).distance
            for adaptation in VAE_ADAPTATIONS
        }
        best_adaptation = min(distances, key=distances.__getitem__)
        scores[label] = protocol.score_model(model, test_tasks, best_adaptation)
    return scores


def score_dcgans(
    protocol: FewShotProtocol, models: dict[str, ZooModel], seed: int
) -> dict[str, Score]:
    """Score each of `models` with both adaptations, and then the baselines."""
    tasks = protocol.sample_tasks(TEST_TASK_COUNT, seed)
    scores = {}
    for label, model in models.items():
        scores[label] = protocol.score_model(model, tasks, DCGAN_ADAPTATION)
        short_label = f"{label}, {SHORT_DCGAN_ADAPTATION.steps} steps"
        scores[short_label] = protocol.score_model(model, tasks, SHORT_DCGAN_ADAPTATION)
    scores["copying the shots"] = protocol.score_copies(tasks, 0)
    scores["jittering them"] = protocol.score_copies(tasks, DCGAN_META_RECIPE.jitter)
    scores["the shots' own error"] = protocol.score_oracle(tasks)
    return scores


def draw_samples(protocol: FewShotProtocol, models: dict[str, ZooModel], seed: int) -> None:
    """Write IMAGE_PATH: a row of shots, and a row of adapted samples for each DCGAN."""
    tasks = protocol.sample_tasks(TEST_TASK_COUNT, seed)[:DRAWN_TASK_COUNT]
    images = [task.shots.values for task in tasks]
    for model, task in product(models.values(), tasks):
        adapted = DCGAN_ADAPTATION.apply(model, task.shots)
        images.append(adapted.sample(SHOT_COUNT, Draws(0)).detach())
    zoo.write_grid(IMAGE_PATH, torch.cat(images), DRAWN_TASK_COUNT * SHOT_COUNT, overwrite=True)


def measure_protocol(
    kind: str, protocol: FewShotProtocol, scratch_directory: Path
) -> Iterator[Row]:
    """Yield a row for each way to train a model of `kind`, with its score for each seed."""
    score_models = score_vaes if kind == "vae" else score_dcgans
    scores_by_label: dict[str, list[Score]] = defaultdict(list)
    for seed in SEEDS:
        models = train_models(kind, protocol, seed, scratch_directory)
        for label, score in score_models(protocol, models, seed).items():
            scores_by_label[label].append(score)
        if (kind, protocol.name, seed) == ("dcgan", "MNIST", 0):
            draw_samples(protocol, models, seed)
    for label, scores in scores_by_label.items():
        mean = average_scores(scores)
        yield [
            kind,
            protocol.name,
            label,
            *(score.distance for score in scores),
            mean.distance,
            None if kind == "vae" else mean.diversity,
            None if np.isnan(mean.accuracy) else f"{mean.accuracy:.0%}",
        ]


def main(scratch_directory: Path, kinds: tuple[str, ...] = ("vae", "dcgan")) -> None:
    """Print the table of every protocol, for each of the `kinds` of model."""
    header = ["Model", "Protocol", "Training", *(f"Seed {seed}" for seed in SEEDS)]
    header += ["Mean", "Diversity", "Read rightly"]
    rows = (
        row
        for kind in kinds
        for protocol in iterate_protocols(scratch_directory)
        for row in measure_protocol(kind, protocol, scratch_directory)
    )
    print_table(header, rows)
