"""Create a body from a bone map: the user's, the file's own, or one from well-known names."""

from collections.abc import Collection
from dataclasses import replace
from itertools import product

import numpy as np

from mocap.errors import InputError, require
from mocap.motion import Motion, Skeleton
from mocap.rig_inference.head_search import find_head
from mocap.rig_inference.landmarks import (
    find_hips,
    find_related_joints,
    find_skinned_joints,
    measure_forward_offset,
)
from mocap.rig_inference.limb_search import MIN_TOE_DISTANCE
from mocap.rig_inference.validation import validate_body
from mocap.rigging.anatomy import Body, compute_distances, compute_limb_length
from mocap.rigging.bone_map import ARM_PARTS, LEG_PARTS, ROLES, SIDES, BoneMap, extract_limbs
from mocap.rigging.bone_names import map_by_names, parse_names
from mocap.rigging.twins import COINCIDENCE_TOLERANCE, find_coincident_joints

MIN_ACTOR_DISTANCE = 0.3  # leg lengths; a nearer second body is a copy made of control bones
MIN_BACKWARD_OFFSET = 0.04  # leg lengths; toes this far behind their ankles mean swapped sides
# Pairs of a part and the next one. If the next has no known name, it is the first one's child.
DEFAULT_CHILD_PARTS = (("LowerArm", "Hand"), ("LowerLeg", "Foot"), ("Foot", "Toes"))


def create_body(poses: Motion, bone_map: BoneMap, found_by: str) -> Body:
    """Create a validated body from `bone_map`. Geometry supplies a missing head or hips."""
    legs = extract_limbs(bone_map, LEG_PARTS)
    arms = extract_limbs(bone_map, ARM_PARTS)
    min_toe_distance = MIN_TOE_DISTANCE * compute_limb_length(poses, legs)
    if any(compute_distances(poses, leg.end, leg.toe).mean() < min_toe_distance for leg in legs):
        legs = tuple(replace(leg, toe=leg.end) for leg in legs)
    head = bone_map["head"] if "head" in bone_map else find_head(poses, legs, arms)
    hips = bone_map["hips"] if "hips" in bone_map else find_hips(poses, legs, head)
    collars = tuple(bone_map.get(side + "Shoulder") for side in SIDES) if arms else ()
    body = Body(hips, head, legs, arms, collars, found_by)
    validate_body(poses, body)
    return body


def find_declared_body(poses: Motion) -> Body | None:
    """Return the body of the file's VRM humanoid, or None if it declares no legs."""
    declared = poses.binding.bones if poses.binding else {}
    bone_map = {role: joint for role, joint in declared.items() if role in ROLES}
    if not extract_limbs(bone_map, LEG_PARTS):
        return None
    return _correct_sides(poses, create_body(poses, bone_map, "VRM humanoid"))


def find_body_by_names(poses: Motion) -> Body | None:
    """Return the body that well-known names give, preferring skinned joints; or None."""
    skeleton = poses.skeleton
    skinned_joints = find_skinned_joints(poses)
    body = _find_named_body(poses, skinned_joints)
    if body is None:  # a robot's mesh is on rigid parts, whose parents have the names
        body = _find_named_body(poses, find_related_joints(skeleton, skinned_joints))
    if body is None and len(skinned_joints) < len(skeleton):  # or it is on an unnamed copy
        body = _find_named_body(poses, _find_twin_candidates(poses, skinned_joints))
    if body is not None:
        _check_single_actor(poses, body, skinned_joints)
    return body


def has_swapped_sides(poses: Motion, body: Body) -> bool:
    """Return whether the toes point backwards, given which leg `body` has as the left."""
    return measure_forward_offset(poses, body.legs, include_knees=False) < -MIN_BACKWARD_OFFSET


def check_limbs_complete(poses: Motion) -> None:
    """Raise `InputError` for a named limb that ends before its ankle or wrist.

    Geometry would take a collarbone for the missing joint, and no bone map can supply it.
    """
    skeleton = poses.skeleton
    bone_map = map_by_names(skeleton.names, find_skinned_joints(poses))
    parsed_names = parse_names(skeleton.names)
    for side, (*long_parts, end_part) in product(SIDES, (LEG_PARTS, ARM_PARTS)):
        joints = [bone_map[side + part] for part in long_parts if side + part in bone_map]
        for joint in joints:
            # Such as arm1, arm2 and arm3, where the name does not say which part a joint is.
            is_numbered = parsed_names[joint] == parsed_names[skeleton.parents[joint]]
            require(
                skeleton.children[joint] or side + end_part in bone_map or is_numbered,
                f"a limb ends at {skeleton.names[joint]!r}; each needs three joints, down to an "
                "ankle or a wrist, so add the missing ones to the rig",
            )


def _find_named_body(poses: Motion, candidates: Collection[int]) -> Body | None:
    """Return None unless the names of `candidates` give valid legs and arms."""
    bone_map = _create_named_bone_map(poses.skeleton, candidates)
    if not (extract_limbs(bone_map, LEG_PARTS) and extract_limbs(bone_map, ARM_PARTS)):
        return None
    try:
        body = create_body(poses, bone_map, "names")
    except InputError:
        return None
    return _correct_sides(poses, body)


def _create_named_bone_map(skeleton: Skeleton, candidates: Collection[int]) -> BoneMap:
    """Map `candidates` by their names, and fill missing roles from their relatives."""
    bone_map = map_by_names(skeleton.names, candidates)
    # A hand, a toe or a collarbone may move no vertex of its own.
    relatives = find_related_joints(skeleton, bone_map.values())
    bone_map = map_by_names(skeleton.names, relatives) | bone_map
    bone_map.pop("hips", None)  # Daz, Biped and others each mean another joint by it
    for side, (part, child_part) in product(SIDES, DEFAULT_CHILD_PARTS):
        if side + part in bone_map:
            chain = skeleton.find_longest_chain(bone_map[side + part])
            if len(chain) > 1:
                bone_map.setdefault(side + child_part, chain[1])
    return bone_map


def _find_twin_candidates(poses: Motion, joints: set[int]) -> set[int]:
    """Return all joints that coincide with any of `joints`."""
    approximate_leg_length = np.ptp(poses.positions[0], axis=0).max() / 2
    tolerance = COINCIDENCE_TOLERANCE * approximate_leg_length
    return set().union(*find_coincident_joints(poses, joints, tolerance).values())


def _check_single_actor(poses: Motion, body: Body, skinned_joints: set[int]) -> None:
    """Raise `InputError` if the skinned joints outside `body` are another body, away from it."""
    body_roots = (body.hips, *(limb.upper for limb in body.limbs))
    other_joints = skinned_joints.difference(*map(poses.skeleton.get_subtree, body_roots))
    if other_body := _find_named_body(poses, other_joints):
        distance = compute_distances(poses, body.legs[0].upper, other_body.legs[0].upper).max()
        require(
            distance < MIN_ACTOR_DISTANCE * compute_limb_length(poses, body.legs),
            "holds two actors; export each alone, or pick one with a bone map",
        )


def _correct_sides(poses: Motion, body: Body) -> Body:
    """Exchange left and right if they are swapped, as in a mirrored export."""
    if not has_swapped_sides(poses, body):
        return body
    return replace(body, legs=body.legs[::-1], arms=body.arms[::-1], collars=body.collars[::-1])
