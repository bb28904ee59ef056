"""Display names of the metrics, and the rows of the result tables. Each task adds its own names."""

from collections.abc import Iterator
from typing import NamedTuple

from mocap.analysis.motion_metrics import Metrics

from ..core.measured_task import FOOT_LABELS, Label
from ..tasks import KNOWN_TASKS
from .quality_summary import iterate_applicable_targets

COMMON_LABELS = FOOT_LABELS | {
    "mean_return": Label("Mean return"),
    "cadence_error": Label("Cadence error", "%", "Step rate against the actor's, at worst"),
    "running_cadence": Label(
        "Running cadence", "steps/min", "The highest; people run at about 160"
    ),
    "least_balance": Label(
        "Balance, least", "cm", "Weight ahead of the feet in a run; under 0 brakes"
    ),
    "most_balance": Label("Balance, most", "cm"),
    "acceleration": Label("Peak acceleration", "m/s^2", "Of the hips, under random commands"),
    "yaw_rate": Label("Peak turn rate", "deg/s", "Likewise"),
    "speed_error": Label("Speed error, forward", "%", "The worst, from 0.25 m/s to the top"),
    "strafe_speed_error": Label("Speed error, other ways", "%", "The worst of seven directions"),
    "start_time": Label("Start time", "s", "From standing until the hips have gone 10 cm"),
    "stop_distance": Label("Stopping distance", "m", "From the top speed"),
    "braking_steps": Label("Braking steps", "", "The fewest, from the top speed"),
    "stop_stance": Label("Stance after a stop", "cm", "From the nearest of the actor's, at worst"),
    "idle": Label("Idle movement", "cm", "How far the joints sway while it stands"),
    "t_pose": Label("Idle in a T-pose", "%"),
    "idle_foot_speed": Label("Idle toe speed", "cm/s"),
    "window_distance": Label("Window distance", "cm", "To the nearest half second of the clips"),
    "random_window_distance": Label("The same, random commands", "cm", "Gaps in the data raise it"),
    "pose_distance": Label("Pose distance", "cm", "To the nearest pose of the clips"),
    "apd": Label("APD", "cm", "How much samples of the prior differ"),
    "ade": Label("ADE", "cm", "Mean error of the sample nearest to a real clip"),
    "fde": Label("FDE", "cm", "Its last error"),
    "top_speed": Label("Top speed", "m/s"),
    "recognised": Label("Recognised", "%", "Half seconds nearest to this style's held-out mocap"),
    "recognised_with_path": Label("The same, with its path", "%", "Its travel is compared too"),
    "change_time": Label("Change of style", "s", "From the plain walk to 90% of the new posture"),
    "change_jolt": Label(
        "Jolt in a change", "x", "The sharpest, over the sharpest of either style"
    ),
    "tries": Label("Tries"),
    "at_once": Label("Begun at once", "%", "The rest first brake, or take a run-up"),
    "begins": Label("Shows within", "s", "Until a joint is 10 cm from where it would have been"),
    "longest_wait": Label("Longest wait", "s"),
    "hip_rise": Label("Hip rise", "%", "The least, as a share of the mocap's peak"),
    "toe_height": Label("Toe height", "%", "Likewise"),
    "hand_reach": Label("Hand reach", "%", "Likewise"),
    "gravity": Label("Gravity in flight", "m/s^2", "The furthest from 9.81"),
    "returned": Label("Returned to the command", "", "Tries that are back in step within 2 s"),
    "unasked": Label("Fired unasked"),
}


class MetricRow(NamedTuple):
    """The cells of one metric's table row. A cell that does not apply is empty."""

    label: str
    generated: str
    reference: str
    target: str
    unit: str
    description: str


def iterate_metric_rows(results: dict[str, Metrics], section: str) -> Iterator[MetricRow]:
    """Yield a row for each metric of `results[section]` that has a value."""
    labels = COMMON_LABELS | getattr(KNOWN_TASKS.get(section), "figure_labels", {})
    target_texts = _describe_targets(results) if section == "joystick" else {}
    is_skill = "/" in section
    for key, value in results[section].items():
        if value is None:
            continue
        label = labels.get(key, Label(key))
        reference_key = f"{section} {key}" if is_skill else label.reference_key or key
        yield MetricRow(
            label=label.text,
            generated=_format_value(value),
            reference=_format_value(results["mocap"].get(reference_key)),
            target=target_texts.get(key, ""),
            unit=label.unit,
            description=label.meaning,
        )


def get_column_titles(section: str) -> tuple[str, ...]:
    """Return the titles of the `MetricRow` columns from `generated` to `unit`."""
    return "Character", "Mocap", "Target" if section == "joystick" else "", ""


def _describe_targets(results: dict[str, Metrics]) -> dict[str, str]:
    """Return each of the joystick's targets and whether it is met, by the metric's key."""
    return {
        target.key: f"{'met' if target.is_met_by(value) else 'MISSED'}: {target}"
        for target, value in iterate_applicable_targets(results["joystick"], results["mocap"])
    }


def _format_value(value: float | None) -> str:
    """Format `value` to two digits or two decimals, and never with an exponent."""
    if value is None:
        return ""
    if abs(value) < 10:
        return f"{round(value, 2) + 0.0:.2g}"  # adding 0.0 turns -0.0 into 0.0
    return f"{value:.0f}"
