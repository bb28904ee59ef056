"""The whole pipeline: import mocap, train a character, its controller and skills, and report.

Torch is imported only after every check has passed.
"""

import json
import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mocap.dataset import Dataset
from mocap.errors import InputError, format_run_option, require
from mocap.importing import ImportOptions, import_motion
from mocap.importing.provenance import describe_source_change, describe_sources, get_import_settings
from mocap.io.files import write_bytes
from mocap.versioning import describe_first_difference
from motionvae.character.io.directory import (
    BUILD_DATA_FILE,
    BUILD_DATA_MARKER,
    LEGACY_DATA_FILE,
    META_START_FILE,
    METRICS_FILE,
    REPORT_FILE,
    check_build_files,
    check_character_directory,
    get_controller_path,
    get_controller_run,
    get_model_run,
    get_skill_path,
    has_build_data,
    remove_imported_data,
    remove_reports,
    remove_skill_files,
    warn_if_mocap_present,
    write_manifest,
)
from motionvae.character.io.manifest import read_manifest
from motionvae.options import ControllerRecipe, Recipe, RunOptions, StyleRecipe
from motionvae.storage.migrations import CONTROLLER
from motionvae.storage.ownership import check_replaceable, matches_format

if TYPE_CHECKING:
    from motionvae.character.character import Character

ProgressTracker = Callable[[list[Any]], Any]  # wraps a pass over the files, as rich's `track` does


@dataclass(frozen=True)
class _BuildRequest:
    """The arguments of `build`, with their defaults filled in."""

    sources: list[str | Path]
    directory: Path
    recipe: Recipe
    options: RunOptions
    clips: tuple[str, ...]
    controller_steps: int | None
    import_options: ImportOptions
    style_recipe: StyleRecipe


def build(
    sources: Sequence[str | Path] | str | Path,
    output: str | Path,
    recipe: Recipe | None = None,
    options: RunOptions | None = None,
    *,
    clips: Sequence[str] = (),
    controller_steps: int | None = None,
    reading: ImportOptions | None = None,
    styles: StyleRecipe | None = None,
    imported: Callable[[Dataset], None] = lambda dataset: None,
    track: ProgressTracker = iter,
) -> Character:
    """Build a drivable character from mocap into the directory `output`, with its report.

    `clips` has name patterns that select the plain clips to train on. `controller_steps` is the
    number of rollouts for the joystick controller. `reading` has the import's options, and
    `styles` those of the styles. `imported` is called with the data set before training, and
    `track` wraps each pass of the import over the files.
    """
    request = _BuildRequest(
        sources=[sources] if isinstance(sources, str | Path) else list(sources),
        directory=Path(output),
        recipe=recipe or Recipe(),
        options=options or RunOptions(),
        clips=tuple(clips),
        controller_steps=controller_steps,
        import_options=reading or ImportOptions(),
        style_recipe=styles or StyleRecipe(),
    )
    check_character_directory(request.directory)
    if is_build_finished(request.directory, request.options):
        _check_finished_build(request)
    else:
        _check_stages(request)
        _run_stages(request, imported, track)
    warn_if_mocap_present(request.directory)

    from motionvae.character.character import Character

    return Character.load(request.directory)


def is_build_finished(directory: Path, options: RunOptions) -> bool:
    """Return whether `options` resume a build in `directory` that has no stage remaining."""
    has_character = get_model_run(directory).result_path.exists()
    return options.resume and has_character and not has_build_data(directory)


def _can_reuse_import(request: _BuildRequest) -> bool:
    return request.options.resume and has_build_data(request.directory)


def _get_recipe_settings(request: _BuildRequest) -> dict[str, Any]:
    """Return the recipe, with the trained character's layer widths where it sets none."""
    return asdict(request.recipe.with_default_widths(read_manifest(request.directory)["recipe"]))


def _get_build_settings(request: _BuildRequest, provenance: dict[str, Any]) -> dict[str, Any]:
    """Return every setting that affects the result. The manifest stores them after the build."""
    return {
        **get_import_settings(provenance),
        **_get_recipe_settings(request),
        **asdict(request.style_recipe),
        "seed": request.options.seed,
        "controller_steps": request.controller_steps,
        "clips": request.clips,
    }


def _get_training_settings(manifest: dict[str, Any]) -> dict[str, Any]:
    """Return the recipe and seed with which the character of `manifest` was trained."""
    settings = manifest["recipe"] | {"seed": manifest["about"]["seed"]}
    if "gait" not in manifest["about"]:  # it was trained before these settings existed
        del settings["fill_gaps"], settings["residual"]
    return settings


def _check_finished_build(request: _BuildRequest) -> None:
    """Raise InputError unless the finished character is the one that `request` would build."""
    directory = request.directory
    manifest = read_manifest(directory)
    stored_settings = manifest["about"].get("build")
    if stored_settings:
        provenance = describe_sources(request.sources, request.import_options)
        requested_settings = _get_build_settings(request, provenance)
        change = describe_first_difference({"clips": []} | stored_settings, requested_settings)
    else:  # the character is from the first release, or from `train`
        requested_settings = _get_recipe_settings(request) | {"seed": request.options.seed}
        change = describe_first_difference(_get_training_settings(manifest), requested_settings)
    require(
        not change,
        f"{directory}: was built from other sources or flags ({change}); "
        f"{format_run_option('overwrite')} starts again",
    )
    require(
        get_controller_path(directory, "joystick").exists(),
        f"{directory}: is trained, but has no joystick controller; run train-controller",
    )
    if not stored_settings:
        warnings.warn(
            f"{directory} keeps no record of its clips, so they were not compared", stacklevel=3
        )


def _check_stages(request: _BuildRequest) -> None:
    """Raise InputError, before any work, if some stage could not start or resume."""
    directory = request.directory
    options = request.options
    model_run = get_model_run(directory)
    controller_run = get_controller_run(directory, "joystick")
    if _can_reuse_import(request):
        _check_sources(request)
        options = model_run.get_stage_options(options, earlier_done=True)
    elif options.resume:
        data_path = directory / LEGACY_DATA_FILE
        require(
            not data_path.exists(),
            f"{directory}: has no record of the sources that it was begun from; finish it by "
            f"`train {data_path} -o {directory} --resume`",
        )
    model_run.check(options)
    check_replaceable(controller_run.result_path, matches_format(CONTROLLER), "controller")
    controller_run.check(controller_run.get_stage_options(options, model_run.is_done(options)))
    check_build_files(directory)


def _check_sources(request: _BuildRequest) -> None:
    """Raise InputError if the sources or import options differ from the imported data set's."""
    data_path = request.directory / BUILD_DATA_FILE
    change = describe_source_change(Dataset(data_path), request.sources, request.import_options)
    require(
        not change,
        f"{request.directory}: was begun from other sources or import flags ({change}); put them "
        f"back, or go on without them by `train {data_path} -o {request.directory} --resume`; "
        f"{format_run_option('overwrite')} starts again",
    )


def _run_stages(
    request: _BuildRequest, on_import: Callable[[Dataset], None], track: ProgressTracker
) -> None:
    """Import, train and report, skipping each stage that a resumed build has finished."""
    from motionvae.trainer.context import TrainingContext

    directory = request.directory
    context = TrainingContext(request.options)
    is_writer = context.rank == 0
    imports_data = is_writer and not _can_reuse_import(request)
    is_model_done = get_model_run(directory).is_done(request.options)
    with context.lock_output(directory, partial(_check_stages, request)):
        if imports_data:
            on_import(_import_sources(request, track))
        context.barrier()
        dataset = Dataset(directory / BUILD_DATA_FILE)
        try:
            _train_model(request, dataset)
        except InputError:
            if imports_data:  # resuming with this data set would fail in the same way
                remove_imported_data(directory)
            raise
        _train_controller_and_skills(request, dataset, is_model_done, is_writer)
        if is_writer:
            _write_reports(directory)
            _record_build(request, dataset)


def _import_sources(request: _BuildRequest, track: ProgressTracker) -> Dataset:
    return import_motion(
        request.sources,
        request.directory / BUILD_DATA_FILE,
        request.import_options,
        overwrite=True,
        notes=BUILD_DATA_MARKER,
        track=track,
    )


def _train_model(request: _BuildRequest, dataset: Dataset) -> None:
    from motionvae.training.pipeline import train

    from .training.skills import check_tagged_spans

    check_tagged_spans(dataset.get_tagged_spans(), request.style_recipe)
    options = get_model_run(request.directory).get_stage_options(
        request.options, request.options.resume
    )
    train(
        dataset.path,
        request.directory,
        request.recipe,
        options,
        clips=request.clips,
        remade=_get_retrained_paths(request, dataset),
    )


def _train_controller_and_skills(
    request: _BuildRequest, dataset: Dataset, is_model_done: bool, is_writer: bool
) -> None:
    """Train the joystick controller, the styles and the actions.

    `is_model_done` is whether the model was finished before this run. Only the process that
    `is_writer` deletes files.
    """
    from .training.controllers import train_controller
    from .training.learning import learn_for_build

    directory = request.directory
    controller_run = get_controller_run(directory, "joystick")
    options = controller_run.get_stage_options(request.options, is_model_done)
    if is_writer and not controller_run.is_done(options):
        remove_reports(directory)  # they measure the controller that is being replaced
        remove_skill_files(directory, only=_get_retrained_paths(request, dataset))
    recipe = ControllerRecipe(steps=request.controller_steps)
    train_controller(directory, "joystick", recipe, options, data=directory / BUILD_DATA_FILE)
    learn_for_build(directory, dataset, request.style_recipe, options)


def _get_retrained_paths(request: _BuildRequest, dataset: Dataset) -> list[Path]:
    """Return the files of the controller, styles and actions that the build trains."""
    paths = [get_controller_path(request.directory, "joystick")]
    paths += [get_skill_path(request.directory, tag) for tag in dataset.get_tagged_spans()]
    if request.style_recipe.meta:
        paths.append(request.directory / META_START_FILE)
    return paths


def _write_reports(directory: Path) -> None:
    from .evaluation.evaluate import evaluate

    results = evaluate(
        directory, directory / BUILD_DATA_FILE, report=directory / REPORT_FILE, overwrite=True
    )
    write_bytes(directory / METRICS_FILE, json.dumps(results, indent=1).encode())


def _record_build(request: _BuildRequest, dataset: Dataset) -> None:
    """Store the build's settings, and delete its data set, since users share the directory."""
    manifest = read_manifest(request.directory)
    manifest["about"]["build"] = _get_build_settings(request, dataset.provenance)
    write_manifest(request.directory, manifest)
    remove_imported_data(request.directory)
