"""Cleaning and retargeting of one take, as a self-contained job that any process can run."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from mocap.analysis.contacts import label_contacts
from mocap.dataset import Clip
from mocap.errors import InputError, format_parameter, wrap_read_errors
from mocap.importing.cleaning.changes import Change, ChangeKind
from mocap.importing.cleaning.lazy_motion import LazyMotion
from mocap.importing.cleaning.pipeline import clean_take
from mocap.importing.loops import repeat_loop
from mocap.motion import Motion
from mocap.retargeting.retargeter import retarget
from mocap.rigging.bone_matching import is_same_rig
from mocap.rigging.rig import Rig


@dataclass(frozen=True)
class ConversionJob:
    """The inputs of `convert_take`."""

    name: str  # of the take
    label: str  # identifies the take in error messages
    load_motion: Callable[[], Motion]
    is_picklable: bool  # if so, it may run in another process and must return its clips as a list
    fit_source_rig: Callable[[], Rig]
    target_rig: Rig
    stated_fps: float
    fps: float | None  # at which to read the take; None if that is ambiguous
    check_tempo: bool
    typical_floor_height: float  # m, in the takes of the same skeleton


def convert_take(job: ConversionJob) -> tuple[list[Change], Iterable[Clip]]:
    """Return the changes to a take, and the chunks of its clips, which all have the take's name."""
    with wrap_read_errors(job.label, "motion"):
        clips, changes = _clean_and_retarget(job)
    chunks = _generate_chunks(job, clips)
    return changes, list(chunks) if job.is_picklable else chunks


def normalize_source_motion(motion: Motion, rig: Rig, fps: float) -> LazyMotion:
    """Convert a file's `motion` to metres with Y up, relabel it as `fps` and repeat any loop."""
    source = LazyMotion.from_motion(repeat_loop(replace(motion, fps=fps)))
    return source.map_chunks(lambda chunk, _: rig.from_source(chunk))


def _clean_and_retarget(job: ConversionJob) -> tuple[dict[float, LazyMotion], list[Change]]:
    source_rig = job.fit_source_rig()
    target_rig = job.target_rig
    if job.fps is None:
        raise InputError(
            f"its pace does not show whether it needs {format_parameter('fps')}, as some takes "
            f"like it do and some do not; {format_parameter('fps_for')} names those that are not "
            f"at {job.stated_fps:g} fps",
        )
    clips, changes = clean_take(
        source_rig,
        normalize_source_motion(job.load_motion(), source_rig, job.fps),
        check_tempo=job.check_tempo,
        typical_floor_height=job.typical_floor_height,
    )
    if job.fps != job.stated_fps:
        description = f"read at {job.fps:g} fps, not the {job.stated_fps:g} stated or assumed"
        changes.insert(0, Change(ChangeKind.RETIMED, description))
    if not is_same_rig(source_rig, target_rig):
        changes.append(Change(ChangeKind.RETARGETED, "retargeted to the data set's skeleton"))
    clips = {
        start_seconds: clip.map_chunks(lambda chunk, _: retarget(chunk, source_rig, target_rig))
        for start_seconds, clip in clips.items()
    }
    # Evaluate two frames now, so that a retargeting error is raised before anything is written.
    clips[min(clips)].read_frames(0, 2)
    return clips, changes


def _generate_chunks(job: ConversionJob, clips: dict[float, LazyMotion]) -> Iterator[Clip]:
    for start_seconds, clip in clips.items():
        for chunk, interior in clip.iterate_crossfaded_chunks():
            contacts = label_contacts(job.target_rig, chunk)[interior]
            yield Clip(job.name, chunk[interior], contacts, job.name, start_seconds)
