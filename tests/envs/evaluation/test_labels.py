from envs.evaluation.labels import iterate_metric_rows
from scripts.commands.evaluate import print_results

METRICS = {"turn_time": 0.5, "braking_steps": 3, "idle": 1.2, "foot_skate": 0.1}
RESULTS = {"mocap": {"idle": 0.5}, "joystick": METRICS, "path": METRICS}


def list_joystick_rows(metrics):
    results = {"mocap": {"foot_skate": 0.2912}, "joystick": metrics}
    return list(iterate_metric_rows(results, "joystick"))


def test_variant_is_shown_beside_base_metric_of_mocap():
    assert list_joystick_rows({"strafe_foot_skate": 1234.5}) == [
        ("Foot skate, strafing", "1234", "0.29", "", "cm/frame", "")
    ]


def test_metric_without_label_is_shown_by_key():
    assert list_joystick_rows({"unknown": -1234.5}) == [("unknown", "-1234", "", "", "", "")]


def test_metric_without_value_is_omitted():
    assert list_joystick_rows({"limp": None}) == []


def test_joystick_metrics_are_shown_with_targets():
    targets = [row.target for row in iterate_metric_rows(RESULTS, "joystick")]
    assert targets == ["met: at most 0.8", "met: at least 2", "MISSED: 0.3 to 2 x mocap", ""]


def test_other_tasks_are_shown_without_targets():
    assert [row.target for row in iterate_metric_rows(RESULTS, "path")] == [""] * 4


def test_brackets_in_label_are_not_read_as_markup(capsys):
    print_results(None, {"mocap": {}, "custom": {"gap [m]": 1.0}})
    assert "gap [m]" in capsys.readouterr().out
