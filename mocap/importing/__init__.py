"""Import of motion files into one data set.

There are two passes over the files. The first samples each take, to infer each skeleton's rig. The
second cleans, retargets and writes the takes, one at a time on each core.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from mocap import __version__
from mocap.dataset import Clip, Dataset, write_dataset
from mocap.errors import format_parameter, require
from mocap.formats import is_dataset
from mocap.importing.conversion import ImportReport, TakeConverter
from mocap.importing.options import ImportOptions
from mocap.importing.provenance import describe_sources, strip_source_directories
from mocap.importing.skeletons import group_by_skeleton, select_dataset_rig, summarize_skeletons
from mocap.importing.sources import collect_source_files
from mocap.importing.tag_files import find_tag_files, read_annotations
from mocap.importing.tagging import Tagger
from mocap.importing.takes import Take, TakeReader, scan_takes
from mocap.io.archives import File
from mocap.io.files import check_output
from mocap.rig_file import read_rig
from mocap.rigging.bone_map import check_bone_maps
from mocap.rigging.hints import RigHints
from mocap.rigging.rig import Rig
from mocap.tags import PLAIN, Tag
from mocap.worker_pool import WorkerPool

MIN_FPS = 1  # the lowest valid `ImportOptions.fps`
MAX_FPS = 10_000  # the highest


def import_motion(
    sources: Sequence[str | Path],
    output: str | Path,
    options: ImportOptions | None = None,
    *,
    overwrite: bool = False,
    track: Callable[[list[Any]], Iterable[Any]] = iter,
    notes: dict[str, Any] | None = None,
    onto: Rig | None = None,
    tag: Tag | None = None,
) -> Dataset:
    """Import the motion files in `sources` into the data set `output`, and return it.

    Unusable files are skipped, and listed in the result's `provenance["skipped"]`.

    Args:
        sources: Files, directories, zip archives or names of data sets.
        output: The path of the .h5 file to write.
        options: Settings that override what is inferred from the motion.
        overwrite: Whether an existing `output` may be replaced.
        track: Wraps the list of each pass over the files, to report progress.
        notes: Additional entries for the provenance.
        onto: The data set's rig. It takes precedence over `options.rig`.
        tag: The tag of every take, instead of the one that its directory implies.
    """
    options = options or ImportOptions()
    output = Path(output)
    _validate_arguments(sources, output, options)
    check_output(output, overwrite, [*sources, options.rig, options.tags, *options.bone_map])
    with ExitStack() as archives, closing(WorkerPool()) as pool:
        files = collect_source_files(sources, archives)
        requested_rig = onto or _read_requested_rig(options)
        reader = TakeReader()
        takes, read_errors = scan_takes(track(files), reader, pool)
        _validate_bone_maps(options, takes, requested_rig)
        groups, rig_errors = group_by_skeleton(takes, options)
        report = ImportReport(summarize_skeletons(groups), skipped=read_errors + rig_errors)
        if not groups:
            raise report.create_no_clips_error()
        tag_files = _select_tag_files(sources, options, archives)
        tagger = Tagger(read_annotations(tag_files, [take.name for take in takes], tag), tag)
        rig = requested_rig or select_dataset_rig(
            groups, lambda take_name: tagger.get_take_tag(take_name) == PLAIN
        )
        rig = replace(rig, feet=None)  # a data set has no mesh
        converter = TakeConverter(reader, groups, rig, options, report)
        provenance = {"release": __version__, **describe_sources(sources, options)}

        def generate_clips() -> Iterator[Clip]:
            yield from tagger.tag_clips(rig, converter.convert_takes(track(takes), pool))
            # The report is complete only after the last clip, and is written after it.
            report.skipped = strip_source_directories(report.skipped, files)
            provenance.update(vars(report) | (notes or {}))

        write_dataset(
            output, rig, generate_clips(), provenance, tagger.segments, overwrite=overwrite
        )
    return Dataset(output)


def _validate_arguments(
    sources: Sequence[str | Path], output: Path, options: ImportOptions
) -> None:
    require(sources, "name at least one file, folder or data set to import")
    fps_name = format_parameter("fps")
    require(
        options.fps is None or MIN_FPS <= options.fps <= MAX_FPS,
        f"{fps_name} must be between {MIN_FPS} and {MAX_FPS}, got {options.fps}",
    )
    require(options.fps or not options.fps_for, f"{format_parameter('fps_for')} needs {fps_name}")
    require(is_dataset(output), f"{output}: a data set's name ends in .h5")


def _read_requested_rig(options: ImportOptions) -> Rig | None:
    """Read `options.rig`. Only the bone maps apply to it; the other hints describe the takes."""
    if not options.rig:
        return None
    return read_rig(options.rig, RigHints(bone_map=options.bone_map))


def _validate_bone_maps(
    options: ImportOptions, takes: Sequence[Take], requested_rig: Rig | None
) -> None:
    """Raise InputError if a bone map matches neither a take's skeleton nor `requested_rig`."""
    take_joint_names = {take.sample.skeleton.names for take in takes}
    if take_joint_names:
        rig_joint_names = requested_rig.file_names if requested_rig else ()
        check_bone_maps(options.bone_map, [*take_joint_names, rig_joint_names])


def _select_tag_files(
    sources: Sequence[str | Path], options: ImportOptions, archives: ExitStack
) -> list[tuple[str, File]]:
    if options.tags:
        return [("", Path(options.tags))]
    return find_tag_files(sources, archives)
