"""A style network and a meta-trained VAE that 0.1.0 wrote, with what they gave there."""

import json
from pathlib import Path

import pytest
import torch

import generative_zoo as zoo

SAMPLE_DIRECTORY = Path(__file__).with_name("first_zoo")
EXPECTED = json.loads((SAMPLE_DIRECTORY / "expected.json").read_text())


def test_style_network_gives_recorded_image():
    painted = zoo.load(SAMPLE_DIRECTORY / "stylist")(torch.linspace(0, 1, 192).view(1, 3, 8, 8))
    assert painted[0, :, 2].flatten().tolist() == pytest.approx(EXPECTED["styled"], abs=1e-3)


def test_meta_trained_model_adapts_as_recorded():
    shots = zoo.load_images("shapes", zoo.DataOptions(size=4))[:5]
    sample = zoo.adapt(zoo.load(SAMPLE_DIRECTORY / "meta"), shots).decode(torch.ones(1, 2))
    assert sample.flatten().tolist() == pytest.approx(EXPECTED["adapted"], abs=1e-3)
