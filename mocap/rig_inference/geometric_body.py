"""Find a body from geometry, for rigs with unknown names and for quadrupeds."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mocap.errors import format_parameter, require
from mocap.geometry.rotations import Array
from mocap.motion import Motion
from mocap.rig_inference.head_search import find_head
from mocap.rig_inference.landmarks import (
    find_hips,
    find_related_joints,
    find_skinned_joints,
    find_straight_frames,
    sort_arms_by_side,
    sort_legs_by_side,
)
from mocap.rig_inference.limb_search import (
    MIN_ARM_REACH,
    MIN_LEG_REACH,
    find_arms,
    find_legs,
    find_limb_chains,
)
from mocap.rig_inference.validation import validate_body
from mocap.rigging.anatomy import Body, Limb, compute_limb_length, get_up_vector
from mocap.rigging.axes_and_units import find_up_axis
from mocap.rigging.bone_map import ARM_PARTS
from mocap.rigging.bone_names import map_by_names
from mocap.rigging.hints import RigHints
from mocap.rigging.reference_pose import MAX_KNEELING_HEIGHT
from mocap.rigging.twins import remove_duplicate_branches

MAX_FOREFOOT_HEIGHT = 0.2  # leg lengths over the lowest toe; a hand that stays lower is a foot
MIN_STRAIGHT_FRACTION = 0.15  # of a biped's frames; a galloping quadruped has fewer
MAX_DETACHED_JOINTS = 1  # skinned joints outside the hips; more may be a limb that was missed
MAX_LISTED_JOINTS = 3  # in an error message


def find_body_by_geometry(poses: Motion, hints: RigHints) -> Body:
    """Find a validated body among the skeleton's mirrored chains.

    Legs leave the trunk nearest to the root, and arms are the longest pair further up.
    """
    related_joints = find_related_joints(poses.skeleton, find_skinned_joints(poses))
    candidates = remove_duplicate_branches(poses, related_joints)
    if hints.toes:
        legs = find_legs_by_toes(poses, hints.toes, ())[:2]
    else:
        legs = _find_hind_legs(poses, candidates)
    arms = _find_longest_arms(poses, candidates, legs)
    head = find_head(poses, legs, arms)
    hips = find_hips(poses, legs, head)
    if poses.binding and poses.binding.skin:
        _check_skin_attached(poses, hips)
    body = Body(hips, head, legs, arms, (None,) * len(arms), "geometry")
    validate_body(poses, body)
    return body


def _find_hind_legs(poses: Motion, candidates: set[int]) -> tuple[Limb, ...]:
    chains = find_limb_chains(poses, candidates, MIN_LEG_REACH)[0]
    legs = sort_legs_by_side(poses, find_legs(poses, chains))
    bone_map = map_by_names(poses.skeleton.names, candidates)
    named_arm_joints = {joint for role, joint in bone_map.items() if role.endswith(ARM_PARTS)}
    require(named_arm_joints.isdisjoint(legs[0].joints), "found arms, but no legs")
    return legs


def _find_longest_arms(
    poses: Motion, candidates: set[int], legs: Sequence[Limb]
) -> tuple[Limb, ...]:
    """Return the longest pair of limbs that branches off above the pelvis, or none."""
    skeleton = poses.skeleton
    pelvis = skeleton.find_common_ancestor(*(leg.upper for leg in legs))
    arm_pairs = [
        find_arms(poses, chains)
        for chains in find_limb_chains(poses, candidates, MIN_ARM_REACH)
        if skeleton.parents[chains[0][0]] not in skeleton.get_ancestors(pelvis)
    ]
    if not arm_pairs:
        return ()
    longest = max(arm_pairs, key=lambda arms: compute_limb_length(poses, arms))
    return sort_arms_by_side(poses, longest, legs)


def _check_skin_attached(poses: Motion, hips: int) -> None:
    """Raise `InputError` if several skinned joints are neither above nor below `hips`."""
    detached = sorted(find_skinned_joints(poses) - find_related_joints(poses.skeleton, [hips]))
    names = ", ".join(repr(poses.skeleton.names[joint]) for joint in detached[:MAX_LISTED_JOINTS])
    require(
        len(detached) <= MAX_DETACHED_JOINTS,
        f"its names are unknown, and the skinned joints {names} do not descend from the hips",
    )


def convert_arms_to_forelegs(
    poses: Motion, rest_pose: Motion, body: Body, up_axis: str | None
) -> Body:
    """Return `body` as a quadruped if it walks on its arms and is never straight, or unchanged.

    `up_axis` is inferred if it is None.
    """
    if not body.arms or _has_biped_posture(poses, rest_pose, body):
        return body
    if not up_axis:
        up_axis = "Y" if poses.binding else find_up_axis(poses, body.legs, None)
    up = get_up_vector(up_axis)
    if not _is_walking_on_arms(poses, body, up):
        return body
    chains = [poses.skeleton.find_longest_chain(arm.upper) for arm in body.arms]
    forelegs = find_legs(poses, list(zip(*chains, strict=False)))
    # A quadruped's knees may bend in either direction, so the head decides which side is the left.
    forward = poses.positions[:, body.head] - poses.positions[:, body.hips]
    left = poses.positions[:, body.legs[0].upper] - poses.positions[:, body.legs[1].upper]
    is_swapped = (np.cross(up, forward) * left).sum() < 0
    legs = body.legs[::-1] + forelegs[::-1] if is_swapped else body.legs + forelegs
    return replace(body, legs=legs, arms=(), collars=())


def _has_biped_posture(poses: Motion, rest_pose: Motion, body: Body) -> bool:
    if find_straight_frames(rest_pose, body).all():
        return True
    return bool(find_straight_frames(poses, body).mean() > MIN_STRAIGHT_FRACTION)


def _is_walking_on_arms(poses: Motion, body: Body, up: Array) -> bool:
    """Return whether the hands are on the floor and the knees are not, as a crawler's would be."""
    heights = poses.positions @ up / compute_limb_length(poses, body.legs)
    heights -= heights[:, [leg.toe for leg in body.legs]].min(1, keepdims=True)
    hand_joints = [joint for arm in body.arms for joint in poses.skeleton.get_subtree(arm.end)]
    hand_height = np.median(heights[:, hand_joints].min(1))
    knee_height = np.median(heights[:, [leg.middle for leg in body.legs]])
    return bool(hand_height <= MAX_FOREFOOT_HEIGHT and knee_height >= MAX_KNEELING_HEIGHT)


def find_legs_by_toes(
    poses: Motion, toe_names: Sequence[str], known_legs: Sequence[Limb]
) -> tuple[Limb, ...]:
    """Return the leg that ends in each of `toe_names`: one of `known_legs`, or else a new one."""
    require(
        len(toe_names) % 2 == 0,
        f"{format_parameter('toes')} takes pairs of joints: left, then right; got {len(toe_names)}",
    )
    toes = [poses.skeleton.find_joint(name) for name in toe_names]
    legs: list[Limb] = []
    for toe_pair in zip(toes[::2], toes[1::2], strict=True):
        leg_pair = _find_leg_pair(poses, toe_pair, known_legs)
        legs += [replace(leg, toe=toe) for leg, toe in zip(leg_pair, toe_pair, strict=True)]
    return tuple(legs)


def _find_leg_pair(
    poses: Motion, toes: tuple[int, int], known_legs: Sequence[Limb]
) -> Sequence[Limb]:
    """Return the two of `known_legs` that contain `toes`, or search the toes' ancestors."""
    skeleton = poses.skeleton
    legs = [
        leg
        for toe in toes
        for leg in known_legs
        if toe == leg.toe or toe in skeleton.get_subtree(leg.end)
    ]
    if len(legs) == 2:
        return legs
    pelvis = skeleton.find_common_ancestor(*toes)
    chains = [[joint for joint in skeleton.get_ancestors(toe) if joint > pelvis] for toe in toes]
    return find_legs(poses, list(zip(*chains, strict=False)))
