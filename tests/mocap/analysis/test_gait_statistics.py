import numpy as np
import pytest

from mocap.analysis.gait_statistics import GaitStatistics


@pytest.fixture(scope="module")
def held_pose_statistics(rig, walk):
    return GaitStatistics.from_motions(rig, [walk[np.zeros(60, int)]])


def test_held_pose_has_no_idle_movement(held_pose_statistics):
    assert held_pose_statistics.idle == pytest.approx(0, abs=1e-6)


def test_held_pose_has_no_forward_gait(held_pose_statistics):
    assert held_pose_statistics.ahead == []


def test_held_pose_has_one_stance(held_pose_statistics):
    ((lateral_offset, forward_offset),) = held_pose_statistics.stances
    assert 12 < lateral_offset < 35
    assert forward_offset < 12


def test_walk_without_standing_has_no_idle_value(rig, walk):
    assert GaitStatistics.from_motions(rig, [walk[30:]]).idle is None
