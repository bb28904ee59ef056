import shutil
from dataclasses import replace

import pytest

from mocap.errors import InputError
from mocap.importing import ImportOptions, import_motion
from motionvae import Character, RunOptions, train
from motionvae.options import FootOptions
from motionvae.training import pipeline

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
QUIET = RunOptions(quiet=True)
BASE_FEET = FootOptions(anchoring=0.4, locking=False, clearance=0.01)


@pytest.fixture(scope="module", autouse=True)
def two_default_steps():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pipeline, "compute_default_steps", lambda frame_count: 2)
        yield


@pytest.fixture(scope="module")
def data_files(walk_file, tmp_path_factory):
    """The same clip in two data sets, credited to Ann and to Bo."""
    directory = tmp_path_factory.mktemp("data")
    return {
        name: import_motion(
            [walk_file], directory / f"{name}.h5", ImportOptions(credit=f"{name}; CC BY")
        ).path
        for name in ("Ann", "Bo")
    }


@pytest.fixture(scope="module")
def base_directory(data_files, tiny_recipe, tmp_path_factory):
    directory = tmp_path_factory.mktemp("base")
    train(data_files["Ann"], directory, tiny_recipe, QUIET, feet=BASE_FEET)
    return directory


@pytest.fixture(scope="module")
def tuned_directory(data_files, base_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("tuned")
    train(data_files["Bo"], directory, options=QUIET, start=Character.load(base_directory))
    return directory


@pytest.fixture(scope="module")
def tuned(tuned_directory):
    return Character.load(tuned_directory)


def test_recipe_is_inherited_with_lower_rate_and_no_teacher(tuned, tiny_recipe):
    assert tuned.recipe == replace(tiny_recipe, steps=None, first_rate=5e-4, phases=(0, 1, 9))
    assert tuned.metadata["log"][0]["learning_rate"] == 5e-4


def test_foot_options_are_inherited(tuned):
    assert tuned.foot_lock.options == BASE_FEET


def test_credits_are_merged(tuned):
    assert tuned.metadata["credit"] == "Ann; CC BY; Bo; CC BY"


def test_credits_are_not_repeated(data_files, tuned, tuned_directory, tmp_path):
    retuned = train(data_files["Ann"], tmp_path, options=QUIET, start=str(tuned_directory))
    assert retuned.metadata["credit"] == tuned.metadata["credit"]


def test_command_line_matches_python(data_files, base_directory, tuned, run_cli, tmp_path):
    run_cli("train", data_files["Bo"], "-o", tmp_path, "--from", base_directory, "--quiet")
    actual = Character.load(tmp_path)
    assert actual.compute_fingerprint() == tuned.compute_fingerprint()
    assert actual.metadata["credit"] == tuned.metadata["credit"]


def test_arguments_override_inherited_settings(data_files, base_directory, tiny_recipe, tmp_path):
    character = train(
        data_files["Bo"], tmp_path, tiny_recipe, QUIET, start=base_directory, feet=FootOptions()
    )
    data_clearance = character.metadata["gait"]["clearance"]
    assert character.recipe == tiny_recipe
    assert character.foot_lock.options == FootOptions(clearance=data_clearance)


def test_flags_override_inherited_settings(data_files, base_directory, run_cli, tmp_path):
    directory = shutil.copytree(base_directory, tmp_path / "character")
    flags = ["--steps", 2, "--locking", "--first-rate", 0.001, "--overwrite", "--quiet"]
    run_cli("train", data_files["Bo"], "-o", directory, "--from", directory, *flags)
    character = Character.load(directory)
    assert character.recipe.first_rate == 0.001
    assert character.foot_lock.options == replace(BASE_FEET, locking=True)


@pytest.fixture(scope="module")
def tuned_bundled_character(dataset, bundled_character, tmp_path_factory):
    recipe = replace(bundled_character.recipe, steps=2, batch=8, first_rate=1e-5)
    directory = tmp_path_factory.mktemp("bundled")
    return train(
        dataset.path, directory, recipe, QUIET, clips=["take[01]"], start=bundled_character
    )


def test_training_starts_from_base_weights(tuned_bundled_character):
    assert tuned_bundled_character.metadata["log"][0]["reconstruction"] < 0.1


def test_only_selected_clips_are_trained_on(tuned_bundled_character):
    assert tuned_bundled_character.metadata["frames"] <= 720


def test_data_on_other_rig_is_rejected(base_directory, tmp_path):
    other_dataset = import_motion(["pybullet"], tmp_path / "other.h5")
    with pytest.raises(InputError, match="another rig"):
        train(other_dataset.path, tmp_path / "character", options=QUIET, start=base_directory)
