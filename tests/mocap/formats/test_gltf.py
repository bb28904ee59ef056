"""Written GLB files, as the project's reader, Blender and the Khronos validator read them."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from pygltflib import GLTF2

from mocap.analysis.motion_metrics import Trajectory, compute_foot_metrics
from mocap.errors import InputError
from mocap.export import export_motion
from mocap.formats import read_motion, read_takes
from mocap.geometry.rotations import UP
from mocap.rig_inference.inference import infer_rig
from mocap.rigging.mannequin import SOLE_DEPTH

NODE_MODULES = Path(__file__).parents[2] / "node_modules"
BLENDER_SCRIPT = """
import bpy, json, sys
source, output = sys.argv[-2:]
import numpy; numpy.bool = bool  # Debian's glTF add-on predates NumPy 1.24
bpy.context.scene.render.fps = 30
if source.endswith(".bvh"):
    from io_anim_bvh import import_bvh  # which opens files in a mode that Python 3.11 dropped
    import_bvh.open = lambda path, mode: open(path)
    bpy.ops.import_anim.bvh(filepath=source, global_scale=0.01)
else:
    bpy.ops.import_scene.gltf(filepath=source)
rig = next(item for item in bpy.data.objects if item.type == "ARMATURE")
frames = []
for frame in range(0, 120, 17):
    bpy.context.scene.frame_set(frame + source.endswith(".bvh"))  # BVH starts at frame 1
    frames.append({bone.name: list(rig.matrix_world @ bone.head) for bone in rig.pose.bones})
json.dump(frames, open(output, "w"))
"""


@pytest.fixture(scope="module")
def mannequin_glb(rig, walk, tmp_path_factory):
    path = tmp_path_factory.mktemp("mannequin") / "walk.glb"
    export_motion(path, walk, rig)
    return path


@pytest.fixture(scope="module")
def avatar_glb(formats_directory, rig, walk, tmp_path_factory):
    path = tmp_path_factory.mktemp("avatar") / "man.glb"
    export_motion(path, walk, rig, fps=60, onto=formats_directory / "CesiumMan_embedded.gltf")
    return path


def test_glb_keeps_frame_rate_and_joint_names(mannequin_glb, walk):
    motion = read_motion(mannequin_glb)
    assert (motion.fps, motion.skeleton.names) == (30, walk.skeleton.names)


def test_glb_round_trips_with_the_soles_on_the_floor(mannequin_glb, rig, walk):
    expected = walk.positions + UP * SOLE_DEPTH * rig.size
    np.testing.assert_allclose(read_motion(mannequin_glb).positions, expected, atol=1e-4)


def test_inspect_prints_the_bone_map_of_a_glb(run_cli, mannequin_glb):
    assert "leftUpperArm: LeftArm" in run_cli("inspect", mannequin_glb)


def test_inspect_reports_the_frame_rate_of_a_glb_as_json(run_cli, mannequin_glb):
    assert json.loads(run_cli("inspect", mannequin_glb, "--json"))["fps"] == 30


def test_avatar_clip_has_the_requested_frame_rate(avatar_glb):
    assert read_takes(avatar_glb)["motion"].fps == 60


def test_avatar_keeps_its_images(avatar_glb):
    assert GLTF2.load(avatar_glb).images


def test_avatar_walks_with_planted_feet(avatar_glb):
    motion = read_takes(avatar_glb)["motion"]
    avatar_rig = infer_rig([motion])
    trajectory = Trajectory.from_motion(avatar_rig, avatar_rig.from_source(motion)[::2])
    assert compute_foot_metrics([trajectory])["planted_foot_speed"] < 2.5


@pytest.mark.parametrize("uri", ["../secret.bin", "/secret.bin", "%2e%2e/secret.bin", "link.bin"])
def test_buffer_outside_the_directory_is_refused(tmp_path, uri):
    (tmp_path / "secret.bin").write_text("secret")
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "link.bin").symlink_to(tmp_path / "secret.bin")
    (tmp_path / "in" / "a.gltf").write_text(
        json.dumps({"buffers": [{"uri": uri, "byteLength": 6}]})
    )
    with pytest.raises(InputError, match="outside its directory"):
        read_motion(tmp_path / "in" / "a.gltf")


@pytest.mark.skipif(not shutil.which("blender"), reason="needs Blender")
@pytest.mark.parametrize("fixture_name", ["walk_file", "mannequin_glb"])
def test_blender_imports_the_same_joint_positions(request, rig, walk, tmp_path, fixture_name):
    source = request.getfixturevalue(fixture_name)
    output = tmp_path / "joints.json"
    blender = [shutil.which("blender"), "-b", "--factory-startup", "--python-exit-code", "1"]
    command = [*blender, "--python-expr", BLENDER_SCRIPT, "--", source, output]
    subprocess.run(command, check=True, env={"PATH": "/usr/bin:/bin"})
    frames = json.loads(output.read_text())
    z_up_positions = np.array([[frame[name] for name in walk.skeleton.names] for frame in frames])
    actual = z_up_positions[..., [0, 2, 1]] * [1, 1, -1]
    sole_depth = SOLE_DEPTH * rig.size if source.suffix == ".glb" else 0
    expected = walk.positions[::17] + UP * sole_depth
    assert np.abs(actual - expected).max() < 1e-3


@pytest.mark.skipif(
    not (NODE_MODULES / "gltf-validator").exists(), reason="needs `npm ci` in tests/"
)
@pytest.mark.parametrize("fixture_name", ["mannequin_glb", "avatar_glb"])
def test_khronos_validator_finds_no_errors(request, fixture_name):
    script = """require("gltf-validator")
        .validateBytes(new Uint8Array(require("fs").readFileSync(process.argv[1])))
        .then(report => console.log(JSON.stringify(report.issues)))"""
    command = ["node", "-e", script, request.getfixturevalue(fixture_name)]
    issues = json.loads(subprocess.check_output(command, cwd=NODE_MODULES.parent))
    assert issues["numErrors"] == 0, issues["messages"]
