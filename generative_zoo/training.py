"""Training any zoo model in the shared training loop."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from generative_zoo.data.image_files import write_grid
from generative_zoo.data.image_sets import Images
from generative_zoo.directory import SAMPLES_FILE, check_model_directory, get_model_run
from generative_zoo.models.base import ZooModel
from generative_zoo.options import BaseRecipe
from generative_zoo.store import MODEL_CLASSES, load, save
from mocap.errors import require
from motionvae.draws import Draws
from motionvae.options import MetaSettings, RunOptions
from motionvae.storage.tensor_files import hash_arrays
from motionvae.trainer.checkpoints import mark_finished
from motionvae.trainer.context import TrainingContext
from motionvae.trainer.loop import Schedule, TrainingModule, fit
from motionvae.trainer.run_directory import RunDirectory

FINAL_RATE_FRACTION = 0.02  # of the initial learning rate
GRID_SAMPLE_COUNT = 100


class ModelTraining(TrainingModule):
    """Minibatch training of a zoo model, with one optimiser for each of its components."""

    def __init__(
        self, model: ZooModel, images: Images, validation_images: Images | None = None
    ) -> None:
        super().__init__()
        self.model = model
        self.images = images
        self.validation_images = validation_images
        self.components = list(dict.fromkeys(model.get_update_order()))

    def configure_optimizers(self) -> list[Optimizer]:
        model = self.model
        return [
            model.create_optimizer(model.get_submodule(component).parameters(), model.recipe.rate)
            for component in self.components
        ]

    def on_epoch_start(self, context: TrainingContext) -> None:
        self.images = self.images.to(context.device)

    def training_step(self, context: TrainingContext, *optimizers: Optimizer) -> dict[str, Tensor]:
        batch_size = context.get_local_batch_size(self.model.recipe.batch)
        batch = self.images.sample_batch(batch_size, context.draws)
        losses = {}
        for component in self.model.get_update_order():
            loss = self.model(component, batch, context.draws)
            context.update(loss, optimizers[self.components.index(component)])
            losses[f"{component}_loss"] = loss
        return losses | self.model.get_loss_terms()

    def validate(self, draws: Draws) -> dict[str, Tensor]:
        if not self.validation_images:
            return {}
        return self.model.validate(self.validation_images.to(draws.device), draws)


def run_training[Module: TrainingModule](
    create_module: Callable[[], Module],
    recipe: BaseRecipe | MetaSettings,
    run_directory: RunDirectory,
    options: RunOptions | None,
    settings: dict[str, Any],
    save_result: Callable[[Module], None],
) -> Module:
    """Create a module under the run's seed, train it, and call `save_result` on rank 0.

    `settings` holds whatever determines the result besides `recipe`.
    """
    context = TrainingContext(options or RunOptions())
    is_done = run_directory.is_done(context.options)
    module = create_module()
    check_run = partial(run_directory.check, context.options)
    with context.lock_output(run_directory.path.parent, check_run):
        schedule = Schedule(recipe.steps, recipe.epochs, FINAL_RATE_FRACTION)
        fit(module, schedule, context, run_directory.path, asdict(recipe) | settings)
        module.cpu()
        if context.rank == 0 and not is_done:
            save_result(module)
            mark_finished(run_directory.checkpoint_path)
    return module


def train_model[Module: TrainingModule](
    create_module: Callable[[], Module],
    recipe: BaseRecipe | MetaSettings,
    directory: Path,
    options: RunOptions | None,
    settings: dict[str, Any],
    save_result: Callable[[Module], None],
) -> Any:
    """Call `run_training` for a module whose `model` is saved in `directory`; return that model."""
    options = options or RunOptions()
    run_directory = get_model_run(directory)
    check_model_directory(directory, options)
    if options.resume:
        _check_same_kind(directory, run_directory.read_settings().get("kind"), settings.get("kind"))
    is_done = run_directory.is_done(options)
    module = run_training(create_module, recipe, run_directory, options, settings, save_result)
    return load(directory) if is_done else module.model


def _check_same_kind(directory: Path, stored_kind: str | None, requested_kind: str | None) -> None:
    """Refuse to resume another kind of model. Meta-training and style networks have kind None."""
    command = f"`zoo {stored_kind}`" if stored_kind else "`zoo meta` or `zoo fast-style`"
    require(
        stored_kind == requested_kind,
        f"{directory}: holds another kind of model, which {command} resumes",
    )


def compute_image_digests(images: Images) -> dict[str, str]:
    """Return the settings by which a checkpoint identifies its images and their labels."""
    return {
        "data": images.compute_digest(),
        "labelling": hash_arrays(images.labels.cpu(), images.classes),
    }


def save_with_samples(model: ZooModel, images: Images | None, directory: Path) -> None:
    """Save `model` and a grid of its samples, first updating its statistics from any `images`."""
    if images is not None:
        model.update_statistics(images.to(torch.device("cpu")), Draws(0))
    save(model.eval(), directory, overwrite=True)
    with torch.no_grad():
        samples = model.sample(GRID_SAMPLE_COUNT, Draws(0))
    write_grid(directory / SAMPLES_FILE, samples, overwrite=True)


def train(
    recipe: BaseRecipe,
    images: Images,
    output: str | Path,
    options: RunOptions | None = None,
    held_out: Images | None = None,
) -> Any:
    """Train a model on `images`, save it in the directory `output`, and return it.

    `recipe` is a GANRecipe, a DCGANRecipe or a VAERecipe. `held_out` are validation images.
    """
    (model_class,) = (
        candidate for candidate in MODEL_CLASSES.values() if candidate.recipe_type is type(recipe)
    )
    settings = {"kind": model_class.kind, **compute_image_digests(images)}
    directory = Path(output)

    def create_module() -> ModelTraining:
        shape = list(images.pixels.shape[1:])
        model: Any = model_class(recipe, shape=shape, classes=images.classes)
        return ModelTraining(model, images, held_out)

    def save_result(module: ModelTraining) -> None:
        save_with_samples(module.model, images, directory)

    return train_model(create_module, recipe, directory, options, settings, save_result)
