"""The metrics must detect faults that are injected into a correct animation."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from benchmarks.avatars import evaluate_avatar
from benchmarks.avatars.metrics import compute_metrics, find_failures
from benchmarks.avatars.player import HAS_NODE_PACKAGES
from benchmarks.avatars.routine import SAMPLE_TIMES, Routine
from benchmarks.avatars.sheet import AVATAR_HEIGHT, FLOOR_ROW, render_view

pytestmark = pytest.mark.skipif(not HAS_NODE_PACKAGES, reason="needs `npm ci` in tests/")


@pytest.fixture(scope="module")
def mannequin_result(tmp_path_factory):
    return evaluate_avatar(None, tmp_path_factory.mktemp("mannequin"))


@pytest.fixture(scope="module")
def animation(mannequin_result):
    return mannequin_result.animation


def transform_bones(animation, bones, rotation_degrees=(0, 0, 0), translation=(0, 0, 0)):
    """Rotate `bones` about their joints, by a rotation vector in bind axes, and translate them."""
    poses = animation.poses.copy()
    vertices = animation.vertices.copy()
    bind_rotation = Rotation.from_rotvec(rotation_degrees, degrees=True).as_matrix()
    for bone in bones:
        skinning = animation.skinning_matrices[:, bone, :3, :3]
        rotation = skinning @ bind_rotation @ np.linalg.inv(skinning)
        poses[:, bone, :3, :3] = rotation @ poses[:, bone, :3, :3]
        poses[:, bone, :3, 3] += translation
        joint = animation.joints[:, bone, None]
        is_on_bone = animation.vertex_bones == bone
        rotated = (vertices[:, is_on_bone] - joint) @ rotation.swapaxes(1, 2) + joint
        vertices[:, is_on_bone] = rotated + np.reshape(translation, (-1, 1, 3))
    return replace(animation, poses=poses, vertices=vertices)


@pytest.fixture(scope="module")
def drifting_metrics(animation):
    """The metrics of the mannequin when it floats by 5 cm and drifts at 30 cm/s."""
    translation = np.outer(SAMPLE_TIMES, [0.3, 0, 0]) + np.array([0, 0.05, 0])
    bones = range(len(animation.bone_names))
    return compute_metrics(transform_bones(animation, bones, translation=translation), Routine())


def test_mannequin_is_upright_intact_and_at_commanded_speed(mannequin_result):
    posture_keys = {"pelvis", "shoulders", "height", "facing", "arms_hang", "arms_swing"}
    other_keys = {"slide_walk", "twist", "gap", "travel", "new_errors"}
    assert (posture_keys | other_keys).isdisjoint(mannequin_result.failures)


def test_tilted_pelvis_is_measured(animation):
    pelvis = animation.find_bone("pelvis")
    tilted = transform_bones(animation, [pelvis], rotation_degrees=(90, 0, 0))
    assert compute_metrics(tilted, Routine())["pelvis"] == pytest.approx(90, abs=3)


def test_floating_is_measured(mannequin_result, drifting_metrics):
    increase = drifting_metrics["sole_stand"] - mannequin_result.metrics["sole_stand"]
    assert increase == pytest.approx(5, abs=0.01)


def test_drift_is_measured_as_foot_slide(drifting_metrics):
    assert 25 < drifting_metrics["slide_walk"] < 31  # a foot that also turns has a slower vertex


def test_twisted_wrist_fails(animation):
    hand = animation.find_bone("hand")  # the mannequin's arms hang along Y in the bind pose
    twisted = transform_bones(animation, [hand], rotation_degrees=(0, 150, 0))
    assert "twist" in find_failures(compute_metrics(twisted, Routine()))


def test_detached_hand_is_measured(animation):
    detached = transform_bones(animation, [animation.find_bone("hand")], translation=(0, -0.2, 0))
    assert compute_metrics(detached, Routine())["gap"] == pytest.approx(20, abs=0.1)


def test_speed_error_is_relative_to_command(animation):
    metrics = compute_metrics(animation, Routine(walk_speed=2.4))
    assert metrics["travel"] == pytest.approx(-50, abs=4)


def test_view_shows_avatar_on_floor_line(animation):
    image = render_view(animation, sample=0, azimuth=0)[:FLOOR_ROW]
    avatar_rows = np.flatnonzero((image != image[0, 0]).any((1, 2)))
    assert avatar_rows[-1] >= FLOOR_ROW - 2
    assert len(avatar_rows) == pytest.approx(AVATAR_HEIGHT, rel=0.04)
