"""Infer a rig, once for a skeleton, from all its takes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mocap.errors import format_parameter, require
from mocap.geometry.rotations import find_nearest_rotation
from mocap.motion import Motion, Skeleton, Skin
from mocap.rig_inference.arm_clearance import add_arm_clearance
from mocap.rig_inference.body_search import find_body
from mocap.rig_inference.bone_frames import fit_bone_frames
from mocap.rig_inference.landmarks import find_skinned_joints
from mocap.rig_inference.rest_pose import get_rest_pose, is_standing_pose
from mocap.rig_inference.soles import fit_contact_points, fit_feet_to_mesh
from mocap.rigging.anatomy import TO_Y_UP, Anatomy, Body, bake_bone_offsets, compute_limb_length
from mocap.rigging.axes_and_units import find_metres_per_unit, find_standing_axis, find_up_axis
from mocap.rigging.bone_names import parse_names
from mocap.rigging.hierarchy import Hierarchy, build_body_tree
from mocap.rigging.hints import RigHints
from mocap.rigging.reference_pose import fit_reference_pose
from mocap.rigging.rig import Rig
from mocap.rigging.symmetry import JointPair, find_mirror_joints

TOTAL_SAMPLE_FRAMES = 1200  # from all takes together, which bounds the time for a large data set
MIN_FRAMES_PER_TAKE = 8  # so that every take contributes, however many there are
MAX_FRAMES_PER_TAKE = 400  # more would not change the means and medians
OFFSET_SAMPLE_FRAMES = 9  # enough for a median bone offset, when skeletons are compared
MAX_ACTOR_DIFFERENCE = 0.45  # relative, between two actors' bones; units and axes differ by more
MIN_POSSIBLE_LEG_LENGTH = 0.02  # m; a unit that gives less is an error
MAX_POSSIBLE_LEG_LENGTH = 20.0  # m; likewise for more
MAX_ROOT_BONE_HEIGHT = 0.3  # leg lengths over the lowest toe


def infer_rig(takes: Sequence[Motion], hints: RigHints | None = None) -> Rig:
    """Infer the rig of `takes`, which share a skeleton and are in their files' unit and axes.

    The rig has the first take's bone lengths.
    """
    hints = hints or RigHints()
    binding = takes[0].binding
    poses = _sample_poses(takes)
    rest_pose = get_rest_pose(takes[0])
    body = find_body(poses, rest_pose, hints)
    is_bind_pose = binding is not None and binding.is_bound
    is_standing = is_standing_pose(rest_pose, body, is_bind_pose)
    # An avatar is read as its rest pose alone, without any clip.
    is_avatar = is_standing and binding is not None and all(len(take) == 1 for take in takes)

    up_axis = _choose_up_axis(poses, body, rest_pose if is_standing else None, hints)
    metres_per_unit = _choose_metres_per_unit(poses, body, is_avatar, hints)
    # A bind pose is in its mesh's space, which may have another up axis than the takes.
    rest_up_axis = find_standing_axis(rest_pose, body.legs)
    rest_pose = rest_pose.transform(TO_Y_UP[rest_up_axis], metres_per_unit)
    poses = rest_pose if is_avatar else poses.transform(TO_Y_UP[up_axis], metres_per_unit)

    bound_poses = replace(poses, binding=binding)  # `transform` drops it
    rig = _create_unfitted_rig(bound_poses, body, up_axis, metres_per_unit, hints)
    rig = fit_rig_to_actor(rig, takes[0])
    poses = rig.to_rig_hierarchy(poses)
    rest_pose = rig.to_rig_hierarchy(rest_pose)
    rig = _fit_to_poses(rig, poses, rest_pose if is_standing else None, is_bind_pose)
    return _fit_to_mesh(rig, takes[0], rest_pose if is_bind_pose else None)


def is_same_skeleton(first: Motion, second: Motion) -> bool:
    """Return whether two takes, as read, share a hierarchy, axes and unit. Actors may differ."""
    skeleton = bake_bone_offsets(first.sample(OFFSET_SAMPLE_FRAMES)).skeleton
    other = bake_bone_offsets(second.sample(OFFSET_SAMPLE_FRAMES)).skeleton
    if skeleton.names != other.names or skeleton.parents != other.parents:
        return False
    # The root's own children are left out: the offset below a root-motion bone is travel.
    is_bone = np.array(skeleton.parents) > 0
    difference = np.linalg.norm((skeleton.offsets - other.offsets)[is_bone], axis=1).sum()
    total_length = np.linalg.norm((skeleton.offsets + other.offsets)[is_bone], axis=1).sum()
    return bool(difference <= MAX_ACTOR_DIFFERENCE * total_length / 2)


def fit_rig_to_actor(rig: Rig, take: Motion) -> Rig:
    """Return `rig` with the bone lengths of `take`, which is on the same skeleton, as read."""
    poses = rig.to_rig_hierarchy(take.sample(MAX_FRAMES_PER_TAKE))
    offsets = bake_bone_offsets(poses).skeleton.offsets.copy()
    # The translation of the hips and their ancestors is travel, so they keep their rest offsets.
    root_joints = poses.skeleton.get_ancestors(rig.anatomy.hips)
    offsets[root_joints] = rig.to_rig_hierarchy(get_rest_pose(take)).skeleton.offsets[root_joints]
    offsets[0] = 0
    skeleton = replace(poses.skeleton, offsets=offsets)
    return replace(rig, skeleton=skeleton.scale_bones(rig.metres_per_unit))


def _sample_poses(takes: Sequence[Motion]) -> Motion:
    """Join evenly spread frames of all `takes`."""
    count = int(
        np.clip(TOTAL_SAMPLE_FRAMES // len(takes), MIN_FRAMES_PER_TAKE, MAX_FRAMES_PER_TAKE)
    )
    return bake_bone_offsets(Motion.join([take.sample(count) for take in takes]))


def _choose_up_axis(
    poses: Motion, body: Body, standing_pose: Motion | None, hints: RigHints
) -> str:
    if hints.up:
        return hints.up
    if poses.binding:  # such formats are read with Y up
        return "Y"
    return find_up_axis(poses, body.legs, standing_pose)


def _choose_metres_per_unit(poses: Motion, body: Body, is_avatar: bool, hints: RigHints) -> float:
    metres_per_unit = hints.metres_per_unit
    if metres_per_unit is None:
        metres_per_unit = find_metres_per_unit(poses, body, is_avatar)
    leg_length = compute_limb_length(poses, body.legs) * metres_per_unit
    require(
        MIN_POSSIBLE_LEG_LENGTH < leg_length < MAX_POSSIBLE_LEG_LENGTH,
        f"{format_parameter('metres_per_unit')} {metres_per_unit} "
        f"makes legs of {leg_length:.3g} m, "
        f"expected {MIN_POSSIBLE_LEG_LENGTH:g} to {MAX_POSSIBLE_LEG_LENGTH:g} m",
    )
    return metres_per_unit


def _create_unfitted_rig(
    poses: Motion, body: Body, up_axis: str, metres_per_unit: float, hints: RigHints
) -> Rig:
    """Create a rig with only its tree and anatomy. `poses` are in metres with Y up."""
    hierarchy, parents = build_body_tree(poses, body, find_skinned_joints(poses))
    hierarchy = replace(hierarchy, root_bones=_count_root_bones(poses, body))
    poses = bake_bone_offsets(hierarchy.reparent_motion(poses, parents))
    anatomy = _create_anatomy(poses.skeleton, body, hierarchy.rig_indices, up_axis, hints)
    is_trivial = hierarchy == Hierarchy(tuple(range(len(parents))), parents) and anatomy.hips == 0
    neutral = find_nearest_rotation(poses.rotations.mean(0))
    return Rig(
        poses.skeleton,
        anatomy,
        metres_per_unit,
        bone_frames=neutral,  # a placeholder until `fit_bone_frames`
        neutral=neutral,
        hierarchy=None if is_trivial else hierarchy,
        found_by=body.found_by,
    )


def _count_root_bones(poses: Motion, body: Body) -> int:
    """Count the ancestors of the hips, from the root down to the last that lies on the floor."""
    heights = poses.positions[..., 1]
    heights = heights - heights[:, [leg.toe for leg in body.legs]].min(1, keepdims=True)
    max_height = MAX_ROOT_BONE_HEIGHT * compute_limb_length(poses, body.legs)
    ancestors = poses.skeleton.get_ancestors(body.hips)[:-1]
    is_on_floor = np.median(heights[:, ancestors], 0) < max_height
    return int(np.flatnonzero(is_on_floor).max(initial=-1)) + 1


def _create_anatomy(
    skeleton: Skeleton, body: Body, rig_indices: list[int], up_axis: str, hints: RigHints
) -> Anatomy:
    """Convert `body` to the indices of the rig's `skeleton`, and pair its mirrored joints."""
    legs = tuple(leg.reindex(rig_indices) for leg in body.legs)
    arms = tuple(arm.reindex(rig_indices) for arm in body.arms)
    limbs = legs + arms
    pairs = _find_named_pairs(skeleton)  # later pairs override these
    for left, right in zip(limbs[::2], limbs[1::2], strict=True):
        pairs += zip(left.joints, right.joints, strict=True)
    pairs += _resolve_mirror_pairs(skeleton, hints.mirror_pairs)
    mirror = find_mirror_joints(skeleton, pairs)
    return Anatomy(up_axis, rig_indices[body.hips], rig_indices[body.head], legs, arms, mirror)


def _find_named_pairs(skeleton: Skeleton) -> list[JointPair]:
    """Pair the joints whose names differ only in their side, where that is unambiguous."""
    joints_by_name: dict[tuple[str, str], list[int]] = {}
    for joint, name in enumerate(parse_names(skeleton.names)):
        joints_by_name.setdefault(name, []).append(joint)
    pairs = []
    for (side, word), joints in joints_by_name.items():
        right_joints = joints_by_name.get(("right", word), [])
        if side == "left" and len(joints) == len(right_joints) == 1:
            pairs.append((joints[0], right_joints[0]))
    return pairs


def _resolve_mirror_pairs(skeleton: Skeleton, names: Sequence[str]) -> list[JointPair]:
    require(
        len(names) % 2 == 0,
        f"{format_parameter('mirror_pairs')} takes pairs of joints: left, then right; "
        f"got {len(names)}",
    )
    joints = [skeleton.find_joint(name) for name in names]
    return list(zip(joints[::2], joints[1::2], strict=True))


def _fit_to_poses(rig: Rig, poses: Motion, standing_pose: Motion | None, is_bind_pose: bool) -> Rig:
    """Fit the contact points, bone frames and reference pose to `poses`, which are on the rig.

    `standing_pose` is the rest pose if that stands, and `is_bind_pose` says a mesh is bound in it.
    """
    bind_pose = standing_pose if is_bind_pose else None
    rig = fit_contact_points(rig, poses if bind_pose is None else bind_pose)
    rig = fit_bone_frames(rig, poses)
    return fit_reference_pose(rig, poses, standing_pose, is_bind_pose=bind_pose is not None)


def _fit_to_mesh(rig: Rig, take: Motion, bind_pose: Motion | None) -> Rig:
    """Fit the feet if there is a `bind_pose`, and the arms' clearance if `take` has a skin."""
    skin = _convert_skin(rig, take)
    if bind_pose is not None:
        rig = fit_feet_to_mesh(rig, bind_pose, skin)
    return add_arm_clearance(rig, skin) if skin else rig


def _convert_skin(rig: Rig, take: Motion) -> Skin | None:
    """Return the skin of `take`, if any, in the rig's joint indices and in metres."""
    skin = take.binding.skin if take.binding else None
    if skin is None:
        return None
    file_order = np.array(rig.file_order)
    joints = file_order.argsort()[skin.joints]
    return Skin(joints, skin.points * rig.metres_per_unit, skin.has_weights[file_order])
