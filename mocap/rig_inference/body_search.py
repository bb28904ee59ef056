"""Decide which joints are the hips, head and limbs.

The user's bone map comes first, then what the file declares, then well-known names, then geometry.
Whichever it is, geometry validates it.
"""

from dataclasses import replace

from mocap.errors import InputError, format_parameter, require, wrap_read_errors
from mocap.motion import Motion
from mocap.rig_inference.geometric_body import (
    convert_arms_to_forelegs,
    find_body_by_geometry,
    find_legs_by_toes,
)
from mocap.rig_inference.mapped_body import (
    check_limbs_complete,
    create_body,
    find_body_by_names,
    find_declared_body,
    has_swapped_sides,
)
from mocap.rigging.anatomy import Body
from mocap.rigging.bone_map import BoneMapFile
from mocap.rigging.hints import RigHints


def find_body(poses: Motion, rest_pose: Motion, hints: RigHints) -> Body:
    """Find the body in `poses`, which are frames from all takes.

    `rest_pose` is the bind pose or the zero pose.
    """
    names = poses.skeleton.names
    if map_file := _select_bone_map(hints, names):
        with wrap_read_errors(map_file.path, "bone map"):
            body = create_body(poses, map_file.resolve_joints(names), "bone map")
            is_swapped = has_swapped_sides(poses, body)
            require(not is_swapped, "the toes point backwards: swap left and right")
            return _apply_hints(poses, body, hints)
    check_limbs_complete(poses)
    try:
        body = find_declared_body(poses) or _infer_body(poses, rest_pose, hints)
    except InputError as error:
        raise InputError(
            f"{error}; edit the bone map that `inspect --write-bone-map` writes, "
            f"and give it to {format_parameter('bone_map')}"
        ) from None
    return _apply_hints(poses, body, hints)


def _select_bone_map(hints: RigHints, names: tuple[str, ...]) -> BoneMapFile | None:
    """Return the first bone map written for these joint `names`, or else the first that matches."""
    map_files = map(BoneMapFile.read, hints.bone_map)
    matching = [map_file for map_file in map_files if map_file.matches_skeleton(names)]
    exact = [map_file for map_file in matching if map_file.joint_names == list(names)]
    return next(iter(exact or matching), None)


def _infer_body(poses: Motion, rest_pose: Motion, hints: RigHints) -> Body:
    body = find_body_by_names(poses) or find_body_by_geometry(poses, hints)
    return convert_arms_to_forelegs(poses, rest_pose, body, hints.up)


def _apply_hints(poses: Motion, body: Body, hints: RigHints) -> Body:
    """Override the legs and the hips of `body` by `hints.toes` and `hints.hips`."""
    skeleton = poses.skeleton
    if hints.toes:
        legs = find_legs_by_toes(poses, hints.toes, body.legs)
        if any(leg.toe in skeleton.get_subtree(arm.upper) for arm in body.arms for leg in legs):
            body = replace(body, arms=(), collars=())  # they are forelegs
        body = replace(body, legs=legs)
    if hints.hips:
        body = replace(body, hips=skeleton.find_joint(hints.hips))
        require(
            body.hips in skeleton.get_ancestors(body.head),
            f"{format_parameter('hips')} must be an ancestor of the head "
            f"{skeleton.names[body.head]!r}, got {hints.hips!r}",
        )
    return body
