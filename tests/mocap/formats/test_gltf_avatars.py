"""An exported avatar keeps all its content, and compressed or unusual files are read."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

from mocap.dataset import Dataset
from mocap.export import export_motion
from mocap.formats import read_document, read_motion, read_takes

GLTFPACK = Path(__file__).parents[2] / "node_modules" / "gltfpack" / "cli.js"
needs_gltfpack = pytest.mark.skipif(not GLTFPACK.exists(), reason="needs `npm ci` in tests/")


def run_gltfpack(source, name, *flags):
    output = source.with_name(name)
    subprocess.run(
        ["node", GLTFPACK, "-i", source, "-o", output, "-kn", "-af", "30", "-ar", "16", *flags],
        check=True,
    )
    return output


def test_export_keeps_nodes_meshes_skins_and_unknown_extensions(figure, rig, walk, tmp_path):
    figure.clips = ["nod"]
    figure.extensions = {"ACME_hat": {"sizes": [7, None, {}]}}
    avatar = figure.write(tmp_path / "a.gltf")
    export_motion(tmp_path / "b.glb", walk, rig, onto=avatar)
    expected = json.loads(avatar.read_text())
    actual = read_document(tmp_path / "b.glb").gltf.json
    for key in ("extensions", "nodes", "meshes", "skins"):
        assert actual[key] == expected[key]


def test_export_keeps_existing_clips_without_evaluating_them(
    figure, rig, walk, tmp_path, monkeypatch
):
    figure.clips = ["nod", "motion"]
    avatar = figure.write(tmp_path / "a.gltf")
    with monkeypatch.context() as patch:
        patch.delattr("mocap.formats.gltf.reader.sample_curve")
        export_motion(tmp_path / "b.glb", walk, rig, onto=avatar)
    takes = read_takes(tmp_path / "b.glb")
    assert list(takes) == ["nod", "motion", "motion.2"]
    np.testing.assert_array_equal(takes["nod"].rotations, read_takes(avatar)["nod"].rotations)


@needs_gltfpack
@pytest.mark.parametrize("flag", ["-c", "-cc", "-cz"])
def test_meshopt_compression_is_read_and_kept(figure, rig, walk, tmp_path, flag):
    export_motion(tmp_path / "walk.glb", walk, rig, onto=figure.write(tmp_path / "a.gltf"))
    expected = read_motion(tmp_path / "walk.glb")
    compressed = run_gltfpack(tmp_path / "walk.glb", "compressed.glb", flag)
    export_motion(tmp_path / "again.glb", walk, rig, onto=compressed)
    for motion in read_takes(tmp_path / "again.glb").values():  # the packed clip, and the new one
        joints = [motion.skeleton.find_joint(name) for name in expected.skeleton.names]
        quantization_errors = np.abs(motion.positions[:, joints] - expected.positions)
        assert quantization_errors.mean() < 5e-4


def test_sparse_accessor_without_view_starts_from_zeros(figure, tmp_path):
    figure.clips = ["nod"]
    document = json.loads(figure.write(tmp_path / "dense.gltf").read_text())
    key_times = document["accessors"][-1]
    triangle_indices = document["accessors"][3]
    # The second triangle index is 1 and the second key time is 1.0, so the times remain [0, 1].
    indices = {"bufferView": triangle_indices["bufferView"], "byteOffset": 2, "componentType": 5123}
    values = {"bufferView": key_times.pop("bufferView"), "byteOffset": 4}
    key_times["sparse"] = {"count": 1, "indices": indices, "values": values}
    (tmp_path / "sparse.gltf").write_text(json.dumps(document))
    expected = read_motion(tmp_path / "dense.gltf").rotations
    np.testing.assert_array_equal(read_motion(tmp_path / "sparse.gltf").rotations, expected)


def test_glb_uses_the_metres_per_unit_of_the_import(run_cli, walk_file, tmp_path):
    run_cli("import", walk_file, "-o", tmp_path / "a.h5", "--metres-per-unit", 0.02)
    dataset = Dataset(tmp_path / "a.h5")
    export_motion(tmp_path / "a.glb", dataset.clip("walk").motion, dataset.rig)
    actual = read_motion(tmp_path / "a.glb").skeleton.offsets
    expected = 0.02 * read_motion(walk_file).skeleton.offsets
    np.testing.assert_allclose(actual[1:], expected[1:], atol=1e-5)


def get_joint_positions(motion, names):
    return motion.positions[:, [motion.skeleton.find_joint(name) for name in names]]


def test_outfit_skeleton_follows_the_body_while_props_stay(figure, rig, walk, tmp_path):
    body_names = list(figure.joints)
    for name, (parent, position) in list(figure.joints.items()):
        figure.add((f"z:{name}", parent and f"z:{parent}", position))
    figure.add(
        ("box", None, (1, 0.2, 0)), ("lid", "box", (1, 0.4, 0)), ("plinth", None, (0, 0, 0.05))
    )
    export_motion(tmp_path / "b.glb", walk, rig, onto=figure.write(tmp_path / "a.gltf"))
    motion = read_motion(tmp_path / "b.glb")
    outfit_positions = get_joint_positions(motion, [f"z:{name}" for name in body_names])
    np.testing.assert_allclose(outfit_positions, get_joint_positions(motion, body_names), atol=1e-4)
    assert np.ptp(get_joint_positions(motion, ["box", "lid", "plinth"]), axis=0).max() < 1e-6


def pack_with_fallback(figure, directory, extension="EXT", suffix=".glb"):
    """Compress the figure, with its uncompressed data in packed.fallback.bin."""
    figure.clips = ["nod"]
    source = figure.write(directory / "a.gltf")
    return run_gltfpack(source, f"packed{suffix}", "-cf", "-ce", extension.lower())


def read_without_meshopt(path):
    """Read every accessor as a program without the extension does."""
    gltf = read_document(path).gltf
    gltf.buffers = [gltf.read_buffer(index) for index in range(len(gltf.buffers))]
    for view in gltf.get_items("bufferViews"):
        view.pop("extensions", None)
    return [gltf.read_accessor(index).tolist() for index in range(len(gltf.get_items("accessors")))]


@needs_gltfpack
@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("extension", ["EXT", "KHR"])
@pytest.mark.parametrize("suffix", [".glb", ".gltf"])
def test_meshopt_fallback_is_embedded(figure, rig, walk, tmp_path, extension, suffix):
    avatar = pack_with_fallback(figure, tmp_path, extension, suffix)
    expected = read_without_meshopt(avatar)
    export_motion(tmp_path / "b.glb", walk, rig, onto=avatar)
    (tmp_path / "packed.fallback.bin").unlink()
    assert read_without_meshopt(tmp_path / "b.glb")[: len(expected)] == expected


@needs_gltfpack
@pytest.mark.parametrize("extension", ["EXT", "KHR"])
@pytest.mark.parametrize("removed_key", [None, "uri", "extensions"])
def test_meshopt_becomes_required_without_fallback(
    figure, rig, walk, tmp_path, extension, removed_key
):
    avatar = pack_with_fallback(figure, tmp_path, extension, ".gltf")
    document = json.loads(avatar.read_text())
    document["buffers"][1].pop(removed_key, None)
    avatar.write_text(json.dumps(document))
    (tmp_path / "packed.fallback.bin").unlink()
    with pytest.warns(UserWarning, match="fallback buffer is missing"):
        export_motion(tmp_path / "b.glb", walk, rig, onto=avatar)
    required = read_document(tmp_path / "b.glb").gltf.json["extensionsRequired"]
    assert f"{extension}_meshopt_compression" in required
