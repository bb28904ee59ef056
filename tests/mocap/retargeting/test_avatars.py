"""A stand, a walk and a run on rigs with one unusual trait each, as three.js skins them."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from benchmarks.avatars import evaluate_avatar
from benchmarks.avatars.player import HAS_NODE_PACKAGES
from tests.mocap.conftest import LEG_PREFIXES

pytestmark = pytest.mark.skipif(not HAS_NODE_PACKAGES, reason="needs `npm ci` in tests/")


def add_sword_and_skirt(figure):
    figure.add(("sword", "handR", (-0.78, 1.44, 0.05)), ("blade", "sword", (-0.78, 1.44, 0.9)))
    parents = ["pelvis", "skirt0#", "skirt1#", "skirt2#"]
    for index, parent in enumerate(parents):
        figure.add((f"skirt{index}#", parent, (0.14, 0.9 - 0.25 * index, -0.1)))


def split_skin_and_save_jump_pose(figure):
    legs = [name for name in figure.joints if name.startswith(LEG_PREFIXES)]
    figure.skins = [[name for name in figure.joints if name not in legs], ["pelvis", *legs]]
    figure.saved_rotations = {
        "pelvis": [0.4, 0.2, 0],
        "thighL": [1, 0, 0.3],
        "kneeL": [0, 1.5, 0],
        "armR": [0, 0, 1],
    }


def spread_legs_with_toes_under_ankles(figure):
    figure.add(("knee#", "thigh#", (0.24, 0.5, 0)), ("ankle#", "knee#", (0.39, 0.08, 0)))
    figure.box_joints |= figure.add(("toe#", "ankle#", (0.39, 0.02, 0.02))).joints


def parent_feet_to_root(figure):
    figure.rooted().hang("ankle#", "root")


def parent_limbs_to_armature(figure):
    figure.hang("thigh#", None).hang("collar#", None).hang("arm#", None)


def add_engine_helpers(figure):
    figure.rooted().add(("elbow_twist#", "elbow#", (0.6, 1.44, 0)))
    ik_targets = [("ik_foot#", "ik_feet", (0.09, 0.08, 0)), ("ik_hand#", "root", (0.72, 1.44, 0))]
    pivots = [
        ("tip#", "root", (0.09, 0, 0.2)),
        ("heel#", "tip#", (0.09, 0, -0.05)),
        ("roll#", "heel#", (0.09, 0, 0.13)),
    ]
    figure.add(("ik_feet", "root", (0, 0, 0)), *ik_targets, *pivots, skinned=False)


def shrink_and_rotate_with_clips(figure):
    figure.holder = {
        "scale": [0.6] * 3,
        "rotation": Rotation.from_rotvec([0, np.pi, 0]).as_quat().tolist(),
    }
    figure.clips = ["nod", "motion"]


@pytest.mark.parametrize(
    "apply_trait",
    [
        add_sword_and_skirt,
        split_skin_and_save_jump_pose,
        spread_legs_with_toes_under_ankles,
        parent_feet_to_root,
        parent_limbs_to_armature,
        add_engine_helpers,
        shrink_and_rotate_with_clips,
    ],
)
def test_figure_is_upright_with_planted_soles(figure, tmp_path, apply_trait):
    apply_trait(figure)
    assert evaluate_avatar(figure.write(tmp_path / "figure.gltf"), tmp_path).failures == {}


@pytest.mark.parametrize(
    "name",
    [
        "data/avatars/human-female.glb",
        "data/avatars/mannequiny-0.3.0.glb",
        "cases/rig_star_pose.glb",
        "cases/rigify_all_bones.glb",
    ],
)
def test_third_party_avatar_is_upright_with_planted_soles(external_data_directory, tmp_path, name):
    path = external_data_directory.parent / name
    if not path.exists():
        pytest.skip(f"{name} is not beside the real mocap")
    assert evaluate_avatar(path, tmp_path).failures == {}
