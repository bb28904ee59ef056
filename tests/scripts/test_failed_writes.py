"""Every writer, under a file size limit such as `ulimit -f` sets."""

import shutil
from contextlib import contextmanager

import numpy as np
import pytest

import generative_zoo as zoo
from generative_zoo.data.image_files import write_image
from generative_zoo.data.image_sets import generate_shapes
from generative_zoo.models.stylist import Stylist
from mocap.io.video import write_video
from motionvae.character.io.manifest import BUNDLED_DIRECTORY

resource = pytest.importorskip("resource")

# Writes a data set under many limits, and prints each outcome. A crash would end the process.
DATASET_LIMITS_SCRIPT = """
import pathlib, resource, sys
from mocap.dataset import Dataset, write_dataset
dataset = Dataset(sys.argv[1])
output = pathlib.Path(sys.argv[2])
clips = [dataset.clip(name) for name in dataset.names]
size = dataset.path.stat().st_size
for limit in [*range(0, size - 40_000, 15_000), *range(size - 40_000, size, 2_000)]:
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, size))
    try:
        write_dataset(output, dataset.rig, clips, dataset.provenance, overwrite=True)
    except OSError as error:
        print(error.strerror)
    else:
        print("written")
"""


@contextmanager
def limit_file_size(byte_count):
    previous_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, previous_limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, previous_limits)


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("inputs")
    zoo.save(Stylist(zoo.FastStyleRecipe(width=2)), directory / "stylist")
    zoo.train(zoo.VAERecipe(steps=1, hidden=4), generate_shapes(8), directory / "vae")
    noise = np.random.default_rng(0).integers(0, 255, (6, 63, 65, 3), np.uint8)
    write_video(directory / "noise.mp4", noise, 30)
    write_image(directory / "shape.png", generate_shapes(1).values[0])
    skills = shutil.ignore_patterns("styles", "actions")  # which would double the time to bake
    shutil.copytree(BUNDLED_DIRECTORY, directory / "plain", ignore=skills)
    return directory


@pytest.mark.parametrize(
    ("command", "output_name"),
    [
        ("play --seconds 0.2 --record", "out.mp4"),
        ("play --seconds 0.2 --record", "out.gif"),
        ("zoo restyle {inputs}/stylist {inputs}/noise.mp4 -o", "out.mp4"),
        ("zoo restyle {inputs}/stylist {inputs}/noise.mp4 -o", "out.gif"),
        ("zoo restyle {inputs}/stylist {inputs}/shape.png -o", "out.jpg"),
        ("zoo sample {inputs}/vae -o", "out.png"),
        ("generate --seconds 0.2 -o", "out.bvh"),
        ("convert {walk}", "out.glb"),
        ("inspect {data} --plot", "out.png"),
        ("inspect {data} --plot", "out.jpg"),
        ("export -o", "out.onnx"),
        ("bake {inputs}/plain -o", "out.glb"),
    ],
)
def test_failed_write_is_reported_and_keeps_old_file(
    run_cli, input_directory, walk_file, dataset, tmp_path, command, output_name
):
    paths = {"inputs": input_directory, "walk": walk_file, "data": dataset.path}
    arguments = [word.format(**paths) for word in command.split()]
    (tmp_path / output_name).write_text("old")
    with limit_file_size(300):
        error = run_cli(*arguments, tmp_path / output_name, "--overwrite", fails=True)
    assert output_name in error
    assert "too large" in error
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_data_set_write_fails_cleanly_at_any_size(run_python, dataset, tmp_path):
    (tmp_path / "data.h5").write_text("old")
    outcomes = run_python("-c", DATASET_LIMITS_SCRIPT, dataset.path, tmp_path / "data.h5")
    assert set(outcomes.splitlines()) == {"File too large"}
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]
