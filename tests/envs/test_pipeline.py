"""`envs.build` from Python. The tests of the `build` command cover resuming and the report."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

import envs
from mocap.errors import InputError
from motionvae import Character, RunOptions

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
RESULTS = {"mocap": {}, "random": {}}


def write_stub_report(directory, data, report, overwrite):
    report.write_text("<!doctype html><meta charset=utf-8><title>Character report</title>")
    return RESULTS


@pytest.fixture(scope="module")
def build(walk_file, tiny_recipe, tmp_path_factory):
    """A finished build from a single path, with strings for paths and a stub for `evaluate`."""
    directory = tmp_path_factory.mktemp("build") / "character"
    imported_clip_names = []
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr("envs.evaluation.evaluate.evaluate", write_stub_report)
        character = envs.build(
            str(walk_file),
            str(directory),
            tiny_recipe,
            RunOptions(quiet=True),
            controller_steps=2,
            imported=lambda dataset: imported_clip_names.extend(dataset.names),
        )
    return SimpleNamespace(
        character=character, directory=directory, imported_clip_names=imported_clip_names
    )


def test_build_returns_drivable_character(build):
    motion = envs.generate("joystick", build.character, seconds=0.2)
    assert list(build.character.controllers) == ["joystick"]
    assert np.isfinite(motion.positions).all()


def test_build_saves_character_and_metrics(build):
    saved = Character.load(build.directory)
    assert saved.compute_fingerprint() == build.character.compute_fingerprint()
    assert json.loads((build.directory / "report.json").read_text()) == RESULTS


def test_build_passes_data_set_to_callback(build):
    assert build.imported_clip_names == ["walk"]


def test_resuming_finished_build_returns_same_character(build, walk_file, tiny_recipe):
    options = RunOptions(resume=True)
    resumed = envs.build(walk_file, build.directory, tiny_recipe, options, controller_steps=2)
    assert resumed.compute_fingerprint() == build.character.compute_fingerprint()


def test_build_refuses_existing_character(build, walk_file, tiny_recipe):
    with pytest.raises(InputError, match=r"already exists.*RunOptions\(overwrite=True\)"):
        envs.build(walk_file, build.directory, tiny_recipe)
