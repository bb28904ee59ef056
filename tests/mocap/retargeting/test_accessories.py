"""Accessories stay as their file poses them, while the body starts from its bind pose."""

import numpy as np
import pytest

PARENTS = ["head", "chest", "elbowL", "handR", "ankleL", "root"]
POSES = {
    "rotation": {"saved_rotations": [0.5, 0.7, 0.3]},
    "translation": {"saved_translations": [0.02, -0.03, 0.01]},
    "scale": {"saved_scales": [1.5, 0.7, 2]},
    "hidden": {"saved_scales": [0, 0, 0]},
}
POSES["all"] = POSES["rotation"] | POSES["translation"] | POSES["scale"]
JUMP_ROTATIONS = {"pelvis": [0.4, 0.2, 0], "thighL": [1, 0, 0.3], "armR": [0, 0, 1]}


def add_accessories(figure, parents, pose):
    """Add a posed joint with one child to each parent. Return the new joints' names."""
    names = []
    for index, parent in enumerate(parents):
        base = f"charm{index}"
        # A child of the root is set apart, or it would follow the foot that it lies at.
        position = figure.joints[parent][1] + [0.03, 0.06, 0.7 if parent == "root" else 0.07]
        figure.add((base, parent, position), (f"{base}_tip", base, position + 0.05))
        for field, value in pose.items():
            getattr(figure, field)[base] = value
        names += [base, f"{base}_tip"]
    return names


def assert_posed_as_saved(posed, names):
    for name in names:
        assert np.abs(posed.get_local(name) - posed.get_saved(name)).max() < 1e-4, name


@pytest.mark.parametrize("pose", POSES)
def test_accessory_keeps_its_saved_transform(figure, generate_on, pose):
    names = add_accessories(figure.rooted(), PARENTS, POSES[pose])
    assert_posed_as_saved(generate_on(figure), names)


def test_accessory_keeps_its_pose_on_posed_body(figure, generate_on):
    names = add_accessories(figure, PARENTS[:-1], POSES["all"])
    figure.saved_rotations |= JUMP_ROTATIONS
    assert_posed_as_saved(generate_on(figure), names)


def test_posed_accessory_on_forearm_axis_takes_no_twist(figure, generate_on):
    figure.add(("bracelet", "elbowL", (0.66, 1.44, 0)))
    figure.saved_rotations["bracelet"] = [0.5, 0, 0]
    assert_posed_as_saved(generate_on(figure), ["bracelet"])


def test_driver_keeps_accessory_posed(figure, drive):
    names = add_accessories(figure, PARENTS[:-1], POSES["all"])
    assert_posed_as_saved(drive(figure), names)


@pytest.mark.parametrize("name", ["cape", "elbow_twistL", "finger2L"])
def test_joint_saved_in_frame_of_clip_starts_from_bind_pose(figure, generate_on, name):
    figure.add(("cape", "chest", (0, 1.4, -0.15)), ("elbow_twist#", "elbow#", (0.6, 1.44, 0)))
    expected = generate_on(figure).get_local(name)
    figure.saved_rotations = JUMP_ROTATIONS | {name: [0.9, 0, 0]}
    figure.clips = ["jump"]
    figure.animated_joint = "cape"
    np.testing.assert_allclose(generate_on(figure).get_local(name), expected, atol=1e-4)
