"""Copies of the body's bones move with their twins."""

from copy import deepcopy

import numpy as np
import pytest

from mocap.export import export_motion
from mocap.formats import read_motion

LEGS = [part + side for side in "LR" for part in ("thigh", "knee", "ankle", "toe")]
ARM_PARTS = ("arm", "elbow", "hand", "finger1", "finger2", "finger3")
ARMS = [part + side for side in "LR" for part in ARM_PARTS]
SPINE = ["waist", "chest", "neck", "head"]


def assert_copies_follow(posed, copies):
    for name, copy in copies.items():
        relative = np.linalg.inv(posed.get_world(name)) @ posed.get_world(copy)
        assert np.abs(relative[:, :3, 3]).max() < 1e-4, name
        assert np.ptp(relative, axis=0).max() < 1e-4, name


@pytest.mark.parametrize("pattern", ["{}D", "{}.001"])  # the second also parses as the body's name
@pytest.mark.parametrize(
    ("names", "parent"),
    [(LEGS, None), (ARMS, None), (ARMS, "pelvis"), (SPINE, None), (SPINE + LEGS + ARMS, None)],
    ids=["legs", "arms", "arms_under_pelvis", "spine", "all"],
)
def test_duplicate_chain_moves_with_its_twins(figure, generate_on, names, parent, pattern):
    copies = figure.duplicate(names, parent, pattern.format)
    assert_copies_follow(generate_on(figure), copies)


@pytest.mark.parametrize("names", [LEGS, ARMS, SPINE], ids=["legs", "arms", "spine"])
def test_duplicate_chain_does_not_change_body_motion(figure, generate_on, names):
    original = deepcopy(figure)
    figure.duplicate(names)
    expected = generate_on(original)
    actual = generate_on(figure)
    for name in original.joints:
        positions = [posed.get_world(name)[:, :3, 3] for posed in (actual, expected)]
        np.testing.assert_allclose(*positions, atol=1e-4, err_msg=name)


@pytest.mark.parametrize("names", [LEGS, ARMS, SPINE], ids=["legs", "arms", "spine"])
def test_duplicate_chain_is_found_without_known_names(figure, generate_on, names):
    copies = figure.duplicate(names)
    aliases = {name: f"bone{index}" for index, name in enumerate(figure.joints)}
    posed = generate_on(figure, aliases.get)
    assert_copies_follow(posed, {aliases[name]: aliases[copy] for name, copy in copies.items()})


@pytest.mark.parametrize("parent", [None, "pelvis"])
def test_unchained_copies_move_with_their_twins(figure, generate_on, parent):
    copies = {name: figure.duplicate([name], parent)[name] for name in LEGS}
    assert_copies_follow(generate_on(figure), copies)


def test_lone_helper_at_joint_stays_on_its_parent(figure, generate_on):
    figure.add(("pad#", "collar#", figure.joints["armL"][1]))
    assert np.ptp(generate_on(figure).get_local("padL"), axis=0).max() < 1e-5


@pytest.mark.parametrize("parent", ["pelvis", None])  # None is the armature
def test_driver_moves_duplicate_chain(figure, drive, parent):
    copies = figure.duplicate(LEGS)
    figure.hang("thighLD", parent).hang("thighRD", parent)
    assert_copies_follow(drive(figure), copies)


def test_bvh_moves_duplicate_chain(figure, rig, walk, tmp_path):
    copies = figure.duplicate(LEGS)
    export_motion(tmp_path / "out.bvh", walk, rig, onto=figure.write(tmp_path / "a.gltf"))
    motion = read_motion(tmp_path / "out.bvh")
    twins = [motion.skeleton.find_joint(name) for name in copies]
    duplicates = [motion.skeleton.find_joint(name) for name in copies.values()]
    np.testing.assert_allclose(
        motion.positions[:, duplicates], motion.positions[:, twins], atol=1e-4
    )
