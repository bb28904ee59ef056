"""Import, training and evaluation on a rig that is not a biped."""

import numpy as np
import pytest

from envs import train_controller
from envs.evaluation.evaluate import create_evaluator
from envs.tasks.joystick import Joystick
from mocap.formats import write_motion
from mocap.geometry.rotations import from_euler
from mocap.importing import import_motion
from mocap.motion import Motion, Skeleton
from motionvae import Character, RunOptions, train
from motionvae.options import ControllerRecipe

QUIET = RunOptions(quiet=True)
TINY_CONTROLLER_RECIPE = ControllerRecipe(steps=4, epochs=2, characters=4, horizon=4, hidden=8)


def create_trotting_dog():
    """Ten seconds of four three-jointed legs, a spine, a neck and a tail, in centimetres."""
    joints = [("pelvis", -1, (0, 0, 0)), ("tail", 0, (0, 3, -20))]  # name, parent and offset

    def add_legs(parent):
        for side, x in (("a", 9), ("b", -9)):
            hip = len(joints)
            joints.append((f"{side}{parent}0", parent, (x, 0, 0)))
            joints.append((f"{side}{parent}1", hip, (0, -24, 6)))
            joints.append((f"{side}{parent}2", hip + 1, (0, -24, -6)))

    add_legs(0)
    joints += [("back", 0, (0, 0, 30)), ("chest", 8, (0, 0, 30))]
    add_legs(9)
    joints += [("neck", 9, (0, 12, 10)), ("head", 16, (0, 10, 8))]
    names, parents, offsets = zip(*joints, strict=True)
    tips = np.array([(0, -4, 6) if name.endswith("2") else (0, 0, 0) for name in names], float)
    skeleton = Skeleton(names, parents, np.array(offsets, float), tips, ("ZXY",) * len(joints))

    times = np.arange(300) / 30
    angles = np.zeros((len(times), len(joints), 1))
    for hip, phase in ((2, 0), (5, np.pi), (10, np.pi), (13, 0)):
        angles[:, hip, 0] = 0.25 * np.sin(8 * times + phase)
        angles[:, hip + 1, 0] = 0.6 * np.maximum(0, -np.cos(8 * times + phase))
    root = np.stack([np.zeros_like(times), np.full_like(times, 52), 85 * times], 1)
    return Motion(skeleton, from_euler("X", angles), root, 30)


@pytest.fixture(scope="module")
def dog_dataset(tmp_path_factory):
    directory = tmp_path_factory.mktemp("dog")
    write_motion(directory / "dog.bvh", create_trotting_dog())
    return import_motion([directory / "dog.bvh"], directory / "dog.h5")


def test_last_joints_of_four_toeless_legs_are_toes(dog_dataset):
    assert dog_dataset.rig.summarize()["toes"] == ["a02", "b02", "a92", "b92"]


@pytest.mark.usefixtures("brief")
def test_quadruped_without_turns_or_standing_trains_and_evaluates(
    dog_dataset, tiny_recipe, tmp_path
):
    directory = tmp_path / "dog"
    with (
        pytest.warns(UserWarning, match="no turns"),
        pytest.warns(UserWarning, match="never stands"),
    ):
        train(dog_dataset.path, directory, tiny_recipe, QUIET)
    train_controller(directory, "joystick", TINY_CONTROLLER_RECIPE, QUIET)
    evaluator = create_evaluator(Character.load(directory))
    assert np.isfinite(Joystick.measure(evaluator)["foot_skate"])
    assert evaluator.first_rollout.trajectories[0].toes.shape[1] == 4
