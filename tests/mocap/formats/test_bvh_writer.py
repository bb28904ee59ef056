"""Written BVH files, also in three.js and Blender, which disagree on position channels."""

import json
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, strategies

from mocap.formats import bvh_reader, bvh_writer, read_motion, write_motion

EULER_ORDERS = strategies.sampled_from(["XYZ", "XZY", "YXZ", "YZX", "ZXY", "ZYX"])
TESTS_DIRECTORY = Path(__file__).parents[2]
THREE_SCRIPT = """
import { readFileSync, writeFileSync } from "node:fs";
import { AnimationMixer, Vector3 } from "three";
import { BVHLoader } from "three/addons/loaders/BVHLoader.js";
const [source, output] = process.argv.slice(-2);
const { skeleton, clip } = new BVHLoader().parse(readFileSync(source, "utf8"));
const mixer = new AnimationMixer(skeleton.bones[0]);
mixer.clipAction(clip).play();
const getNamedPosition = (bone) => [bone.name, bone.getWorldPosition(new Vector3()).toArray()];
const frames = [0, 10, 20].map((frame) => {
  mixer.setTime(frame / 30);
  return Object.fromEntries(skeleton.bones.map(getNamedPosition));
});
writeFileSync(output, JSON.stringify(frames));
"""
BLENDER_SCRIPT = """
import bpy, json, sys
from io_anim_bvh import import_bvh  # Debian's opens files in a mode that Python 3.11 dropped
import_bvh.open = lambda path, *_, **__: open(path)
source, output = sys.argv[-2:]
bpy.ops.import_anim.bvh(filepath=source, axis_forward="Y", axis_up="Z")
rig, frames = bpy.context.object, []
for frame in (1, 11, 21):
    bpy.context.scene.frame_set(frame)
    frames.append({bone.name: list(rig.matrix_world @ bone.head) for bone in rig.pose.bones})
json.dump(frames, open(output, "w"))
"""
PLAYER_COMMANDS = {
    "three.js": ["node", "--input-type=module", "-e", THREE_SCRIPT],
    "Blender": ["blender", "-b", "--factory-startup", "--python-expr", BLENDER_SCRIPT, "--"],
}


@pytest.fixture(scope="module")
def stretching_walk(walk):
    """Every other bone stretches and shrinks by a tenth."""
    motion = walk[:30]
    stretch = 1 + 0.1 * np.outer(np.sin(np.arange(30) / 3), np.arange(len(walk.skeleton)) % 2)
    return replace(motion, translations=motion.bone_offsets * stretch[..., None])


@pytest.mark.parametrize("player", PLAYER_COMMANDS)
def test_animated_translations_play_correctly(stretching_walk, tmp_path, player):
    has_packages = player == "Blender" or (TESTS_DIRECTORY / "node_modules" / "three").exists()
    if not (has_packages and shutil.which(PLAYER_COMMANDS[player][0])):
        pytest.skip(f"{player} is not installed")
    write_motion(tmp_path / "a.bvh", stretching_walk)
    command = [*PLAYER_COMMANDS[player], tmp_path / "a.bvh", tmp_path / "a.json"]
    subprocess.run(command, cwd=TESTS_DIRECTORY, check=True, capture_output=True)
    frames = json.loads((tmp_path / "a.json").read_text())
    actual = [[frame[name] for name in stretching_walk.skeleton.names] for frame in frames]
    np.testing.assert_allclose(actual, stretching_walk.positions[::10], atol=2e-4)


def round_trip(motion):
    return bvh_reader.parse_bvh(bvh_writer.serialize_bvh(motion).decode())


@pytest.fixture(scope="module")
def source_walk(walk_file):
    """Ten frames in the file's centimetres."""
    return read_motion(walk_file)[:10]


@given(strategies.lists(EULER_ORDERS, min_size=22, max_size=22))
def test_positions_round_trip_in_any_euler_order(source_walk, orders):
    motion = replace(source_walk, skeleton=replace(source_walk.skeleton, orders=tuple(orders)))
    np.testing.assert_allclose(round_trip(motion).positions, source_walk.positions, atol=1e-3)


def test_root_offset_is_zero(source_walk):
    text = bvh_writer.serialize_bvh(source_walk).decode()
    assert re.search(r"OFFSET (.*)", text)[1] == "0.000000 0.000000 0.000000"


def test_animated_translations_round_trip(stretching_walk):
    actual = round_trip(stretching_walk).positions
    np.testing.assert_allclose(actual, stretching_walk.positions, atol=1e-4)


def test_rest_offsets_are_recovered_from_animated_translations(stretching_walk):
    actual = round_trip(stretching_walk).skeleton.offsets
    np.testing.assert_allclose(actual[1:], stretching_walk.skeleton.offsets[1:], atol=0.02)


def test_rounding_noise_adds_no_position_channels(walk):
    noise = np.random.default_rng(0).normal(0, 5e-7, walk.bone_offsets.shape)
    text = bvh_writer.serialize_bvh(replace(walk, translations=walk.bone_offsets + noise))
    assert text.count(b"Xposition") == 1
