import numpy as np
import pytest

from mocap.formats import read_motion, write_motion
from mocap.rig_file import read_rig


@pytest.fixture(params=[0.55, 1.3])
def generate_on_scaled_rig(request, run_cli, walk_file, tmp_path):
    """A function that generates onto a smaller or larger rig, and returns its hips' x and z."""
    rig_path = tmp_path / "rig.bvh"
    csv_path = tmp_path / "input.csv"
    output_path = tmp_path / "output.bvh"
    write_motion(rig_path, read_motion(walk_file).transform(np.eye(3), request.param))
    rig = read_rig(rig_path)

    def generate_positions(csv_flag, csv_text, *arguments):
        csv_path.write_text(csv_text)
        run_cli("generate", csv_flag, csv_path, "--rig", rig_path, "-o", output_path, *arguments)
        return rig.get_hip_centre(rig.from_source(read_motion(output_path)))[:, ::2]

    return generate_positions


def test_path_keeps_its_length_and_duration(generate_on_scaled_rig):
    positions = generate_on_scaled_rig("--path", "x,z\n0,10\n", "--speed", 1.25)
    np.testing.assert_allclose(positions[-1], [0, 10], atol=0.25)
    assert len(positions) / 30 == pytest.approx(8, rel=0.15)


def test_commands_keep_their_speeds_and_times(generate_on_scaled_rig):
    commands = "time,heading,speed\n0,0,1\n4,90,3.4\n"
    positions = generate_on_scaled_rig("--commands", commands, "--seconds", 8)
    assert len(positions) == 240
    np.testing.assert_allclose((positions[120] - positions[60]) / 2, [0, 1], atol=0.1)
    np.testing.assert_allclose((positions[239] - positions[179]) / 2, [3.4, 0], atol=0.25)
