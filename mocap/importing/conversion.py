"""The second pass of an import: conversion of all takes to clips, and its report."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import Any

from mocap.dataset import Clip
from mocap.errors import InputError, wrap_read_errors
from mocap.importing.cleaning.changes import Change, ChangeKind
from mocap.importing.cleaning.pipeline import measure_tempo
from mocap.importing.cleaning.tempo import Tempo
from mocap.importing.frame_rates import Retiming, select_takes_by_name, select_takes_by_tempo
from mocap.importing.options import ImportOptions
from mocap.importing.skeletons import SkeletonGroup
from mocap.importing.take_conversion import ConversionJob, convert_take, normalize_source_motion
from mocap.importing.takes import Take, TakeReader
from mocap.rig_inference.inference import fit_rig_to_actor
from mocap.rigging.rig import Rig
from mocap.worker_pool import WorkerPool


@dataclass
class ImportReport:
    """The results of an import. Field names are stored as keys of the data set's provenance."""

    skeletons: dict[str, dict[str, Any]]  # from `summarize_skeletons`
    changes: dict[str, list[str]] = field(default_factory=dict)  # descriptions, by take name
    change_counts: Counter[str] = field(default_factory=Counter)  # takes per kind of change
    skipped: list[str] = field(default_factory=list)  # an error message per unusable file or take

    def add_changes(self, take_name: str, changes: Sequence[Change]) -> None:
        """Record the changes to one take."""
        self.changes.setdefault(take_name, []).extend(change.description for change in changes)
        kinds = {change.kind for change in changes}
        self.change_counts.update(kind.value for kind in ChangeKind if kind in kinds)

    def create_no_clips_error(self) -> InputError:
        """Return the error of an import in which every take was skipped."""
        message, *other_messages = self.skipped
        if other_messages:
            message += f" (and {len(other_messages)} more unusable)"
        return InputError(message)


class TakeConverter:
    """Converts takes to uniquely named clips on the data set's rig, and fills in `report`."""

    def __init__(
        self,
        reader: TakeReader,
        groups: Sequence[SkeletonGroup],
        dataset_rig: Rig,
        options: ImportOptions,
        report: ImportReport,
    ) -> None:
        self._reader = reader
        self._dataset_rig = dataset_rig
        self._requested_fps = options.fps
        self._report = report
        self._group_by_take = {take: group for group in groups for take in group.takes}
        self._clip_names: set[str] = set()
        self._retiming = self._decide_retiming(groups, options)

    def convert_takes(self, takes: Iterable[Take], pool: WorkerPool) -> Iterator[Clip]:
        """Yield the clips of `takes`. A long clip is yielded as consecutive chunks of one name."""
        jobs = (self._create_job(take) for take in takes if take in self._group_by_take)
        for job, get_result in pool.map_jobs(convert_take, jobs, attrgetter("is_picklable")):
            yield from self._collect_clips(job, get_result)
        if not self._clip_names:
            raise self._report.create_no_clips_error()

    def _decide_retiming(self, groups: Sequence[SkeletonGroup], options: ImportOptions) -> Retiming:
        if options.fps_for:
            return select_takes_by_name(list(self._group_by_take), options.fps_for)
        if options.fps:
            take_groups = [group.takes for group in groups]
            return select_takes_by_tempo(take_groups, options.fps, self._measure_stated_tempo)
        return Retiming()

    def _measure_stated_tempo(self, take: Take) -> Tempo:
        rig = self._group_by_take[take].fit_rig(take)
        try:
            with wrap_read_errors(take.label, "motion"):
                motion = normalize_source_motion(self._reader.read_motion(take), rig, take.fps)
                return measure_tempo(rig, motion)
        except InputError:  # the take is skipped and reported if it also fails at its final rate
            return Tempo(rig.size, swing_seconds=None, gravity=None)

    def _create_job(self, take: Take) -> ConversionJob:
        group = self._group_by_take[take]
        picklable_loader = self._reader.get_picklable_loader(take)
        return ConversionJob(
            name=take.name,
            label=take.label,
            load_motion=picklable_loader or partial(self._reader.read_motion, take),
            is_picklable=picklable_loader is not None,
            # The bound method `group.fit_rig` would pickle every take of the group.
            fit_source_rig=partial(fit_rig_to_actor, group.rig, take.sample),
            target_rig=self._dataset_rig,
            stated_fps=take.fps,
            fps=self._get_fps(take),
            check_tempo=take not in self._retiming.trusted,
            typical_floor_height=group.typical_floor_height,
        )

    def _get_fps(self, take: Take) -> float | None:
        """Return the rate at which to read `take`, or None if it is ambiguous."""
        if take in self._retiming.ambiguous:
            return None
        if take in self._retiming.trusted or take in self._retiming.checked:
            return self._requested_fps
        return take.fps

    def _collect_clips(
        self, job: ConversionJob, get_result: Callable[[], tuple[list[Change], Iterable[Clip]]]
    ) -> Iterator[Clip]:
        try:
            changes, chunks = get_result()
        except InputError as error:
            self._report.skipped.append(str(error))
            return
        self._report.add_changes(job.name, changes)
        for _, clip_chunks in groupby(chunks, attrgetter("start")):
            name = self._reserve_clip_name(job.name)
            yield from (replace(chunk, name=name) for chunk in clip_chunks)

    def _reserve_clip_name(self, take_name: str) -> str:
        """Return the first unused name of `take_name`, `take_name#2`, and so on."""
        name = take_name
        number = 1
        while name in self._clip_names:
            number += 1
            name = f"{take_name}#{number}"
        self._clip_names.add(name)
        return name
