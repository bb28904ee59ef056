"""Reading and writing a whole character. docs/formats.md describes its directory."""

import json
from collections.abc import Collection, Generator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch
from torch import Tensor

from mocap.analysis.coverage import Coverage
from mocap.errors import InputError, format_parameter, require, wrap_read_errors
from mocap.io.files import lock_directory
from mocap.rigging.rig import Rig
from mocap.versioning import Format, Header, describe_first_difference
from motionvae.character.actions import Action
from motionvae.character.controller import Controller
from motionvae.character.fingerprint import compute_fingerprint
from motionvae.character.io.archive import archive_character
from motionvae.character.io.controller_store import read_controllers, write_controller
from motionvae.character.io.directory import (
    SKILL_FORMATS,
    check_character_directory,
    finish_replacing,
    get_controller_path,
    get_skill_path,
    get_weights_path,
    write_manifest,
)
from motionvae.character.io.manifest import BUNDLED_DIRECTORY, MANIFEST_FILE, read_manifest
from motionvae.character.io.skill_store import Skill, get_skill_tag, read_skills, write_skill
from motionvae.character.metadata import CharacterMetadata, Fingerprint
from motionvae.character.styles import Style
from motionvae.options import FootOptions, Recipe
from motionvae.storage.migrations import CHARACTER, CONTROLLER, WEIGHTS
from motionvae.storage.ownership import check_inside, matches_format, read_header
from motionvae.storage.tensor_files import hash_tensors, read_tensors, write_tensors


@dataclass
class CharacterData:
    """Everything that is stored of a character."""

    rig: Rig
    recipe: Recipe
    coverage: Coverage
    foot_options: FootOptions
    metadata: CharacterMetadata
    weights: dict[str, Tensor]  # the character's state dict
    controllers: dict[str, Controller] = field(default_factory=dict)
    styles: list[Style] = field(default_factory=list)
    actions: list[Action] = field(default_factory=list)


@contextmanager
def open_character(directory: str | Path | None) -> Generator[CharacterData]:
    """Yield the data of the character in `directory`, or of the bundled one.

    Build the character inside the block. There, a failure is reported as an unreadable character,
    and initialising modules does not advance torch's global random generator.
    """
    directory = BUNDLED_DIRECTORY if directory is None else Path(directory)
    manifest = read_manifest(directory)
    with wrap_read_errors(directory, "character"), torch.random.fork_rng([]):
        yield _read_data(directory, manifest)


def _read_data(directory: Path, manifest: Header) -> CharacterData:
    data = CharacterData(
        weights=_read_weights(directory, manifest["decoder"]),
        rig=Rig.from_json(manifest["rig"]),
        recipe=Recipe.from_json(manifest["recipe"]),
        coverage=Coverage(**manifest["coverage"]),
        foot_options=FootOptions(**manifest["feet"]),
        metadata=manifest["about"],
    )
    if "replaces" not in manifest:  # otherwise the trained parts are the replaced character's
        fingerprint = compute_fingerprint(
            manifest["decoder"], data.rig, data.coverage, data.foot_options
        )
        data.controllers = read_controllers(directory, fingerprint)
        data.styles, data.actions = read_skills(directory, fingerprint)
    return data


def _read_weights(directory: Path, expected_hash: str) -> dict[str, Tensor]:
    path = get_weights_path(directory, expected_hash)
    check_inside(path, directory)
    weights, _ = read_tensors(path, WEIGHTS)
    actual_hash = hash_tensors(weights)
    require(
        actual_hash == expected_hash,
        f"its weights are damaged: their hash is {actual_hash}, expected {expected_hash}",
    )
    return weights


def write_character(
    directory: Path, data: CharacterData, overwrite: bool, retrained_paths: Collection[Path]
) -> None:
    """Write `data` to `directory`, as `Character.save` describes.

    `retrained_paths` is passed to `archive_character`.
    """
    check_character_directory(directory)
    weights_hash = hash_tensors(data.weights)
    manifest = _create_manifest(data, weights_hash)
    fingerprint = compute_fingerprint(weights_hash, data.rig, data.coverage, data.foot_options)
    with lock_directory(directory):
        _write_model(directory, manifest, data.weights, overwrite, retrained_paths)
        _write_trained_parts(directory, data, fingerprint, overwrite)


def _create_manifest(data: CharacterData, weights_hash: str) -> Header:
    """Return the manifest of `data` as it will be read back, with lists in place of tuples."""
    manifest = CHARACTER.create_header() | {
        "decoder": weights_hash,
        "recipe": asdict(data.recipe),
        "feet": asdict(data.foot_options),
        "coverage": asdict(data.coverage),
        "about": data.metadata,
        "rig": data.rig.to_json(),
    }
    return dict(json.loads(json.dumps(manifest)))


def _write_model(
    directory: Path,
    manifest: Header,
    weights: dict[str, Tensor],
    overwrite: bool,
    retrained_paths: Collection[Path],
) -> None:
    """Write `manifest` and `weights`.

    The manifest names its weights, so replacing it switches to the new character atomically.
    """
    finish_replacing(directory)
    old_manifest = read_header(directory / MANIFEST_FILE)
    if old_manifest and not _has_same_fingerprint(directory, manifest):
        require(
            overwrite,
            f"{directory}: holds another character; {format_parameter('overwrite')} replaces it",
        )
        archive_character(directory, retrained_paths)
        manifest = manifest | {"replaces": old_manifest.get("decoder")}
    write_tensors(get_weights_path(directory, manifest["decoder"]), WEIGHTS, weights, {})
    write_manifest(directory, manifest)
    finish_replacing(directory)


def _has_same_fingerprint(directory: Path, manifest: Header) -> bool:
    """Return whether `directory` has a readable character that moves as that of `manifest`."""
    with suppress(InputError), wrap_read_errors(directory, "character"):
        stored_fingerprint = _compute_manifest_fingerprint(read_manifest(directory))
        return stored_fingerprint == _compute_manifest_fingerprint(manifest)
    return False


def _compute_manifest_fingerprint(manifest: Header) -> Fingerprint:
    return compute_fingerprint(
        manifest["decoder"],
        Rig.from_json(manifest["rig"]),
        Coverage(**manifest["coverage"]),
        FootOptions(**manifest["feet"]),
    )


def _write_trained_parts(
    directory: Path, data: CharacterData, fingerprint: Fingerprint, overwrite: bool
) -> None:
    """Write the controllers and skills that were trained on the character with `fingerprint`.

    An existing file is replaced only with `overwrite`, and only if it holds that kind of part.
    """

    def should_write(part: Controller | Skill, path: Path, file_format: Format) -> bool:
        if describe_first_difference(part.metadata["character"], fingerprint):
            return False
        return not path.exists() or (overwrite and matches_format(file_format)(path))

    for task, controller in data.controllers.items():
        if should_write(controller, get_controller_path(directory, task), CONTROLLER):
            write_controller(directory, task, controller, existing={})
    skills: list[Skill] = [*data.styles, *data.actions]
    for skill in skills:
        tag = get_skill_tag(skill)
        if should_write(skill, get_skill_path(directory, tag), SKILL_FORMATS[tag.kind]):
            write_skill(directory, skill)
