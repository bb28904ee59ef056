"""The training log, as a CSV file, a plot and TensorBoard events."""

import csv
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image

from mocap.io.files import write_atomically
from motionvae.storage.ownership import matches_prefix

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type LogRow = dict[str, float]  # one epoch's counters and metrics

COUNTER_COLUMNS = ("epoch", "step", "seconds", "learning_rate")  # every other column is a metric
VALIDATION_PREFIX = "validation_"
LOG_FILE = "log.csv"
PLOT_FILE = "loss.png"
PANEL_WIDTH = 3.2  # inches for each metric
PANEL_HEIGHT = 2.6  # inches

is_log = matches_prefix(b"epoch,step,seconds,")


def is_plot(path: Path) -> bool:
    """Return whether `path` is a Matplotlib image with the aspect ratio of a row of panels."""
    try:
        with Image.open(path) as image:
            panel_count = image.width / image.height * PANEL_HEIGHT / PANEL_WIDTH
            is_matplotlib = str(image.info.get("Software")).startswith("Matplotlib")
    except OSError:
        return False
    return is_matplotlib and math.isclose(panel_count, round(panel_count), rel_tol=0.01)


@contextmanager
def skip_if_locked(path: Path) -> Iterator[None]:
    """Warn and continue if `path` cannot be changed, as on Windows while a program has it open.

    The checkpoint holds the log too, so nothing is lost.
    """
    try:
        yield
    except PermissionError:
        warnings.warn(f"{path}: is open in another program, and was not updated", stacklevel=1)


def write_log(path: Path, log: list[LogRow]) -> None:
    """Write `log` to `path` as CSV, with one row for each epoch."""
    with (
        skip_if_locked(path),
        write_atomically(path) as temporary_path,
        temporary_path.open("w", newline="") as file,
    ):
        writer = csv.DictWriter(file, _list_columns(log))
        writer.writeheader()
        writer.writerows({name: f"{value:.7g}" for name, value in row.items()} for row in log)


def write_tensorboard_events(directory: Path, row: LogRow) -> None:
    """Write one epoch's `row`, and purge an earlier run's events from that step on."""
    from torch.utils.tensorboard import SummaryWriter

    step = int(row["step"])
    with SummaryWriter(directory, purge_step=step) as writer:
        for name in row.keys() - {"epoch", "step"}:
            writer.add_scalar(name, row[name], step)


def create_log_figure(log: list[LogRow]) -> Figure:
    """Plot each metric against the step, with its training and validation values in one panel."""
    from matplotlib.figure import Figure

    columns = [name for name in _list_columns(log) if name not in COUNTER_COLUMNS]
    metrics = list(dict.fromkeys(name.removeprefix(VALIDATION_PREFIX) for name in columns))
    figure = Figure((PANEL_WIDTH * len(metrics), PANEL_HEIGHT), layout="constrained")
    panels = figure.subplots(1, len(metrics), squeeze=False)[0]
    for axes, metric in zip(panels, metrics, strict=True):
        for column, label in ((metric, "training"), (VALIDATION_PREFIX + metric, "validation")):
            if rows := [row for row in log if column in row]:
                axes.plot([row["step"] for row in rows], [row[column] for row in rows], label=label)
        axes.set(title=metric.replace("_", " "), xlabel="step")
        if len(axes.lines) > 1:
            axes.legend()
    return figure


def plot_log(path: Path, log: list[LogRow]) -> None:
    """Write the plot of `log` to `path`."""
    with skip_if_locked(path), write_atomically(path) as temporary_path:
        figure = create_log_figure(log)
        # An explicit bounding box overrides the user's rcParams; `is_plot` relies on the shape.
        figure.savefig(temporary_path, bbox_inches=figure.bbox_inches)


def _list_columns(log: list[LogRow]) -> list[str]:
    """List the keys of all rows: a run begun by an earlier release may have other ones at first."""
    return list(dict.fromkeys(name for row in log for name in row))
