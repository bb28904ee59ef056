"""No command or Python function replaces a file without `overwrite`, or replaces its own input."""

import shutil
import signal
import subprocess
import sys
import time

import pytest
import torch

import envs
import generative_zoo as zoo
from generative_zoo.data.image_files import write_image
from generative_zoo.data.image_sets import generate_shapes
from generative_zoo.models.stylist import Stylist
from mocap.errors import InputError
from mocap.export import export_motion
from mocap.formats import write_motion
from motionvae import Character


def read_tree(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory, rig, walk, dataset, trained_directory):
    directory = tmp_path_factory.mktemp("inputs")
    export_motion(directory / "avatar.glb", walk[:10], rig)
    export_motion(directory / "walk.bvh", walk, rig)
    shutil.copy(dataset.path, directory / "data.h5")
    shutil.copytree(trained_directory, directory / "hero")
    write_image(directory / "photo.png", generate_shapes(1).values[0])
    zoo.save(Stylist(zoo.FastStyleRecipe(width=2)), directory / "stylist")
    zoo.train(zoo.VAERecipe(steps=1, hidden=4), generate_shapes(8), directory / "vae")
    (directory / "site").mkdir()
    (directory / "site/step.json").write_text('{"format": "motionvae export", "version": 1}')
    for name in ("avatar.glb", "level.glb"):
        shutil.copy(directory / "avatar.glb", directory / "site" / name)
    return directory


@pytest.mark.parametrize(
    "command",
    [
        "convert avatar.glb avatar.glb",
        "convert walk.bvh site/../walk.bvh --fps 10",
        "generate --scene avatar.glb -o avatar.glb",
        "generate --rig avatar.glb -o avatar.glb",
        "generate --commands walk.bvh -o walk.bvh",
        "bake --rig avatar.glb -o avatar.glb",
        "export --web --rig site/avatar.glb -o site",
        "export --web --scene site/level.glb -o site",
        "import walk.bvh --rig data.h5 -o data.h5",
        "evaluate hero --data data.h5 --report data.h5",
        "evaluate hero --report hero/character.json",
        "zoo style photo.png vae/samples.png -o photo.png",
        "zoo style vae/samples.png photo.png -o photo.png",
        "zoo restyle stylist photo.png -o photo.png",
        "zoo sample vae --like photo.png -o photo.png",
        "zoo adapt vae photo.png -o vae",
        "zoo meta --from vae -o vae",
    ],
)
def test_output_that_is_an_input_is_refused(run_cli, input_directory, monkeypatch, command):
    monkeypatch.chdir(input_directory)
    before = read_tree(input_directory)
    assert "is also an input" in run_cli(*command.split(), "--overwrite", fails=True)
    assert read_tree(input_directory) == before


@pytest.fixture
def writers(rig, walk, trained_directory, input_directory):
    """By output name, a function that writes such a file to a path."""
    stylist = zoo.load(input_directory / "stylist")
    return {
        "export.bvh": lambda path, **keywords: export_motion(path, walk, rig, **keywords),
        "export.glb": lambda path, **keywords: export_motion(path, walk, rig, **keywords),
        "write.bvh": lambda path, **keywords: write_motion(path, walk, **keywords),
        "play.mp4": lambda path, **keywords: envs.play(record=path, seconds=0.1, **keywords),
        "report.html": lambda path, **keywords: envs.evaluate(
            trained_directory, report=path, **keywords
        ),
        "grid.png": lambda path, **keywords: zoo.write_grid(
            path, torch.zeros(2, 1, 4, 4), **keywords
        ),
        "restyle.png": lambda path, **keywords: stylist.restyle(
            input_directory / "photo.png", path, **keywords
        ),
    }


@pytest.mark.parametrize(
    "name",
    ["export.bvh", "export.glb", "write.bvh", "play.mp4", "report.html", "grid.png", "restyle.png"],
)
def test_python_writer_refuses_existing_file(writers, tmp_path, name):
    (tmp_path / name).write_text("source")
    with pytest.raises(InputError, match="already exists; `overwrite` replaces it"):
        writers[name](tmp_path / name)
    assert (tmp_path / name).read_text() == "source"


@pytest.mark.parametrize(
    "name", ["export.bvh", "export.glb", "write.bvh", "play.mp4", "grid.png", "restyle.png"]
)
def test_python_writer_replaces_file_with_overwrite(writers, tmp_path, name):
    (tmp_path / name).write_text("source")
    writers[name](tmp_path / name, overwrite=True)
    assert (tmp_path / name).read_bytes() != b"source"


def test_export_motion_refuses_to_replace_its_rig(rig, walk, input_directory):
    path = input_directory / "avatar.glb"
    with pytest.raises(InputError, match="is also an input"):
        export_motion(path, walk, rig, onto=path, overwrite=True)


def test_zoo_save_refuses_existing_model(input_directory):
    with pytest.raises(InputError, match="already exists"):
        zoo.save(Stylist(zoo.FastStyleRecipe(width=2)), input_directory / "vae")


def test_failed_web_export_keeps_every_old_file(run_cli, input_directory, tmp_path):
    resource = pytest.importorskip("resource")
    site = shutil.copytree(input_directory / "site", tmp_path / "site")
    before = read_tree(site)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, limits[1]))  # fits the JSON, not the graph
    try:
        assert "too large" in run_cli("export", "--web", "-o", site, "--overwrite", fails=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert read_tree(site) == before


def test_copy_writes_to_empty_working_directory(run_cli, tmp_path, monkeypatch, bundled_character):
    monkeypatch.chdir(tmp_path)
    run_cli("copy", "-o", ".")
    assert Character.load(".").styles == bundled_character.styles


def test_copy_refuses_working_directory_with_files(run_cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").touch()
    assert "already exists" in run_cli("copy", "-o", ".", fails=True)


def test_terminated_command_leaves_no_staging_directory(tmp_path):
    command = ["play", "--record", tmp_path / "out.mp4", "--seconds", "600"]
    with subprocess.Popen([sys.executable, "-m", "motionvae_cli", *command]) as process:
        while process.poll() is None and not any(tmp_path.glob(".*/*/out.mp4")):
            time.sleep(0.05)
        process.terminate()
    assert process.returncode == 128 + signal.SIGTERM
    assert not any(tmp_path.iterdir())
