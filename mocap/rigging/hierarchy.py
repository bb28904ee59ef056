"""A file's own tree of joints, where it differs from the body's.

Game rigs parent feet to the root, limbs to the armature, and IK targets to arbitrary nodes. In a
`Rig`, each joint is a child of the body part that it moves with. Motion is converted to that tree
when it is read, and back to the file's when it is written.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from mocap.geometry.rotations import Array, invert_rotation, rotate, to_unit_vectors
from mocap.motion import Motion, Skeleton, order_depth_first
from mocap.rigging.anatomy import Body, compute_centroid, compute_limb_length
from mocap.rigging.twins import COINCIDENCE_TOLERANCE, attach_copies, choose_by_name, get_lineage

MAX_CONTROL_DISTANCE = 0.25  # leg lengths from the body; a control further off is a pole target
MIN_CHEST_DEPTH = 0.04  # leg lengths below the shoulders, of the spine joint that arms attach to
BONE_END_MARGIN = 0.05  # bone lengths; a joint right at the ankle goes with the foot, not the shin


@dataclass(frozen=True)
class Hierarchy:
    """The joint order and the parents in a rig's files."""

    order: tuple[int, ...]  # the file's index for each of the rig's joints
    parents: tuple[int, ...]  # as the file has them, in its indices
    root_bones: int = 0  # how many of the joints above the hips lie on the floor

    @property
    def rig_indices(self) -> list[int]:
        """The rig's index for each of the file's joints."""
        return np.argsort(self.order).tolist()

    def reparent_motion(self, motion: Motion, rig_parents: tuple[int, ...]) -> Motion:
        """Convert `motion` on the file's tree to the same world poses on the rig's tree."""
        order = list(self.order)
        if rig_parents == self.parents and order == sorted(order):
            return motion
        orientations, positions = (values[:, order] for values in motion.world)
        parents = [0, *rig_parents[1:]]  # the root is its own parent here, so its offset is zero
        world_offsets = positions - positions[:, parents]
        translations = rotate(invert_rotation(orientations[:, parents]), world_offsets)
        skeleton = reorder_skeleton(motion.skeleton, order, rig_parents)
        skeleton = replace(skeleton, offsets=translations[0])
        rotations = skeleton.to_local_rotations(orientations)
        return replace(motion, skeleton=skeleton, rotations=rotations, translations=translations)


def reorder_skeleton(skeleton: Skeleton, order: list[int], parents: tuple[int, ...]) -> Skeleton:
    """Return a skeleton whose joint `i` is joint `order[i]` of `skeleton`, with new `parents`."""
    names = tuple(skeleton.names[joint] for joint in order)
    euler_orders = tuple(skeleton.orders[joint] for joint in order)
    return Skeleton(names, parents, skeleton.offsets[order], skeleton.tips[order], euler_orders)


def build_body_tree(
    poses: Motion, body: Body, skinned_joints: set[int]
) -> tuple[Hierarchy, tuple[int, ...]]:
    """Return the file's hierarchy, and the rig's parents, by which joints follow the body."""
    parents = list(poses.skeleton.parents)
    _attach_limbs(poses, body, parents)
    attach_copies(poses, body, parents, skinned_joints)
    _attach_outside_joints(poses, body, parents, skinned_joints)
    children: dict[int, list[int]] = {}
    for joint, parent in enumerate(parents):
        children.setdefault(parent, []).append(joint)
    order, rig_parents = order_depth_first(children, 0)
    return Hierarchy(tuple(order), poses.skeleton.parents), rig_parents


def _attach_limbs(poses: Motion, body: Body, parents: list[int]) -> None:
    """Edit `parents` in place, so that the head and every limb descend from the hips."""
    _link_chain(parents, [body.hips, body.head])
    for leg in body.legs:
        _link_chain(parents, [body.hips, *leg.joints])
    for arm, collar in zip(body.arms, body.collars, strict=True):
        chain = arm.joints if collar is None else [collar, *arm.joints]
        is_on_spine = body.hips in get_lineage(parents, chain[0])[:-2]
        _link_chain(parents, chain if is_on_spine else [_find_chest(poses, body, parents), *chain])


def _link_chain(parents: list[int], chain: Sequence[int]) -> None:
    """Parent each joint of `chain` to the one before, unless either descends from the other."""
    for parent, child in pairwise(dict.fromkeys(chain)):
        is_related = parent in get_lineage(parents, child) or child in get_lineage(parents, parent)
        if not is_related:
            parents[child] = parent


def _find_chest(poses: Motion, body: Body, parents: list[int]) -> int:
    """Return the last spine joint that is clearly below the shoulders, or else the hips."""
    lineage = get_lineage(parents, body.head)
    spine = lineage[lineage.index(body.hips) : -1]
    shoulders = compute_centroid(poses, [arm.upper for arm in body.arms])
    up = to_unit_vectors(shoulders - poses.positions[:, body.hips])
    depths = ((shoulders[:, None] - poses.positions[:, spine]) * up[:, None]).sum(2).mean(0)
    is_below = depths > MIN_CHEST_DEPTH * compute_limb_length(poses, body.legs)
    return spine[np.flatnonzero(is_below).max(initial=0)]


def _attach_outside_joints(
    poses: Motion, body: Body, parents: list[int], skinned_joints: set[int]
) -> None:
    """Parent joints outside the body to their twin, as for an outfit, or to the bone they lie at.

    The rest keep their parents: pole targets, a pedestal, another character.
    """
    joints = range(len(parents))
    body_joints = [joint for joint in joints if body.hips in get_lineage(parents, joint)]
    outside_joints = sorted(set(joints) - {*body_joints, *get_lineage(parents, body.hips)})
    has_skin = poses.binding and poses.binding.skin
    skinned_outside = skinned_joints.intersection(outside_joints) if has_skin else set()
    search = _AttachmentSearch(poses, body, parents)
    for joint in outside_joints:
        parent = search.find_twin(joint, body_joints)
        is_chain_start = skinned_outside.isdisjoint(poses.skeleton.get_ancestors(joint)[:-1])
        if parent is None and is_chain_start:  # a cape stays a chain
            parent = search.find_followed_bone(joint)
        if parent is not None:
            parents[joint] = parent


class _AttachmentSearch:
    """A search for the body joint that a joint outside the body moves with."""

    def __init__(self, poses: Motion, body: Body, parents: list[int]) -> None:
        self.names = poses.skeleton.names
        self.positions = poses.positions
        self.legs = body.legs
        self.parents = parents
        self.root_joints = get_lineage(parents, body.hips)[:-1]
        leg_length = compute_limb_length(poses, body.legs)
        self.tolerance = COINCIDENCE_TOLERANCE * leg_length
        self.max_distance = MAX_CONTROL_DISTANCE * leg_length
        self.bones = _list_body_bones(body, parents)
        self.bone_starts = poses.positions[:, [start for start, _ in self.bones]]
        self.bone_ends = poses.positions[:, [end for _, end in self.bones]]

    def find_twin(self, joint: int, candidates: list[int]) -> int | None:
        """Return the candidate that coincides with `joint`; of several, the nearest by name."""
        is_coincident = self._compute_max_distances(joint, candidates) < self.tolerance
        coincident = [candidates[index] for index in np.flatnonzero(is_coincident)]
        return choose_by_name(self.names, joint, coincident)

    def find_followed_bone(self, joint: int) -> int | None:
        """Return the start of the bone nearest to `joint`, or None if it should not follow it."""
        distances = self._compute_bone_distances(joint)
        nearest, _ = self.bones[int(distances.argmin())]
        is_foot = any(leg.end in get_lineage(self.parents, nearest) for leg in self.legs)
        toe_distances = self._compute_max_distances(joint, [leg.toe for leg in self.legs[:2]])
        is_between_feet = is_foot and np.ptp(toe_distances) < self.tolerance
        is_at_root = (self._compute_max_distances(joint, self.root_joints) < self.tolerance).any()
        is_near = distances.min() < self.max_distance
        return nearest if is_near and not is_between_feet and not is_at_root else None

    def _compute_max_distances(self, joint: int, others: list[int]) -> Array:
        """Return the largest distance in any frame from `joint` to each of `others`."""
        offsets = self.positions[:, others] - self.positions[:, [joint]]
        return np.linalg.norm(offsets, axis=-1).max(0)

    def _compute_bone_distances(self, joint: int) -> Array:
        """Return the (bones,) mean distances from `joint` to each bone's line segment."""
        segments = self.bone_ends - self.bone_starts
        offsets = self.positions[:, joint, None] - self.bone_starts
        fractions = (offsets * segments).sum(-1) / (np.square(segments).sum(-1) + 1e-12)
        projections = segments * fractions.clip(0, 1 - BONE_END_MARGIN)[..., None]
        return np.linalg.norm(offsets - projections, axis=-1).mean(0)


def _list_body_bones(body: Body, parents: list[int]) -> list[tuple[int, int]]:
    """List the bones from the hips to the head, hands and toes, which are zero-length bones too."""
    bones: list[tuple[int, int]] = []
    for end in (body.head, *(limb.toe for limb in body.limbs)):
        lineage = get_lineage(parents, end)
        if body.hips in lineage:
            bones += pairwise([*lineage[lineage.index(body.hips) :], end])
    return bones
