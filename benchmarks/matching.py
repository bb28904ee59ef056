"""A character and motion matching, on the same ACCAD clips and under the same commands.

Both are measured on the written BVH, with their foot locks on and the same toe clearance. Motion
matching is given the frames that the character trained on, so the same segments are held out.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from matplotlib.figure import Figure

from benchmarks import motion_matching
from benchmarks.common import MOCAP_DIRECTORY, Row, measure_median_time, print_table
from benchmarks.gaits import build_character
from envs.core.rollouts import POSED_CHARACTER_COUNT, round_trip_bvh
from envs.evaluation.evaluate import create_evaluator
from envs.evaluation.reference_metrics import QUERY_STRIDE, ReferenceMocap
from envs.tasks.joystick import Joystick
from mocap.analysis import motion_metrics
from mocap.analysis.motion_metrics import COMMAND_HOLD_FRAMES, POP_PERCENTILE, Metrics, Trajectory
from mocap.geometry.rotations import Array
from mocap.importing import import_motion
from mocap.motion import FPS, Motion
from mocap.rigging.rig import Rig
from motionvae import Character, Driver
from motionvae.draws import Draws

CHARACTER_HALF_LIVES = (0, 0.1, 0.15, 0.2, 0.3, 0.45)  # s
MOTION_MATCHING_HALF_LIVES = (0.05, 0.1, 0.2, 0.27, 0.4, 0.55, 0.7)  # s
COMMAND_COUNT = 12  # for each of POSED_CHARACTER_COUNT characters
COMMAND_SEED = 13
LARGE_DATABASE_COPIES = 10  # of the clips, to measure the cost at 40 minutes
METRIC_TITLES = {
    "settle_time": "Settle time, s",
    "turn_time": "Turn time, s",
    "foot_slide": "Foot slide, cm/s",
    "pops": "Pops, m/s²",
    "window_distance": "Window distance, cm",
}
PLOTTED_METRIC_KEYS = ("foot_slide", "pops", "window_distance")  # each against the settle time
PLOT_PATH = Path("docs/images/matching.png")


class SweepPoint(NamedTuple):
    """The metrics of one method at one half-life."""

    method: str
    half_life: float
    metrics: Metrics


def compute_smoothness_metrics(rig: Rig, motions: Sequence[Motion]) -> Metrics:
    """Return the planted-foot speed, and the POP_PERCENTILE of the joints' acceleration."""
    trajectories = [Trajectory.from_motion(rig, motion) for motion in motions]
    differences = [np.diff(motion.positions[:, rig.body], 2, axis=0) for motion in motions]
    accelerations = np.linalg.norm(np.concatenate(differences), axis=-1) * FPS**2
    return {
        "foot_slide": motion_metrics.compute_foot_metrics(trajectories)["planted_foot_speed"],
        "pops": float(np.percentile(accelerations, POP_PERCENTILE)),
    }


def compute_metrics(reference: ReferenceMocap, motions: list[Motion], commands: Array) -> Metrics:
    """Return the metrics of `motions`, which followed (characters, COMMAND_COUNT, 3) `commands`."""
    trajectories = [Trajectory.from_motion(reference.rig, motion) for motion in motions]
    return {
        **motion_metrics.compute_steering_metrics(trajectories, commands),
        **compute_smoothness_metrics(reference.rig, motions),
        "window_distance": reference.compute_window_distance(motions, QUERY_STRIDE),
    }


def compute_mocap_metrics(reference: ReferenceMocap) -> Metrics:
    """Return the metrics that the mocap has too. The window distance is of its held-out clips."""
    held_out = [motion for motion, _ in reference.dataset.read_spans(reference.held_out_spans)]
    return {
        **compute_smoothness_metrics(reference.rig, reference.motions),
        "window_distance": reference.compute_window_distance(held_out),
    }


def sweep_half_lives(reference: ReferenceMocap, commands: Array) -> Iterator[SweepPoint]:
    """Yield the character's metrics at each of its half-lives, and then motion matching's."""
    character = reference.character
    frame_commands = commands.repeat(COMMAND_HOLD_FRAMES, 1)
    for half_life in CHARACTER_HALF_LIVES:
        task = Joystick(character, frame_commands.swapaxes(0, 1), half_life=half_life)
        rollout = create_evaluator(character).collect_rollout(
            task, POSED_CHARACTER_COUNT, COMMAND_COUNT * COMMAND_HOLD_FRAMES, standing=True
        )
        metrics = compute_metrics(reference, rollout.motions, commands)
        yield SweepPoint("motionvae", half_life, metrics)
    database = motion_matching.Database(reference.dataset, reference.spans)
    for half_life in MOTION_MATCHING_HALF_LIVES:
        motions = [
            round_trip_bvh(character.rig, motion_matching.generate_motion(database, row, half_life))
            for row in frame_commands
        ]
        metrics = compute_metrics(reference, motions, commands)
        yield SweepPoint("Motion matching", half_life, metrics)


def measure_costs(directory: Path, reference: ReferenceMocap, commands: Array) -> Iterator[Row]:
    """Yield each method's time for a frame of the (T, 3) `commands`, and its size.

    The character in `directory` has one row, since its networks do not grow with the data.
    """
    driver = Driver(reference.character)
    seconds = measure_median_time(lambda: [driver.step(*command) for command in commands])
    paths = [*directory.glob("weights-*"), directory / "controllers" / "joystick.safetensors"]
    megabytes = sum(path.stat().st_size for path in paths) / 1e6
    yield "motionvae", "any", seconds / len(commands) * 1e6, None, megabytes
    for copy_count in (1, LARGE_DATABASE_COPIES):
        database = motion_matching.Database(reference.dataset, reference.spans * copy_count)
        cost = motion_matching.measure_frame_cost(database, commands)
        yield (
            "Motion matching",
            copy_count * len(reference.poses) / FPS / 60,
            (cost.search_seconds + cost.other_seconds) * 1e6,
            cost.search_seconds * 1e6,
            database.nbytes / 1e6,
        )


def plot_sweep(points: list[SweepPoint], mocap_metrics: Metrics) -> None:
    """Plot each of PLOTTED_METRIC_KEYS against the settle time, into PLOT_PATH."""
    figure = Figure((11, 3.2), layout="constrained")
    for key, axes in zip(PLOTTED_METRIC_KEYS, figure.subplots(1, 3), strict=True):
        for method in dict.fromkeys(point.method for point in points):
            curve = [point.metrics for point in points if point.method == method]
            values = np.array([[metrics["settle_time"], metrics[key]] for metrics in curve], float)
            axes.plot(values[:, 0], values[:, 1], "o-", label=method)
        axes.axhline(mocap_metrics[key], color="0.5", linestyle="--", label="Mocap")
        axes.set(xlabel=METRIC_TITLES["settle_time"], ylabel=METRIC_TITLES[key])
        axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
    figure.axes[-1].legend(loc="lower right")
    figure.savefig(PLOT_PATH, dpi=90)


@torch.no_grad()
def main(scratch_directory: Path) -> None:
    """Build a character from ACCAD, and print both methods' quality and cost."""
    torch.set_num_threads(1)
    sources = [MOCAP_DIRECTORY / "accad"]
    directory = scratch_directory / "character"
    with torch.enable_grad():
        build_character(sources, directory)
    character = Character.load(directory)
    reference = ReferenceMocap(character, import_motion(sources, scratch_directory / "accad.h5"))
    commands = (
        Joystick(character)
        .sample_commands(POSED_CHARACTER_COUNT * COMMAND_COUNT, Draws(COMMAND_SEED))
        .view(POSED_CHARACTER_COUNT, COMMAND_COUNT, 3)
        .numpy()
    )

    mocap_metrics = compute_mocap_metrics(reference)
    points = list(sweep_half_lives(reference, commands))
    rows: list[Row] = [
        [point.method, point.half_life, *map(point.metrics.get, METRIC_TITLES)] for point in points
    ]
    rows.append(["Mocap", None, *map(mocap_metrics.get, METRIC_TITLES)])
    print_table(["", "Half-life, s", *METRIC_TITLES.values()], rows)
    plot_sweep(points, mocap_metrics)

    header = ["", "Minutes of mocap", "µs a frame", "Of that, search", "MB"]
    frame_commands = commands[0].repeat(COMMAND_HOLD_FRAMES, 0)
    print_table(header, measure_costs(directory, reference, frame_commands))
