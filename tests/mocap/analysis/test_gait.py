"""Gait metrics on motion whose values are known."""

from dataclasses import replace

import numpy as np
import pytest

from mocap.analysis import gait
from mocap.geometry.rotations import from_euler, yaw_to_matrix

TIMES = np.arange(180) / 30  # s


@pytest.mark.parametrize("steps_per_minute", [60, 110, 173])
@pytest.mark.parametrize("direction", [[0, 0, 1], [1, 0, 0]])
def test_cadence_counts_steps_in_any_direction(steps_per_minute, direction):
    frequency = 2 * np.pi * steps_per_minute / 120  # rad/s of the stride
    distances = [TIMES + side * np.sin(frequency * TIMES) / frequency for side in (1, -1)]
    toes = np.stack(distances, 1)[..., None] * direction
    cadence = gait.compute_cadence(toes, np.ones(len(TIMES)))
    assert np.isfinite(cadence).mean() > 0.6
    np.testing.assert_allclose(cadence[np.isfinite(cadence)], steps_per_minute, rtol=0.02)


def test_standing_has_no_cadence():
    assert np.isnan(gait.compute_cadence(np.zeros((90, 2, 3)), np.zeros(90))).all()


def test_envelope_of_circular_path_is_its_centripetal_acceleration_and_yaw_rate():
    radius = 1.5
    yaw_rate = 2
    heading = yaw_rate * TIMES
    centre = radius * np.stack([np.sin(heading), np.zeros_like(heading), np.cos(heading)], 1)
    envelope = gait.compute_acceleration_envelope([(centre, heading)])
    assert envelope == pytest.approx((radius * yaw_rate**2, yaw_rate), rel=0.03)


def test_leaning_back_lowers_balance(rig, walk):
    upright = walk[30:60]
    orientations = np.array(upright.world[0])
    trunk = list(rig.skeleton.get_subtree(rig.skeleton.get_ancestors(rig.chest)[1]))
    orientations[:, trunk] = from_euler("X", np.array([-0.2])) @ orientations[:, trunk]
    leaning = rig.create_motion(orientations, rig.get_hip_centre(upright), 30)
    difference = gait.compute_balance(rig, leaning) - gait.compute_balance(rig, upright)
    assert -5 < difference[15] < -1


def test_window_distance_ignores_position_and_heading(rig, walk):
    rotated = walk.transform(yaw_to_matrix(np.array(2.0)))
    moved = replace(rotated, root=rotated.root + np.array([5, 0, -3]))
    library = gait.extract_windows(rig, walk)
    assert gait.compute_window_distances(gait.extract_windows(rig, moved), library).max() < 0.1


def test_window_distance_depends_on_root_path(rig, walk):
    in_place = replace(walk, root=walk.root * [0, 1, 0])[45:]
    library = gait.extract_windows(rig, walk)[45:]
    assert gait.compute_window_distances(gait.extract_windows(rig, in_place), library).min() > 20
