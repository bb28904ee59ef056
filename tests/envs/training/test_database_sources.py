"""The choice of a controller's reference motion, in order of preference."""

import shutil

import pytest

from envs import train_controller
from envs.training.database_sources import choose_source, get_source_name
from mocap.errors import InputError
from mocap.importing import import_motion
from motionvae import Character, RunOptions
from motionvae.options import ControllerRecipe

ONE_STEP = ControllerRecipe(steps=1, characters=4, horizon=4)
OVERWRITE = RunOptions(overwrite=True, quiet=True)


def train_and_get_source(directory, task, data=None):
    return train_controller(directory, task, ONE_STEP, OVERWRITE, data=data).metadata["examples"]


@pytest.fixture(scope="module")
def prior_run(trained_directory, tmp_path_factory):
    """A character whose joystick controller was trained without data, and the warnings of that."""
    directory = shutil.copytree(trained_directory, tmp_path_factory.mktemp("prior") / "character")
    with pytest.warns(UserWarning) as warnings:
        train_controller(directory, "joystick", ONE_STEP, OVERWRITE)
    return directory, [str(warning.message) for warning in warnings]


@pytest.fixture
def directory(prior_run, tmp_path):
    return shutil.copytree(prior_run[0], tmp_path / "character")


@pytest.fixture
def adjacent_other_data(dataset, walk_file, tmp_path):
    """Other clips than the character's, under its data set's name and beside its directory."""
    return import_motion([walk_file], tmp_path / dataset.path.name).path


def test_prior_is_used_without_data_or_controller(directory):
    assert Character.load(directory).controllers["joystick"].metadata["examples"] == "prior"


def test_using_prior_warns(prior_run):
    _, messages = prior_run
    assert any("give the character's data set with `data`" in message for message in messages)


def test_joystick_controller_is_used_without_data(directory):
    assert train_and_get_source(directory, "target") == "joystick controller"


def test_given_data_is_used(directory, dataset):
    assert train_and_get_source(directory, "joystick", dataset.path) == "mocap"


def test_adjacent_data_is_used(directory, dataset, tmp_path):
    shutil.copy(dataset.path, tmp_path)
    assert train_and_get_source(directory, "target") == "mocap"


def test_adjacent_data_with_other_clips_is_ignored(directory, adjacent_other_data):
    source = choose_source(Character.load(directory), directory, None)
    assert get_source_name(source) == "joystick controller"


def test_given_data_with_other_clips_is_rejected(directory, adjacent_other_data):
    with pytest.raises(InputError, match="has other clips than the character was trained on"):
        train_and_get_source(directory, "joystick", adjacent_other_data)
