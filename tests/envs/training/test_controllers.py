"""Training a controller improves its score, and resumes from an earlier release's checkpoint."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from envs import Task, score, train_controller
from envs.tasks import make_task
from mocap.motion import FPS
from mocap.versioning import Format
from motionvae import Recipe, RunOptions, train
from motionvae.character.io.manifest import BUNDLED_DIRECTORY
from motionvae.options import ControllerRecipe
from motionvae.storage.migrations import CHECKPOINT
from motionvae.storage.tensor_files import read_tensors, write_tensors

QUIET = RunOptions(quiet=True)
SMALL_RECIPE = Recipe(
    steps=40,
    epochs=1,
    batch=32,
    hidden=32,
    encoder_hidden=32,
    latent=4,
    first_rate=0.01,
    fill_gaps=False,
)
LEGACY_LOG_ROW = {"epoch": 1, "step": 1, "seconds": 1.0, "reward": -3.0, "unlikeness": 0.5}


class Veer(Task):
    """Turn to the observed side. No constant action earns anything on average."""

    name = "veer"
    seconds = 1.0
    sees_body = False

    def reset(self, body, draws):
        return {"side": draws.below(2, len(body.heading)) * 2.0 - 1}

    def observe(self, body, goal):
        return goal["side"][:, None]

    def reward(self, body, goal):
        return goal["side"] * body.heading.sin()


def create_zero_policy(action_size):
    return lambda observations: np.zeros((len(observations), action_size))


@pytest.fixture(scope="module")
def steerable_directory(recordings, tmp_path_factory):
    """A small character, trained just long enough for its latent to control its turning."""
    directory = tmp_path_factory.mktemp("steerable")
    train(recordings.path, directory, SMALL_RECIPE, QUIET, clips=["take*"])
    return directory


@pytest.mark.parametrize(
    "recipe",
    [
        ControllerRecipe("gradient", steps=20, epochs=1, characters=16, horizon=16, hidden=16),
        ControllerRecipe(
            "ppo", steps=16, epochs=1, characters=64, horizon=16, hidden=16, rate=0.01
        ),
    ],
    ids=lambda recipe: recipe.algorithm,
)
def test_custom_task_is_learnt(steerable_directory, recordings, tmp_path, recipe):
    directory = shutil.copytree(steerable_directory, tmp_path / "character")
    train_controller(directory, Veer, recipe, QUIET, data=recordings.path)
    baseline = score(Veer, directory, policy=create_zero_policy(SMALL_RECIPE.latent))
    assert score(Veer, directory) > baseline + 3  # of at most 30


def test_gradient_algorithm_learns_joystick_task(tmp_path):
    without_controllers = shutil.ignore_patterns("controllers")
    directory = shutil.copytree(
        BUNDLED_DIRECTORY, tmp_path / "character", ignore=without_controllers
    )
    recipe = ControllerRecipe(steps=40, epochs=2, characters=16, horizon=16, hidden=32)
    train_controller(directory, "joystick", recipe, QUIET)
    task = make_task("joystick", directory)
    task.seconds = 5
    perfect_score = 2 * task.seconds * FPS
    baseline = score(task, policy=create_zero_policy(task.action_size), episodes=16)
    assert score(task, episodes=16) - baseline > 0.1 * (perfect_score - baseline)


def downgrade_checkpoint(path, observation_size):
    """Rewrite a checkpoint as of its first step, in the format from before the idle noise."""
    tensors, header = read_tensors(path, CHECKPOINT)
    for name in ("job/controller.network.0.weight", "0/0/average"):
        tensors[name] = tensors[name][:, :observation_size].contiguous()
    del header["settings"]["examples"]
    del header["version"]
    header |= {"log": [LEGACY_LOG_ROW], "trained": False, "finished": False}
    write_tensors(path, Format(CHECKPOINT.kind, CHECKPOINT.migrations[:1]), tensors, header)


@pytest.fixture(scope="module")
def resumed_controller(trained_directory, dataset, tmp_path_factory):
    """A controller resumed from a downgraded checkpoint, with the step count left unset."""
    directory = shutil.copytree(trained_directory, tmp_path_factory.mktemp("legacy") / "character")
    recipe = ControllerRecipe(steps=2, epochs=2, characters=4, horizon=4)
    overwrite = replace(QUIET, overwrite=True)  # lets the resumed run replace this result
    controller = train_controller(directory, "joystick", recipe, overwrite, data=dataset.path)
    checkpoint_path = directory / "training/controllers/joystick/checkpoint.safetensors"
    downgrade_checkpoint(checkpoint_path, observation_size=controller.sizes[0])
    resume = replace(QUIET, resume=True)
    return train_controller(
        directory, "joystick", replace(recipe, steps=None), resume, data=dataset.path
    )


def test_legacy_checkpoint_keeps_its_log_and_step_count(resumed_controller):
    first_row, second_row = resumed_controller.metadata["log"]
    assert first_row == LEGACY_LOG_ROW
    assert second_row["step"] == 2


def test_legacy_checkpoint_trains_new_inputs(resumed_controller):
    observation_size = resumed_controller.sizes[0]
    assert resumed_controller.network[0].weight[:, observation_size:].any()


def test_log_names_each_loss(resumed_controller):
    assert set(resumed_controller.metadata["log"][-1]) >= {
        "reward",
        "imitation_loss",
        "acceleration_penalty",
        "velocity_tracking_loss",
        "regularization_loss",
    }
