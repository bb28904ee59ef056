"""The metadata of a motion file or a data set that `inspect` prints."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from mocap.errors import InputError, require
from mocap.formats import read_takes
from mocap.geometry.rotations import Array
from mocap.io.files import write_buffered
from mocap.motion import FPS
from mocap.rig_inference.inference import infer_rig
from mocap.rig_inference.landmarks import find_skinned_joints
from mocap.rigging.bone_map import check_bone_maps, format_bone_map
from mocap.rigging.bone_names import map_by_names
from mocap.rigging.hints import RigHints
from mocap.tags import TaggedSegment

MAX_SURVEYED_FRAMES = 200_000  # a larger data set is subsampled to measure its coverage

PLOT_SUFFIXES = (".png", ".jpg", ".svg", ".pdf")


def describe_motion(path: Path, hints: RigHints | None = None) -> dict[str, Any]:
    """Describe the first take of a motion file, and the rig that is inferred from it.

    If inference fails, "problem" holds the error and "bone_map" what the joint names imply.
    """
    hints = hints or RigHints()
    takes = read_takes(path)
    motion = next(iter(takes.values()))
    metadata = {
        "kind": "motion",
        "frames": len(motion),
        "fps": motion.fps,
        "seconds": len(motion) / motion.fps,
    }
    if len(takes) > 1:
        metadata["takes"] = {name: len(take) for name, take in takes.items()}
    names = motion.skeleton.names
    check_bone_maps(hints.bone_map, [names])
    try:
        matching_takes = [take for take in takes.values() if take.skeleton.names == names]
        return metadata | infer_rig(matching_takes, hints).summarize()
    except InputError as error:
        partial_bone_map = map_by_names(names, find_skinned_joints(motion))
        return metadata | {
            "joints": list(names),
            "up_axis": None,
            "metres_per_unit": None,
            "toes": None,
            "bone_map": format_bone_map(partial_bone_map, names),
            "problem": str(error),
        }


def _read_velocity_table(path: Path) -> Array:
    """Compute the velocity table of a data set's plain style, or else of all its frames."""
    from mocap.analysis.coverage import compute_velocity_table
    from mocap.dataset import Dataset, split_spans

    dataset = Dataset(path)
    spans = dataset.get_plain_spans() or dataset.spans
    chunks = dataset.read_spans(split_spans(spans, MAX_SURVEYED_FRAMES))
    return compute_velocity_table(dataset.rig, (motion for motion, _ in chunks))


def describe_dataset(path: Path) -> dict[str, Any]:
    """Describe a data set's rig, clips, provenance, tags and velocity coverage."""
    from mocap.analysis.coverage import Coverage
    from mocap.dataset import Dataset

    dataset = Dataset(path)
    coverage = Coverage.from_velocity_table(_read_velocity_table(path))
    clips = zip(dataset.names, dataset.spans, strict=True)
    return {
        "kind": "data set",
        "frames": dataset.frame_count,
        "fps": FPS,
        "seconds": dataset.frame_count / FPS,
        **dataset.rig.summarize(),
        "clips": {name: stop - start for name, (start, stop) in clips},
        **dataset.provenance,
        "tags": describe_tags(dataset.segments),
        "coverage": asdict(coverage),
        "gaps": coverage.describe_gaps(),
    }


def describe_tags(segments: list[TaggedSegment]) -> dict[str, dict[str, list[str]]]:
    """List the time range of each segment by tag and take, marking those that the user gave."""
    tags: dict[str, dict[str, list[str]]] = {}
    for segment in sorted(segments, key=lambda item: (not item.name, str(item.tag).casefold())):
        start, end = segment.seconds
        origin = "" if segment.found else " (given)"
        ranges_by_take = tags.setdefault(str(segment.tag), {})
        ranges_by_take.setdefault(segment.take, []).append(f"{start:.2f} to {end:.2f} s{origin}")
    return tags


def plot_coverage(dataset_path: Path, image_path: Path, overwrite: bool = False) -> None:
    """Plot the distributions of speed, local velocity and turn rate in a data set."""
    from matplotlib.figure import Figure

    require(
        image_path.suffix.lower() in PLOT_SUFFIXES, f"{image_path}: name a .png, .jpg, .svg or .pdf"
    )
    speed, direction, turn_rate = _read_velocity_table(dataset_path).T[:3]
    figure = Figure((11, 3.4), layout="constrained")
    speed_axes, velocity_axes, turn_axes = figure.subplots(1, 3)
    speed_axes.hist(speed, bins=40, weights=np.full(len(speed), 1 / FPS))
    speed_axes.set(xlabel="speed, m/s", ylabel="seconds")
    velocity_axes.hexbin(
        speed * np.sin(direction), speed * np.cos(direction), gridsize=30, bins="log"
    )
    velocity_axes.set(xlabel="leftward, m/s", ylabel="forward, m/s")
    turn_axes.hexbin(np.degrees(turn_rate), speed, gridsize=30, bins="log")
    turn_axes.set(xlabel="turn to the left, degrees/s", ylabel="speed, m/s")
    with write_buffered(image_path, overwrite) as file:
        figure.savefig(file, format=image_path.suffix[1:])
