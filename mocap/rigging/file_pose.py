"""Convert the body's pose in the world to the local transforms that the rig's own file needs."""

import numpy as np

from mocap.geometry.rotations import UP, Array, invert_rotation
from mocap.geometry.vectors import (
    ArrayModule,
    Batch,
    compute_length,
    cross,
    normalize,
    transpose_frames,
)
from mocap.motion import Motion
from mocap.rigging.anatomy import Anatomy
from mocap.rigging.constraints import ConstraintSet, ConstraintSolver
from mocap.rigging.hierarchy import Hierarchy, reorder_skeleton

MIN_ROOT_OFFSET = 1e-5  # m; root bones that are nearer to each other differ only by rounding


class FilePose(ArrayModule):
    """A function from a rig's world pose to the local transforms on its file's tree of joints.

    Root bones lie on the floor under the hips and share their heading, so they carry the root
    motion. Any other joint above the hips is rigid on the hips. Joints outside the body are rigid
    on their parents. Constraints are evaluated last, on the pose that results.
    """

    def __init__(
        self,
        reference_pose: Motion,
        anatomy: Anatomy,
        hierarchy: Hierarchy,
        constraints: ConstraintSet | None,
    ) -> None:
        skeleton = reference_pose.skeleton
        self.hips = anatomy.hips
        self.left_hip = anatomy.legs[0].upper
        self.right_hip = anatomy.legs[1].upper
        self.up = UP.copy()
        self.horizontal_mask = 1 - UP
        self.row_masks = np.eye(3)[:, :, None]  # stack three vectors without a library call
        self.first_joint_mask = (np.arange(len(skeleton)) == 0)[:, None].astype(float)

        # These are in the file's order, and the first two hold the rig's indices.
        self.rig_indices = np.array(hierarchy.rig_indices)
        self.parents = self.rig_indices[[0, *hierarchy.parents[1:]]]
        self.skeleton = reorder_skeleton(skeleton, hierarchy.rig_indices, hierarchy.parents)

        root_bones = skeleton.get_ancestors(self.hips)[:-1][: hierarchy.root_bones]
        follows_root = self._bind_outside_joints(reference_pose, root_bones)
        is_collapsed = self._collapse_root_bones(root_bones)
        is_translated = self.parents != np.array([0, *skeleton.parents[1:]])[self.rig_indices]
        is_translated |= follows_root[self.parents] != follows_root[self.rig_indices]
        is_translated |= is_collapsed[self.parents] | is_collapsed[self.rig_indices]
        self.solver: ConstraintSolver | None = None
        if constraints:
            file_parents = [-1, *self.parents[list(hierarchy.order[1:])].tolist()]
            self.solver = ConstraintSolver(constraints, file_parents)
            is_translated |= self.solver.is_anchored[self.rig_indices]
        self.has_fixed_offset = ~is_translated  # from its parent, for each of the file's joints

    def _bind_outside_joints(self, reference_pose: Motion, root_bones: list[int]) -> Array:
        """Bind each joint outside the body rigidly to the root or to the hips.

        Return the (J,) mask of those that follow the root.
        """
        skeleton = reference_pose.skeleton
        (orientations,), (positions,) = reference_pose.world
        joints = range(len(skeleton))
        branch_points = [skeleton.find_common_ancestor(joint, self.hips) for joint in joints]
        follows_root = np.isin(branch_points, root_bones)
        follows_hips = ~follows_root & ~np.isin(joints, skeleton.get_subtree(self.hips))
        anchors = np.where(follows_root, root_bones[-1] if root_bones else self.hips, self.hips)
        self.follows_root_mask = follows_root[:, None].astype(float)
        self.follows_hips_mask = follows_hips[:, None].astype(float)
        self.reference_frames = invert_rotation(orientations)
        self.anchor_offsets = (positions - positions[anchors])[:, None]
        self.hips_reference = orientations[self.hips]
        return follows_root

    def _collapse_root_bones(self, root_bones: list[int]) -> Array:
        """Move all root bones onto the last one, since an engine may read root motion from any.

        Return the (J,) mask of those that were moved.
        """
        is_collapsed = np.isin(np.arange(len(self.skeleton)), root_bones)
        is_collapsed &= compute_length(self.anchor_offsets).ravel() > MIN_ROOT_OFFSET
        self.anchor_offsets[is_collapsed] = 0
        return is_collapsed

    def compute_world_pose(
        self, orientations: Batch, positions: Batch, root: tuple[Batch, Batch] | None = None
    ) -> tuple[Batch, Batch]:
        """Return every joint's frame, with its axes as rows, and its position; in the rig's order.

        `root` overrides the (B, 3) position and the (B, 3) left direction of the root bones.
        """
        frames = transpose_frames(orientations)
        root_position, root_left = root or self._project_hips(positions)
        left = root_left[:, None]
        rows = self.row_masks
        root_frame = rows[0] * left + rows[1] * self.up + rows[2] * cross(left, self.up)
        hips_rotation = self.hips_reference @ frames[:, self.hips]
        anchors = (
            (self.follows_root_mask, root_frame, root_position),
            (self.follows_hips_mask, hips_rotation, positions[:, self.hips]),
        )
        for mask, rotation, origin in anchors:
            bound_positions = (self.anchor_offsets @ rotation[:, None])[:, :, 0] + origin[:, None]
            positions = positions + mask * (bound_positions - positions)
            frames = frames + mask[:, None] * (self.reference_frames @ rotation[:, None] - frames)
        return self.solver(frames, positions) if self.solver else (frames, positions)

    def _project_hips(self, positions: Batch) -> tuple[Batch, Batch]:
        """Return the (B, 3) floor point under the hips, and their horizontal left direction."""
        left_hip = positions[:, self.left_hip]
        right_hip = positions[:, self.right_hip]
        floor_point = (left_hip + right_hip) / 2 * self.horizontal_mask
        return floor_point, normalize((left_hip - right_hip) * self.horizontal_mask)

    def __call__(
        self, orientations: Batch, positions: Batch, root: tuple[Batch, Batch] | None = None
    ) -> tuple[Batch, Batch]:
        """Convert (B, J, 3, 3) `orientations` and (B, J, 3) `positions` to each parent's frame.

        The results are in the file's order. `root` is as for `compute_world_pose`.
        """
        frames, positions = self.compute_world_pose(orientations, positions, root)
        has_parent = 1 - self.first_joint_mask
        parent_frames = frames[:, self.parents] * has_parent[:, None]
        identity = self.row_masks[..., 0]
        parent_frames = parent_frames + identity * self.first_joint_mask[:, None]
        offsets = positions[:, self.rig_indices] - positions[:, self.parents] * has_parent
        rotations = parent_frames @ transpose_frames(frames[:, self.rig_indices])
        return rotations, (parent_frames @ offsets[..., None])[..., 0]
