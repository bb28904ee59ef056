"""`learn`, and styles and actions in a build."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from envs import generate, learn
from envs.training.style_meta import META_RECIPES
from mocap.errors import InputError
from mocap.export import export_motion
from mocap.geometry.rotations import yaw_to_matrix
from mocap.motion import Motion
from motionvae import Character, RunOptions
from motionvae.options import StyleRecipe
from scripts.main import main

QUIET = RunOptions(quiet=True)
TWO_STEPS = StyleRecipe(style_steps=2)
WALK_COMMAND = torch.tensor([[0, 1.0, 0]])
STAND_COMMAND = torch.zeros(1, 3)
QUARTER_TURN_UP = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])  # about the body's lateral axis


def raise_left_arm(rig, motion):
    shoulder = rig.anatomy.arms[0].joints[0]
    parent = motion.world[0][:, rig.skeleton.parents[shoulder]]
    heading = yaw_to_matrix(rig.compute_heading(motion))
    world_rotation = heading @ QUARTER_TURN_UP @ heading.mT
    rotations = motion.rotations.copy()
    rotations[:, shoulder] = parent.mT @ world_rotation @ parent @ rotations[:, shoulder]
    return Motion(motion.skeleton, rotations, motion.root, motion.fps)


def generate_hand_heights(character, seconds, style):
    motion = generate("joystick", character, seconds=seconds, commands=WALK_COMMAND, style=style)
    return motion.positions[:, [arm.end for arm in character.rig.anatomy.arms], 1]


@pytest.fixture(scope="module")
def waiter_file(rig, read_recording, tmp_path_factory):
    """Ten seconds of an asymmetric walk."""
    path = tmp_path_factory.mktemp("waiter") / "waiter.bvh"
    export_motion(path, raise_left_arm(rig, read_recording("forward_1.2")), rig)
    return path


@pytest.fixture(scope="module")
def waiter_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("learnt") / "character"


@pytest.fixture(scope="module")
def waiter(waiter_file, waiter_directory):
    recipe = StyleRecipe(style_steps=12)
    return learn(None, waiter_file, waiter_directory, style="Waiter", recipe=recipe, options=QUIET)


def test_learning_style_adds_only_that_style(bundled_character, waiter):
    assert waiter.styles == [*bundled_character.styles, "Waiter"]
    assert waiter.actions == bundled_character.actions


def test_asymmetric_style_stays_on_its_side(waiter):
    left_height, right_height = generate_hand_heights(waiter, 4, "waiter").mean(0)
    assert left_height > right_height + 0.3


@pytest.mark.parametrize("style", [None, "sneak"])
def test_learning_style_leaves_other_styles_unchanged(bundled_character, waiter, style):
    expected = generate_hand_heights(bundled_character, 1, style)
    np.testing.assert_allclose(generate_hand_heights(waiter, 1, style), expected, atol=2e-3)


def test_learning_stores_no_mocap(waiter, waiter_directory):
    assert not list(waiter_directory.rglob("*.h5"))


@pytest.fixture(scope="module")
def hop_file(external_data_directory):
    """A jump on another rig than the bundled character's."""
    return external_data_directory / "mocap/cmu_more/jump/16_01.amc"


@pytest.fixture(scope="module")
def hop_directory(hop_file, tmp_path_factory):
    directory = tmp_path_factory.mktemp("hop") / "character"
    main(["learn", str(hop_file), "--action", "hop", "-o", str(directory), "--credit", "A. Jumper"])
    return directory


def test_action_from_other_rig_is_performed(hop_directory):
    character = Character.load(hop_directory)
    motion = generate("joystick", character, seconds=3, commands=STAND_COMMAND, actions={0: "hop"})
    assert character.rig.get_toe_positions(motion)[..., 1].min(1).max() > 0.12


def test_action_adds_its_credit(hop_directory):
    assert "A. Jumper" in Character.load(hop_directory).credit


def test_action_is_replaced_only_with_overwrite(hop_file, hop_directory, tmp_path, run_cli):
    directory = shutil.copytree(hop_directory, tmp_path / "character")
    previous_actions = Character.load(directory).actions
    arguments = ("learn", directory, hop_file, "--action", "HOP", "-o", directory)
    with pytest.raises(SystemExit):
        run_cli(*arguments)
    assert "HOP" in run_cli(*arguments, "--overwrite")
    assert Character.load(directory).actions[-2:] == [previous_actions[-2], "HOP"]


def test_skill_name_cannot_escape_output_directory(waiter_file, tmp_path):
    name = "../../<b>"
    character = learn(None, waiter_file, tmp_path / "a", action=name, options=QUIET)
    assert character.actions[-1] == name
    assert [path.name for path in tmp_path.iterdir() if not path.name.startswith(".")] == ["a"]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ({}, "no clip is a style or an action"),
        ({"style": "a", "action": "b"}, "not both"),
        ({"style": "plain"}, "choose another name"),
        ({"style": "zombie"}, "already"),
    ],
)
def test_rejected_request_writes_no_output(waiter_file, tmp_path, names, message):
    with pytest.raises(InputError, match=message):
        learn(None, waiter_file, tmp_path / "new", **names, recipe=TWO_STEPS, options=QUIET)
    assert not (tmp_path / "new").exists()


@pytest.fixture(scope="module")
def built_directory(clip_directory, waiter_file, walk_file, tmp_path_factory):
    """A character built from plain clips, two styles and an action, with meta-training."""
    sources = tmp_path_factory.mktemp("sources")
    shutil.copy(clip_directory / "take0.bvh", sources)
    tagged_files = {"styles/waiter": waiter_file, "styles/b": walk_file, "actions/c": walk_file}
    for subdirectory, path in tagged_files.items():
        (sources / subdirectory).mkdir(parents=True)
        shutil.copy(path, sources / subdirectory)
    directory = tmp_path_factory.mktemp("built") / "character"
    flags = "--steps 2 --epochs 1 --hidden 8 --controller-steps 1 --style-steps 1 --meta maml"
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(META_RECIPES, "maml", replace(META_RECIPES["maml"], steps=1, epochs=1))
        patch.setattr("envs.pipeline._write_reports", lambda *_: None)
        main(["build", str(sources), "-o", str(directory), "--quiet", *flags.split()])
    return directory


@pytest.mark.filterwarnings("ignore::UserWarning")
class TestBuild:
    def test_learns_tagged_directories(self, built_directory):
        character = Character.load(built_directory)
        assert character.styles == ["b", "waiter"]
        assert character.actions == ["c"]

    def test_stores_meta_trained_weights(self, built_directory):
        assert (built_directory / "meta/start.safetensors").exists()

    def test_styles_are_listed_by_inspect(self, built_directory, run_cli):
        assert "waiter" in run_cli("inspect", built_directory)
