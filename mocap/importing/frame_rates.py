"""Selection of the takes that `--fps` applies to, so that correct takes are never retimed."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import PurePath

import numpy as np

from mocap.errors import InputError, format_parameter, require
from mocap.importing.cleaning.tempo import Tempo
from mocap.importing.takes import Take
from mocap.io.archives import get_suffix

RELATIVE_FPS_TOLERANCE = 0.002  # by which files round their rate, such as 119.88 for 120
MIN_DISTINGUISHABLE_RATIO = 1.5  # between two rates; actors and gaits differ by nearly this much
MIN_LOG_ERROR_GAIN = 0.15  # difference in `Tempo.log_error` that decides a take's vote
# Votes against a rate per vote for it. Quick steps in a slowed-down set look natural as stated.
MAX_OPPOSING_VOTE_RATIO = 0.2


@dataclass
class Retiming:
    """The takes that get the requested frame rate. All others keep their stated rate."""

    trusted: set[Take] = field(default_factory=set)  # retimed, with no check of their tempo
    checked: set[Take] = field(default_factory=set)  # retimed, and skipped if still implausible
    ambiguous: set[Take] = field(default_factory=set)  # skipped, since either rate may be correct


@dataclass(frozen=True)
class _RateEvidence:
    """The tempo of one take at its stated rate and at the requested rate."""

    stated: Tempo
    rate_ratio: float  # the requested rate over the stated one

    @property
    def requested(self) -> Tempo:
        return self.stated.scale_rate(self.rate_ratio)

    @property
    def vote(self) -> int:
        """Return 1 if the requested rate is clearly more natural, -1 if the stated is, else 0."""
        if bool(self.stated.anomaly) != bool(self.requested.anomaly):
            return 1 if self.stated.anomaly else -1
        gain = self.stated.log_error - self.requested.log_error
        is_distinguishable = max(self.rate_ratio, 1 / self.rate_ratio) > MIN_DISTINGUISHABLE_RATIO
        return int(np.sign(gain)) if is_distinguishable and abs(gain) > MIN_LOG_ERROR_GAIN else 0

    @property
    def excludes_requested_rate(self) -> bool:
        return bool(self.requested.anomaly) and not self.stated.anomaly


def select_takes_by_name(takes: Sequence[Take], patterns: Sequence[str]) -> Retiming:
    """Retime the takes that match `patterns`. Raise InputError if a pattern matches none."""
    selected: set[Take] = set()
    for pattern in patterns:
        matches = {take for take in takes if _matches_pattern(take, pattern)}
        require(
            matches,
            f"{format_parameter('fps_for')}: no take is named {pattern!r}; "
            f"one is {takes[0].name!r}",
        )
        selected |= matches
    return Retiming(trusted=selected)


def select_takes_by_tempo(
    take_groups: Sequence[Sequence[Take]], fps: float, measure_tempo: Callable[[Take], Tempo]
) -> Retiming:
    """Retime the takes whose tempo is more natural at `fps`. docs/mocap.md lists the cases.

    `take_groups` has the takes of each skeleton. Those that also share a stated rate came from
    one exporter, and vote as a batch.
    """
    takes = [take for group in take_groups for take in group]
    candidates = [take for take in takes if abs(take.fps / fps - 1) > RELATIVE_FPS_TOLERANCE]
    if not candidates or len({take.source_file for take in takes}) == 1:
        return Retiming(trusted=set(takes))
    tempos = {take: measure_tempo(take) for take in takes}
    evidence = {take: _RateEvidence(tempos[take], fps / take.fps) for take in candidates}

    retiming = Retiming()
    for group in take_groups:
        batches_by_fps: dict[float, dict[Take, _RateEvidence]] = defaultdict(dict)
        for take in evidence.keys() & group:
            batches_by_fps[take.fps][take] = evidence[take]
        for batch in batches_by_fps.values():
            _classify_batch(batch, retiming)
    if retiming.trusted or retiming.checked:
        return retiming
    return _select_without_evidence(tempos, evidence, fps)


def _classify_batch(batch: dict[Take, _RateEvidence], retiming: Retiming) -> None:
    """Add the takes of `batch` to the sets of `retiming`, by their votes."""
    supporting = {take for take in batch if batch[take].vote > 0}
    opposing = {take for take in batch if batch[take].vote < 0}
    correct_as_stated = {take for take in batch if batch[take].excludes_requested_rate}
    if len(supporting) <= len(opposing):
        implausible = {take for take in supporting if batch[take].stated.anomaly}
        if implausible:
            retiming.checked |= implausible
            retiming.ambiguous |= supporting - implausible
    elif not correct_as_stated and len(opposing) <= MAX_OPPOSING_VOTE_RATIO * len(supporting):
        retiming.trusted |= batch.keys()
    else:  # correct and incorrect files are mixed, so each is classified by its own vote
        retiming.checked |= supporting
        retiming.ambiguous |= batch.keys() - supporting - correct_as_stated


def _select_without_evidence(
    tempos: dict[Take, Tempo], evidence: dict[Take, _RateEvidence], fps: float
) -> Retiming:
    """Handle an `fps` that no batch voted for: it confirms some takes, or applies to all.

    Raises InputError if neither is clear.
    """
    already_at_fps = tempos.keys() - evidence.keys()
    votes = [take_evidence.vote for take_evidence in evidence.values()]
    if already_at_fps and (any(tempos[take].anomaly for take in already_at_fps) or sum(votes) < 0):
        return Retiming(trusted=already_at_fps)
    # If nothing distinguishes the takes, `fps` applies to all. An AMC file's rate is only assumed.
    is_all_amc = all(get_suffix(take.source_file.file) == ".amc" for take in tempos)
    has_one_stated_rate = len({take.fps for take in tempos}) == 1
    if has_one_stated_rate and ((is_all_amc and max(votes) <= 0) or len(set(votes)) == 1):
        return Retiming(trusted=set(tempos))
    fps_for = format_parameter("fps_for")
    raise InputError(
        f"{format_parameter('fps')} {fps:g}: the takes' pace does not show which of them it is "
        f"for; name them with {fps_for}, or all with {fps_for} '*'"
    )


def _matches_pattern(take: Take, pattern: str) -> bool:
    """Match the clip name, the file name or a relative path of `take`.

    Absolute paths do not match, because `pattern` is stored in a data set that may be shared.
    """
    path = PurePath(str(take.source_file.file))
    clip_name = take.source_file.clip_name
    names = [take.name, clip_name, clip_name + path.suffix, path.name]
    if not path.is_absolute():
        names.append(str(path))
    return any(name == pattern or fnmatchcase(name, pattern) for name in names)
