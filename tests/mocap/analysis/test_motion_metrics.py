"""Each metric on an ideal walk, and on motion that is constructed to fail it."""

from dataclasses import replace

import numpy as np
import pytest

from mocap.analysis import motion_metrics
from mocap.analysis.motion_metrics import Trajectory, compute_foot_metrics

FRAMES = np.arange(301)
TWO_CM_UP = np.array([0, 0.02, 0])
POSES = np.random.default_rng(0).normal(size=(50, 4, 3))
ROLLOUTS = np.stack([POSES + TWO_CM_UP, POSES + 3 * TWO_CM_UP])


def create_walk(right_leg_delay=15, swing_heights=(0.1, 0.1)):
    """Walk at 1 m/s along +Z. A stride takes 30 frames, and each foot swings for 10 of them."""
    toes = np.zeros((len(FRAMES), 2, 3))
    for leg_index, delay in enumerate((0, right_leg_delay)):
        stride_index, phase = np.divmod(FRAMES - delay, 30)
        toes[:, leg_index, 2] = stride_index + np.minimum(phase / 10, 1)
        toes[(phase > 0) & (phase < 10), leg_index, 1] = swing_heights[leg_index]
    centre = np.stack([np.zeros(len(FRAMES)), np.ones(len(FRAMES)), FRAMES / 30], 1)
    return Trajectory(centre, np.zeros(len(FRAMES)), toes, np.zeros((len(FRAMES), 2)))


def test_ideal_walk_has_zero_foot_metrics():
    metrics = compute_foot_metrics([create_walk()])
    assert metrics == pytest.approx(dict.fromkeys(metrics, 0), abs=1e-9)


def test_ideal_walk_is_symmetric():
    assert motion_metrics.compute_gait_asymmetry([create_walk()]) == pytest.approx(0)


@pytest.mark.parametrize(
    ("height", "foot_skate", "off_floor"),
    [
        (0, 100 / 30, 0),
        (0.0165, 100 / 30 * (2 - 2**0.5), 0),
        (0.05, 0, 100),
        (-0.05, 100 / 30, 100),
    ],
)
def test_gliding_is_detected_at_any_height(height, foot_skate, off_floor):
    walk = create_walk()
    toe = walk.centre * [1, 0, 1] + [0, height, 0]
    metrics = compute_foot_metrics([replace(walk, toes=np.stack([toe, toe], 1))])
    assert metrics["planted_foot_speed"] == pytest.approx(100)
    assert metrics["foot_skate"] == pytest.approx(foot_skate)
    assert metrics["off_floor"] == pytest.approx(off_floor)


def test_hip_shake_measures_vibration():
    walk = create_walk()
    vibration = (-1.0) ** FRAMES[:, None] * [0, 0.001, 0]
    metrics = compute_foot_metrics([replace(walk, centre=walk.centre + vibration)])
    assert metrics["hip_shake"] == pytest.approx(3.6)


def test_knee_pop_measures_discontinuities():
    walk = create_walk()
    square_wave = np.where(FRAMES[:, None] % 30 < 15, np.radians(20), 0)
    metrics = compute_foot_metrics([replace(walk, knee_angles=walk.knee_angles + square_wave)])
    assert metrics["knee_pop"] == pytest.approx(20)


def test_asymmetry_measures_uneven_step_times():
    limp = create_walk(right_leg_delay=12)
    assert motion_metrics.compute_gait_asymmetry([limp]) == pytest.approx(40)


def test_opposite_limps_do_not_cancel():
    limps = [create_walk(swing_heights=(0.1, 0.15)), create_walk(swing_heights=(0.15, 0.1))]
    assert motion_metrics.compute_gait_asymmetry(limps) == pytest.approx(40)


@pytest.fixture(scope="module")
def late_steering_metrics():
    """Ignore a right turn. Then turn left in a second, and stop a second after the command."""
    walk = create_walk()
    centre = walk.centre.copy()
    centre[:, 2] = np.minimum(centre[:, 2], 6)
    heading = np.radians(np.clip((FRAMES - 150) * 3, 0, 90))
    commands = np.array([[[0, 1, -1], [0, 0, np.pi / 2]]])
    trajectory = replace(walk, centre=centre, heading=heading)
    return motion_metrics.compute_steering_metrics([trajectory], commands)


def test_turn_time_measures_late_turn(late_steering_metrics):
    assert late_steering_metrics["turn_time_left"] == pytest.approx(29 / 30)


def test_ignored_turn_counts_as_whole_command(late_steering_metrics):
    assert late_steering_metrics["turn_time_right"] == pytest.approx(5)


def test_settle_time_measures_late_stop(late_steering_metrics):
    assert late_steering_metrics["settle_time"] == pytest.approx(1.2 / 2, abs=0.04)


def test_velocity_error_measures_wrong_direction():
    commands = np.array([[[np.pi / 2, 1, 0]]])
    metrics = motion_metrics.compute_steering_metrics([create_walk()], commands)
    assert metrics["velocity_error"] == pytest.approx(2**0.5)


def test_pose_distance_uses_nearest_pose():
    assert motion_metrics.compute_pose_distance(POSES[:9] + TWO_CM_UP, POSES) == pytest.approx(2)


def test_lock_correction_measures_toe_offset():
    walk = create_walk()
    unlocked = replace(walk, toes=walk.toes + TWO_CM_UP)
    assert motion_metrics.compute_lock_correction([walk], [unlocked]) == pytest.approx(2)


def test_diversity_is_distance_between_rollouts():
    assert motion_metrics.compute_diversity(ROLLOUTS) == pytest.approx(4)


def test_prediction_errors_use_best_rollout():
    assert motion_metrics.compute_prediction_errors(ROLLOUTS, POSES[:20]) == pytest.approx((2, 2))


def test_low_high_and_non_finite_rollouts_have_diverged():
    hip_heights = np.array([[1, 1.1], [1, 0.4], [1.6, 1], [1, np.nan]])
    diverged = motion_metrics.find_diverged_rollouts(hip_heights, 1.0)
    assert diverged.tolist() == [False, True, True, True]
