import numpy as np
import pytest

from mocap.analysis.coverage import Coverage, compute_velocity_table
from mocap.analysis.gait import Gait
from motionvae.training.augmentation import fill_gaps

MAX_FORWARD_BEARING = 0.3  # radians


def compute_coverage(rig, motions):
    return Coverage.from_velocity_table(compute_velocity_table(rig, motions))


@pytest.fixture(scope="module")
def walk_and_run(read_recording):
    """A start and a walk at 1.2 m/s, and a run at 3.4 m/s, which is near its bin's centre."""
    return [read_recording("forward_1.2")[:270], read_recording("forward_3.4")[60:270]]


@pytest.fixture(scope="module")
def coverage(rig, walk_and_run):
    return compute_coverage(rig, walk_and_run)


@pytest.fixture(scope="module")
def real_gait(rig, walk_and_run):
    return Gait.from_motions(rig, walk_and_run)


@pytest.fixture(scope="module")
def augmented_gait(rig, walk_and_run, coverage):
    return Gait.from_motions(rig, fill_gaps(rig, walk_and_run, coverage))


@pytest.fixture(scope="module")
def forward_speeds(real_gait, augmented_gait):
    is_forward = augmented_gait.bearing < MAX_FORWARD_BEARING
    return np.sort(np.concatenate([[0], augmented_gait.speed[is_forward], real_gait.speed]))


def test_copies_leave_no_gap_in_speed(forward_speeds):
    assert np.diff(forward_speeds).max() < 0.5


def test_copies_do_not_exceed_top_speed(forward_speeds):
    assert forward_speeds.max() < 3.7


def test_jog_cadence_is_between_walk_and_run(real_gait, augmented_gait):
    speeds = augmented_gait.speed
    is_jog = (augmented_gait.bearing < MAX_FORWARD_BEARING) & (speeds > 2.2) & (speeds < 3.1)
    walk_cadence = np.nanmedian(real_gait.cadence[real_gait.speed < 2])
    run_cadence = np.nanmedian(real_gait.cadence[real_gait.speed > 3])
    assert 1.2 * walk_cadence < np.nanmedian(augmented_gait.cadence[is_jog]) < run_cadence


def test_forward_clips_cover_only_forward_diagonal(coverage):
    assert coverage.fastest_by_direction[1] > 1
    assert coverage.fastest_by_direction[2:] == [0, 0, 0]


def test_copies_extend_to_forward_diagonal(augmented_gait):
    assert 0.6 < np.percentile(augmented_gait.bearing, 95) < 1


def test_standing_gets_no_copies(rig, read_recording):
    motions = [read_recording("stand")]
    assert fill_gaps(rig, motions, compute_coverage(rig, motions)) == []
