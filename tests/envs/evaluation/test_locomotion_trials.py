import numpy as np
import pytest

from envs.evaluation.locomotion_trials import SpeedTrial, compute_cadence_error

REFERENCE_GAIT = np.array([[1.0, 100, 0], [1.1, 100, 0], [4.0, 170, 0]])  # speed, cadence, balance


@pytest.mark.parametrize(
    ("speed", "cadence", "expected_error"),
    [(1.05, 110, 10), (2.5, 150, 0), (2.5, 238, 40), (2.5, 90, 10), (0.4, 60, 0), (0.4, 120, 20)],
)
def test_cadence_error_is_distance_from_range_of_neighbouring_speeds(
    speed, cadence, expected_error
):
    trial = SpeedTrial(speed, cadence, balance=0, motion=None)
    assert compute_cadence_error(REFERENCE_GAIT, trial) == pytest.approx(expected_error)
