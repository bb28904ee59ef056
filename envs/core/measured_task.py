"""The base class of tasks that report their own metrics, and the labels of those metrics."""

from typing import ClassVar, NamedTuple

from mocap.analysis.motion_metrics import Metrics
from mocap.motion import FPS

from ..task import Task
from .rollouts import Evaluator


class Label(NamedTuple):
    """How a metric is presented in tables and reports."""

    text: str
    unit: str = ""
    meaning: str = ""  # a description for the report, where `text` is not enough
    reference_key: str = ""  # key of the mocap metric to show beside it, if that has another key


Labels = dict[str, Label]  # by metric key

FOOT_LABELS = {
    "planted_foot_speed": Label(
        "Planted-foot speed", "cm/s", "How fast a foot that bears it slides"
    ),
    "foot_skate": Label("Foot skate", "cm/frame", "Travel of toes within 3 cm of the floor"),
    "off_floor": Label("Off floor", "%", "Walking frames with no foot on the floor"),
    "hip_shake": Label("Hip shake", "m/s^2", "Mean acceleration of the hips at a walk"),
    "knee_pop": Label("Knee pop", "deg/frame^2", "The sharpest jolts of a knee at a walk"),
}


def derive_labels(labels: Labels, prefix: str, condition: str) -> Labels:
    """Return labels for the same metrics measured under `condition`, keyed with `prefix`."""
    return {
        f"{prefix}_{key}": Label(f"{label.text}, {condition}", label.unit, reference_key=key)
        for key, label in labels.items()
    }


class MeasuredTask(Task):
    """A task that defines what `evaluate` reports on it. Every built-in task is one."""

    figure_labels: ClassVar[Labels] = {}  # of the metrics other than the feet's and the return

    @classmethod
    def measure(cls, evaluator: Evaluator) -> Metrics:
        """Run the task with `evaluator`, and return its metrics."""
        return compute_default_metrics(cls, evaluator)


def compute_default_metrics(task_class: type[Task], evaluator: Evaluator) -> Metrics:
    """Return the mean return and the foot metrics of `task_class` with its default keywords."""
    task = task_class(evaluator.character)
    rollout = evaluator.collect_rollout(task, evaluator.episode_count, round(task.seconds * FPS))
    return {"mean_return": evaluator.compute_mean_return(task)} | rollout.compute_foot_metrics()
