"""The rate at which glTF animation curves are evaluated."""

import base64
import json

import numpy as np
import pytest
from scipy.interpolate import CubicHermiteSpline, interp1d

from mocap.formats import read_motion

REDUCED_FRAMES = np.array([0, 3, 4, 7, 9, 12, 16, 19, 20, 24, 30])


def read_curve(directory, times, values, interpolation="LINEAR"):
    """Write a glTF whose only node moves along x by `values`, and read it."""
    translations = np.outer(values, [1, 0, 0]).astype("<f4")
    data = np.asarray(times, "<f4").tobytes() + translations.tobytes()
    uri = "data:application/octet-stream;base64," + base64.b64encode(data).decode()
    accessor = {"bufferView": 0, "componentType": 5126}
    document = {
        "asset": {"version": "2.0"},
        "nodes": [{"name": "hips"}],
        "buffers": [{"byteLength": len(data), "uri": uri}],
        "bufferViews": [{"buffer": 0, "byteLength": len(data)}],
        "accessors": [
            accessor | {"count": len(times), "type": "SCALAR"},
            accessor | {"count": len(values), "type": "VEC3", "byteOffset": 4 * len(times)},
        ],
        "animations": [
            {
                "samplers": [{"input": 0, "output": 1, "interpolation": interpolation}],
                "channels": [{"sampler": 0, "target": {"node": 0, "path": "translation"}}],
            }
        ],
    }
    (directory / "clip.gltf").write_text(json.dumps(document))
    return read_motion(directory / "clip.gltf")


@pytest.mark.parametrize(("source_fps", "expected"), [(24, 48), (30, 30), (60, 60), (120, 120)])
def test_reduced_keys_are_evaluated_on_their_original_grid(tmp_path, source_fps, expected):
    times = REDUCED_FRAMES / source_fps
    assert read_curve(tmp_path, times, times).fps == expected


@pytest.mark.parametrize(("key_fps", "expected"), [(10, 30), (15, 30), (24, 24), (59.94, 59.94)])
def test_even_keys_set_the_rate_only_at_film_rate_or_above(tmp_path, key_fps, expected):
    times = np.arange(20) / key_fps
    assert read_curve(tmp_path, times, times).fps == expected


def test_keys_on_no_grid_are_evaluated_at_60_fps(tmp_path):
    times = [0, 0.113, 0.171, 0.307, 0.499]
    assert read_curve(tmp_path, times, times).fps == 60


@pytest.mark.parametrize(
    ("interpolation", "scipy_kind"), [("LINEAR", "linear"), ("STEP", "previous")]
)
def test_reduced_keys_follow_their_interpolation(tmp_path, interpolation, scipy_kind):
    values = np.sin(REDUCED_FRAMES / 3)
    motion = read_curve(tmp_path, REDUCED_FRAMES / 30, values, interpolation)
    expected = interp1d(REDUCED_FRAMES, values, scipy_kind)(np.arange(31))
    np.testing.assert_allclose(motion.root[:, 0], expected, atol=1e-5)


@pytest.mark.parametrize("frames", [REDUCED_FRAMES, np.arange(0, 31, 3)])
def test_cubic_keys_follow_their_tangents(tmp_path, frames):
    times = frames / 30
    values = np.sin(10 * times)
    slopes = 10 * np.cos(10 * times)
    triples = np.stack([slopes, values, slopes], axis=1).ravel()
    motion = read_curve(tmp_path, times, triples, "CUBICSPLINE")
    expected = CubicHermiteSpline(times, values, slopes)(np.arange(31) / 30)
    np.testing.assert_allclose(motion.root[:, 0], expected, atol=1e-5)
