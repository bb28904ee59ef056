"""`build` with its defaults on five data sets, and the metrics of each one's report."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from benchmarks.common import MOCAP_DIRECTORY, print_table
from envs.evaluation.evaluate import Results
from envs.evaluation.labels import iterate_metric_rows
from envs.evaluation.quality_summary import TARGETS
from scripts.commands import build

ACCAD_LOCOMOTION_PATTERN = re.compile(r"_(A0?[1-4]_|[BC]\d)(?!.*(Hop|Leap|Box|Crouch|Skip|Jump))")


def list_data_sets() -> dict[str, list[Path]]:
    """Return the sources of each data set, by its name."""
    return {
        "accad": [MOCAP_DIRECTORY / "accad"],
        "male2": _list_accad_locomotion("male2"),
        "female1": _list_accad_locomotion("female1"),
        "cmu": [MOCAP_DIRECTORY / "cmu"],
        "angry": [
            MOCAP_DIRECTORY / "100style_more" / "Angry",
            MOCAP_DIRECTORY / "100style" / "angry_reference.bvh",
        ],
    }


def _list_accad_locomotion(actor: str) -> list[Path]:
    paths = (MOCAP_DIRECTORY / "accad_more" / actor).iterdir()
    return sorted(path for path in paths if ACCAD_LOCOMOTION_PATTERN.search(path.name))


def build_character(sources: Sequence[Path], directory: Path) -> Results:
    """Run `motionvae build` with its defaults, and return the metrics of its report."""
    build.main([*map(str, sources), "-o", str(directory), "--quiet"])
    return json.loads((directory / "report.json").read_text())


def print_comparison(results_by_name: dict[str, Results]) -> None:
    """Print each metric that has a target, with the mocap's value in brackets."""
    cells_by_title: dict[str, dict[str, str]] = {}
    for name, results in results_by_name.items():
        metrics = {target.key: results["joystick"].get(target.key) for target in TARGETS}
        for row in iterate_metric_rows(results | {"joystick": metrics}, "joystick"):
            title = f"{row.label}, {row.unit}" if row.unit else row.label
            cell = f"{row.generated} ({row.reference})" if row.reference else row.generated
            cells_by_title.setdefault(title, {})[name] = cell
    rows = [[title, *map(cells.get, results_by_name)] for title, cells in cells_by_title.items()]
    print_table(["", *results_by_name], rows)


def main(scratch_directory: Path) -> None:
    """Build a character from each data set, and print them side by side."""
    print_comparison(
        {
            name: build_character(sources, scratch_directory / name)
            for name, sources in list_data_sets().items()
        }
    )
