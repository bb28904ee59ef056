"""Training a controller for a task, and storing it with its character."""

import warnings
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from mocap.errors import format_parameter, format_run_option, require
from motionvae.character.character import Character
from motionvae.character.controller import Controller
from motionvae.character.io.controller_store import write_controller
from motionvae.character.io.directory import (
    finish_replacing,
    get_controller_run,
    warn_if_reports_outdated,
)
from motionvae.character.io.manifest import check_outside_package, read_manifest
from motionvae.character.metadata import ControllerMetadata
from motionvae.options import ControllerRecipe, RunOptions
from motionvae.storage.migrations import CONTROLLER
from motionvae.storage.ownership import check_replaceable, matches_format
from motionvae.storage.tensor_files import hash_weights
from motionvae.trainer.checkpoints import mark_finished
from motionvae.trainer.context import TrainingContext
from motionvae.trainer.loop import Schedule, fit
from motionvae.trainer.run_directory import RunDirectory

from ..policies.controller_validation import describe_task
from ..policies.task_probe import Probe, find_changed_method, record_probe
from ..task import Task, has_declared_name
from ..tasks import resolve_task_class
from .bptt import GradientTraining
from .database_sources import DatabaseSource, choose_source, create_database, get_source_name

if TYPE_CHECKING:
    from .ppo import PPOTraining

FINAL_RATE_FRACTION = 0.02  # of the initial learning rate


def train_controller(
    folder: str | Path,
    task: str | type[Task],
    recipe: ControllerRecipe | None = None,
    options: RunOptions | None = None,
    *,
    data: str | Path | None = None,
) -> Controller:
    """Train a controller for `task`, store it with the character in `folder`, and return it.

    `task` is a task's name or its class. `data` is the character's data set, whose clips the
    gradient algorithm imitates.
    """
    directory = Path(folder)
    task_class = resolve_task_class(task)
    recipe = recipe or ControllerRecipe()
    _check_has_name(task_class)
    context = TrainingContext(options or RunOptions())
    options = context.options
    algorithm = _choose_algorithm(task_class, recipe)
    run_directory = _open_run_directory(directory, task_class, options)
    is_done = run_directory.is_done(options)

    with context.lock_output(directory, partial(run_directory.check, options)):
        if context.rank == 0:
            finish_replacing(directory)
        character = Character.load(directory).move_to_device(context.device)
        training_task = task_class.for_training(character)
        dependencies = _get_dependency_hashes(training_task)
        source = choose_source(character, directory, data)
        module = _create_module(training_task, algorithm, recipe, context, source)

        metadata = asdict(recipe) | {"algorithm": algorithm}
        if algorithm == "gradient" and not is_done:
            metadata["examples"] = get_source_name(source)
            if source == "prior" and context.rank == 0:
                _warn_of_missing_data(character, directory)
        resumed_settings = run_directory.read_settings() if options.resume else {}
        # A resumed run keeps its step count, which may be an older release's default.
        steps = recipe.steps or resumed_settings.get(
            "steps", _get_default_steps(training_task, algorithm)
        )
        probe = _get_probe(task_class, character, run_directory, options)
        settings = metadata | _flatten_dependencies(dependencies) | {"probe": probe}
        if is_done:  # a finished run is valid whichever source is available now
            settings["examples"] = resumed_settings.get("examples")

        schedule = Schedule(steps, recipe.epochs, FINAL_RATE_FRACTION)
        log = fit(module, schedule, context, run_directory.path, settings)
        if is_done:
            return _get_finished_controller(character, task_class.name, run_directory)
        controller = module.controller.requires_grad_(False)
        run_metadata = {"probe": probe, "steps": steps, "seed": options.seed, "log": log}
        controller.metadata = cast(ControllerMetadata, metadata | dependencies | run_metadata)
        if context.rank == 0:
            write_controller(directory, task_class.name, controller, character.controllers)
            mark_finished(run_directory.checkpoint_path)
            warn_if_reports_outdated(directory, task_class.name)
    return controller


def _check_has_name(task_class: type[Task]) -> None:
    require(
        has_declared_name(task_class),
        f"{task_class.__name__} needs a name, for its controller's file; set `name = 'NAME'` in "
        "the class",
    )


def _choose_algorithm(task_class: type[Task], recipe: ControllerRecipe) -> str:
    algorithm = recipe.algorithm or ("gradient" if task_class.differentiable else "ppo")
    require(
        algorithm == "ppo" or task_class.differentiable,
        f"the {task_class.name} task's reward has no useful gradient; use "
        f"{format_parameter('algorithm')} ppo",
    )
    return algorithm


def _open_run_directory(
    directory: Path, task_class: type[Task], options: RunOptions
) -> RunDirectory:
    """Return the controller's run directory, once `options` are known to permit writing it."""
    check_outside_package(directory)
    read_manifest(directory)  # raises unless it holds a character
    run_directory = get_controller_run(directory, task_class.name)
    check_replaceable(run_directory.result_path, matches_format(CONTROLLER), "controller")
    replaces_parent = "name" not in vars(task_class) and run_directory.result_path.exists()
    require(
        not replaces_parent or options.overwrite or options.resume,
        f"{task_class.__name__} has its parent's name, {task_class.name!r}, whose controller "
        "already exists; give it a name of its own, or replace that one with "
        f"{format_run_option('overwrite')}",
    )
    run_directory.check(options)
    return run_directory


def _get_dependency_hashes(task: Task) -> dict[str, Any]:
    """Identify the character, the task and the steered controllers that a controller depends on."""
    controllers = task.character.controllers
    require(task.name not in task.steers, f"the {task.name} task would replace what it steers")
    for name in task.steers:
        require(name in controllers, f"the {task.name} task steers a {name} controller; train it")
    return {
        "character": task.character.compute_fingerprint(),
        "task": describe_task(task),
        "steers": {name: hash_weights(controllers[name]) for name in task.steers},
    }


def _flatten_dependencies(dependencies: dict[str, Any]) -> dict[str, Any]:
    """Flatten the result of `_get_dependency_hashes` into a checkpoint's settings."""
    steered = {f"{name} controller": digest for name, digest in dependencies["steers"].items()}
    return {**dependencies["character"], **dependencies["task"], **steered}


def _create_module(
    task: Task,
    algorithm: str,
    recipe: ControllerRecipe,
    context: TrainingContext,
    source: DatabaseSource,
) -> GradientTraining | PPOTraining:
    if algorithm == "gradient":
        return GradientTraining(task, recipe, create_database(task.character, source))
    from .ppo import PPOTraining  # Stable-Baselines3 is slow to import

    return PPOTraining(task, recipe, context)


def _get_default_steps(task: Task, algorithm: str) -> int:
    if algorithm == "gradient":
        return task.training_steps
    return min(task.training_steps, task.ppo.most_steps)


def _warn_of_missing_data(character: Character, directory: Path) -> None:
    data_file = character.metadata.get("data_file")
    alternative = f", or put {data_file} in the folder that holds {directory}" if data_file else ""
    warnings.warn(
        "without its mocap the controller learns its gait from the decoder alone, which looks "
        f"worse; give the character's data set with {format_parameter('data')}{alternative}",
        stacklevel=3,
    )


def _get_probe(
    task_class: type[Task], character: Character, run_directory: RunDirectory, options: RunOptions
) -> Probe | None:
    """Return a new probe of the task, or that of the resumed run if the task still matches it."""
    if not options.resume:
        return record_probe(task_class, character)
    probe: Probe | None = run_directory.read_settings().get("probe")
    changed_method = find_changed_method(probe, task_class, character)
    require(
        not changed_method,
        f"{run_directory.checkpoint_path}: was made before {task_class.__name__}.{changed_method} "
        f"changed; {format_run_option('overwrite')} starts again",
    )
    return probe


def _get_finished_controller(
    character: Character, name: str, run_directory: RunDirectory
) -> Controller:
    require(
        name in character.controllers,
        f"{run_directory.result_path}: is finished, but cannot be used; "
        f"{format_run_option('overwrite')} starts again",
    )
    return character.controllers[name]
