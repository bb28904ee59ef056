import json

import numpy as np
import pytest

from mocap.errors import InputError
from mocap.formats import deepmimic, read_motion
from mocap.geometry.rotations import yaw_to_matrix
from mocap.importing import import_motion
from mocap.importing.loops import repeat_loop

IDENTITY = [1, 0, 0, 0]
JOINT_COLUMNS = [*IDENTITY, *IDENTITY, *[*IDENTITY, 0, *IDENTITY, *IDENTITY, 0] * 2]


def format_clip(durations, loop="none"):
    """Return the JSON of a clip that moves at 2 m/s and turns at 1 rad/s."""
    times = np.cumsum([0.0, *durations])
    frames = [
        [duration, 2 * t, 0.9, 0, np.cos(t / 2), 0, np.sin(t / 2), 0, *JOINT_COLUMNS]
        for duration, t in zip([*durations, 0], times, strict=True)
    ]
    return json.dumps({"Loop": loop, "Frames": frames})


@pytest.mark.parametrize(
    "durations", [[0.05] * 20, [0.1, 0.02, 0.5, 0.38], [0.5, 0, 0.5], [0.048] * 10 + [0.052] * 10]
)
def test_frame_durations_are_respected(durations):
    motion = deepmimic.parse_deepmimic(format_clip(durations))
    times = np.arange(len(motion)) / motion.fps
    assert times[-1] == pytest.approx(1)
    np.testing.assert_allclose(motion.root[:, 0], 2 * times, atol=1e-9)
    np.testing.assert_allclose(motion.rotations[:, 0], yaw_to_matrix(times), atol=1e-9)


@pytest.mark.parametrize("durations", [[0.5, -0.1, 0.5], [0, 0], [1e6, 1]])
def test_invalid_durations_are_refused(durations):
    with pytest.raises(InputError, match=r"negative|cannot last"):
        deepmimic.parse_deepmimic(format_clip(durations))


def test_convert_writes_one_cycle_of_a_loop(run_cli, tmp_path):
    (tmp_path / "a.txt").write_text(format_clip([0.05] * 20, "wrap"))
    run_cli("convert", tmp_path / "a.txt", tmp_path / "a.bvh")
    assert len(read_motion(tmp_path / "a.bvh")) == 21


def test_repeated_cycles_are_continuous():
    motion = repeat_loop(deepmimic.parse_deepmimic(format_clip([0.05] * 20, "wrap")))
    np.testing.assert_allclose(motion.root[:, 0], np.arange(120) / 10, atol=1e-9)


def test_non_looping_clip_is_not_repeated():
    assert len(repeat_loop(deepmimic.parse_deepmimic(format_clip([0.05] * 20)))) == 21


def test_import_lengthens_a_loop(tmp_path):
    pytest.importorskip("pybullet_data")
    dataset = import_motion(["pybullet"], tmp_path / "a.h5")
    assert all(stop - start > 150 for start, stop in dataset.spans)
