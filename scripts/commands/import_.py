"""The `import` command, and the summary of an import that other commands print too."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from rich.console import Console
from rich.progress import track
from tyro.conf import Positional

from mocap.dataset import Dataset
from mocap.describe import describe_tags
from mocap.importing import ImportOptions, import_motion
from mocap.motion import FPS
from mocap.tags import UNUSED

from ..common import OutputPath, parse_command, print_line


@dataclass(frozen=True)
class Import:
    """Clean motion files and gather them on one skeleton, as an HDF5 data set.

    Example:
      motionvae import my_mocap -o data.h5
    """

    sources: Positional[list[str]]
    """Files, directories, zip archives, or the data sets `accad` and `pybullet`."""
    output: OutputPath
    """The data set to write."""
    import_options: ImportOptions = field(default_factory=ImportOptions)
    overwrite: bool = False
    """Replace the output if it exists."""


def main(arguments: list[str]) -> None:
    """Run `motionvae import`."""
    command = parse_command(Import, "import", arguments)
    dataset = import_motion(
        command.sources,
        command.output,
        command.import_options,
        overwrite=command.overwrite,
        track=track_files,
    )
    print_import_summary(dataset)
    print_line(f"Wrote {command.output}; `motionvae inspect` lists its clips and each change.")


def track_files(files: list[Any]) -> Iterable[Any]:
    """Iterate over `files`, with a progress bar if the output is a terminal."""
    console = Console(stderr=True)
    return track(files, "import", console=console, transient=True, disable=not console.is_terminal)


def print_import_summary(dataset: Dataset) -> None:
    """Print the size of `dataset`, the inferred rig as flags, the cleaning counts and the tags."""
    rig_summary = dataset.rig.summarize()
    provenance = dataset.provenance
    print_line(
        f"{len(dataset.names)} clips, {dataset.frame_count / FPS / 60:.1f} min, "
        f"{len(rig_summary['joints'])} joints. Decided:"
    )
    print_line(f"  {_format_rig_flags(rig_summary)}")
    mirrored_joints = [name for pair in rig_summary["mirror_pairs"] for name in pair]
    print_line(f"  --mirror-pairs {shlex.join(mirrored_joints)}")
    if len(provenance["skeletons"]) > 1:
        print_line(f"The takes are on {len(provenance['skeletons'])} skeletons:")
        for example, skeleton in sorted(provenance["skeletons"].items()):
            print_line(f"  {skeleton['takes']} like {example}: {_format_rig_flags(skeleton)}")
    change_counts = sorted(provenance["change_counts"].items())
    print_line("Takes " + ", ".join(f"{change}: {count}" for change, count in change_counts))
    print_tag_summary(dataset)
    for tag, spans in dataset.get_tagged_spans().items():
        if spans == dataset.get_plain_spans():
            print_line(f"There are no plain clips, so {tag} is the plain style too.")


def print_tag_summary(dataset: Dataset) -> None:
    """Print the takes and times of each style and action, and the files that were skipped."""
    for tag, takes in describe_tags(dataset.segments).items():
        if tag != UNUSED.kind:
            print_line(f"{tag}:")
            for take, times in takes.items():
                print_line(f"  {take}: {', '.join(times)}")
    for reason in dataset.provenance["skipped"]:
        print_line(f"left out {reason}", error=True)


def _format_rig_flags(rig_summary: dict[str, Any]) -> str:
    """Return the import flags that would set what was inferred."""
    joint_flags = shlex.join(["--hips", rig_summary["hips"], "--toes", *rig_summary["toes"]])
    unit_flag = f"--metres-per-unit {rig_summary['metres_per_unit']:.6g}"
    return f"--up {rig_summary['up_axis']} {unit_flag} {joint_flags}"
