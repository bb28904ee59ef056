"""`build` on about 4, 15 and 60 minutes of real mocap. Each data set contains the one before."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.common import MOCAP_DIRECTORY, Row, print_table, time_call
from benchmarks.gaits import build_character, list_data_sets
from envs.evaluation.quality_summary import find_missed_targets
from mocap.motion import FPS
from motionvae.character.io.manifest import read_manifest


def measure_builds(scratch_directory: Path) -> Iterator[Row]:
    """Build a character from each amount of mocap, and yield its row."""
    data_sets = list_data_sets()
    extra_sources_by_minutes = {
        4: [],
        15: data_sets["male2"] + data_sets["cmu"],
        60: [MOCAP_DIRECTORY / name for name in ("cmu", "accad_more", "100style", "100style_more")],
    }
    for minutes, extra_sources in extra_sources_by_minutes.items():
        directory = scratch_directory / str(minutes)
        seconds, results = time_call(build_character, data_sets["accad"] + extra_sources, directory)
        misses, target_count = find_missed_targets(results["joystick"], results["mocap"])
        yield (
            read_manifest(directory)["about"]["frames"] / FPS / 60,
            seconds,
            results["joystick"]["window_distance"],
            results["mocap"]["window_distance"],
            results["joystick"]["random_window_distance"],
            f"{target_count - len(misses)} of {target_count}",
        )


def main(scratch_directory: Path) -> None:
    """Print the table of builds."""
    distance_titles = ["Window distance, cm", "The mocap's", "Under random commands"]
    header = ["Minutes trained on", "Build, s", *distance_titles, "Targets met"]
    print_table(header, measure_builds(scratch_directory))
