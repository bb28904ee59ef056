"""The `evaluate` command, and the printing of its results."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro
from rich.console import Console
from rich.markup import escape
from rich.table import Table

from mocap.io.files import check_output

from ..common import CharacterPath, parse_command, print_line

MIN_TABLE_WIDTH = 72  # columns


@dataclass(frozen=True)
class Evaluate:
    """Measure a character, in every task that it has a controller for, beside its mocap.

    Example:
      motionvae evaluate hero --report hero.html
    """

    character: CharacterPath = None
    """Default: the bundled character."""
    data: Path | None = None
    """Its data set, for the metrics that need the clips."""
    json: bool = False
    """Print JSON rather than tables."""
    report: Path | None = None
    """Also write this one-file HTML report."""
    tasks: Annotated[tuple[str, ...], tyro.conf.arg(aliases=["--task"])] = ()
    """Measure these too. Name one of your own as module:Class."""
    planner: tuple[str, ...] = ()
    """Measure the sampling planner in these tasks."""
    thorough: bool = False
    """1,000 ten-minute random walks, and more episodes of each task."""
    seed: int = 0
    """Seeds the commands, targets, paths and mazes."""
    overwrite: bool = False
    """Replace the report if it exists."""


def main(arguments: list[str]) -> None:
    """Run `motionvae evaluate`."""
    command = parse_command(Evaluate, "evaluate", arguments)
    if command.report:
        check_output(command.report, command.overwrite)

    from envs.evaluation.evaluate import evaluate

    results = evaluate(
        command.character,
        command.data,
        seed=command.seed,
        thorough=command.thorough,
        tasks=command.tasks,
        policies=dict.fromkeys(command.planner, "planner"),
        report=command.report,
        overwrite=command.overwrite,
    )
    if command.json:
        print(json.dumps(results, indent=1))
    else:
        print_results(command.character, results)
        if command.report:
            print_line(f"Wrote {command.report}")


def print_results(
    character_directory: Path | None, results: dict[str, dict[str, float | None]]
) -> None:
    """Print a table for each section, and the summary last, where it stays on the screen."""
    from envs.evaluation.labels import get_column_titles, iterate_metric_rows
    from envs.evaluation.quality_summary import summarize_quality
    from motionvae.character.character import Character

    for section in results:
        if section == "mocap":
            continue
        is_skill = "/" in section
        title = escape(section if is_skill else section.title())
        table = Table(title, *get_column_titles(section), box=None, min_width=MIN_TABLE_WIDTH)
        for row in iterate_metric_rows(results, section):
            cells = (row.label, row.generated, row.reference, row.target, row.unit)
            table.add_row(*map(escape, cells))
        Console().print(table, "")
    headline, *notes = summarize_quality(Character.load(character_directory), results)
    print_line(headline)
    for note in notes:
        print_line(f"- {note}")
