"""VRM node constraints, checked against a SciPy evaluation of each output's own nodes."""

import json
import shutil
import subprocess

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from mocap.errors import InputError
from mocap.export import export_motion
from mocap.formats import read_motion
from mocap.node_pose import NodePose
from mocap.rig_file import RigFile
from tests.mocap.conftest import PosedNodes

TOLERANCE_DEGREES = 0.05
AIM_AXES = [sign + axis for sign in ("Positive", "Negative") for axis in "XYZ"]
C_PROGRAM = """
#include <stdio.h>
#include "hero.h"
int main(void) {
  hero_character state;
  hero_start(&state, 0);
  for (int frame = 0; frame < 30; frame++) {
    hero_step(&state, 0.5f, 1.2f, 0.5f);
    fwrite(state.rotations, sizeof state.rotations, 1, stdout);
    fwrite(state.translations, sizeof state.translations, 1, stdout);
  }
  return 0;
}
"""


def get_rotations(posed, name):
    """Return a node's saved local rotation, and its local rotation in each frame."""
    index = posed.indices[name]
    saved = Rotation.from_quat(posed.nodes.items[index]["rotation"])
    return saved, Rotation.from_quat(posed.tracks[index, "rotation"])


def compute_shortest_arc(start, end):
    axis = np.cross(start, end)
    sine = np.linalg.norm(axis, axis=-1, keepdims=True)
    cosine = (start * end).sum(-1, keepdims=True)
    return Rotation.from_rotvec(axis * np.arctan2(sine, cosine) / np.maximum(sine, 1e-12))


def compute_expected_change(posed, figure, name):
    """Return the rotation from rest that the node's constraint specifies, at full weight."""
    kind, source, fields = figure.constraints[name]
    rest, _ = get_rotations(posed, name)
    source_rest, source_actual = get_rotations(posed, source)
    if kind == "rotation":
        return source_rest.inv() * source_actual
    axis = np.eye(3)["XYZ".index(fields[f"{kind}Axis"][-1])]
    if kind == "roll":
        change = rest.inv() * source_actual * source_rest.inv() * rest
        return compute_shortest_arc(axis, change.apply(axis)).inv() * change
    to_parent = np.linalg.inv(posed.get_world(figure.joints[name][0]))
    offset = (to_parent @ (posed.get_world(source) - posed.get_world(name)))[:, :3, 3]
    sign = -1 if fields["aimAxis"].startswith("Negative") else 1
    return compute_shortest_arc(sign * axis, rest.inv().apply(offset))


def assert_constraints_hold(posed, figure):
    for name, (_, _, fields) in figure.constraints.items():
        rest, actual = get_rotations(posed, name)
        change = compute_expected_change(posed, figure, name).as_rotvec()
        expected = rest * Rotation.from_rotvec(change * fields.get("weight", 1))
        assert np.degrees((expected.inv() * actual).magnitude()).max() < TOLERANCE_DEGREES, name


def add_constraint_chain(figure):
    """Add constraints that read each other, some listed before those that they depend on."""
    figure.add(
        ("tassel", "chest", (0, 1.3, -0.15)),
        ("sleeve", "collarL", (0.18, 1.46, 0)),
        ("cuff", "sleeve", (0.4, 1.5, 0.05)),
        ("button", "cuff", (0.42, 1.55, 0.05)),
        ("flap", "pelvis", (0.15, 0.9, 0.1)),
    )
    figure.constraints = {
        "tassel": ("aim", "button", {"aimAxis": "NegativeY", "weight": 0.8}),
        "sleeve": ("aim", "elbowL", {"aimAxis": "PositiveX"}),
        "button": ("roll", "flap", {"rollAxis": "Z", "weight": 0.5}),
        "flap": ("rotation", "thighL", {"weight": 0.6}),
    }


@pytest.mark.parametrize("weight", [0, 0.4, 1])
@pytest.mark.parametrize(
    ("kind", "variants"),
    [
        ("rotation", [{}]),
        ("roll", [{"rollAxis": axis} for axis in "XYZ"]),
        ("aim", [{"aimAxis": axis} for axis in AIM_AXES]),
    ],
)
def test_constraint_is_keyed(figure, generate_on, kind, variants, weight):
    for index, fields in enumerate(variants):
        figure.add((f"helper{index}", "thighL", (0.15, 0.7, 0.02 * index)))
        figure.constraints[f"helper{index}"] = (kind, "kneeR", fields | {"weight": weight})
    assert_constraints_hold(generate_on(figure), figure)


@pytest.mark.parametrize("scale", [[1, 1, 1], [-0.7, 0.7, 0.7]])
def test_chained_constraints_are_keyed(figure, generate_on, scale):
    add_constraint_chain(figure)
    figure.holder = {"scale": scale}
    assert_constraints_hold(generate_on(figure), figure)


def test_child_of_constrained_node_keeps_its_local_transform(figure, generate_on):
    add_constraint_chain(figure)
    posed = generate_on(figure)
    assert np.abs(posed.get_local("cuff") - posed.get_saved("cuff")).max() < 1e-5


def test_constraint_overrides_twin(figure, generate_on):
    copies = figure.duplicate(["thighL", "kneeL", "ankleL", "toeL"])
    figure.constraints = {
        copy: ("rotation", name, {"weight": 0.5}) for name, copy in copies.items()
    }
    assert_constraints_hold(generate_on(figure), figure)


def test_constraint_on_node_outside_skin_is_keyed(figure, generate_on):
    figure.skins = [list(figure.joints)]
    add_constraint_chain(figure)
    assert_constraints_hold(generate_on(figure), figure)


def test_constraint_on_body_joint_is_ignored(figure, generate_on):
    expected = generate_on(figure).get_world("toeL")
    figure.constraints = {"kneeL": ("rotation", "head", {})}
    np.testing.assert_allclose(generate_on(figure).get_world("toeL"), expected, atol=1e-6)


def test_driver_evaluates_constraints(figure, drive):
    add_constraint_chain(figure)
    assert_constraints_hold(drive(figure), figure)


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_c_export_evaluates_constraints(figure, run_cli, tmp_path):
    add_constraint_chain(figure)
    path = figure.write(tmp_path / "a.gltf")
    run_cli("export", "--rig", path, "-o", tmp_path / "hero.c")
    (tmp_path / "game.c").write_text(C_PROGRAM)
    subprocess.run(["cc", "game.c", "hero.c", "-lm", "-o", "game"], cwd=tmp_path, check=True)
    avatar = RigFile.read(path)
    joint_count = len(NodePose(avatar).nodes)
    values = np.frombuffer(subprocess.check_output([tmp_path / "game"]), "f4")
    rotations, translations = np.split(values.reshape(-1, 7 * joint_count), [4 * joint_count], 1)
    posed = PosedNodes.from_step_outputs(
        avatar, rotations.reshape(-1, joint_count, 4), translations.reshape(-1, joint_count, 3)
    )
    assert_constraints_hold(posed, figure)


def test_bvh_agrees_with_glb(figure, generate_on, rig, walk, tmp_path):
    add_constraint_chain(figure)
    export_motion(tmp_path / "out.bvh", walk, rig, onto=figure.write(tmp_path / "a.gltf"))
    motion = read_motion(tmp_path / "out.bvh")
    posed = generate_on(figure)
    for name in figure.constraints:
        actual = motion.world[0][:, motion.skeleton.find_joint(name)]
        np.testing.assert_allclose(actual, posed.get_world(name)[:, :3, :3], atol=1e-4)


def test_constraints_are_not_stored_with_rig(figure, tmp_path):
    add_constraint_chain(figure)
    stored = json.dumps(RigFile.read(figure.write(tmp_path / "a.gltf")).rig.to_json())
    assert "constraints" not in stored


@pytest.mark.parametrize(
    ("constraint", "message"),
    [
        (("rotation", "button", {}), "form a cycle, '(flap|button)' -> "),
        (("aim", "flap", {"aimAxis": "PositiveX"}), "form a cycle, 'flap' -> 'flap'"),
        (("rotation", "head", {"source": 999}), "node 'flap' has source 999"),
        (("rotation", "head", {"weight": 2}), "node 'flap' has weight 2"),
        (("roll", "head", {"rollAxis": "W"}), "rollAxis 'W', expected one of X, Y, Z"),
    ],
)
def test_invalid_constraint_is_rejected(figure, tmp_path, constraint, message):
    add_constraint_chain(figure)
    figure.constraints["flap"] = constraint
    with pytest.raises(InputError, match=message):
        RigFile.read(figure.write(tmp_path / "a.gltf"))
