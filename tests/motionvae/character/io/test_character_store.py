import json
import shutil

import pytest
from safetensors.torch import load_file

from mocap.errors import InputError
from motionvae import Character
from motionvae.character.io.manifest import BUNDLED_DIRECTORY
from motionvae.storage.migrations import WEIGHTS
from motionvae.storage.tensor_files import write_tensors


@pytest.fixture
def directory(trained_directory, tmp_path):
    """A copy of a barely trained character."""
    return shutil.copytree(trained_directory, tmp_path / "character")


@pytest.fixture
def weights_path(directory):
    (path,) = directory.glob("weights-*")
    return path


@pytest.fixture
def bundled_copy(tmp_path):
    return shutil.copytree(BUNDLED_DIRECTORY, tmp_path / "bundled")


def assert_same_trained_parts(actual, expected):
    assert actual.controllers.keys() == expected.controllers.keys()
    assert actual.styles == expected.styles
    assert actual.actions == expected.actions


def test_load_refuses_newer_version(directory):
    path = directory / "character.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 99}))
    with pytest.raises(InputError, match="upgrade"):
        Character.load(directory)


def test_load_refuses_manifest_of_other_format(directory):
    (directory / "character.json").write_text("{}")
    with pytest.raises(InputError, match="not a motionvae character"):
        Character.load(directory)


def test_load_refuses_truncated_weights(directory, weights_path):
    weights_path.write_bytes(weights_path.read_bytes()[:-100])
    with pytest.raises(InputError, match="not a readable"):
        Character.load(directory)


def test_load_refuses_modified_weights(directory, weights_path):
    weights = load_file(weights_path)
    write_tensors(weights_path, WEIGHTS, weights | {"centre": weights["centre"] + 1}, {})
    with pytest.raises(InputError, match="weights are damaged"):
        Character.load(directory)


def test_load_refuses_weights_linked_to_outside_file(directory, weights_path, trained_directory):
    weights_path.unlink()
    weights_path.symlink_to(trained_directory / weights_path.name)
    with pytest.raises(InputError, match="outside"):
        Character.load(directory)


def test_copy_refuses_weights_linked_to_outside_file(run_cli, directory, weights_path, tmp_path):
    (tmp_path / "secret.txt").write_text("secret")
    weights_path.unlink()
    weights_path.symlink_to(tmp_path / "secret.txt")
    assert "points outside" in run_cli("copy", directory, "-o", tmp_path / "copy", fails=True)


@pytest.mark.filterwarnings("error")
def test_save_writes_controllers_styles_and_actions(bundled_character, tmp_path):
    bundled_character.save(tmp_path)
    assert_same_trained_parts(Character.load(tmp_path), bundled_character)


def test_save_refuses_directory_of_another_character(
    trained_directory, bundled_character, bundled_copy
):
    with pytest.raises(InputError, match="holds another character; `overwrite` replaces it"):
        Character.load(trained_directory).save(bundled_copy)
    assert Character.load(bundled_copy).styles == bundled_character.styles


def test_save_with_overwrite_archives_replaced_character(
    trained_directory, bundled_character, bundled_copy
):
    character = Character.load(trained_directory)
    with pytest.warns(UserWarning, match="maze controller.*zombie style.*is kept whole in"):
        character.save(bundled_copy, overwrite=True)
    assert Character.load(bundled_copy).compute_fingerprint() == character.compute_fingerprint()
    assert_same_trained_parts(Character.load(bundled_copy / "replaced/1"), bundled_character)
