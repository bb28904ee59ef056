"""A baked clip's root bone follows the clip's path, on any arrangement of root and armature."""

import json
from copy import deepcopy
from itertools import product

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from benchmarks.avatars.player import HAS_NODE_PACKAGES, validate_gltf_files
from mocap.export import get_sole_depth
from mocap.formats import read_document
from mocap.geometry.rotations import UP, yaw_to_matrix
from mocap.retargeting.retargeter import retarget
from mocap.rig_file import RigFile
from motionvae.export.bake.clips import BakedClip
from motionvae.export.bake.root_motion import build_clips
from tests.mocap.conftest import Figure

YAW_QUATERNION = Rotation.from_euler("y", 70, degrees=True).as_quat().tolist()
ARMATURES = {
    "plain": {},
    "offset": {"translation": [3, 0.5, 2]},
    "turned_and_scaled": {
        "translation": [-1, 0, 4],
        "rotation": YAW_QUATERNION,
        "scale": [0.6] * 3,
    },
    "centimetres": {"translation": [200, 0, 0], "scale": [100] * 3},
}


def add_stacked_roots(figure):
    figure.rooted().add(("master", None, (0.5, 0, -0.3)), skinned=False).hang("root", "master")


LAYOUTS = {
    "no_root": lambda figure: figure,
    "own_root": lambda figure: figure.rooted(),
    "stacked_roots": add_stacked_roots,
    "limbs_under_armature": lambda figure: figure.hang("thigh#", None),
}


@pytest.fixture(scope="module")
def bake_walk(rig, walk, tmp_path_factory):
    """Return a function that bakes the walk, with a straight and evenly turning root path."""

    def bake(avatar, root_motion):
        motion = retarget(walk, rig, avatar.rig)
        path = np.linspace(0, avatar.rig.get_hip_centre(motion)[-1] * (1 - UP), len(motion))
        clip = BakedClip(None, motion, path, np.linspace(0, 1.2, len(motion)), None)
        output = tmp_path_factory.mktemp("baked") / "baked.glb"
        output.write_bytes(build_clips({"walk": clip}, avatar.rig, avatar, root_motion).to_glb())
        return clip, output

    return bake


@pytest.fixture(scope="module", params=list(product(LAYOUTS, ARMATURES)), ids="-".join)
def baked(request, bake_walk, tmp_path_factory):
    """An avatar of each layout and armature, its clip, and the GLB with root motion."""
    layout, armature = request.param
    figure = Figure()
    LAYOUTS[layout](figure)
    figure.holder = ARMATURES[armature]
    avatar = RigFile.read(figure.write(tmp_path_factory.mktemp("avatar") / "avatar.gltf"))
    return avatar, *bake_walk(avatar, root_motion=True)


def read_world_pose(path, names):
    """Return the (T, N, 3, 3) orientations and (T, N, 3) positions of the named nodes."""
    motion = dict(read_document(path).iterate_clips())["walk"]
    joints = [motion.skeleton.find_joint(name) for name in names]
    return motion.world[0][:, joints], motion.positions[:, joints]


def test_root_bones_follow_clip_path(baked):
    avatar, clip, output = baked
    roots = ["root", "master"] if "master" in avatar.rig.skeleton.names else ["root"]
    orientations, positions = read_world_pose(output, roots)
    turns = orientations @ orientations[0].swapaxes(1, 2)
    assert np.abs(positions * avatar.rig.metres_per_unit - clip.path[:, None]).max() < 1e-4
    assert np.abs(turns - yaw_to_matrix(clip.heading)[:, None]).max() < 1e-4


def test_root_bone_does_not_change_body_motion(baked):
    avatar, clip, output = baked
    names = ["head", "toeL", "handR"]
    joints = [avatar.rig.skeleton.find_joint(name) for name in names]
    expected = clip.motion.positions[:, joints] + UP * get_sole_depth(avatar.rig, True)
    actual = read_world_pose(output, names)[1] * avatar.rig.metres_per_unit
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_own_root_is_still_without_root_motion(bake_walk, tmp_path):
    avatar = RigFile.read(Figure().rooted().write(tmp_path / "avatar.gltf"))
    orientations, positions = read_world_pose(bake_walk(avatar, root_motion=False)[1], ["root"])
    assert np.abs(positions).max() < 1e-5
    assert np.ptp(orientations, axis=0).max() < 1e-5


def test_adding_root_bone_leaves_avatar_unchanged(bake_walk, tmp_path):
    document = json.loads(Figure().write(tmp_path / "avatar.gltf").read_text())
    armature = next(node for node in document["nodes"] if node.get("name") == "armature")
    document["scenes"][0]["nodes"] += armature.pop("children")
    (tmp_path / "edited.gltf").write_text(json.dumps(document))
    avatar = RigFile.read(tmp_path / "edited.gltf")
    expected = deepcopy(avatar.document.gltf.json)
    bake_walk(avatar, root_motion=True)
    assert avatar.document.gltf.json == expected


@pytest.mark.skipif(not HAS_NODE_PACKAGES, reason="needs `npm ci` in tests/")
def test_avatar_without_skin_is_valid(bake_walk, tmp_path):
    document = json.loads(Figure().write(tmp_path / "avatar.gltf").read_text())
    attributes = document["meshes"][0]["primitives"][0]["attributes"]
    del attributes["JOINTS_0"], attributes["WEIGHTS_0"]
    del document["skins"], document["nodes"][-1], document["nodes"][-1]
    document["nodes"][0]["mesh"] = 0
    document["scenes"] = [{"nodes": [0]}]
    (tmp_path / "edited.gltf").write_text(json.dumps(document))
    _, output = bake_walk(RigFile.read(tmp_path / "edited.gltf"), root_motion=True)
    assert validate_gltf_files(output) == [(0, 1)]
