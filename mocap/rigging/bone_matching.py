"""Match each bone of a target rig to the bones of a source rig that it follows."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mocap.errors import require
from mocap.geometry.rotations import Array, to_unit_vectors
from mocap.rigging.anatomy import Limb
from mocap.rigging.rig import Rig

Blend = dict[int, float]  # source joint to weight
Intervals = dict[int, tuple[float, float]]  # joint to its bone's start and stop, from 0 to 1

MIN_DIRECTION_COSINE = 0.97  # between two actors' bones; those of two rigs differ by more
MIN_TWIST_COSINE = 0.7  # between two actors' swing axes, likewise
OFFSET_TOLERANCE = 1e-5  # m; bone offsets that differ by less are equal but for rounding
MAX_TWIST_DISTANCE = 0.12  # bone lengths from its axis: 3 cm, which is still inside a forearm
SPINE_BONE_PADDING = 1e-4  # m added to each spine bone, so that no interval is empty


class BoneMatching(NamedTuple):
    """How target joints follow a source. Those not in `blends` are rigid on their parents."""

    blends: dict[int, Blend]
    twists: dict[int, tuple[int, int]]  # each twist bone's elbow and wrist, whose axis it keeps
    toes: list[int]  # that bend to stay out of the floor


def is_same_layout(first: Rig, second: Rig) -> bool:
    """Return whether local rotations mean the same on both, as for two actors of one studio."""
    if first.skeleton.parents != second.skeleton.parents or first.legs[0].end != second.legs[0].end:
        return False
    anatomy = first.anatomy
    limb_joints = [joint for limb in anatomy.limbs for joint in (limb.middle, limb.end)]
    spine = [*first.skeleton.get_joints_between(anatomy.hips, anatomy.head), anatomy.head]
    first_directions = to_unit_vectors(first.skeleton.offsets[limb_joints])
    second_directions = to_unit_vectors(second.skeleton.offsets[limb_joints])
    direction_cosines = (first_directions * second_directions).sum(-1)
    twist_cosines = (first.bone_frames[..., 2] * second.bone_frames[..., 2]).sum(-1)
    twist_cosine = min(twist_cosines[limb_joints].mean(), twist_cosines[spine].min())
    return bool(direction_cosines.min() > MIN_DIRECTION_COSINE and twist_cosine > MIN_TWIST_COSINE)


def is_same_rig(first: Rig, second: Rig) -> bool:
    """Return whether the layout and the body's bone offsets are equal. Control bones may differ."""
    return is_same_layout(first, second) and np.allclose(
        first.skeleton.offsets[first.body],
        second.skeleton.offsets[first.body],
        atol=OFFSET_TOLERANCE,
    )


def match_bones(source: Rig, target: Rig) -> BoneMatching:
    """Match the spine, limbs, twist bones and toes of `target` to the joints of `source`."""
    require(
        len(source.legs) == len(target.legs),
        f"a rig with {len(source.legs)} legs cannot be retargeted to one with {len(target.legs)}; "
        "that takes mocap with as many legs",
    )
    blends = _match_spines(source, target)
    twists = {}
    for source_limb, target_limb in zip(source.anatomy.limbs, target.anatomy.limbs, strict=False):
        blends |= _match_limb(source, source_limb, target, target_limb)
        if target_limb in target.anatomy.arms:
            forearm = (target_limb.middle, target_limb.end)
            for joint, fraction in find_twist_joints(target, *forearm).items():
                blends[joint] = {source_limb.middle: 1 - fraction, source_limb.end: fraction}
                twists[joint] = forearm
    toe_blends = {
        target_leg.toe: {source_leg.end: 1.0}
        for source_leg, target_leg in zip(source.legs, target.legs, strict=True)
        if target_leg.has_toe_joint
    }
    return BoneMatching(blends | toe_blends, twists, list(toe_blends))


def find_twist_joints(rig: Rig, start: int, end: int) -> dict[int, float]:
    """Return the joints inside the bone from `start` to `end`, with how far along each is (0 to 1).

    Props are left out: a joint beside the bone, a posed accessory, and all their descendants.
    """
    skeleton = rig.skeleton
    offsets = rig.reference_pose.positions[0] - rig.reference_pose.positions[0, start]
    bone = offsets[end]
    fractions = np.clip(offsets @ bone / (bone @ bone), 0, 1)
    distances = np.linalg.norm(offsets - fractions[:, None] * bone, axis=1) / np.linalg.norm(bone)
    inner_joints = set(skeleton.get_joints_between(start, end))
    for joint in sorted(set(skeleton.get_subtree(start)) - set(skeleton.get_subtree(end))):
        is_prop = distances[joint] > MAX_TWIST_DISTANCE or joint in rig.accessories
        if skeleton.parents[joint] in inner_joints and not is_prop:
            inner_joints.add(joint)
    return {joint: float(fractions[joint]) for joint in sorted(inner_joints - {start})}


def _match_limb(source: Rig, source_limb: Limb, target: Rig, target_limb: Limb) -> dict[int, Blend]:
    """Match a limb's first three joints, and its girdle: the collarbones or the pelvic bones."""
    spine_joint = target.skeleton.find_common_ancestor(target_limb.upper, target.anatomy.head)
    girdle = target.skeleton.get_joints_between(spine_joint, target_limb.upper)[1:]
    blends = {joint: {source.skeleton.parents[source_limb.upper]: 1.0} for joint in girdle}
    for target_joint, source_joint in zip(target_limb.joints[:3], source_limb.joints, strict=False):
        blends[target_joint] = {source_joint: 1.0}
    return blends


def _match_spines(source: Rig, target: Rig) -> dict[int, Blend]:
    """Match pelvis to pelvis and head to head. Bones between blend those that they overlap.

    So the shoulders lean as far as the source's do, however many bones each spine has.
    """
    blends = {target.anatomy.head: {source.anatomy.head: 1.0}}
    sections = zip(_compute_spine_intervals(source), _compute_spine_intervals(target), strict=True)
    for source_intervals, target_intervals in sections:
        for joint, (start, stop) in target_intervals.items():
            weights = _compute_overlap_weights(start, stop, source_intervals)
            blends[joint] = weights or {source.chest: 1.0}
    source_pelvis = source.skeleton.find_common_ancestor(source.legs[0].upper, source.legs[1].upper)
    target_pelvis = target.skeleton.find_common_ancestor(target.anatomy.head, target.legs[0].upper)
    for joint in target.skeleton.get_ancestors(target_pelvis):
        blends[joint] = {source_pelvis: 1.0}
    return blends


def _compute_overlap_weights(start: float, stop: float, intervals: Intervals) -> Blend:
    """Return the fraction of the range from `start` to `stop` that each of `intervals` covers."""
    weights = {}
    for joint, (other_start, other_stop) in intervals.items():
        overlap = min(stop, other_stop) - max(start, other_start)
        if overlap > 0:
            weights[joint] = overlap / (stop - start)
    return weights


def _compute_spine_intervals(rig: Rig) -> tuple[Intervals, Intervals]:
    """Return the intervals of the back's bones up to the shoulders, and of the neck's."""
    head = rig.anatomy.head
    positions = rig.reference_pose.positions[0]
    pelvis = rig.skeleton.find_common_ancestor(head, rig.legs[0].upper)
    spine = rig.skeleton.get_joints_between(pelvis, head)[1:]
    shoulder_joints = [limb.upper for limb in rig.anatomy.arms + rig.legs[2:4]]
    shoulders = positions[shoulder_joints or [head]].mean(0)
    back = [joint for joint in spine if joint <= rig.chest]
    neck = [joint for joint in spine if joint > rig.chest]
    return (
        _compute_chain_intervals(back, positions, shoulders),
        _compute_chain_intervals(neck, positions, positions[head]),
    )


def _compute_chain_intervals(chain: list[int], positions: Array, end: Array) -> Intervals:
    """Return each bone's interval of the path through `chain` to the point `end`."""
    bones = np.diff([*positions[chain], end], axis=0)
    lengths = np.linalg.norm(bones, axis=1) + SPINE_BONE_PADDING
    edges = np.append(0, np.cumsum(lengths) / lengths.sum()).tolist()
    return dict(zip(chain, pairwise(edges), strict=True))
