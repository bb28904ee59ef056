import json
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from benchmarks.avatars.player import NODE_PROJECT_DIRECTORY, validate_gltf_files
from mocap.formats import read_document
from mocap.motion import FPS
from mocap.rig_file import RigFile
from motionvae.export.bake import export as bake_export
from motionvae.export.bake.takes import list_takes, record_takes
from scripts.main import main

AVATARS = [
    None,  # the mannequin
    "avatars/mannequiny-0.3.0.glb",  # with no root bone
    "mocap/formats/CesiumMan.glb",  # with no root bone, under rotated nodes, and with no toe joints
    "avatars/human-male.glb",  # with a root bone
]
BLENDER_FRAME = 20
BLENDER_SCRIPT = f"""
import bpy, json, sys
source, output = sys.argv[-2:]
import numpy; numpy.bool = bool  # Debian's glTF add-on predates NumPy 1.24
bpy.context.scene.render.fps = 30
bpy.ops.import_scene.gltf(filepath=source)
rig = next(item for item in bpy.data.objects if item.type == "ARMATURE")
for bone in rig.pose.bones:
    bone.matrix_basis.identity()  # or what the file's first clip keyed would stay
rig.animation_data.use_nla = False
rig.animation_data.action = next(a for a in bpy.data.actions if "plain_walk_loop" in a.name)
bpy.context.scene.frame_set({BLENDER_FRAME})
json.dump({{b.name: list(rig.matrix_world @ b.head) for b in rig.pose.bones}}, open(output, "w"))
"""


class BakeOutput(NamedTuple):
    path: Path
    description: dict
    motions: dict

    def select_clips(self, *suffixes):
        """Yield the name, the JSON entry and the motion of each clip with one of `suffixes`."""
        for name, entry in self.description["clips"].items():
            if name.endswith(suffixes or ""):
                yield name, entry, self.motions[name]


def run_bake(directory, *arguments):
    path = directory / "clips.glb"
    main(["bake", "-o", str(path), *map(str, arguments)])
    description = json.loads(path.with_suffix(".json").read_text())
    motions = dict(read_document(path).iterate_clips())
    return BakeOutput(path, description, {name: motions[name] for name in description["clips"]})


def find_root_bones(motion):
    return [joint for joint, name in enumerate(motion.skeleton.names) if name.startswith("root")]


@pytest.fixture(scope="module", autouse=True)
def shared_recordings():
    """Record each list of takes once. Every bake here is of the bundled character."""
    recordings = {}

    def record_once(character, takes, seed):
        key = (*takes, seed)
        if key not in recordings:
            recordings[key] = record_takes(character, takes, seed)
        return recordings[key]

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(bake_export, "record_takes", record_once)
        yield


@pytest.fixture(scope="module", params=AVATARS)
def avatar_path(request):
    if request.param is None:
        return None
    return request.getfixturevalue("external_data_directory") / request.param


@pytest.fixture(scope="module")
def baked(avatar_path, tmp_path_factory):
    rig_arguments = ["--rig", avatar_path] if avatar_path else []
    return run_bake(tmp_path_factory.mktemp("baked"), "--root-motion", *rig_arguments)


def test_styles_and_actions_all_have_clips(bundled_character, baked):
    expected = {"action_jump_running"}
    expected |= {f"action_{action}" for action in bundled_character.actions}
    for style in bundled_character.styles:
        expected |= {f"{style}_idle_loop", f"{style}_left_loop"}
    assert expected <= set(baked.motions)
    assert baked.description["left_out"] == []


def test_loop_flag_matches_clip_name(baked):
    for name, entry, _ in baked.select_clips():
        assert entry["loops"] == name.endswith("_loop"), name


def test_loops_are_seamless(baked):
    for name, entry, motion in baked.select_clips("_loop"):
        is_moving = np.ptp(motion.positions, axis=0).max(1) > 0  # not the scene's static nodes
        positions = motion.positions[:, is_moving]
        travel = np.insert(entry["travel"], 1, 0)
        assert np.abs(positions[-1] - positions[0] - travel).max() < 0.002, name
        across_seam = np.concatenate([positions[-2:-1] - travel, positions])
        accelerations = np.linalg.norm(np.diff(across_seam, 2, axis=0), axis=2).mean(1)
        assert accelerations[0] < 2 * accelerations[1:].max(), name


def test_loops_start_on_left_foot(baked):
    for name, entry, _ in baked.select_clips("_loop"):
        left_intervals, _ = entry["contacts"].values()
        assert left_intervals[0][0] == 0, name


def test_right_foot_lands_in_middle_of_loop(baked):
    for name, entry, _ in baked.select_clips("walk_loop", "run_loop"):
        _, right_intervals = entry["contacts"].values()
        assert 0.35 < right_intervals[-1][0] / entry["seconds"] < 0.65, name


def test_planted_toe_does_not_slide(bundled_character, avatar_path, baked):
    """A rig with no toe joint touches the ground at an offset from its last foot joint."""
    rig = RigFile.read(avatar_path).rig if avatar_path else bundled_character.rig
    for name, entry, motion in baked.select_clips("walk_loop", "run_loop"):
        toe_name, intervals = next(iter(entry["contacts"].items()))
        toe = motion.skeleton.names.index(toe_name)
        orientations, positions = motion.world
        contact_points = positions[:, toe] + orientations[:, toe] @ rig.legs[0].sole
        planted = contact_points[1 : round(intervals[0][1] * FPS)]
        assert np.ptp(planted[:, ::2], axis=0).max() < 0.03, name


def test_root_bone_carries_turn_along_floor(baked):
    entry = baked.description["clips"]["plain_turn_left_walking"]
    motion = baked.motions["plain_turn_left_walking"]
    root = find_root_bones(motion)[0]
    path = motion.positions[:, root]
    first_orientation, last_orientation = motion.world[0][[0, -1], root]
    np.testing.assert_allclose(path[-1, ::2] - path[0, ::2], entry["travel"], atol=0.12)
    assert np.ptp(path[:, 1]) < 1e-4
    assert entry["turn"] == pytest.approx(90)
    assert (last_orientation @ first_orientation.T @ [0, 0, 1])[0] > 0.95


def test_root_bone_agrees_with_json(baked):
    for name, entry, motion in baked.select_clips():
        root = find_root_bones(motion)[-1]
        turns = motion.world[0][:, root] @ motion.world[0][0, root].T
        degrees = np.degrees(np.unwrap(np.arctan2(turns[:, 0, 2], turns[:, 2, 2])))
        assert degrees[-1] == pytest.approx(entry["turn"], abs=0.01), name
        assert motion.positions[-1, root, ::2] == pytest.approx(entry["travel"], abs=1e-4), name


@pytest.mark.skipif(
    not (NODE_PROJECT_DIRECTORY / "node_modules").exists(), reason="needs `npm ci` in tests/"
)
def test_gltf_validator_finds_no_error(baked):
    ((error_count, animation_count),) = validate_gltf_files(baked.path)
    assert error_count == 0
    assert animation_count >= len(baked.motions)


@pytest.mark.skipif(not shutil.which("blender"), reason="needs Blender")
def test_blender_plays_same_pose(baked, tmp_path):
    output = tmp_path / "joints.json"
    flags = ["-b", "--factory-startup", "--python-exit-code", "1", "--python-expr", BLENDER_SCRIPT]
    command = [shutil.which("blender"), *flags, "--", baked.path, output]
    subprocess.run(command, check=True, env={"PATH": "/usr/bin:/bin"})

    z_up_positions = json.loads(output.read_text())
    actual = np.array(list(z_up_positions.values()))[:, [0, 2, 1]] * [1, 1, -1]
    motion = baked.motions["plain_walk_loop"]
    joints = [motion.skeleton.names.index(name) for name in z_up_positions]
    assert any(name.startswith("root") for name in z_up_positions)
    assert np.abs(actual - motion.positions[BLENDER_FRAME, joints]).max() < 1e-3


def test_clips_stay_in_place_by_default(tmp_path):
    output = run_bake(tmp_path)
    assert output.description["clips"]["plain_run_loop"]["speed"] > 3
    for name, motion in output.motions.items():
        assert np.abs(motion.root[:, ::2]).max() < 0.35, name


def test_bake_without_any_clip_is_refused(run_cli, monkeypatch, tmp_path):
    monkeypatch.setattr(bake_export, "extract_clip", lambda *_: None)
    assert "nothing to bake" in run_cli("bake", "-o", tmp_path / "clips.glb", fails=True)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("first", "second"), [("export", "bake"), ("bake", "export")])
def test_bake_and_export_share_name(run_cli, monkeypatch, tmp_path, first, second):
    monkeypatch.setattr(bake_export, "list_takes", lambda character: list_takes(character)[:1])
    outputs = {"export": tmp_path / "knight.onnx", "bake": tmp_path / "knight.glb"}
    run_cli(first, "-o", outputs[first])
    first_description = (tmp_path / "knight.json").read_bytes()
    second_path = tmp_path / f"{outputs[second].name}.json"
    assert str(second_path) in run_cli(second, "-o", outputs[second])
    assert (tmp_path / "knight.json").read_bytes() == first_description
    assert {"export": "start_state", "bake": "clips"}[second] in json.loads(second_path.read_text())
