import numpy as np
import pytest
import torch
from PIL import Image

import generative_zoo as zoo
from generative_zoo.models.vae import VAE
from motionvae import RunOptions
from motionvae.draws import Draws
from scripts.main import main

QUIET = RunOptions(quiet=True)


def test_zero_weights_give_log_2_per_pixel(shapes):
    model = VAE(zoo.VAERecipe(), [1, 28, 28], shapes.classes)
    for parameter in model.parameters():
        torch.nn.init.zeros_(parameter)
    assert model("autoencoder", shapes[:7], Draws(0)).item() == pytest.approx(784 * np.log(2))


@pytest.fixture(scope="module")
def final_rows_by_beta(shapes, tmp_path_factory):
    rows = {}
    for beta in (1, 8):
        directory = tmp_path_factory.mktemp("beta")
        zoo.train(zoo.VAERecipe(steps=100, epochs=2, beta=beta), shapes, directory, QUIET)
        rows[beta] = np.genfromtxt(directory / "training/log.csv", delimiter=",", names=True)[-1]
    return rows


def test_beta_trades_reconstruction_for_kl(final_rows_by_beta):
    assert final_rows_by_beta[8]["kl"] < final_rows_by_beta[1]["kl"]
    assert final_rows_by_beta[8]["reconstruction"] > final_rows_by_beta[1]["reconstruction"]


def test_logged_terms_sum_to_loss(final_rows_by_beta):
    row = final_rows_by_beta[8]
    expected = row["reconstruction"] + 8 * row["kl"]
    assert row["autoencoder_loss"] == pytest.approx(expected, rel=1e-4)


@pytest.fixture(scope="module")
def model_directory(shapes, tmp_path_factory):
    directory = tmp_path_factory.mktemp("vae")
    zoo.train(zoo.VAERecipe(steps=300, epochs=1), shapes, directory, QUIET)
    return directory


@pytest.fixture(scope="module")
def model(model_directory):
    return zoo.load(model_directory)


@pytest.fixture
def shape_files(shapes, tmp_path, monkeypatch):
    """Write 0.png, 1.png and inverted.png to a temporary working directory."""
    monkeypatch.chdir(tmp_path)
    first, second = shapes.pixels[:2, 0].numpy()
    for name, pixels in {"0": first, "1": second, "inverted": 255 - first}.items():
        Image.fromarray(pixels).save(f"{name}.png")


def test_training_lowers_loss_on_unseen_images(model):
    assert model("autoencoder", zoo.load_images(test=True)[:500], Draws(0)) < 150


def test_samples_follow_requested_class(model):
    solid = model.sample(50, Draws(0), "solid-circle")
    hollow = model.sample(50, Draws(0), "hollow-triangle")
    assert solid.mean() > 2 * hollow.mean()


@pytest.mark.parametrize("flags", ["--label solid-star", "--like 0.png", "--like 0.png 1.png"])
def test_sample_command_writes_grid(model_directory, shape_files, run_cli, flags):
    run_cli("zoo", "sample", model_directory, "-o", "grid.png", "--count", 20, *flags.split())
    with Image.open("grid.png") as grid:
        assert grid.size == (300, 60)


def test_sample_command_rejects_label_with_like(model_directory, shape_files, run_cli):
    flags = ["--label", "solid-star", "--like", "0.png", "-o", "grid.png"]
    assert "not both" in run_cli("zoo", "sample", model_directory, *flags, fails=True)


@pytest.mark.parametrize(("flags", "expects_hint"), [([], True), (["--invert"], False)])
def test_sample_command_hints_at_inverted_input(
    model_directory, shape_files, capsys, flags, expects_hint
):
    main(["zoo", "sample", str(model_directory), "--like", "inverted.png", "-o", "a.png", *flags])
    assert ("--invert swaps them" in capsys.readouterr().err) == expects_hint
