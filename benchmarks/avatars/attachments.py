"""How the skinned parts hold together: joints that separate, and joints that twist."""

from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.transform import Rotation

from mocap.geometry.rotations import Array

from .player import SkinnedAnimation

ATTACHMENT_RADIUS = 0.03  # fraction of the height; a joint this near to a part may be attached
ANCESTOR_ATTACHMENT_RADIUS = 0.15  # the same, for a part that is the joint's ancestor
DISTANCE_PENALTY = 100  # per metre beyond the radius, so that no gap makes a far part the parent
TIE_BREAK_WEIGHT = 1e-3  # per metre, so that the nearest of equal candidates wins
MIN_EDGE_COST = 1e-6  # SciPy reads a zero as no edge


class Attachments(NamedTuple):
    """The edges of a tree over the bones that have vertices."""

    parents: Array  # (N,) bone indices
    children: Array  # (N,) bone indices
    gaps: Array  # (N,) m; the widest that each joint opens


def infer_attachments(animation: SkinnedAnimation) -> Attachments:
    """Infer which skinned bone is attached to which, and how far each such joint opens.

    A file's hierarchy may not say, as where limbs are children of the armature. So a bone is
    attached to a part that is beside its joint in the bind pose, by the tree with the least gaps.
    """
    bones = np.unique(animation.vertex_bones).tolist()
    # These matrices are indexed by [parent, child].
    gaps = np.stack([_measure_gaps(animation, parent, bones) for parent in bones])
    distances = np.stack([_measure_box_distances(animation, parent, bones) for parent in bones])
    radii = np.full_like(gaps, ATTACHMENT_RADIUS)
    for child, bone in enumerate(bones):
        ancestor, gap = _find_skinned_ancestor(animation, bone, bones)
        if ancestor >= 0:  # a neck or collarbone with no vertices may rotate without being a gap
            gaps[bones.index(ancestor), child] = gap
            radii[bones.index(ancestor), child] = ANCESTOR_ATTACHMENT_RADIUS
    costs = gaps + DISTANCE_PENALTY * (distances - radii * animation.height).clip(0)
    costs += TIE_BREAK_WEIGHT * distances + MIN_EDGE_COST
    rows, columns = minimum_spanning_tree(np.minimum(costs, costs.T)).nonzero()
    is_row_parent = costs[rows, columns] <= costs[columns, rows]
    parents = np.where(is_row_parent, rows, columns)
    children = np.where(is_row_parent, columns, rows)
    return Attachments(np.take(bones, parents), np.take(bones, children), gaps[parents, children])


def measure_twists(animation: SkinnedAnimation, attachments: Attachments) -> Array:
    """Return each child's largest twist in degrees, relative to its parent and the bind pose."""
    parents, children, _ = attachments
    centres = np.stack(
        [animation.bind_vertices[animation.vertex_bones == bone].mean(0) for bone in children]
    )
    axes = centres - animation.bind_joints[children]
    axes /= np.linalg.norm(axes, axis=1, keepdims=True) + 1e-9
    rotations = animation.skinning_matrices[..., :3, :3]
    relative = np.linalg.inv(rotations[:, parents]) @ rotations[:, children]
    quaternions = Rotation.from_matrix(relative.reshape(-1, 3, 3)).as_quat()
    quaternions = quaternions.reshape(*relative.shape[:2], 4)
    along_axis = (quaternions[..., :3] * axes).sum(-1)
    return np.degrees(2 * np.arctan2(np.abs(along_axis), np.abs(quaternions[..., 3]))).max(0)


def _measure_gaps(animation: SkinnedAnimation, parent: int, bones: list[int]) -> Array:
    """Return the furthest that each of `bones` gets from where `parent` would rigidly carry it."""
    rotations = animation.skinning_matrices[:, parent, :3, :3]
    translations = animation.skinning_matrices[:, parent, None, :3, 3]
    rigid_joints = animation.bind_joints[bones] @ rotations.swapaxes(1, 2) + translations
    return np.linalg.norm(rigid_joints - animation.joints[:, bones], axis=-1).max(0)


def _find_skinned_ancestor(
    animation: SkinnedAnimation, bone: int, skinned_bones: list[int]
) -> tuple[int, float]:
    """Return the nearest ancestor with vertices, or -1, and the sum of the gaps up to it."""
    gap = 0.0
    while (parent := animation.parents[bone]) >= 0:
        gap += _measure_gaps(animation, parent, [bone])[0]
        if parent in skinned_bones:
            break
        bone = parent
    return parent, gap


def _measure_box_distances(animation: SkinnedAnimation, parent: int, bones: list[int]) -> Array:
    """Return the distance from each of `bones` to the bounding box of `parent`'s bind vertices."""
    points = animation.bind_vertices[animation.vertex_bones == parent]
    joints = animation.bind_joints[bones]
    return np.linalg.norm(joints - joints.clip(points.min(0), points.max(0)), axis=1)
