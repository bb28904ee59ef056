"""Reading and writing a character's controllers, each of which is one file."""

import warnings
from pathlib import Path

from mocap.errors import InputError, wrap_read_errors
from mocap.versioning import describe_first_difference
from motionvae.character.controller import Controller, check_steered_controllers
from motionvae.character.io.directory import (
    check_trained_for,
    get_controller_path,
    list_controller_files,
    remove_controller,
)
from motionvae.character.metadata import ControllerMetadata, Fingerprint
from motionvae.models.symmetry import MirrorMap
from motionvae.storage.migrations import CONTROLLER
from motionvae.storage.ownership import check_inside
from motionvae.storage.tensor_files import hash_weights, read_tensors, write_tensors


def write_controller(
    directory: Path, task: str, controller: Controller, existing: dict[str, Controller]
) -> None:
    """Write the `controller` for `task`, and delete any `existing` that steered the old one."""
    header = {
        "sizes": controller.sizes,
        "extended": controller.extended,
        "about": controller.metadata,
    }
    write_tensors(get_controller_path(directory, task), CONTROLLER, controller.state_dict(), header)
    for name in _find_orphans(existing | {task: controller}):
        if name != task and remove_controller(directory, name):
            warnings.warn(
                f"the {name} controller steered the old {task} controller, and is removed with it",
                stacklevel=2,
            )


def read_controllers(directory: Path, fingerprint: Fingerprint) -> dict[str, Controller]:
    """Read the controllers that match the character's `fingerprint`, and warn of the others."""
    controllers = {}
    errors = []
    for path in list_controller_files(directory):
        try:
            controllers[path.stem] = _read_controller(directory, path, fingerprint)
        except InputError as error:
            errors.append(str(error))
    _fill_missing_steered_hashes(controllers)
    for name, cause in _find_orphans(controllers).items():
        del controllers[name]
        errors.append(f"{get_controller_path(directory, name)}: {cause}")
    for message in errors:
        warnings.warn(f"{message}; this controller is left out", stacklevel=2)
    return controllers


def _read_controller(directory: Path, path: Path, fingerprint: Fingerprint) -> Controller:
    with wrap_read_errors(path, "controller"):
        check_inside(path, directory)
        weights, header = read_tensors(path, CONTROLLER)
        metadata: ControllerMetadata = header["about"]
        if difference := describe_first_difference(metadata["character"], fingerprint):
            raise InputError(f"was trained on another character ({difference})")
        check_trained_for(metadata, path.stem)
        observation_size, hidden_size, action_size = header["sizes"]
        controller = Controller(
            MirrorMap.from_pairs(observation_size),
            hidden_size,
            MirrorMap.from_pairs(action_size),
            header["extended"],
        )
        controller.load_state_dict(weights)
        metadata["character"] = fingerprint  # version 1 recorded only a part of it
        metadata["steers"] = dict(metadata["steers"])  # fails here if the header is damaged
        controller.metadata = metadata
    return controller.requires_grad_(False)


def _fill_missing_steered_hashes(controllers: dict[str, Controller]) -> None:
    """Assume that a version 1 controller steers the version 1 controller in its directory."""
    for controller in controllers.values():
        hashes = controller.metadata["steers"]
        for name, weights_hash in hashes.items():
            steered = controllers.get(name)
            if weights_hash is None and steered is not None and not steered.metadata["task"]:
                hashes[name] = hash_weights(steered)


def _find_orphans(controllers: dict[str, Controller]) -> dict[str, str]:
    """Return the cause, by name, for each controller that steers a missing or changed one."""
    remaining = dict(controllers)
    causes = {}
    for _ in controllers:  # removing one orphan may orphan another
        for name, controller in list(remaining.items()):
            try:
                check_steered_controllers(controller, remaining)
            except InputError as error:
                causes[name] = str(error)
                del remaining[name]
    return causes
