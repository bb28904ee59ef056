"""Finding a body by what its file declares, by names and by geometry."""

import numpy as np
import pytest

from mocap.errors import InputError
from mocap.export import export_motion
from mocap.formats import read_motion
from mocap.rig_file import read_rig
from mocap.rig_inference.inference import infer_rig
from tests.mocap.conftest import (
    FIGURE_BONE_MAP,
    LEG_PREFIXES,
    OBFUSCATED_BONE_MAP,
    obfuscate_name,
    swap_sides,
)

SHOULDER_X = 0.18  # m, on the figure


def remove_joints(figure, prefixes):
    for name in list(figure.joints):
        if name.startswith(prefixes):
            del figure.joints[name]


def test_geometry_distinguishes_limbs_from_collarbones_fingers_and_props(figure, tmp_path):
    figure.add(("sword", "handR", (-0.78, 1.44, 0.05)), ("blade", "sword", (-0.78, 1.44, 0.7)))
    figure.add(
        ("skirt1#", "pelvis", (0.1, 0.9, -0.1)),
        ("skirt2#", "skirt1#", (0.1, 0.6, -0.1)),
        ("skirt3#", "skirt2#", (0.1, 0.3, -0.1)),
    )
    summary = read_rig(figure.write(tmp_path / "a.gltf", obfuscate_name)).summarize()
    assert summary["found_by"] == "geometry"
    assert summary["bone_map"] == OBFUSCATED_BONE_MAP


@pytest.mark.parametrize("extension", ["VRM", "VRMC_vrm", "VRMC_vrm_animation"])
def test_vrm_humanoid_is_used(figure, tmp_path, extension):
    figure.rooted().hang("ankle#", "root")  # which geometry alone cannot map
    names = list(figure.joints)
    bones = {role: {"node": names.index(name)} for role, name in FIGURE_BONE_MAP.items()}
    if extension == "VRM":  # version 0 has a list
        bones = [{"bone": role, **node} for role, node in bones.items()]
    figure.extensions = {extension: {"humanoid": {"humanBones": bones}}}
    summary = read_rig(figure.write(tmp_path / "a.vrm", obfuscate_name)).summarize()
    assert summary["found_by"] == "VRM humanoid"
    assert summary["bone_map"] == OBFUSCATED_BONE_MAP


def test_toe_direction_overrides_swapped_side_names(figure, tmp_path):
    rig = read_rig(figure.write(tmp_path / "a.gltf", swap_sides))
    expected = {role: swap_sides(name) for role, name in FIGURE_BONE_MAP.items()}
    assert rig.summarize()["bone_map"] == expected


def test_file_with_two_actors_is_rejected(figure, tmp_path):
    second_actor = [
        (f"twin:{name}", parent and f"twin:{parent}", np.add(position, [2, 0, 0]))
        for name, (parent, position) in figure.joints.items()
    ]
    with pytest.raises(InputError, match="two actors"):
        read_rig(figure.add(*second_actor).write(tmp_path / "a.gltf"))


def test_arms_of_legless_body_are_not_taken_for_legs(figure, tmp_path):
    remove_joints(figure, LEG_PREFIXES)
    for name, (parent, (x, y, z)) in figure.joints.items():
        a_pose_height = y - max(0, abs(x) - SHOULDER_X)
        figure.joints[name] = (parent, np.array([x, a_pose_height, z]))
    with pytest.raises(InputError, match="arms, but no legs"):
        read_rig(figure.write(tmp_path / "a.gltf"))


def test_arm_without_hand_is_rejected(figure, tmp_path):
    remove_joints(figure, ("hand", "finger"))
    with pytest.raises(InputError, match="a limb ends at 'elbowL'"):
        read_rig(figure.write(tmp_path / "a.gltf"))


@pytest.mark.parametrize("rename", [str, obfuscate_name])
def test_foot_controls_are_not_taken_for_legs(figure, rig, walk, tmp_path, rename):
    figure.rooted().add(
        ("tip#", "root", (0.09, 0, 0.2)),
        ("heel#", "tip#", (0.09, 0, -0.05)),
        ("roll#", "heel#", (0.09, 0, 0.13)),
        skinned=False,
    )
    names = list(figure.joints)
    figure.skins = [names[:14], names[13:]]
    export_motion(tmp_path / "a.bvh", walk, rig, onto=figure.write(tmp_path / "a.gltf", rename))
    summary = infer_rig([read_motion(tmp_path / "a.bvh")]).summarize()
    assert len(summary["joints"]) == len(names)
    assert summary["hips"] == rename("pelvis")
    assert summary["toes"] == [rename("toeL"), rename("toeR")]
