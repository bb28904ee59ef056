"""`build --resume` and `train` on a folder that the first release's `build` wrote."""

import shutil
from pathlib import Path

import pytest

from mocap.dataset import Dataset
from mocap.export import export_motion
from motionvae import Character, RunOptions, train

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SAMPLE_DIRECTORY = Path(__file__).with_name("v1")
FLAGS = "--model plain --latent 2 --hidden 4 --encoder-hidden 4 --steps 2 --epochs 2 --batch 4"


def write_take(path):
    data = Dataset(SAMPLE_DIRECTORY / "data.h5")
    export_motion(path, data.clip("walk").motion, data.rig)


@pytest.fixture
def old_directory(tmp_path):
    copy = shutil.copytree(SAMPLE_DIRECTORY / "hero", tmp_path / "hero")
    shutil.copy(SAMPLE_DIRECTORY / "data.h5", copy / "training")
    return copy


@pytest.fixture
def resume_command(old_directory, tmp_path):
    write_take(tmp_path / "renamed" / "walk.bvh")
    flags = [*FLAGS.split(), "--controller-steps", "1", "--quiet", "--resume"]
    return ["build", str(tmp_path / "renamed"), "-o", str(old_directory), *flags]


def test_unfinished_build_is_finished_by_train(run_cli, old_directory, resume_command):
    (old_directory / "character.json").unlink()
    data_path = old_directory / "training/data.h5"
    assert f"`train {data_path} -o {old_directory} --resume`" in run_cli(
        *resume_command, fails=True
    )
    run_cli("train", data_path, "-o", old_directory, *FLAGS.split(), "--quiet", "--resume")
    assert (
        Character.load(old_directory).metadata["log"]
        == Character.load(SAMPLE_DIRECTORY / "hero").metadata["log"]
    )


def test_finished_build_is_done_and_keeps_its_data_set(run_cli, old_directory, resume_command):
    assert "already done" in run_cli(*resume_command)
    assert (old_directory / "training/data.h5").read_bytes() == (
        SAMPLE_DIRECTORY / "data.h5"
    ).read_bytes()


def test_finished_build_is_done_without_its_data_set(run_cli, old_directory, resume_command):
    (old_directory / "training/data.h5").unlink()
    assert "already done" in run_cli(*resume_command)
    assert "seed 0, not 1" in run_cli(*resume_command, "--seed", 1, fails=True)


def test_retraining_keeps_data_set_with_warning(old_directory):
    recipe = Character.load(old_directory).recipe
    options = RunOptions(overwrite=True, seed=1)
    for data in (SAMPLE_DIRECTORY / "data.h5", old_directory / "training/data.h5"):
        with pytest.warns(UserWarning, match="h5 holds mocap"):
            train(data, old_directory, recipe, options)
    assert (old_directory / "training/data.h5").exists()
