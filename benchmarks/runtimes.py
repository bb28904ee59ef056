"""The time for one finished pose, in the exported C and in `Driver`."""

import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import torch

from benchmarks.common import AVATAR_PATH, Row, measure_median_time, print_table, time_call
from motionvae import Driver
from scripts.main import main as run_command

C_BENCHMARK_PATH = Path(__file__).with_name("step.c")
COMPILER_FLAGS = ("-O2", "-O3 -march=native")
C_WORKLOADS = ("plain", "in a style", "on uneven ground")  # in the order that step.c runs them
BATCH_SIZE = 256  # characters in the batched Driver
HEADING = 0.5  # radians
SPEED = 1.2  # m/s


def measure_c_export(directory: Path, rig_name: str, export_flags: list[str]) -> Iterator[Row]:
    """Export the bundled character into `directory`, and yield each build's µs a frame."""
    run_command(["export", "-o", str(directory / "hero.c"), "--overwrite", *export_flags])
    for flags in COMPILER_FLAGS:
        compile_command = ["cc", *flags.split(), "-I.", str(C_BENCHMARK_PATH), "hero.c", "-lm"]
        subprocess.run(compile_command, cwd=directory, check=True)
        lines = subprocess.check_output([directory / "a.out"]).split()
        for workload, microseconds in zip(C_WORKLOADS, lines, strict=True):
            yield f"C {flags}, {rig_name}, {workload}", float(microseconds)


def measure_drivers() -> Iterator[Row]:
    """Yield the µs a frame for each character, in each configuration of `Driver`."""
    drivers = {
        "plain": Driver(),
        "in a style": Driver(style="angry"),
        "on the course": Driver(scene="course"),
        "on an avatar": Driver(rig=AVATAR_PATH),
        f"each of {BATCH_SIZE}": Driver(count=BATCH_SIZE),
    }
    for name, driver in drivers.items():
        seconds = measure_median_time(partial(driver.step, HEADING, SPEED))
        yield f"Driver, {name}", seconds * 1e6 / (driver.count or 1)


def main(scratch_directory: Path) -> None:
    """Print the tables of frame times and of `Driver`'s construction times."""
    torch.set_num_threads(1)
    construction_seconds = [time_call(Driver)[0] for _ in range(2)]
    rows = [
        *measure_drivers(),
        *measure_c_export(scratch_directory, "own rig", []),
        *measure_c_export(scratch_directory, "avatar", ["--rig", str(AVATAR_PATH)]),
    ]
    print_table(["Runtime", "µs"], rows)
    print_table(["The first Driver, s", "The second"], [construction_seconds])
