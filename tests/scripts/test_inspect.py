import io
from contextlib import redirect_stdout

from PIL import Image

import generative_zoo as zoo
from motionvae import RunOptions
from scripts.main import main


def test_data_set_is_described_with_clip_lengths(run_cli, dataset):
    assert "take1: 360" in run_cli("inspect", dataset.path)


def test_data_set_coverage_is_plotted(run_cli, dataset, tmp_path):
    run_cli("inspect", dataset.path, "--plot", tmp_path / "coverage.png")
    assert Image.open(tmp_path / "coverage.png").width > 500


def test_zoo_model_is_described_to_stream_without_encoding(tmp_path):
    images = zoo.load_images("shapes", zoo.DataOptions(size=4))
    zoo.train(zoo.VAERecipe(steps=2, hidden=4), images, tmp_path / "vae", RunOptions(quiet=True))
    with redirect_stdout(io.StringIO()) as stdout:
        main(["inspect", str(tmp_path / "vae")])
    assert "kind: vae" in stdout.getvalue()
