"""What each format version stored still opens, and gives the outputs that it gave."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import generative_zoo as zoo
from envs import generate
from mocap.dataset import Dataset
from mocap.errors import InputError
from motionvae import Character, Driver, RunOptions, train

pytestmark = pytest.mark.filterwarnings("ignore:posterior collapse")
CHECKPOINT_PATH = "training/model/checkpoint.safetensors"


def for_each_sample(required_path="hero"):
    """Parametrize a test over the version directories that hold `required_path`."""
    paths = sorted(Path(__file__).parent.glob(f"v[0-9]*/{required_path}"))
    directories = [path.parents[required_path.count("/")] for path in paths]
    return pytest.mark.parametrize("sample", directories, ids=lambda directory: directory.name)


def assert_matches_recording(sample, name, actual):
    expected = json.loads((sample / "expected.json").read_text())[name]
    np.testing.assert_allclose(actual, expected, atol=1e-3)


def resume_training(sample, directory):
    recipe = Character.load(sample / "hero").recipe
    return train(sample / "data.h5", directory, recipe, RunOptions(resume=True))


@pytest.fixture
def character_copy(sample, tmp_path):
    return shutil.copytree(sample / "hero", tmp_path / "hero")


@for_each_sample()
def test_dataset_gives_recorded_clip(sample):
    motion = Dataset(sample / "data.h5").clip("walk").motion
    assert_matches_recording(sample, "clip", motion.positions[-1])


@for_each_sample("hero/styles")
def test_dataset_keeps_tags(sample):
    tags = Dataset(sample / "data.h5").get_tagged_spans()
    assert list(map(str, tags)) == ["actions/step", "styles/stroll"]


@for_each_sample()
def test_character_gives_recorded_motion(sample):
    motion = generate("joystick", sample / "hero", seconds=0.2, commands=torch.ones(1, 3))
    assert_matches_recording(sample, "steered", motion.positions[-1])


@for_each_sample("hero/styles")
def test_style_and_action_give_recorded_motion(sample):
    keywords = {"style": "stroll", "actions": {0.1: "step"}, "commands": torch.ones(1, 3)}
    motion = generate("joystick", sample / "hero", seconds=0.3, **keywords)
    assert_matches_recording(sample, "styled", motion.positions[-1])


@for_each_sample()
def test_zoo_model_gives_recorded_image(sample):
    image = zoo.load(sample / "zoo").decode(torch.ones(1, 2))
    assert_matches_recording(sample, "sample", image.flatten().detach())


@for_each_sample("driver.json")
def test_driver_state_continues_as_recorded(sample):
    expected = json.loads((sample / "driver.json").read_text())
    driver = Driver(sample / "hero")
    driver.restore(expected["saved"])
    frames = [driver.step(0.5, 1.0, dt=0.025) for _ in range(20)]
    assert driver.action == expected["action"]
    np.testing.assert_allclose(frames[-1].position, expected["position"], atol=1e-3)


@for_each_sample()
def test_resuming_finished_run_changes_nothing(sample, character_copy):
    resumed = resume_training(sample, character_copy)
    assert resumed.compute_fingerprint() == Character.load(sample / "hero").compute_fingerprint()
    assert "joystick" in Character.load(character_copy).controllers


@for_each_sample()
def test_checkpoint_restores_weights_and_log(sample, character_copy):
    (character_copy / "character.json").unlink()
    resumed = resume_training(sample, character_copy)
    original = Character.load(sample / "hero")
    assert resumed.metadata["log"] == original.metadata["log"]
    torch.testing.assert_close(resumed.model.state_dict(), original.model.state_dict())


@for_each_sample()
@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ("truncated", "not a readable checkpoint"),
        ("newer", "upgrade"),
        ("foreign", "not a motionvae checkpoint"),
    ],
)
def test_damaged_checkpoint_is_refused(sample, character_copy, damage, cause):
    path = character_copy / CHECKPOINT_PATH
    contents = {
        "truncated": path.read_bytes()[:-9],
        "newer": re.sub(rb'(version\\": )\d', rb"\g<1>9", path.read_bytes()),
        "foreign": next(character_copy.glob("weights-*")).read_bytes(),
    }
    path.write_bytes(contents[damage])
    with pytest.raises(InputError, match=cause):
        resume_training(sample, character_copy)


@for_each_sample()
@pytest.mark.parametrize("source", ["data.h5", "hero"])
def test_reference_pose_stands_with_arms_spread(sample, source):
    rig = (Dataset if source == "data.h5" else Character.load)(sample / source).rig
    positions = rig.reference_pose.positions[0]
    assert np.isfinite(positions).all()
    assert positions[rig.anatomy.arms[0].end, 0] > 0.6
    assert positions[rig.legs[0].toe, 1] < -0.9


@for_each_sample()
def test_saving_in_place_keeps_controllers(character_copy):
    Character.load(character_copy).save(str(character_copy))
    assert "joystick" in Character.load(character_copy).controllers


@for_each_sample()
def test_saving_with_other_speeds_removes_controllers(character_copy):
    character = Character.load(character_copy)
    character.coverage = replace(character.coverage, top_speed=character.coverage.top_speed + 1)
    with pytest.warns(UserWarning, match="joystick controller"):
        character.save(character_copy, overwrite=True)
    assert not list(character_copy.glob("controllers/*"))
