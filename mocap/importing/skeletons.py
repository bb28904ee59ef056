"""Grouping of takes by skeleton, with one rig inferred from all the takes of each group."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mocap.errors import InputError
from mocap.importing.cleaning.glitches import MIN_CLIP_SECONDS
from mocap.importing.hints import infer_rigs
from mocap.importing.takes import Take
from mocap.rig_inference.inference import fit_rig_to_actor, is_same_skeleton
from mocap.rigging.hints import RigHints
from mocap.rigging.rig import Rig

MAX_INFERENCE_TAKES = 256  # per skeleton; more would not change the inferred rig
SUMMARY_KEYS = ("up_axis", "metres_per_unit", "hips", "toes")  # stored from `Rig.summarize`


@dataclass(frozen=True, eq=False)
class SkeletonGroup:
    """Takes with the same joints, axes and unit, and the rig that was inferred from them."""

    takes: list[Take]  # sorted by digest
    rig: Rig

    def fit_rig(self, take: Take) -> Rig:
        """Return the group's rig with the bone lengths of `take`."""
        return fit_rig_to_actor(self.rig, take.sample)

    @cached_property
    def typical_floor_height(self) -> float:
        """Return the median over the takes of the height of the body's lowest joint, in metres."""
        heights = []
        for take in self.takes[:MAX_INFERENCE_TAKES]:
            positions = self.fit_rig(take).from_source(take.sample).positions[:, self.rig.body]
            heights.append(np.median(positions[..., 1].min(1)))
        return float(np.median(heights))


def group_by_skeleton(
    takes: Sequence[Take], hints: RigHints
) -> tuple[list[SkeletonGroup], list[str]]:
    """Return the groups whose rig could be inferred, and an error message for each other take."""
    clusters = _cluster_takes(takes)
    samples = [[take.sample for take in cluster[:MAX_INFERENCE_TAKES]] for cluster in clusters]
    groups = []
    errors = []
    for cluster, rig_or_error in zip(clusters, infer_rigs(samples, hints), strict=True):
        if isinstance(rig_or_error, InputError):
            errors += [f"{take.label}: {rig_or_error}" for take in cluster]
        else:
            groups.append(SkeletonGroup(cluster, rig_or_error))
    return groups, sorted(errors)


def select_dataset_rig(groups: Sequence[SkeletonGroup], is_plain: Callable[[str], bool]) -> Rig:
    """Return the most common skeleton of the first source, fitted to its median leg length.

    `is_plain` returns whether a take's name has the plain style. Only such takes count, and only
    those that are long enough to import, unless there are none.
    """
    takes = [take for group in groups for take in group.takes]
    takes = [take for take in takes if is_plain(take.name)] or takes
    takes = [take for take in takes if take.frame_count >= MIN_CLIP_SECONDS * take.fps] or takes
    first_source = min(take.source_file.source_index for take in takes)
    eligible = {take for take in takes if take.source_file.source_index == first_source}
    takes_by_group = {group: [take for take in group.takes if take in eligible] for group in groups}
    largest_group = max(groups, key=lambda group: _measure_takes(takes_by_group[group]))
    rigs = [largest_group.fit_rig(take) for take in takes_by_group[largest_group]]
    rigs.sort(key=lambda rig: rig.leg_length)
    return rigs[len(rigs) // 2]


def summarize_skeletons(groups: Sequence[SkeletonGroup]) -> dict[str, dict[str, Any]]:
    """Return each group's take count and inferred settings, keyed by the name of one take."""
    summaries: dict[str, dict[str, Any]] = {}
    for group in groups:
        name = min(take.name for take in group.takes)
        if name in summaries:
            name += f"#{len(summaries) + 1}"
        rig_summary = group.rig.summarize()
        settings = {key: rig_summary[key] for key in SUMMARY_KEYS}
        summaries[name] = {"takes": len(group.takes), **settings}
    return summaries


def _cluster_takes(takes: Sequence[Take]) -> list[list[Take]]:
    """Assign each take to the first cluster whose first take has the same skeleton.

    `is_same_skeleton` has tolerances, so the result depends on the order. Sorting by content makes
    it independent of the order of the files.
    """
    clusters: list[list[Take]] = []
    for take in sorted(takes, key=lambda take: (take.digest, take.sample.skeleton.names)):
        for cluster in clusters:
            if is_same_skeleton(cluster[0].sample, take.sample):
                cluster.append(take)
                break
        else:
            clusters.append([take])
    return clusters


def _measure_takes(takes: Sequence[Take]) -> tuple[int, float]:
    """Return the number of takes and their total duration in seconds."""
    return len(takes), sum(take.frame_count / take.fps for take in takes)
