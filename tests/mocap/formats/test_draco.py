"""Draco-compressed meshes are read like uncompressed ones."""

import base64
import json

import DracoPy
import numpy as np
import pytest

from mocap.errors import InputError
from mocap.export import export_motion
from mocap.formats import read_document, read_motion

EXTENSION = "KHR_draco_mesh_compression"
JOINTS_ID = 5
WEIGHTS_ID = 6


def compress_with_draco(source, output, normalize_weights=False, stream_length=None):
    """Rewrite the figure at `source` with its one primitive in a Draco stream."""
    gltf = read_document(source).gltf
    document = json.loads(source.read_text())
    (primitive,) = document["meshes"][0]["primitives"]
    attributes = primitive["attributes"]
    weights = gltf.read_accessor(attributes["WEIGHTS_0"]).astype("f4")
    if normalize_weights:
        weights = (255 * weights).astype("u1")
        document["accessors"][attributes["WEIGHTS_0"]].update(componentType=5121, normalized=True)
    stream = DracoPy.encode(
        gltf.read_accessor(attributes["POSITION"]),
        gltf.read_accessor(primitive["indices"]).reshape(-1, 3).astype("u4"),
        generic_attributes={
            JOINTS_ID: gltf.read_accessor(attributes["JOINTS_0"]).astype("u2"),
            WEIGHTS_ID: weights,
        },
    )
    position_id = DracoPy.decode(stream).get_attribute_by_type(0)["unique_id"]
    stream = stream[:stream_length]
    for index in [*attributes.values(), primitive["indices"]]:
        del document["accessors"][index]["bufferView"]
    uri = "data:application/octet-stream;base64," + base64.b64encode(stream).decode()
    document["buffers"].append({"uri": uri, "byteLength": len(stream)})
    document["bufferViews"].append({"buffer": 1, "byteLength": len(stream)})
    ids = {"POSITION": position_id, "JOINTS_0": JOINTS_ID, "WEIGHTS_0": WEIGHTS_ID}
    view_index = len(document["bufferViews"]) - 1
    primitive["extensions"] = {EXTENSION: {"bufferView": view_index, "attributes": ids}}
    document["extensionsUsed"] = document["extensionsRequired"] = [EXTENSION]
    output.write_text(json.dumps(document))
    return output


def compute_triangle_centres(path):
    gltf = read_document(path).gltf
    (primitive,) = gltf.json["meshes"][0]["primitives"]
    corners = gltf.read_accessor(primitive["indices"]).astype(int).reshape(-1, 3)
    return gltf.read_accessor(primitive["attributes"]["POSITION"])[corners].mean(1)


@pytest.mark.parametrize(("height", "scale"), [(0.3, 1), (-0.9, 0.5)])
def test_retargeted_motion_matches_uncompressed_avatar(figure, rig, walk, tmp_path, height, scale):
    figure.holder = {"translation": [0, height, 0], "scale": [scale] * 3}
    uncompressed = figure.write(tmp_path / "plain.gltf")
    compressed = compress_with_draco(uncompressed, tmp_path / "draco.gltf")
    export_motion(tmp_path / "expected.glb", walk, rig, onto=uncompressed)
    export_motion(tmp_path / "actual.glb", walk, rig, onto=compressed)
    expected = read_motion(tmp_path / "expected.glb").positions
    np.testing.assert_allclose(read_motion(tmp_path / "actual.glb").positions, expected, atol=1e-3)


def test_indices_and_positions_give_the_same_triangles(figure, tmp_path):
    uncompressed = figure.write(tmp_path / "plain.gltf")
    expected = compute_triangle_centres(uncompressed)
    actual = compute_triangle_centres(compress_with_draco(uncompressed, tmp_path / "draco.gltf"))
    distances = np.linalg.norm(expected[:, None] - actual, axis=-1)
    assert distances.min(1).max() < 1e-3


def test_normalized_attribute_is_scaled_to_one(figure, tmp_path):
    uncompressed = figure.write(tmp_path / "plain.gltf")
    path = compress_with_draco(uncompressed, tmp_path / "draco.gltf", normalize_weights=True)
    gltf = read_document(path).gltf
    weights = gltf.read_accessor(gltf.json["meshes"][0]["primitives"][0]["attributes"]["WEIGHTS_0"])
    np.testing.assert_allclose(weights.sum(1), 1)


def test_truncated_stream_is_refused(figure, tmp_path):
    uncompressed = figure.write(tmp_path / "plain.gltf")
    with pytest.raises(InputError, match=r"draco\.gltf: has a damaged Draco mesh"):
        read_motion(compress_with_draco(uncompressed, tmp_path / "draco.gltf", stream_length=60))
