"""Find the joints that mirror each other, from the lengths of their bones."""

import re
from collections.abc import Collection, Iterable, Sequence
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from mocap.motion import Skeleton

MAX_SIBLINGS = 64  # that are compared with each other; hair can have hundreds
SAME_NAME_FACTOR = 1.2  # on the score of a match whose names differ only in their side
# The fractions of the smaller and the larger branch that must match. One hand may hold a sword.
MIN_MATCHED_FRACTIONS = (0.5, 0.3)

JointPair = tuple[int, int]


class BranchMatch(NamedTuple):
    """Two branches that mirror each other."""

    length: float  # of all their matching bones
    chain: list[JointPair]  # the longest chain of such bones, from the branches' roots
    chain_length: float
    pairs: list[JointPair]  # all their matching joints


def find_mirrored_branches(skeleton: Skeleton, joints: Collection[int]) -> list[BranchMatch]:
    """Return the pairs of branches among `joints` that leave the trunk, nearest the root first."""
    matcher = _BranchMatcher(skeleton, joints)
    matches = []
    trunk = [0]
    for joint in trunk:  # breadth-first: the unpaired children are appended
        children = matcher.children[joint]
        new_matches = matcher.select_matches(filter(matcher.is_mirrored, combinations(children, 2)))
        paired = {root for match in new_matches for root in match.chain[0]}
        trunk += [child for child in children if child not in paired]
        matches += new_matches
    return matches


def find_mirror_joints(skeleton: Skeleton, known_pairs: Sequence[JointPair]) -> tuple[int, ...]:
    """Return each joint's counterpart, or itself. `known_pairs` override, and the last one wins."""
    mirror = list(range(len(skeleton)))
    matches = find_mirrored_branches(skeleton, range(len(skeleton)))
    for first, second in [*(pair for match in matches for pair in match.pairs), *known_pairs]:
        for old_counterpart in (mirror[first], mirror[second]):
            mirror[old_counterpart] = old_counterpart
        mirror[first] = second
        mirror[second] = first
    return tuple(mirror)


class _BranchMatcher:
    """A memoized, recursive comparison of the branches among some joints of a skeleton."""

    def __init__(self, skeleton: Skeleton, joints: Collection[int]) -> None:
        self.bone_lengths = np.linalg.norm(skeleton.offsets, axis=1)
        self.tip_lengths = np.linalg.norm(skeleton.tips, axis=1)
        self.unsided_names = [
            re.sub("left|right|[lr]", "", name.lower()) for name in skeleton.names
        ]
        self.children = [
            [child for child in children if child in joints][:MAX_SIBLINGS]
            for children in skeleton.children
        ]
        self.matches: dict[JointPair, BranchMatch] = {}
        self.branch_lengths: dict[int, float] = {}

    def is_mirrored(self, pair: JointPair) -> bool:
        """Return whether a large enough fraction of each of two branches matches."""
        lengths = sorted(map(self._measure_branch, pair))
        min_length = np.multiply(lengths, MIN_MATCHED_FRACTIONS).max()
        return bool(self._match_branches(pair).length >= min_length > 0)

    def select_matches(self, candidates: Iterable[JointPair]) -> list[BranchMatch]:
        """Select disjoint pairs greedily, from the best score down to zero."""
        matches = []
        paired: set[int] = set()
        for pair in sorted(candidates, key=self._score_pair, reverse=True):
            if self._score_pair(pair) >= 0 and paired.isdisjoint(pair):
                paired.update(pair)
                matches.append(self._match_branches(pair))
        return matches

    def _score_pair(self, pair: JointPair) -> float:
        length = self._match_branches(pair).length
        has_same_name = self.unsided_names[pair[0]] == self.unsided_names[pair[1]]
        return length * SAME_NAME_FACTOR if has_same_name else length

    def _match_branches(self, pair: JointPair) -> BranchMatch:
        if pair in self.matches:
            return self.matches[pair]
        first, second = pair
        child_matches = self.select_matches(product(self.children[first], self.children[second]))
        longest = max(
            child_matches, key=lambda match: match.chain_length, default=BranchMatch(0, [], 0, [])
        )
        bone_length = _compute_shared_length(self.bone_lengths[first], self.bone_lengths[second])
        tip_length = _compute_shared_length(self.tip_lengths[first], self.tip_lengths[second])
        own_length = bone_length + max(tip_length, 0)
        self.matches[pair] = BranchMatch(
            length=own_length + sum(match.length for match in child_matches),
            chain=[pair, *longest.chain],
            chain_length=own_length + longest.chain_length,
            pairs=[pair, *(child_pair for match in child_matches for child_pair in match.pairs)],
        )
        return self.matches[pair]

    def _measure_branch(self, joint: int) -> float:
        """Return the summed length of the bones and tips of `joint` and its descendants."""
        if joint not in self.branch_lengths:
            own_length = self.bone_lengths[joint] + self.tip_lengths[joint]
            child_lengths = map(self._measure_branch, self.children[joint])
            self.branch_lengths[joint] = own_length + sum(child_lengths)
        return self.branch_lengths[joint]


def _compute_shared_length(first: float, second: float) -> float:
    """Return the shorter length less the difference, which is negative for dissimilar bones."""
    return min(first, second) - abs(first - second)
