import csv
import shutil
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
import torch

from envs import generate, train_controller
from mocap.errors import InputError
from mocap.motion import FPS
from motionvae import PRESETS, Character, RunOptions, train
from motionvae.options import ControllerRecipe
from motionvae.trainer import loop
from motionvae.training import pipeline
from motionvae.training.pipeline import compute_default_steps, compute_default_width

QUIET = RunOptions(quiet=True)
RESUME = RunOptions(quiet=True, resume=True)
OVERWRITE = RunOptions(quiet=True, overwrite=True)
TINY_CONTROLLER = ControllerRecipe(steps=4, epochs=2, characters=4, horizon=4, hidden=8)
RECIPE_VARIANTS = {
    "plain": {"model": "plain", "scaling": "min-max"},
    "specialists": {"model": "specialists", "condition_frames": 3},
    "vq": {"model": "vq", "future_weights": (1, 0.5)},
    "experts": {
        "channels": "all",
        "scaling": "z-score",
        "coin": "batch",
        "rollout": 1,
        "condition_frames": 2,
    },
}


@contextmanager
def interrupt_after_first_epoch():
    """Expect a run within the block, and interrupt it once it has checkpointed one epoch."""

    def raise_interrupt(*_):
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "write_log", raise_interrupt)
        yield


@pytest.fixture
def directory(trained_directory, tmp_path):
    return shutil.copytree(trained_directory, tmp_path / "character")


@pytest.fixture(scope="module", params=RECIPE_VARIANTS)
def variant_directory(request, dataset, tiny_recipe, tmp_path_factory):
    recipe = replace(tiny_recipe, steps=24, first_rate=0.01, **RECIPE_VARIANTS[request.param])
    directory = tmp_path_factory.mktemp(request.param)
    train(dataset.path, directory, recipe, QUIET)
    return directory


def test_validation_error_falls(variant_directory):
    log = Character.load(variant_directory).metadata["log"]
    assert log[-1]["validation_reconstruction"] < log[0]["validation_reconstruction"]


def test_only_vq_logs_perplexity(variant_directory):
    character = Character.load(variant_directory)
    assert ("perplexity" in character.metadata["log"][0]) == (character.recipe.model == "vq")


def test_each_model_runs_under_controller(variant_directory):
    train_controller(variant_directory, "joystick", TINY_CONTROLLER, QUIET)
    for task in ("random", "joystick"):
        assert np.isfinite(generate(task, variant_directory, seconds=1).positions).all()


@pytest.fixture(scope="module")
def log_rows(trained_directory):
    with (trained_directory / "training/model/log.csv").open() as file:
        return list(csv.DictReader(file))


def test_log_has_row_for_each_epoch(log_rows):
    assert [row["step"] for row in log_rows] == ["2", "4", "6"]


def test_log_has_training_and_validation_losses(log_rows):
    assert {"reconstruction", "kl", "validation_reconstruction"} <= set(log_rows[0])


def test_learning_rate_decays(log_rows):
    assert float(log_rows[0]["learning_rate"]) > float(log_rows[2]["learning_rate"])


def test_log_is_plotted(trained_directory):
    assert (trained_directory / "training/model/loss.png").stat().st_size > 1000


@pytest.fixture(scope="module")
def interrupted_directory(dataset, tiny_recipe, tmp_path_factory):
    directory = tmp_path_factory.mktemp("interrupted")
    with interrupt_after_first_epoch():
        train(dataset.path, directory, tiny_recipe, QUIET)
    return directory


def test_resuming_with_other_settings_is_rejected(dataset, tiny_recipe, interrupted_directory):
    with pytest.raises(InputError, match="was made with batch 16, not 8"):
        train(dataset.path, interrupted_directory, replace(tiny_recipe, batch=8), RESUME)


def test_resumed_model_equals_uninterrupted_one(
    dataset, tiny_recipe, interrupted_directory, trained_directory, tmp_path
):
    directory = shutil.copytree(interrupted_directory, tmp_path / "resumed")
    resumed = train(dataset.path, directory, tiny_recipe, RESUME)
    assert resumed.compute_fingerprint() == Character.load(trained_directory).compute_fingerprint()


def test_resumed_controller_equals_uninterrupted_one(dataset, directory):
    arguments = (directory, "target", TINY_CONTROLLER)
    expected = train_controller(*arguments, QUIET, data=dataset.path).state_dict()
    with interrupt_after_first_epoch():
        train_controller(*arguments, OVERWRITE, data=dataset.path)
    resumed = train_controller(*arguments, RESUME, data=dataset.path)
    torch.testing.assert_close(resumed.state_dict(), expected, atol=0, rtol=0)


def test_ppo_resumes_from_checkpoint(directory):
    recipe = replace(TINY_CONTROLLER, algorithm="ppo")
    with interrupt_after_first_epoch():
        train_controller(directory, "joystick", recipe, QUIET)
    log = train_controller(directory, "joystick", recipe, RESUME).metadata["log"]
    assert [row["step"] for row in log] == [2, 4]
    assert Character.load(directory).controllers["joystick"].metadata["algorithm"] == "ppo"


def test_retraining_needs_overwrite(dataset, tiny_recipe, directory):
    with pytest.raises(InputError, match="already exists"):
        train(dataset.path, directory, tiny_recipe, QUIET)


def test_retraining_removes_stale_controllers(dataset, tiny_recipe, directory):
    train_controller(directory, "joystick", TINY_CONTROLLER, QUIET, data=dataset.path)
    train(dataset.path, directory, tiny_recipe, replace(OVERWRITE, seed=1))
    assert not Character.load(directory).controllers


def test_non_finite_loss_keeps_previous_character(dataset, tiny_recipe, directory):
    expected = Character.load(directory).compute_fingerprint()
    with pytest.raises(InputError, match=r"not finite.*learning rate"):
        train(dataset.path, directory, replace(tiny_recipe, first_rate=1e9), OVERWRITE)
    assert Character.load(directory).compute_fingerprint() == expected


def test_posterior_collapse_warns(dataset, tiny_recipe, tmp_path):
    with pytest.warns(UserWarning, match="posterior collapse"):
        train(dataset.path, tmp_path, replace(tiny_recipe, kl_weight=50, steps=20), QUIET)


def test_clips_shorter_than_rollout_are_rejected(dataset, tiny_recipe, tmp_path):
    with pytest.raises(InputError, match="360 frames, and a rollout needs 501"):
        train(dataset.path, tmp_path, replace(tiny_recipe, rollout=500), QUIET)


@pytest.mark.parametrize(("minutes", "expected"), [(1, 128), (15, 128), (60, 192), (6000, 256)])
def test_default_width_grows_with_data(minutes, expected):
    assert compute_default_width(minutes * 60 * FPS) == expected


def test_resuming_and_fine_tuning_keep_original_width(dataset, tiny_recipe, tmp_path, monkeypatch):
    recipe = replace(tiny_recipe, hidden=None, fill_gaps=False)
    monkeypatch.setattr(pipeline, "compute_default_width", lambda frame_count: 12)
    original = train(dataset.path, tmp_path / "a", recipe, QUIET)
    monkeypatch.setattr(pipeline, "compute_default_width", lambda frame_count: 20)
    resumed = train(dataset.path, tmp_path / "a", recipe, RESUME)
    tuned = train(dataset.path, tmp_path / "b", recipe, QUIET, start=original)
    assert original.recipe == resumed.recipe == tuned.recipe == replace(recipe, hidden=12)


def test_default_steps_grow_with_data_up_to_limit():
    tiny, small, medium, huge = map(compute_default_steps, (100, 7000, 70_000, 10**9))
    assert tiny < small < medium < huge == 12_000


def test_paper_preset_chooses_teacher_for_whole_batch():
    assert PRESETS["paper"].coin == "batch"
