import numpy as np
import pytest

from mocap.formats import read_motion
from scripts.main import main

CM_PER_METRE = 100


@pytest.fixture(scope="module")
def scripted_motion(tmp_path_factory):
    """A BVH at 60 Hz from a commands file that ends with 2 m/s along +X."""
    directory = tmp_path_factory.mktemp("generate")
    commands_path = directory / "go.csv"
    commands_path.write_text("time,heading,speed\n0,0,1\n2,90,2\n")
    output = directory / "out.bvh"
    flags = ["--task", "joystick", "--commands", str(commands_path), "--fps", "60"]
    main(["generate", *flags, "-o", str(output)])
    return read_motion(output)


def test_motion_has_requested_frame_rate(scripted_motion):
    assert scripted_motion.fps == 60


def test_motion_is_on_source_rig(scripted_motion, bundled_character):
    skeleton = scripted_motion.skeleton
    expected = bundled_character.rig.skeleton
    assert skeleton.names == expected.names
    np.testing.assert_allclose(skeleton.offsets / CM_PER_METRE, expected.offsets, atol=1e-6)


def test_motion_follows_commands_file(scripted_motion):
    last_two_seconds = scripted_motion.root[-1] - scripted_motion.root[-121]
    np.testing.assert_allclose(last_two_seconds / CM_PER_METRE / 2, [2, 0, 0], atol=0.15)


@pytest.mark.parametrize("task", ["random", "joystick", "target", "path", "maze"])
def test_task_is_generated(run_cli, tmp_path, task):
    run_cli("generate", "--task", task, "--seconds", 1, "-o", tmp_path / "out.glb")
    assert len(read_motion(tmp_path / "out.glb")) == 30
