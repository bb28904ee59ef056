"""Find limbs from geometry alone, for rigs with unknown names and for animals."""

from collections.abc import Collection, Sequence
from itertools import combinations, pairwise

import numpy as np

from mocap.errors import require
from mocap.geometry.rotations import Array
from mocap.motion import Motion, Skeleton
from mocap.rigging.anatomy import Limb, compute_distances, compute_limb_length
from mocap.rigging.symmetry import JointPair, find_mirrored_branches

ChainPair = Sequence[JointPair]  # a joint of each side, from the trunk outward

MAX_CHAIN_JOINTS = 16  # that are tried as hip, knee and ankle
MIN_DIGIT_COUNT = 3  # chains on a joint, from which it is a hand or a foot and ends the limb
MIN_LEG_REACH = 0.55  # of the longest pair's; ears and foot controls are shorter
MIN_ARM_REACH = 0.33  # likewise, but lower, since an arm may be bent in every frame
MIN_CHAIN_REACH = 1e-9  # in the file's unit; anything less is zero
MIN_TOE_DISTANCE = 0.03  # leg lengths from the ankle
# Collarbones and pelvic bones start near the middle of the body, and limbs further out.
MIN_HIP_WIDTH = 0.08  # limb lengths between the two sides' first joints
MIN_SHOULDER_WIDTH = 0.25  # likewise

# The costs of three joints as a limb, beside the absolute logarithm of its bones' length ratio.
STRETCH_COST = 20.0  # times a bone's relative deviation in length; a bone must be rigid
UNCOVERED_COST = 2.0  # times the fraction of the chain that the bones leave out
TWIST_JOINT_COST = 0.15  # for each joint near the middle of a bone
SKIPPED_JOINT_COST = 0.4  # for each joint elsewhere within a bone
BEND_COST = 5.0  # times the fraction of its length that a bone loses to bends at such joints
NARROW_COST = 1.0  # for first joints that are closer than the minimum width
LAST_JOINT_COST = 0.3  # for leaving no joint for a toe or a finger
TIE_BREAK_COST = 1e-6  # of coincident joints, a bone starts at the last and ends at the first
TWIST_JOINT_RANGE = 0.2  # bone lengths from its middle
BONE_END_RANGE = 0.01  # bone lengths from either end, where a joint is coincident and has no cost


def find_limb_chains(poses: Motion, joints: Collection[int], min_reach: float) -> list[ChainPair]:
    """Return the mirrored chains among `joints` that could be limbs.

    They reach over `min_reach` times as far as the longest pair. The nearest to the root come
    first, and of those the longest.
    """
    skeleton = poses.skeleton
    matches = find_mirrored_branches(skeleton, joints)
    candidates = [match.chain for match in matches if len(match.chain) >= 3]
    require(candidates, "found no pair of limbs with three joints each, so no legs")
    max_reach = max(_measure_reach(poses, chains) for chains in candidates)
    require(max_reach > MIN_CHAIN_REACH, "all bones have zero length")

    def get_sort_key(chains: ChainPair) -> tuple[int, float]:
        return len(skeleton.get_ancestors(chains[0][0])), -_measure_reach(poses, chains)

    return sorted(
        (chains for chains in candidates if _measure_reach(poses, chains) > min_reach * max_reach),
        key=get_sort_key,
    )


def _measure_reach(poses: Motion, chains: ChainPair) -> float:
    """Return the first chain's largest straight-line extent. A foot's controls double back."""
    chain = [joint for joint, _ in chains]
    offsets = poses.tip_positions[:, chain] - poses.positions[:, chain[:1]]
    return float(np.linalg.norm(offsets, axis=-1).max())


def find_legs(poses: Motion, chains: ChainPair) -> tuple[Limb, ...]:
    """Return a leg from each of `chains`. Its toe is the first joint that is clear of the ankle."""
    indices = _find_limb_indices(poses, chains, MIN_HIP_WIDTH)
    legs = []
    for chain in zip(*chains, strict=True):
        hip, knee, ankle = (chain[index] for index in indices)
        leg_length = compute_limb_length(poses, [Limb(hip, knee, ankle, ankle)])
        toes = (
            joint
            for joint in chain[indices[2] :]
            if compute_distances(poses, ankle, joint).mean() > MIN_TOE_DISTANCE * leg_length
        )
        legs.append(Limb(hip, knee, ankle, next(toes, ankle)))
    return tuple(legs)


def find_arms(poses: Motion, chains: ChainPair) -> tuple[Limb, ...]:
    """Return an arm from each of `chains`."""
    shoulder, elbow, wrist = _find_limb_indices(poses, chains, MIN_SHOULDER_WIDTH)
    return tuple(
        Limb(chain[shoulder], chain[elbow], chain[wrist], chain[wrist])
        for chain in zip(*chains, strict=True)
    )


def _find_limb_indices(poses: Motion, chains: ChainPair, min_width: float) -> tuple[int, int, int]:
    """Return the three indices in `chains` that best make two long, rigid, similar bones."""
    require(
        len(chains) >= 3,
        f"a limb needs three joints, such as a hip, a knee and an ankle, but has {len(chains)}",
    )
    chain = [joint for joint, _ in chains[:MAX_CHAIN_JOINTS]]
    segment_lengths = [compute_distances(poses, *segment).mean() for segment in pairwise(chain)]
    arc_lengths = np.cumsum([0, *segment_lengths])
    bone_lengths = {}
    bone_costs = {}
    for start, end in combinations(range(len(chain)), 2):
        distances = compute_distances(poses, chain[start], chain[end])
        bone_lengths[start, end] = distances.mean()
        bone_costs[start, end] = _compute_bone_cost(distances, arc_lengths[start : end + 1])

    def compute_limb_cost(indices: tuple[int, int, int]) -> float:
        upper, middle, end = indices
        length = bone_lengths[upper, middle] + bone_lengths[middle, end]
        cost = abs(np.log(bone_lengths[upper, middle] / bone_lengths[middle, end]))
        cost += UNCOVERED_COST * (1 - length / arc_lengths[-1])
        if compute_distances(poses, *chains[upper]).mean() < min_width * length:
            cost += NARROW_COST
        if end == len(chain) - 1:
            cost += LAST_JOINT_COST
        cost = cost + bone_costs[upper, middle] + bone_costs[middle, end]
        return float(cost + TIE_BREAK_COST * (end - middle - upper))

    last_index = _find_last_limb_index(poses.skeleton, chain)
    return min(combinations(range(last_index + 1), 3), key=compute_limb_cost)


def _find_last_limb_index(skeleton: Skeleton, chain: list[int]) -> int:
    """Return the first index from 2 on whose joint has digits, or else the last index."""
    for index in range(2, len(chain)):
        digits = [child for child in skeleton.children[chain[index]] if skeleton.children[child]]
        if len(digits) >= MIN_DIGIT_COUNT:
            return index
    return len(chain) - 1


def _compute_bone_cost(distances: Array, arc_lengths: Array) -> float:
    """Return the cost of taking a part of a chain as one bone.

    `distances` are (T,) between its ends, and `arc_lengths` locate its joints along the chain.
    """
    path_length = arc_lengths[-1] - arc_lengths[0]
    fractions = (arc_lengths[1:-1] - arc_lengths[0]) / path_length
    fractions = fractions[(fractions > BONE_END_RANGE) & (fractions < 1 - BONE_END_RANGE)]
    is_twist_joint = np.abs(fractions - 0.5) < TWIST_JOINT_RANGE
    inner_joint_cost = np.where(is_twist_joint, TWIST_JOINT_COST, SKIPPED_JOINT_COST).sum()
    inner_joint_cost += BEND_COST * (1 - distances.mean() / path_length)
    return float(STRETCH_COST * distances.std() / distances.mean() + inner_joint_cost)
