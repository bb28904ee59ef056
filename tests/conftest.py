"""Fixtures that every test may use.

Input motion comes from `data/motions.h5`, so retraining the bundled character does not change it.
Tests on real files are skipped unless `MOTIONVAE_DATA` holds them.
"""

import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import loky
import pytest
import torch
from hypothesis import HealthCheck, settings
from safetensors.torch import save_file

from mocap.dataset import Dataset
from mocap.export import export_motion
from mocap.importing import import_motion
from motionvae import Character, Recipe, RunOptions, train
from scripts.main import main

ROOT = Path(__file__).parent.parent
VGG_CONVOLUTION_INDICES = (0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24)
SUBPROCESS_TIMEOUT_SECONDS = 300

settings.register_profile(
    "quick",
    max_examples=20,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")
torch.set_num_threads(1)
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["LOKY_MAX_CPU_COUNT"] = "1"


@pytest.fixture(scope="session", autouse=True)
def isolated_cache(tmp_path_factory):
    """Keep traced graphs out of the user's cache, in a directory that xdist's workers share."""
    directory = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        directory = directory.parent
    os.environ["MOTIONVAE_CACHE"] = str(directory / "cache")


@pytest.fixture
def two_cores(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "2")
    if loky.cpu_count() < 2:
        pytest.skip("needs two cores")


@pytest.fixture(scope="session")
def external_data_directory():
    directory = Path(os.environ.get("MOTIONVAE_DATA", ROOT.parent / "shared" / "data"))
    if not (directory / "mocap").is_dir():
        pytest.skip("MOTIONVAE_DATA does not point to the real mocap and images")
    return directory


@pytest.fixture(scope="session")
def formats_directory(external_data_directory):
    return external_data_directory / "mocap" / "formats"


@pytest.fixture(scope="session")
def avatar_file(external_data_directory):
    return external_data_directory / "avatars" / "mannequiny-0.3.0.glb"


@pytest.fixture(scope="session")
def bundled_character():
    """For tests that run a trained character. Others use `rig` and `read_recording`."""
    return Character.load()


@pytest.fixture(scope="session")
def recordings():
    return Dataset(ROOT / "tests/data/motions.h5")


@pytest.fixture(scope="session")
def rig(recordings):
    """The rig of the recorded motions: ACCAD's 22 joints, whose files are in centimetres."""
    return recordings.rig


@pytest.fixture(scope="session")
def read_recording(recordings):
    """A function from a clip's name in `data/record_motions.py` to its motion."""
    return cache(lambda name: recordings.clip(name).motion)


@pytest.fixture(scope="session")
def walk(read_recording):
    """Four seconds of walking, with a turn."""
    return read_recording("walk")


@pytest.fixture(scope="session")
def walk_file(rig, walk, tmp_path_factory):
    path = tmp_path_factory.mktemp("walk") / "walk.bvh"
    export_motion(path, walk, rig)
    return path


@pytest.fixture(scope="session")
def clip_directory(rig, read_recording, tmp_path_factory):
    """Three BVH takes of 12 seconds under random commands."""
    directory = tmp_path_factory.mktemp("clips")
    for name in ("take0", "take1", "take2"):
        export_motion(directory / f"{name}.bvh", read_recording(name), rig)
    return directory


@pytest.fixture(scope="session")
def dataset(clip_directory, tmp_path_factory):
    return import_motion([clip_directory], tmp_path_factory.mktemp("data") / "data.h5")


@pytest.fixture(scope="session")
def tiny_recipe():
    return Recipe(steps=6, epochs=3, batch=16, hidden=16, encoder_hidden=16, latent=4, codes=8)


@pytest.fixture(scope="session")
def trained_directory(dataset, tiny_recipe, tmp_path_factory):
    """The directory of a barely trained character. Copy it before changing it."""
    directory = tmp_path_factory.mktemp("trained") / "character"
    train(dataset.path, directory, tiny_recipe, RunOptions(quiet=True))
    return directory


@pytest.fixture(scope="session")
def vgg_file(tmp_path_factory):
    """Random weights in VGG-16's layout, with eight channels."""
    torch.manual_seed(0)
    tensors = {}
    for index in VGG_CONVOLUTION_INDICES:
        tensors[f"features.{index}.weight"] = torch.randn(8, 8 if index else 3, 3, 3) * 0.2
        tensors[f"features.{index}.bias"] = torch.full((8,), 0.1)
    path = tmp_path_factory.mktemp("vgg") / "vgg.safetensors"
    save_file(tensors, path)
    return str(path)


@pytest.fixture
def run_cli(capsys):
    """A function that runs a command and returns its output, or with `fails` its error line."""

    def run_command(*arguments, fails=False):
        words = [str(argument) for argument in arguments]
        capsys.readouterr()
        if not fails:
            main(words)
            return capsys.readouterr().out
        with pytest.raises(SystemExit) as exit_info:
            main(words)
        (line,) = capsys.readouterr().err.splitlines()
        assert exit_info.value.code == 1
        return line

    return run_command


@pytest.fixture(scope="session")
def run_python():
    """A function that runs Python in a subprocess, which must succeed, and returns its output."""

    def run_subprocess(*arguments, cwd=ROOT):
        process = subprocess.run(
            [sys.executable, *map(str, arguments)],
            capture_output=True,
            text=True,
            cwd=cwd,
            timeout=SUBPROCESS_TIMEOUT_SECONDS,
        )
        assert process.returncode == 0, process.stderr
        return process.stdout

    return run_subprocess
