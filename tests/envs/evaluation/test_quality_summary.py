from types import SimpleNamespace

import pytest

from envs.evaluation.quality_summary import find_missed_targets, suggest_recordings

METRICS = {"least_balance": -7.04, "acceleration": 14, "turn_time": 0.5, "idle": 1, "limp": 3}
MOCAP_METRICS = {"acceleration": 7, "idle": None}


def test_missed_target_is_reported_with_value_and_bound():
    misses, _ = find_missed_targets(METRICS, MOCAP_METRICS)
    assert misses == [
        "At some running speed it leans back: balance is -7.0 cm. The target is at least 0.",
        "It changes speed 2.0 times as hard as the actor. The target is at most 1.2.",
    ]


def test_metric_without_target_or_mocap_value_is_not_counted():
    _, target_count = find_missed_targets(METRICS, MOCAP_METRICS)
    assert target_count == 3


@pytest.fixture
def suggestions(rig):
    """For data with no slow walk, no jog, no standing and no backward travel."""
    coverage = SimpleNamespace(
        top_speed=4.0,
        cruising_speed=1.2,
        shares={"turning": 0.5},
        fastest_by_direction=[4, 1, 1, 1, 0],
    )
    gait = {"ahead": [[1.0, 100, 0], [1.1, 100, 0], [4.0, 170, 0]], "stances": []}
    return suggest_recordings(SimpleNamespace(rig=rig, coverage=coverage, metadata={"gait": gait}))


def test_recording_is_suggested_once_for_each_gap(suggestions):
    assert len(suggestions) == 4


@pytest.mark.parametrize(
    ("index", "expected_text"),
    [
        (0, "below 1.0 m/s"),
        (1, "between 1.1 and 4.0"),
        (1, "about 2.5 m/s"),
        (2, "never stands"),
        (3, "cannot go backwards"),
    ],
)
def test_suggestion_describes_gap(suggestions, index, expected_text):
    assert expected_text in suggestions[index]
