"""The user's bone map, on an avatar whose body cannot be inferred."""

import json

import numpy as np
import pytest

from mocap.formats import read_motion
from mocap.rigging.bone_map import write_bone_map
from tests.mocap.conftest import FIGURE_BONE_MAP, OBFUSCATED_BONE_MAP, obfuscate_name, swap_sides

LEFT_ANKLE = obfuscate_name("ankleL")
SHIN_LENGTH = 0.42  # m, on the figure
SWAPPED_BONE_MAP = {
    role: obfuscate_name(swap_sides(name)) for role, name in FIGURE_BONE_MAP.items()
}


@pytest.fixture
def avatar_path(figure, tmp_path):
    return figure.rooted().hang("ankle#", "root").write(tmp_path / "avatar.gltf", obfuscate_name)


@pytest.fixture
def generate_arguments(avatar_path, tmp_path):
    return ["generate", "--seconds", 0.2, "--rig", avatar_path, "-o", tmp_path / "out.glb"]


def test_rejected_rig_suggests_bone_map(run_cli, generate_arguments):
    assert "--write-bone-map" in run_cli(*generate_arguments, fails=True)


def test_rejected_rig_accepts_edited_bone_map(run_cli, avatar_path, generate_arguments, tmp_path):
    map_path = tmp_path / "map.json"
    run_cli("inspect", avatar_path, "--write-bone-map", map_path)
    edited = json.loads(map_path.read_text()) | {"bones": OBFUSCATED_BONE_MAP}
    map_path.write_text(json.dumps(edited), "utf-8-sig")  # with a BOM, as some editors save it
    run_cli(*generate_arguments, "--bone-map", map_path)

    motion = read_motion(tmp_path / "out.glb")
    knee = motion.positions[:, motion.skeleton.find_joint(obfuscate_name("kneeL"))]
    ankle = motion.positions[:, motion.skeleton.find_joint(LEFT_ANKLE)]
    np.testing.assert_allclose(np.linalg.norm(knee - ankle, axis=1), SHIN_LENGTH, atol=1e-4)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ({"leftFoot": LEFT_ANKLE + "x"}, f"lacks; did you mean '{LEFT_ANKLE}'"),
        ({"leftFot": LEFT_ANKLE}, "not a role; did you mean 'leftFoot'"),
        ({"leftFoot": None}, "names no joint for leftFoot"),
        (SWAPPED_BONE_MAP, "swap left"),
        ({"leftHand": obfuscate_name("handR")}, "already has another role"),
        (
            {"leftLowerArm": obfuscate_name("handL"), "leftHand": obfuscate_name("elbowL")},
            "do not run outward",
        ),
    ],
    ids=["unknown_joint", "unknown_role", "missing", "swapped", "duplicate", "inverted"],
)
def test_invalid_bone_map_error_names_cause(
    figure, run_cli, generate_arguments, tmp_path, edit, message
):
    map_path = tmp_path / "map.json"
    write_bone_map(map_path, OBFUSCATED_BONE_MAP | edit, list(map(obfuscate_name, figure.joints)))
    assert message in run_cli(*generate_arguments, "--bone-map", map_path, fails=True)
