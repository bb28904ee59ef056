"""Find the joints that duplicate body joints, such as MMD's deform legs or an outfit's skeleton.

A duplicate is a *copy*, and the body joint that it must move with is its *twin*. A shared position
does not make a copy: a shoulder pad shares the upper arm's, and must stay on the collarbone.
"""

from collections.abc import Collection, Iterable, Sequence
from difflib import SequenceMatcher
from itertools import combinations, product

import numpy as np

from mocap.motion import Motion
from mocap.rigging.anatomy import Body, compute_distances, compute_limb_length
from mocap.rigging.symmetry import MAX_SIBLINGS

COINCIDENCE_TOLERANCE = 0.015  # leg lengths; joints that stay this near share a position
DUPLICATE_BONE_TOLERANCE = 0.02  # bone lengths; bones whose ends stay this near are duplicates
SAMPLE_FRAME_COUNT = 8  # enough to separate joints that coincide only briefly


def get_lineage(parents: Sequence[int], joint: int) -> list[int]:
    """Return the joints from the root down to `joint`. `parents` need not be depth-first."""
    lineage = [joint]
    while lineage[-1] > 0:
        lineage.append(parents[lineage[-1]])
    return lineage[::-1]


def choose_by_name(names: Sequence[str], joint: int, candidates: Iterable[int]) -> int | None:
    """Return the candidate whose name is most like that of `joint`, or None if there is none."""
    return max(
        candidates,
        key=lambda other: SequenceMatcher(None, names[joint], names[other]).ratio(),
        default=None,
    )


def find_coincident_joints(
    poses: Motion, joints: Iterable[int], tolerance: float
) -> dict[int, set[int]]:
    """Map each of `joints` to all joints that stay within `tolerance` of it, itself included."""
    sample = poses.sample(SAMPLE_FRAME_COUNT)
    positions = np.ascontiguousarray(sample.positions)
    coincident = {}
    for joint in joints:
        squared_distances = np.square(positions - positions[:, [joint]]).sum(-1).max(0)
        coincident[joint] = set(np.flatnonzero(squared_distances < tolerance**2).tolist())
    return coincident


def remove_duplicate_branches(poses: Motion, joints: Collection[int]) -> set[int]:
    """Return `joints` without the smaller of any two sibling branches that start with one bone.

    This needs no body. A search by geometry would take such branches for a left and a right limb.
    """
    skeleton = poses.skeleton
    poses = poses.sample(SAMPLE_FRAME_COUNT)
    remaining = set(joints)
    bone_lengths = np.linalg.norm(skeleton.offsets, axis=1)

    def is_same_bone(first: tuple[int, int], second: tuple[int, int]) -> bool:
        end_pairs = zip(first, second, strict=True)
        distance = max(compute_distances(poses, *pair).max() for pair in end_pairs)
        return bool(distance < DUPLICATE_BONE_TOLERANCE * compute_distances(poses, *first).min())

    for siblings in skeleton.children:
        branches = [joint for joint in siblings if joint in remaining and skeleton.children[joint]]
        branches.sort(key=lambda joint: -bone_lengths[skeleton.get_subtree(joint)].sum())
        for larger, smaller in combinations(branches[:MAX_SIBLINGS], 2):
            larger_bones = [(larger, child) for child in skeleton.children[larger]]
            smaller_bones = [(smaller, child) for child in skeleton.children[smaller]]
            if any(is_same_bone(*bones) for bones in product(larger_bones, smaller_bones)):
                remaining.difference_update(skeleton.get_subtree(smaller))
    return remaining


def attach_copies(poses: Motion, body: Body, parents: list[int], skinned_joints: set[int]) -> None:
    """Make each copy below the hips a child of its twin, by editing `parents` in place."""
    search = _TwinSearch(poses, body, parents, skinned_joints)
    twins = search.find_twins()
    for joint in search.originals:  # an arm may be a child of a copy of the spine
        parents[joint] = twins.get(parents[joint], parents[joint])
    for copy, twin in twins.items():
        parents[copy] = twin


class _TwinSearch:
    """Classify the joints below the hips. `originals` are those known not to be copies."""

    def __init__(
        self, poses: Motion, body: Body, parents: list[int], skinned_joints: set[int]
    ) -> None:
        self.names = poses.skeleton.names
        self.skinned_joints = skinned_joints
        self.twins: dict[int, int] = {}
        lineages = (get_lineage(parents, joint) for joint in range(len(parents)))
        # Each lineage starts at the hips and ends at its own joint.
        self.lineages = {
            lineage[-1]: lineage[lineage.index(body.hips) :]
            for lineage in lineages
            if body.hips in lineage
        }
        self.descendants: dict[int, set[int]] = {joint: set() for joint in self.lineages}
        for joint, lineage in self.lineages.items():
            for ancestor in lineage[:-1]:
                self.descendants[ancestor].add(joint)

        limbs = body.limbs
        self.limb_joints = {body.head, *(joint for limb in limbs for joint in limb.joints)}
        self.originals = {body.hips, *self.lineages.get(body.head, [])}
        self.girdle_joints: set[int] = set()  # between the spine and a limb
        for limb in limbs:
            lineage = self.lineages.get(limb.toe, [])
            start = lineage.index(limb.upper) if limb.upper in lineage else 0
            self.originals.update(lineage[start:])
            self.girdle_joints.update(lineage[:start])

        tolerance = COINCIDENCE_TOLERANCE * compute_limb_length(poses, body.legs)
        self.coincident = find_coincident_joints(poses, self.lineages, tolerance)

    def find_twins(self) -> dict[int, int]:
        """Return the twin of each copy. Ancestors are classified before their descendants."""
        by_depth = sorted(self.lineages, key=lambda joint: len(self.lineages[joint]))
        for joint in sorted(by_depth, key=lambda joint: joint not in self.girdle_joints):
            if joint in self.originals:
                continue
            twin = choose_by_name(self.names, joint, sorted(self._find_candidates(joint)))
            if twin is not None:
                self.twins[joint] = twin
                self.originals |= set(self.lineages[twin]) - self.twins.keys()
            elif joint in self.girdle_joints:
                self.originals.add(joint)
        return self.twins

    def _find_candidates(self, joint: int) -> set[int]:
        """Return the joints that `joint` is a copy of, by the strongest evidence that there is."""
        others = self.coincident[joint] - self.descendants[joint] - {joint, *self.twins}
        originals = others & self.originals
        if candidates := {other for other in originals if self._is_chain_copy(joint, other)}:
            return candidates
        ancestor = self._get_classified_ancestor(joint)
        followed_joint = self.twins.get(ancestor, ancestor)
        if followed_joint in self.coincident[joint]:
            return set()
        others &= self.descendants[followed_joint]
        if ancestor in self.twins:  # the chain continues, down to any fingers
            candidates = others - self.descendants[ancestor]
        else:
            candidates = {
                other for other in others if self._has_limb_joint_between(ancestor, other)
            }
            candidates |= {
                other for other in others & originals if self._is_substitute(joint, other)
            }
        return (candidates & originals) or candidates

    def _get_classified_ancestor(self, joint: int) -> int:
        """Return the nearest original or copy, from `joint` itself up to the hips."""
        return next(
            ancestor
            for ancestor in reversed(self.lineages[joint])
            if ancestor in self.originals or ancestor in self.twins
        )

    def _is_chain_copy(self, joint: int, original: int) -> bool:
        """Check whether the descendants of `joint` duplicate a bone below `original`."""
        lower_originals = self.descendants[original] & self.originals
        lower_originals -= self.descendants[joint] | self.coincident[original]
        return any(lower_originals & self.coincident[child] for child in self.descendants[joint])

    def _is_substitute(self, joint: int, original: int) -> bool:
        """Check whether only `joint` moves the mesh, or the parent of `original` has a copy too."""
        rigid_parts = self.coincident[original] & self.descendants[original]
        if joint in self.skinned_joints and self.skinned_joints.isdisjoint(
            {original, *rigid_parts}
        ):
            return True
        return self.lineages[original][-2] in self.twins.values()

    def _has_limb_joint_between(self, ancestor: int, original: int) -> bool:
        """Check whether a limb or the head rotates between `ancestor` and `original` below it."""
        lineage = self.lineages[original]
        return not self.limb_joints.isdisjoint(lineage[lineage.index(ancestor) + 1 : -1])
