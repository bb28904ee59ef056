"""Meta-learning for any zoo model. A task is a few images of one class."""

from copy import deepcopy
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from generative_zoo.data.augmentation import ORIENTATION_COUNT, rotate_and_mirror
from generative_zoo.data.image_sets import Images
from generative_zoo.models.base import ZooModel
from generative_zoo.options import ADAPT_STEPS, META_RECIPES, MetaRecipe
from generative_zoo.training import compute_image_digests, save_with_samples, train_model
from mocap.errors import require
from motionvae.draws import Draws
from motionvae.options import RunOptions
from motionvae.storage.tensor_files import hash_weights
from motionvae.trainer.context import TrainingContext
from motionvae.trainer.meta import MetaTrainingModule, run_inner_loop


class MetaTraining(MetaTrainingModule):
    """Meta-training of a zoo model, on the classes that have enough images for a task."""

    recipe: MetaRecipe

    def __init__(self, model: ZooModel, images: Images, recipe: MetaRecipe) -> None:
        super().__init__(model, recipe)
        self.images = images
        task_size = recipe.support + recipe.query
        class_rows = [
            (images.labels == label).nonzero()[:, 0] for label in range(len(images.classes))
        ]
        self.class_rows = [rows for rows in class_rows if len(rows) >= task_size]
        require(
            len(self.class_rows) > 1,
            f"meta-learning needs two or more classes of {task_size} images, and there are "
            f"{len(self.class_rows)}",
        )

    def on_epoch_start(self, context: TrainingContext) -> None:
        self.images = self.images.to(context.device)

    def sample_task(self, draws: Draws) -> tuple[Images, Images]:
        """Return support and query images of one class, drawn without replacement."""
        recipe = self.recipe
        rows = self.class_rows[int(draws.below(len(self.class_rows), 1))]
        selected = draws.uniform(len(rows)).topk(recipe.support + recipe.query).indices
        images = self.images[rows[selected]]
        if recipe.turned:
            images = rotate_and_mirror(images, int(draws.below(ORIENTATION_COUNT, 1)))
        return images[: recipe.support], images[recipe.support :]


def meta_train(
    start: ZooModel,
    images: Images,
    output: str | Path,
    recipe: MetaRecipe | None = None,
    options: RunOptions | None = None,
) -> ZooModel:
    """Meta-train a copy of the pretrained model `start`, and save it in the directory `output`.

    Each class of `images` is a task. `recipe` defaults to the model's entry in META_RECIPES.
    """
    recipe = recipe or META_RECIPES[start.kind]
    directory = Path(output)
    model = deepcopy(start)
    _check_image_shape(model, images)
    has_same_classes = model.classes == images.classes
    require(
        has_same_classes or not model.condition_size, "a conditional model needs its own classes"
    )
    settings = compute_image_digests(images) | {"base model": hash_weights(start)}

    def save_result(module: MetaTraining) -> None:
        model.metadata = model.metadata | {"meta": asdict(recipe), "boosts": module.boosts.tolist()}
        model.metadata.pop("shots", None)
        save_with_samples(model, images if has_same_classes else _clear_labels(images), directory)

    create_module = partial(MetaTraining, model, images, recipe)
    return train_model(create_module, recipe, directory, options, settings, save_result)


def adapt(model: ZooModel, shots: Images, seed: int = 0, **changes: Any) -> ZooModel:
    """Return a copy of `model` fitted to the images `shots`, by its meta-training's inner loop.

    `changes` override fields of its `MetaRecipe`, such as `adapt_steps`, `inner_rate` or `jitter`.
    """
    _check_image_shape(model, shots)
    require("inner_steps" not in changes, "`inner_steps` is meta-training's; give `adapt_steps`")
    recipe = replace(META_RECIPES[model.kind], **model.metadata.get("meta", {}) | changes)
    recipe = replace(recipe, inner_steps=recipe.adapt_steps or ADAPT_STEPS[model.kind])
    default_factors = [0.0] * len(list(model.parameters()))
    log_rate_factors = torch.tensor(model.metadata.get("boosts", default_factors))
    adapted = deepcopy(model).train()
    draws = Draws(seed)
    shots = _clear_labels(shots)
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)  # for dropout
        parameters = run_inner_loop(adapted, shots, recipe, log_rate_factors, draws)
    require(
        all(parameter.isfinite().all() for parameter in parameters.values()),
        f"adaptation diverged; lower its rate from {recipe.inner_rate:g}",
    )
    adapted.load_state_dict(parameters, strict=False)
    adapted.update_statistics_for_shots(shots, draws)
    return adapted.eval()


def _clear_labels(images: Images) -> Images:
    return replace(images, labels=torch.zeros_like(images.labels))


def _check_image_shape(model: ZooModel, images: Images) -> None:
    shape = tuple(images.pixels.shape[1:])
    require(shape == model.shape, f"the images are shaped {shape}, and the model's {model.shape}")
