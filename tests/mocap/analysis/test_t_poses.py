import numpy as np
import pytest

from mocap.analysis.t_poses import detect_spread_arms, remove_t_poses
from mocap.motion import Motion


def create_t_pose_motion(rig, motion):
    """Move the rig's reference pose along the root path of `motion`."""
    orientations = np.repeat(rig.reference[None], len(motion), 0)
    return rig.create_motion(orientations, rig.get_hip_centre(motion), 30)


@pytest.fixture(scope="module")
def take_with_t_pose(rig, walk):
    """Two walks, with a T-pose in frames 120 to 139 between them."""
    return Motion.join([walk, create_t_pose_motion(rig, walk[np.full(20, -1)]), walk[::-1]])


def test_spread_arms_are_detected(rig, take_with_t_pose):
    frames = np.flatnonzero(detect_spread_arms(rig, take_with_t_pose))
    assert frames.tolist() == list(range(120, 140))


def test_t_pose_is_removed_with_one_second_on_each_side(rig, take_with_t_pose, walk):
    segments = remove_t_poses(rig, [take_with_t_pose, walk])
    assert [len(segment) for segment in segments] == [90, 90, 120]


def test_spread_arms_are_kept_if_actor_travels_with_them(rig, walk):
    motion = create_t_pose_motion(rig, Motion.join([walk, walk[np.full(60, -1)]]))
    assert remove_t_poses(rig, [motion]) == [motion]
