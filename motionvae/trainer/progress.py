"""Console output of a training run: a progress bar, or lines where stderr is not a terminal."""

from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

from motionvae.trainer.logs import COUNTER_COLUMNS, LogRow

DISPLAYED_METRIC_COUNT = 3  # beside the bar
EPOCHS_PER_LINE = 5  # where stderr is a file, which gets lines in place of the bar


def print_notice(text: str, quiet: bool) -> None:
    """Print `text` to stderr, unless `quiet`."""
    Console(stderr=True, quiet=quiet).out(text, highlight=False)


class ProgressBar:
    """A context manager that displays the completed steps and the last epoch's metrics."""

    def __init__(self, title: str, completed_steps: int, total_steps: int, quiet: bool) -> None:
        self._title = title
        self._total_steps = total_steps
        self._console = Console(stderr=True, quiet=quiet)
        self._progress = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TextColumn("{task.percentage:3.0f}%"),
            TimeRemainingColumn(elapsed_when_finished=True),
            TextColumn("{task.fields[metrics]}", markup=False),
            console=self._console,
            refresh_per_second=2,
            disable=quiet,
        )
        self._task_id = self._progress.add_task(
            title, total=total_steps, completed=completed_steps, metrics=""
        )

    def __enter__(self) -> Self:
        self._progress.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._progress.__exit__(None, None, None)

    def advance_step(self) -> None:
        """Count one completed step."""
        self._progress.advance(self._task_id)

    def show_epoch(self, row: LogRow) -> None:
        """Display the first metrics of a completed epoch's log `row`."""
        names = [name for name in row if name not in COUNTER_COLUMNS][:DISPLAYED_METRIC_COUNT]
        metrics = "  ".join(f"{name} {row[name]:.3g}" for name in names)
        self._progress.update(self._task_id, metrics=metrics)
        if not self._console.is_terminal and row["epoch"] % EPOCHS_PER_LINE == 0:
            fraction = row["step"] / self._total_steps
            remaining_seconds = row["seconds"] * (self._total_steps / row["step"] - 1)
            self._console.out(
                f"{self._title} {fraction:4.0%}  {remaining_seconds:.0f} s left  {metrics}"
            )
