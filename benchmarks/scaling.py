"""Whole commands at a usual size and at ten times that, each in its own process, with start-up."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path

import h5py
import numpy as np
import trimesh
from scipy.spatial import Delaunay

from benchmarks.common import AVATAR_PATH, MOCAP_DIRECTORY, Row, measure_median_time, print_table
from motionvae.character.io.manifest import BUNDLED_DIRECTORY

Arguments = Sequence[object]  # of one command; each is converted by `str`

ACCAD_COPIES_PER_HOUR = 15  # ACCAD lasts 4.1 minutes
HILL_GRID_SIZES = (224, 707)  # vertices along a side, for 0.1 and 1 million triangles


def run_command(arguments: Arguments) -> tuple[float, float]:
    """Run a command in a new process, and return its seconds and its peak memory in MB."""
    start_time = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "scripts", *map(str, arguments)], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return time.perf_counter() - start_time, usage.ru_maxrss / 1024


def compare_sizes(name: str, sizes: str, commands: Sequence[Arguments]) -> Row:
    """Run the small and then the large one of the two `commands`, and return their row."""
    small_command, large_command = commands
    small_seconds, _ = run_command(small_command)
    large_seconds, large_megabytes = run_command(large_command)
    return name, sizes, small_seconds, large_seconds, large_seconds / small_seconds, large_megabytes


def copy_mocap(directory: Path, hours: int) -> Path:
    """Fill `directory` with enough copies of ACCAD to last `hours`, and return it."""
    for index in range(hours * ACCAD_COPIES_PER_HOUR):
        destination = directory / str(index)
        shutil.copytree(MOCAP_DIRECTORY / "accad", destination, copy_function=shutil.copyfile)
        destination.chmod(0o755)
    return directory


def repeat_dataset(source: Path, output: Path, copy_count: int) -> Path:
    """Write a data set that holds `copy_count` copies of the one at `source`, and return it."""
    with h5py.File(shutil.copy(source, output), "r+") as file:
        frame_count = len(file["root"])
        for name in ("rotations", "root", "contacts"):
            rows = file[name][()]
            file[name].resize(frame_count * copy_count, axis=0)
            for start in range(frame_count, frame_count * copy_count, frame_count):
                file[name][start : start + frame_count] = rows
        clip_names = file.pop("clip_names")[()]
        clip_ranges = file.pop("clip_ranges")[()]
        file["clip_names"] = np.tile(clip_names, copy_count).astype(h5py.string_dtype())
        file["clip_ranges"] = np.concatenate(
            [clip_ranges + frame_count * index for index in range(copy_count)]
        )
    return output


def write_hills(path: Path, grid_size: int) -> Path:
    """Write an OBJ, 200 m across, of about 2 * grid_size**2 triangles, and return `path`."""
    coordinates = np.linspace(-100, 100, grid_size)
    x, z = np.meshgrid(coordinates, coordinates)
    points = np.stack([x, 0.5 * np.sin(x / 3) * np.sin(z / 3), z], -1).reshape(-1, 3)
    trimesh.Trimesh(points, Delaunay(points[:, ::2]).simplices).export(path)
    return path


def measure_data_commands(directory: Path) -> Iterator[Row]:
    """Yield the rows of `import` and `train`."""
    imports = [
        ["import", copy_mocap(directory / f"mocap{hours}", hours), "-o", directory / f"{hours}.h5"]
        for hours in (1, 10)
    ]
    yield compare_sizes("`import`", "1 and 10 hours", imports)

    datasets = [
        repeat_dataset(directory / "1.h5", directory / f"{hours}.h5", hours) for hours in (5, 50)
    ]
    flags = ["--steps", 20, "--epochs", 2, "--quiet"]
    trainings = [["train", path, "-o", path.with_suffix(".out"), *flags] for path in datasets]
    yield compare_sizes("`train`, 20 steps", "5 and 50 hours", trainings)


def measure_character_commands(directory: Path) -> Iterator[Row]:
    """Yield the rows of `generate`, the planner, `play --record` and `evaluate`."""
    generate = ["generate", "-o", directory / "out.bvh", "--overwrite"]
    yield compare_sizes(
        "`generate`",
        "6 and 60 minutes",
        [[*generate, "--task", "joystick", "--seconds", seconds] for seconds in (360, 3600)],
    )
    yield compare_sizes(
        "The planner",
        "5 and 50 s",
        [[*generate, "--task", "target", "--planner", "--seconds", seconds] for seconds in (5, 50)],
    )
    record = ["play", "--record", directory / "out.mp4", "--overwrite"]
    yield compare_sizes(
        "Recording", "3 and 30 s", [[*record, "--seconds", seconds] for seconds in (3, 30)]
    )
    yield compare_sizes(
        "`evaluate`", "default and `--thorough`", [["evaluate"], ["evaluate", "--thorough"]]
    )


def measure_feature_commands(directory: Path) -> Iterator[Row]:
    """Yield the rows of avatars, `learn`, `bake` and scenes."""
    output_flags = ["-o", directory / "out.glb", "--overwrite"]
    generate = ["generate", "--task", "joystick", *output_flags]
    yield compare_sizes(
        "`generate --rig`",
        "30 and 300 s",
        [[*generate, "--seconds", seconds, "--rig", AVATAR_PATH] for seconds in (30, 300)],
    )

    learn_commands = []
    for seconds in (15, 150):
        clip = directory / f"{seconds}.bvh"
        run_command(["generate", "--style", "sneak", "--seconds", seconds, "-o", clip])
        output = directory / f"learnt{seconds}"
        learn_commands.append(["learn", clip, "--style", "new", "-o", output, "--quiet"])
    yield compare_sizes("`learn`", "15 and 150 s of mocap", learn_commands)

    plain_character = shutil.copytree(
        BUNDLED_DIRECTORY, directory / "plain", ignore=shutil.ignore_patterns("styles", "actions")
    )
    yield compare_sizes(
        "`bake`",
        "1 style, and 7 with 5 actions",
        [["bake", plain_character, *output_flags], ["bake", *output_flags]],
    )

    # These come last: they grow this process, and a child's peak memory starts from its parent's.
    scenes = [write_hills(directory / f"{size}.obj", size) for size in HILL_GRID_SIZES]
    yield compare_sizes(
        "`generate --scene`, 10 s",
        "0.1 and 1 million triangles",
        [[*generate, "--seconds", 10, "--scene", scene] for scene in scenes],
    )


def measure_adapter_step(character_count: int) -> float:
    """Return the milliseconds of one step of the SB3 adapter."""
    from envs.sb3 import MotionVecEnv

    env = MotionVecEnv("joystick", character_count)
    env.reset()
    action_shape = (character_count, env.world.task.action_size)
    return measure_median_time(lambda: env.step(np.zeros(action_shape))) * 1e3


def measure_viewer_frame(character_count: int, in_window: bool) -> float:
    """Return the milliseconds to advance and draw one frame, in a window or into an image."""
    from envs.tasks import make_task
    from envs.viewer.playback import TaskPlayback
    from envs.viewer.scene import ViewerScene

    playback = TaskPlayback(make_task("joystick"), character_count, 0, None)
    with closing(ViewerScene(playback.rig, character_count, in_window)) as scene:

        def draw_frame() -> None:
            playback.advance(None)
            playback.draw(scene)
            if not in_window:
                scene.render_image()

        return measure_median_time(draw_frame) * 1e3


def measure_steps() -> Iterator[Row]:
    """Yield the rows that run in this process.

    Their imports are deferred, so that they do not count in the commands' peak memory.
    """
    from envs.viewer.display import has_display

    yield "SB3 adapter step", "100 and 1,000", *map(measure_adapter_step, (100, 1000))
    yield "Recorded frame", "1 and 50", *(measure_viewer_frame(count, False) for count in (1, 50))
    if has_display():
        yield "Window frame", "1 and 50", *(measure_viewer_frame(count, True) for count in (1, 50))


def main(scratch_directory: Path) -> None:
    """Print the tables of commands and of steps."""
    command_rows = chain(
        measure_data_commands(scratch_directory),
        measure_character_commands(scratch_directory),
        measure_feature_commands(scratch_directory),
    )
    print_table(["Command", "Sizes", "Small, s", "Large, s", "Ratio", "Large, MB"], command_rows)
    print_table(["Work", "Characters", "Few, ms", "Many, ms"], measure_steps())
