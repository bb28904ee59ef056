"""The CPU time to read BVH into arrays, and to compute world positions, against other libraries."""

import warnings
from collections.abc import Callable
from pathlib import Path
from time import process_time

import bvhio
import pybvh
from pymotion.io.bvh import BVH
from pymotion.ops.skeleton import fk

from benchmarks.common import MOCAP_DIRECTORY, Row, measure_median_time, print_table, time_call
from mocap.formats import read_motion

FILES = (
    "accad/Male1_B3_Walk.bvh",
    "formats/rokoko_jesse_dance.bvh",
    "100style/angry_reference.bvh",
)
BUDGET_SECONDS = 0.5  # of CPU time for each measurement


def read_positions_with_pymotion(path: Path) -> object:
    """Parse `path` and run forward kinematics with upc-pymotion."""
    file = BVH()
    file.load(str(path))
    rotations, positions, parents, offsets, *_ = file.get_data()
    return fk(rotations, positions[:, 0], offsets, parents)


def read_positions_with_bvhio(path: Path) -> object:
    """Parse `path` and run forward kinematics with bvhio."""
    root = bvhio.readAsHierarchy(str(path))
    joints = [joint for joint, _, _ in root.layout()]
    frames = range(root.getKeyframeRange()[1] + 1)
    return [[joint.PositionWorld for joint in joints] for frame in frames if root.loadPose(frame)]


def _measure_milliseconds(function: Callable[[], object]) -> float:
    return measure_median_time(function, BUDGET_SECONDS, process_time) * 1e3


def measure_file(path: Path) -> Row:
    """Return the row of one file. bvhio is slow, so it is timed once."""
    parse_ms = _measure_milliseconds(lambda: read_motion(path))
    pybvh_parse_ms = _measure_milliseconds(lambda: pybvh.read_bvh_file(path))
    total_ms = _measure_milliseconds(lambda: read_motion(path).positions)
    peer_totals_ms = [
        _measure_milliseconds(lambda: pybvh.read_bvh_file(path).joint_positions()),
        _measure_milliseconds(lambda: read_positions_with_pymotion(path)),
        time_call(read_positions_with_bvhio, path, clock=process_time)[0] * 1e3,
    ]
    parse_speedup = pybvh_parse_ms / parse_ms
    total_speedup = min(peer_totals_ms) / total_ms
    return path.name, parse_ms, parse_speedup, total_ms, *peer_totals_ms, total_speedup


def main(scratch_directory: Path) -> None:
    """Print the table of files."""
    warnings.filterwarnings("ignore", module="pybvh")
    header = ["File", "Parse, ms", "Times pybvh's speed", "With kinematics, ms"]
    header += ["pybvh", "upc-pymotion", "bvhio", "Times the fastest's speed"]
    print_table(header, (measure_file(MOCAP_DIRECTORY / name) for name in FILES))
