import base64
import io
import json
import re
import shutil
import struct
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from mocap.errors import InputError
from mocap.export import export_motion
from mocap.formats import fbx, read_motion, read_takes
from mocap.geometry.rotations import UP
from mocap.importing import import_motion
from mocap.rigging.mannequin import SOLE_DEPTH

pytest.importorskip("ufbx")
LEG_FBX = Path(__file__).with_name("leg.fbx").read_text()
TICKS_PER_SECOND = 46186158000
# Hips, knee and foot as the kick starts and ends.
KICK_POSITIONS = [
    [[0, 1, 0], [0, 0.5, 0], [0, 0.1, 0]],
    [[0, 1, 1.2], [0, 0.5, 1.2], [0, 0.5, 1.6]],
]
BLENDER_EXPORTS = ["with_skin.fbx", "without_skin.fbx"]
BLENDER_SCRIPT = """
import bpy, sys
import numpy; numpy.bool = bool  # Debian's glTF add-on predates NumPy 1.24
source, directory = sys.argv[-2:]
bpy.ops.wm.read_factory_settings(use_empty=True)
bpy.context.scene.render.fps = 30
bpy.ops.import_scene.gltf(filepath=source)
def export(**options):
    bpy.ops.export_scene.fbx(bake_anim_simplify_factor=0.5, **options)
export(filepath=directory + "/with_skin.fbx", bake_anim_use_nla_strips=False)
export(filepath=directory + "/without_skin.fbx", bake_anim_use_nla_strips=False,
       object_types={"ARMATURE"}, add_leaf_bones=False, axis_up="Z", axis_forward="Y")
"""


def write_fbx(directory, text=LEG_FBX):
    (directory / "leg.fbx").write_text(text)
    return directory / "leg.fbx"


def disconnect(text, *ids):
    return re.sub(rf'\tC: "O.",({"|".join(map(str, ids))}),.*\n', "", text)


class ConvertedGlb:
    """The GLB of an FBX file, parsed without the project's glTF reader."""

    def __init__(self, file):
        data = fbx.convert_to_glb(file)
        (json_length,) = struct.unpack_from("<I", data, 12)
        self.json = json.loads(data[20 : 20 + json_length])
        self.binary = data[28 + json_length :]

    def get_view_data(self, item):
        view = self.json["bufferViews"][item["bufferView"]]
        return self.binary[view["byteOffset"] :][: view["byteLength"]]

    def read_accessor(self, index):
        accessor = self.json["accessors"][index]
        dtype = {5123: "u2", 5125: "u4", 5126: "f4"}[accessor["componentType"]]
        return np.frombuffer(self.get_view_data(accessor), dtype).reshape(accessor["count"], -1)


@pytest.fixture(scope="module", params=["skinned", "without_mesh"])
def leg_takes(request, tmp_path_factory):
    text = LEG_FBX if request.param == "skinned" else disconnect(LEG_FBX, 4, 20)
    return read_takes(write_fbx(tmp_path_factory.mktemp("leg"), text))


@pytest.fixture(scope="module")
def leg_glb(tmp_path_factory):
    return ConvertedGlb(write_fbx(tmp_path_factory.mktemp("leg")))


def test_empty_stack_is_not_a_take(leg_takes):
    assert list(leg_takes) == [""]


def test_skeleton_keeps_its_names(leg_takes):
    assert leg_takes[""].skeleton.names == ("rig:Hips", "rig:Knee", "rig:Foot_End")


def test_take_is_baked_at_the_scene_rate(leg_takes):
    assert (len(leg_takes[""]), leg_takes[""].fps) == (31, 30)


def test_take_is_read_in_metres(leg_takes):
    assert leg_takes[""].metres_per_unit == 1
    np.testing.assert_allclose(leg_takes[""].positions[[0, -1]], KICK_POSITIONS, atol=1e-6)


def test_inches_with_z_up_become_metres_with_y_up(tmp_path):
    settings = {"UpAxis": 2, "FrontAxis": 1, "FrontAxisSign": -1, "UnitScaleFactor": 2.54}
    text = LEG_FBX
    for key, value in settings.items():
        text = re.sub(rf'("{key}".*,).*', rf"\g<1>{value}", text)
    expected = np.array(KICK_POSITIONS)[..., [0, 2, 1]] * [1, 1, -1] * 2.54
    actual = read_motion(write_fbx(tmp_path, text)).positions[[0, -1]]
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_stack_is_limited_to_its_stated_time_range(tmp_path):
    second_half = f"""Properties70:  {{
        P: "LocalStart", "KTime", "Time", "",{TICKS_PER_SECOND // 2}
        P: "LocalStop", "KTime", "Time", "",{9 * TICKS_PER_SECOND}
    }}"""
    text = LEG_FBX.replace('Take 001", "" {', 'Take 001", "" {\n' + second_half)
    takes = read_takes(write_fbx(tmp_path, text.replace('"OO",41,40', '"OO",43,40')))
    assert list(takes) == ["Take 001", "kick"]
    np.testing.assert_allclose(takes["Take 001"].positions, takes["kick"].positions[15:], atol=1e-6)


def test_keys_denser_than_the_scene_rate_are_kept(tmp_path):
    text = LEG_FBX.replace(f"a: 0,{TICKS_PER_SECOND}", f"a: 0,{TICKS_PER_SECOND // 120}")
    motion = read_motion(write_fbx(tmp_path, text))
    assert motion.fps == 120
    np.testing.assert_allclose(motion.positions, KICK_POSITIONS, atol=1e-6)


def test_concave_polygon_keeps_its_area(leg_glb):
    (primitive,) = leg_glb.json["meshes"][0]["primitives"]
    positions = leg_glb.read_accessor(primitive["attributes"]["POSITION"])
    a, b, c = positions[leg_glb.read_accessor(primitive["indices"]).reshape(-1, 3).T]
    assert np.abs(np.cross(b - a, c - a)).sum() / 2 == pytest.approx(0.06)


def test_vertices_keep_their_positions_weights_and_uvs(leg_glb):
    (primitive,) = leg_glb.json["meshes"][0]["primitives"]
    values = {name: leg_glb.read_accessor(index) for name, index in primitive["attributes"].items()}
    knee_weights = (values["WEIGHTS_0"] * (values["JOINTS_0"] == 1)).sum(1)
    actual = np.column_stack([values["POSITION"][:, :2], knee_weights, values["TEXCOORD_0"]])
    expected = [
        [-0.1, 0.1, 1, 0, 1],
        [0, 0.4, 0.5, 0.5, 0.75],
        [0, 1, 0, 0.5, 0],
        [0.1, 0.1, 1, 1, 1],
    ]
    np.testing.assert_allclose(sorted(actual.round(5).tolist()), expected, atol=1e-5)


def test_skin_keeps_its_bind_pose(leg_glb):
    (skin,) = leg_glb.json["skins"]
    inverse_binds = leg_glb.read_accessor(skin["inverseBindMatrices"]).reshape(-1, 4, 4)
    np.testing.assert_allclose(np.linalg.inv(inverse_binds)[:, 3, :3], KICK_POSITIONS[0], atol=1e-6)


@pytest.mark.parametrize("location", ["embedded", "in/weave.tga", "in/leg.fbm/weave.tga"])
def test_tga_texture_is_converted_to_png(tmp_path, location):
    Image.new("RGB", (2, 2), (9, 8, 7)).save(tga := io.BytesIO(), "TGA")
    (tmp_path / "in" / "leg.fbm").mkdir(parents=True)
    text = LEG_FBX
    if location == "embedded":
        content = base64.b64encode(tga.getvalue()).decode()
        video = f'Video: 23, "Video::Weave", "Clip" {{\nContent: , "{content}"\n}}\n'
        text = text.replace("Texture: 22", video + "Texture: 22")
        text = text.replace('C: "OO",1,0', 'C: "OO",1,0\nC: "OO",23,22')
    else:
        (tmp_path / location).write_bytes(tga.getvalue())
    glb = ConvertedGlb(write_fbx(tmp_path / "in", text))
    image = Image.open(io.BytesIO(glb.get_view_data(glb.json["images"][0])))
    assert (image.format, image.getpixel((0, 0))) == ("PNG", (9, 8, 7, 255))


def test_texture_outside_the_directory_is_not_read(tmp_path):
    for name in ("art", "in"):
        (tmp_path / name).mkdir()
    Image.new("RGB", (2, 2)).save(tmp_path / "art" / "weave.tga")
    (tmp_path / "in" / "weave.tga").symlink_to(tmp_path / "art" / "weave.tga")
    glb = ConvertedGlb(write_fbx(tmp_path / "in")).json
    assert "images" not in glb
    assert glb["materials"][0]["pbrMetallicRoughness"]["baseColorFactor"] == [0.5, 0.25, 0, 1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("hello", "not a readable FBX file"),
        (LEG_FBX[: LEG_FBX.index("KeyTime")], "not a readable FBX file"),
        (LEG_FBX.replace("a: 0,120", "a: 0,1e999"), "not a finite number"),
        (LEG_FBX.replace(str(TICKS_PER_SECOND), str(TICKS_PER_SECOND * 10**7)), "past the limit"),
        (disconnect(LEG_FBX, 11, 12, 13, 30, 31, 32, 50, 51, 1, 2, 3), "no skeleton"),
    ],
    ids=["text", "truncated", "infinite", "too_long", "static"],
)
def test_damaged_file_is_reported_in_one_line(run_cli, tmp_path, text, cause):
    line = run_cli("convert", write_fbx(tmp_path, text), tmp_path / "a.bvh", fails=True)
    assert re.search(f"leg.fbx: .*{cause}", line)


@pytest.mark.parametrize(
    ("code", "cause"), [("os._exit(139)", "crashed"), ("time.sleep(60)", "not finished")]
)
def test_parser_crash_or_timeout_raises_input_error(tmp_path, monkeypatch, code, cause):
    (tmp_path / "ufbx.py").write_text(f"import os, time\n{code}")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(fbx, "BASE_TIMEOUT_SECONDS", 1 if "sleep" in code else 60)
    with pytest.raises(InputError, match=f"leg.fbx: .*{cause}"):
        read_takes(write_fbx(tmp_path))


def test_missing_ufbx_is_reported_with_install_command(tmp_path, monkeypatch):
    monkeypatch.setattr(fbx, "find_spec", lambda name: None)
    with pytest.raises(InputError, match="pip install ufbx"):
        read_takes(write_fbx(tmp_path))


@pytest.fixture(scope="module")
def blender_directory(rig, walk, tmp_path_factory):
    """A directory with `BLENDER_EXPORTS`: the walk on the mannequin, as Blender writes it."""
    if not shutil.which("blender"):
        pytest.skip("Blender is not installed")
    directory = tmp_path_factory.mktemp("fbx")
    export_motion(directory / "walk.glb", walk, rig)
    blender = ["blender", "-b", "--factory-startup", "--python-exit-code", "1", "--python-expr"]
    subprocess.run(
        [*blender, BLENDER_SCRIPT, "--", directory / "walk.glb", directory],
        check=True,
        capture_output=True,
    )
    return directory


@pytest.mark.parametrize("name", BLENDER_EXPORTS)
def test_blender_export_matches_the_source_motion(blender_directory, rig, walk, name):
    motion = read_motion(blender_directory / name)
    joints = [motion.skeleton.names.index(joint) for joint in walk.skeleton.names]
    assert motion.fps == 30
    # Blender drops keys that a straight line passes close to.
    expected = walk.positions + UP * SOLE_DEPTH * rig.size
    np.testing.assert_allclose(motion.positions[:, joints], expected, atol=5e-3)
    assert np.abs(motion.positions[:, joints] - expected).mean() < 5e-4


def test_takes_import_from_a_zip_archive(blender_directory, walk, tmp_path):
    with zipfile.ZipFile(tmp_path / "pack.zip", "w") as archive:
        archive.write(blender_directory / "without_skin.fbx", "Walking.fbx")
    dataset = import_motion([tmp_path / "pack.zip"], tmp_path / "a.h5")
    assert (dataset.names, dataset.frame_count) == (["Walking"], len(walk))


@pytest.mark.parametrize("name", BLENDER_EXPORTS)
def test_fbx_is_a_valid_retargeting_target(blender_directory, rig, walk, tmp_path, name):
    export_motion(tmp_path / "a.glb", walk, rig, onto=blender_directory / name)
    *original_clips, motion = read_takes(tmp_path / "a.glb").values()
    joints = [motion.skeleton.names.index(joint) for joint in walk.skeleton.names]
    assert len(original_clips) == (name == "with_skin.fbx")  # an avatar keeps its clip
    errors = motion.positions[:, joints] - walk.positions
    # A GLB stands on its soles, and the walk on its toe joints.
    errors[..., 1] -= errors[..., 1].mean()
    assert np.linalg.norm(errors, axis=-1).mean() < 0.02
