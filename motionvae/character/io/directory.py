"""The layout of a character's directory, and listing, copying and deleting the files in it.

Only files that motionvae wrote are replaced or deleted. This module does not import torch.
"""

import json
import re
import shutil
import warnings
from collections.abc import Collection, Generator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from mocap.dataset import Dataset
from mocap.errors import InputError, require, wrap_read_errors
from mocap.io.files import write_bytes, write_directory_atomically
from mocap.io.staging import remove_abandoned_staging
from mocap.tags import Tag, normalize_name
from mocap.versioning import Format, Header
from motionvae.character.io.manifest import (
    MANIFEST_FILE,
    MODEL_RUN_DIRECTORY,
    check_outside_package,
    read_manifest,
)
from motionvae.character.metadata import ControllerMetadata
from motionvae.storage.migrations import (
    ACTION,
    CHARACTER,
    CONTROLLER,
    RELEASED_TASKS,
    STYLE,
    WEIGHTS,
)
from motionvae.storage.ownership import (
    FilePredicate,
    check_inside,
    check_replaceable,
    matches_format,
    matches_prefix,
    read_header,
    remove_if_owned,
)
from motionvae.trainer.run_directory import RunDirectory, check_output_directory

BUILD_DATA_FILE = Path("training", "imported.h5")  # `build`'s data set, until the build is finished
LEGACY_DATA_FILE = Path("training", "data.h5")  # the first release's, which it never deleted
META_START_FILE = Path("meta", "start.safetensors")  # the weights from which `learn` begins a style
CONTROLLER_RUNS_DIRECTORY = Path("training", "controllers")
REPORT_FILE = "report.html"
METRICS_FILE = "report.json"

BUILD_DATA_MARKER = {
    "for_build": True
}  # in the provenance of the only data sets that are ever deleted
SKILL_FORMATS = {"style": STYLE, "action": ACTION}
TASK_NAME_PATTERN = r"[\w-]+"
_REPORT_PREDICATES: dict[str, FilePredicate] = {
    REPORT_FILE: matches_prefix(
        b"<!doctype html><meta charset=utf-8><title>Character report</title>"
    ),
    METRICS_FILE: lambda path: {"mocap", "random"} <= read_header(path).keys(),
}


# Paths


def get_weights_path(directory: Path, weights_hash: str) -> Path:
    """Return the path of the weights whose hash, the manifest's "decoder", is `weights_hash`."""
    return directory / f"weights-{weights_hash}.safetensors"


def get_controller_path(directory: Path, task: str) -> Path:
    """Return the path of the controller for the task named `task`."""
    require(
        re.fullmatch(TASK_NAME_PATTERN, task),
        f"a task's name must have only letters, digits, - and _, got {task!r}",
    )
    return directory / "controllers" / f"{task}.safetensors"


def get_skill_path(directory: Path, tag: Tag) -> Path:
    """Return the path of a style or an action. The file's header keeps the name's spelling."""
    stem = quote(normalize_name(tag.name), safe=" ").replace(".", "%2E")
    return directory / f"{tag.kind}s" / f"{stem}.safetensors"


def get_model_run(directory: Path) -> RunDirectory:
    """Return the run directory of the decoder's training."""
    return RunDirectory(directory / MODEL_RUN_DIRECTORY, directory / MANIFEST_FILE)


def get_controller_run(directory: Path, task: str) -> RunDirectory:
    """Return the run directory of the training of the controller for `task`."""
    result_path = get_controller_path(directory, task)
    return RunDirectory(directory / CONTROLLER_RUNS_DIRECTORY / task, result_path)


# Listing and copying


def _list_files(directory: Path, file_format: Format) -> list[Path]:
    """List the visible safetensors files of `file_format` in `directory`, sorted by name."""
    return sorted(filter(matches_format(file_format), directory.glob("[!.]*.safetensors")))


def list_controller_files(directory: Path) -> list[Path]:
    """List the files that hold a controller, whether or not it matches the character."""
    return _list_files(directory / "controllers", CONTROLLER)


def list_controller_names(directory: Path, manifest: Header) -> list[str]:
    """List the controllers that were trained on `manifest`'s decoder, for their file's task."""
    if "replaces" in manifest:  # the files belong to the replaced character
        return []
    names = []
    for path in list_controller_files(directory):
        with suppress(InputError), wrap_read_errors(path, "controller"):
            header = read_header(path)
            CONTROLLER.upgrade(header)
            check_trained_for(header["about"], path.stem)
            if header["about"]["character"]["decoder"] == manifest["decoder"]:
                names.append(path.stem)
    return names


def check_trained_for(metadata: ControllerMetadata, task: str) -> None:
    """Raise `InputError` if a controller's `metadata` records another task than `task`."""
    if recorded_task := metadata["task"]:
        require(recorded_task["name"] == task, f"was trained for the {recorded_task['name']} task")


def read_skill_headers(directory: Path) -> dict[Path, Header]:
    """Read the header of each style and action, by path, in the order of learning."""
    headers = {
        path: read_header(path)
        for kind, file_format in SKILL_FORMATS.items()
        for path in _list_files(directory / f"{kind}s", file_format)
    }
    return dict(sorted(headers.items(), key=lambda item: item[1].get("order", 0)))


def has_meta_start(directory: Path) -> bool:
    """Return whether `directory` holds meta-trained weights for new styles."""
    return matches_format(STYLE)(directory / META_START_FILE)


def _list_skill_files(directory: Path) -> list[Path]:
    """List the files of the styles, the actions and the meta-trained start."""
    paths = list(read_skill_headers(directory))
    if has_meta_start(directory):
        paths.append(directory / META_START_FILE)
    return paths


def list_character_files(directory: Path) -> list[Path]:
    """List the files that a copy of the character needs, relative to `directory`.

    None of them is a data set.
    """
    manifest_path = directory / MANIFEST_FILE
    paths = [
        manifest_path,
        get_weights_path(directory, read_header(manifest_path)["decoder"]),
        *list_controller_files(directory),
        *_list_skill_files(directory),
    ]
    return [path.relative_to(directory) for path in paths if path.exists()]


def copy_character_files(source: Path, destination: Path) -> None:
    """Copy the files of the character in the directory `source` into `destination`."""
    for relative_path in list_character_files(source):
        check_inside(source / relative_path, source)
        (destination / relative_path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source / relative_path, destination / relative_path)


@contextmanager
def copy_character(directory: Path, output_directory: Path) -> Generator[Path]:
    """Yield a staged copy of the character, which becomes `output_directory` after the block."""
    read_manifest(directory)
    check_outside_package(output_directory)
    with write_directory_atomically(output_directory) as staging_directory:
        copy_character_files(directory, staging_directory)
        yield staging_directory


# Writing and replacing


def check_character_directory(directory: Path) -> None:
    """Raise `InputError` if `directory` has contents but no character, finished or not."""
    check_outside_package(directory)
    is_manifest = matches_format(CHARACTER)
    has_character = (
        is_manifest(directory / MANIFEST_FILE)
        or get_model_run(directory).has_checkpoint()
        or has_build_data(directory)
    )
    check_output_directory(directory, has_character, "character")
    check_replaceable(directory / MANIFEST_FILE, is_manifest, "character")


def write_manifest(directory: Path, manifest: Header) -> None:
    """Write `manifest` to `directory` atomically."""
    write_bytes(directory / MANIFEST_FILE, json.dumps(manifest).encode())


def finish_replacing(directory: Path) -> None:
    """Delete the files of the character that the current one replaced.

    The manifest names the old weights until they are deleted, so an interruption only delays this.
    """
    manifest = read_header(directory / MANIFEST_FILE)
    if "replaces" not in manifest:
        return
    tasks = {path.name for path in (directory / CONTROLLER_RUNS_DIRECTORY).glob("*")}
    tasks |= {path.stem for path in list_controller_files(directory)}
    for task in sorted(tasks):
        remove_controller(directory, task)
    remove_skill_files(directory)
    remove_reports(directory)
    old_hash = manifest.pop("replaces")
    if old_hash != manifest["decoder"]:
        remove_if_owned(get_weights_path(directory, old_hash), matches_format(WEIGHTS), directory)
    write_manifest(directory, manifest)


def remove_controller(directory: Path, task: str) -> bool:
    """Delete the controller for `task` and its checkpoint, and return whether one was deleted.

    A file with that name that is the user's copy of another task's controller stays.
    """
    if not re.fullmatch(TASK_NAME_PATTERN, task):
        return False
    run = get_controller_run(directory, task)
    had_controller = run.result_path.exists()
    # Version 1 recorded no task name. Such files count as originals if the task is built in, or
    # if both the controller and its checkpoint exist.
    is_presumed_original = task in RELEASED_TASKS or (run.has_checkpoint() and had_controller)
    controller_task = read_header(run.result_path).get("about", {}).get("task") or {}
    checkpoint_settings = read_header(run.checkpoint_path).get("settings", {})

    def is_original(record: Header) -> bool:
        return bool(record["name"] == task) if "name" in record else is_presumed_original

    if is_original(controller_task):
        remove_if_owned(run.result_path, matches_format(CONTROLLER), directory)
    if is_original(checkpoint_settings):
        run.remove(directory)
    return had_controller and not run.result_path.exists()


def remove_skill_files(directory: Path, only: Collection[Path] | None = None) -> None:
    """Delete the styles, the actions and the meta-trained start, or those of them in `only`."""
    for path in _list_skill_files(directory):
        if only is None or path in only:
            remove_if_owned(path, Path.is_file, directory)


# The data set and the reports of `build`


def check_build_files(directory: Path) -> None:
    """Raise `InputError` if a build's data set or reports would replace files of the user's."""
    check_replaceable(directory / BUILD_DATA_FILE, _is_build_data, "build's own data set")
    for name, is_owned in _REPORT_PREDICATES.items():
        check_replaceable(directory / name, is_owned, "report")


def has_build_data(directory: Path) -> bool:
    """Return whether `directory` holds the data set of a build that has not finished."""
    return _is_build_data(directory / BUILD_DATA_FILE)


def _read_provenance(path: Path) -> Header:
    """Read the provenance of the data set at `path`, which is empty if there is none."""
    try:
        return Dataset(path).provenance
    except InputError:
        return {}


def _is_build_data(path: Path) -> bool:
    return BUILD_DATA_MARKER.items() <= _read_provenance(path).items()


def remove_imported_data(directory: Path) -> None:
    """Delete the data set that `build` wrote.

    The first release's stays, because it cannot be distinguished from a user's.
    """
    remove_if_owned(directory / BUILD_DATA_FILE, _is_build_data, directory)
    remove_abandoned_staging(directory / BUILD_DATA_FILE.parent)
    # An interrupted import in release 0.1 left partial files with these names.
    for data_file in (BUILD_DATA_FILE, LEGACY_DATA_FILE):
        for path in (directory / data_file.parent).glob(f".{data_file.stem}.[0-9]*.partial.h5"):
            path.unlink()


def warn_if_mocap_present(directory: Path, in_use: Path | None = None) -> None:
    """Warn of each data set that sharing `directory` would disclose.

    The one at `in_use` is exempt if it belongs to a running build, which will delete it.
    """
    for path in (directory / BUILD_DATA_FILE, directory / LEGACY_DATA_FILE):
        if _read_provenance(path) and not (path == in_use and _is_build_data(path)):
            warnings.warn(
                f"{path} holds mocap; move it out before sharing {directory}", stacklevel=1
            )


def remove_reports(directory: Path) -> None:
    """Delete the reports that `build` wrote."""
    for name, is_owned in _REPORT_PREDICATES.items():
        remove_if_owned(directory / name, is_owned, directory)


def warn_if_reports_outdated(directory: Path, task: str) -> None:
    """Warn that the reports predate the new controller for `task`.

    They are not deleted, because some of their metrics cannot be recomputed without the mocap.
    """
    names = [name for name, is_owned in _REPORT_PREDICATES.items() if is_owned(directory / name)]
    if names:
        warnings.warn(
            f"the metrics in {' and '.join(names)} are from before this {task} controller; "
            f"`motionvae evaluate {directory} --report {directory / REPORT_FILE} --overwrite` "
            "measures them again",
            stacklevel=3,
        )
