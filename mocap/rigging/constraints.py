"""Evaluate roll, aim and rotation constraints on batches of poses, in NumPy or in torch.

Each kind yields a quaternion that rotates its joint from rest, and the weight scales its angle.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mocap.geometry.rotations import Array, invert_rotation
from mocap.geometry.vectors import (
    ArrayModule,
    Batch,
    arctan,
    compute_length,
    cos,
    cross,
    dot,
    normalize,
    sin,
    transpose_frames,
)

MIN_SCALAR_PART = 1e-9  # of a quaternion; keeps the tangent of a half turn finite
# Indices into a flattened rotation matrix.
_DIAGONAL = [0, 4, 8]
_SKEW_POSITIVE = [7, 2, 3]
_SKEW_NEGATIVE = [5, 6, 1]


@dataclass(frozen=True, eq=False)
class Constraint:
    """A joint's rotation as a function of a source joint. Both have the rig's indices."""

    joint: int
    source: int
    kind: str  # "roll", "aim" or "rotation"
    weight: float  # from 0 to 1
    axis: Array  # (3,) to roll about or to aim, in the joint's frame
    from_source: Array  # (3, 3) takes the source's rotation axis from its frame to the joint's


@dataclass(frozen=True, eq=False)
class ConstraintSet:
    """A rig's constraints, each after those that it depends on, and their rest pose."""

    constraints: tuple[Constraint, ...]
    rest_rotations: Array  # (J, 3, 3) relative to each joint's parent in the file
    rest_offsets: Array  # (J, 3) in metres, in the same frames


class ConstraintSolver(ArrayModule):
    """A function that rotates constrained joints, and their descendants in the file rigidly.

    A joint's *anchor* is the nearest constrained joint from itself up. Frames have axes as rows.
    """

    def __init__(self, constraint_set: ConstraintSet, file_parents: Sequence[int]) -> None:
        """Prepare to solve. `file_parents` has each joint's parent in the file, as a rig index."""
        constraints = constraint_set.constraints
        rest_rotations = constraint_set.rest_rotations
        self.constraints = constraints
        self.file_parents = list(file_parents)
        self.rest_frames = invert_rotation(rest_rotations)
        self.rest_offsets = constraint_set.rest_offsets[:, None]
        self.axes = np.array([constraint.axis for constraint in constraints])[:, None]
        self.from_source = np.array([constraint.from_source for constraint in constraints])
        self.to_source = invert_rotation(self.from_source)
        self.identity = np.eye(3)
        self.one_hot = np.eye(len(constraints))[..., None, None]  # stacks without a library call
        self._bind_to_anchors()

    def _bind_to_anchors(self) -> None:
        """Find each joint's anchor, and the joint's rest transform relative to it."""
        joint_count = len(self.file_parents)
        indices = {constraint.joint: index for index, constraint in enumerate(self.constraints)}
        self.anchors: dict[int, int] = {}  # joint to the index of its anchor's constraint
        self.frames_in_anchor = np.tile(np.eye(3), (joint_count, 1, 1))
        self.offsets_in_anchor = np.zeros((joint_count, 1, 3))
        for joint in range(joint_count):
            ancestor = joint
            while ancestor >= 0 and ancestor not in indices:
                self.frames_in_anchor[joint] @= self.rest_frames[ancestor]
                self.offsets_in_anchor[joint] @= self.rest_frames[ancestor]
                self.offsets_in_anchor[joint] += self.rest_offsets[ancestor]
                ancestor = self.file_parents[ancestor]
            if ancestor >= 0:
                self.anchors[joint] = indices[ancestor]
        self.anchor_indices = np.array([self.anchors.get(joint, 0) for joint in range(joint_count)])
        self.is_anchored = np.isin(np.arange(joint_count), list(self.anchors))
        self.anchored_mask = self.is_anchored[:, None, None].astype(float)

    def __call__(self, frames: Batch, positions: Batch) -> tuple[Batch, Batch]:
        """Apply the constraints to (B, J, 3, 3) frames and (B, J, 3) positions in the world."""
        pose = _PartialPose(self, frames, positions[:, :, None])
        for index, constraint in enumerate(self.constraints):
            joint = constraint.joint
            parent_frame = pose.get_frame(self.file_parents[joint])
            position = pose.get_position(joint)
            if constraint.kind == "aim":
                source_offset = pose.get_position(constraint.source) - position
                vector, scalar = self._compute_aim_rotation(index, source_offset, parent_frame)
            else:
                vector, scalar = self._compute_source_rotation(index, pose)
            change = self._scale_rotation(vector, scalar, constraint.weight)
            pose.local_frames[joint] = change @ self.rest_frames[joint]
            pose.anchor_frames.append(pose.local_frames[joint] @ parent_frame)
            pose.anchor_positions.append(position)

        anchor_frames = self._spread_to_joints(pose.anchor_frames)
        new_frames = self.frames_in_anchor @ anchor_frames
        new_positions = self.offsets_in_anchor @ anchor_frames
        new_positions = new_positions + self._spread_to_joints(pose.anchor_positions)
        frames = frames * (1 - self.anchored_mask) + new_frames * self.anchored_mask
        positions = pose.positions * (1 - self.anchored_mask) + new_positions * self.anchored_mask
        return frames, positions[:, :, 0]

    def _compute_aim_rotation(
        self, index: int, source_offset: Batch, parent_frame: Batch
    ) -> tuple[Batch, Batch]:
        """Return the shortest rotation from the joint's rest axis to the world `source_offset`.

        The result is a quaternion of any norm: a (B, 1, 1, 3) vector and a (B, 1, 1, 1) scalar.
        """
        direction = normalize(source_offset)
        rest_frame = self.rest_frames[self.constraints[index].joint] @ parent_frame
        direction = direction @ transpose_frames(rest_frame)
        return cross(self.axes[index], direction), 1 + dot(self.axes[index], direction)

    def _compute_source_rotation(self, index: int, pose: _PartialPose) -> tuple[Batch, Batch]:
        """Return the source's rotation from rest, in the constrained joint's frame.

        The result is a quaternion of any norm: a (B, 1, 1, 3) vector and a (B, 1, 1, 1) scalar.
        """
        constraint = self.constraints[index]
        change = self.rest_frames[constraint.source] @ pose.get_local_rotation(constraint.source)
        entries = (self.from_source[index] @ change @ self.to_source[index]).reshape(-1, 1, 1, 9)
        vector = entries[..., _SKEW_POSITIVE] - entries[..., _SKEW_NEGATIVE]
        scalar = 1 + entries[..., _DIAGONAL].sum(-1)[..., None]
        if constraint.kind == "roll":  # the twist of a swing-twist decomposition
            vector = self.axes[index] * dot(vector, self.axes[index])
        return vector, scalar

    def _scale_rotation(self, vector: Batch, scalar: Batch, weight: float) -> Batch:
        """Return the (B, 1, 3, 3) frame that is rotated by `weight` times a quaternion's angle."""
        norm = compute_length(vector)
        half_angle = arctan(norm / scalar.clip(min=MIN_SCALAR_PART)) * weight
        vector = vector * (sin(half_angle) / norm)
        tangents = 2 * cross(vector, self.identity)
        return self.identity + cos(half_angle) * tangents + cross(vector, tangents)

    def _spread_to_joints(self, values: list[Batch]) -> Batch:
        """Expand a (B, 1, N, 3) value for each constraint into (B, J, N, 3), by each anchor."""
        stacked: Batch = sum(self.one_hot[index] * value for index, value in enumerate(values))
        return stacked[:, self.anchor_indices]


class _PartialPose:
    """A batch of poses in which the first few constraints have been applied."""

    def __init__(self, solver: ConstraintSolver, frames: Batch, positions: Batch) -> None:
        self.solver = solver
        self.frames = frames  # (B, J, 3, 3) before any constraint
        self.positions = positions  # (B, J, 1, 3) likewise
        self.local_frames: dict[int, Batch] = {}  # by constrained joint
        self.anchor_frames: list[Batch] = []  # by constraint index
        self.anchor_positions: list[Batch] = []

    def get_frame(self, joint: int) -> Batch:
        """Return the (B, 1, 3, 3) frame of `joint` in the world."""
        anchor = self.solver.anchors.get(joint)
        if anchor is None:
            return self.frames[:, joint : joint + 1]
        return self.solver.frames_in_anchor[joint] @ self.anchor_frames[anchor]

    def get_position(self, joint: int) -> Batch:
        """Return the (B, 1, 1, 3) position of `joint`, which its own constraint does not change."""
        solver = self.solver
        parent = solver.file_parents[joint]
        anchor = solver.anchors.get(parent)
        if anchor is None:
            return self.positions[:, joint : joint + 1]
        offset = solver.rest_offsets[joint] @ solver.frames_in_anchor[parent]
        offset = offset + solver.offsets_in_anchor[parent]
        return self.anchor_positions[anchor] + offset @ self.anchor_frames[anchor]

    def get_local_rotation(self, joint: int) -> Batch:
        """Return the (B or 1, 1, 3, 3) rotation of `joint` in its parent, with axes as columns."""
        if joint in self.local_frames:
            return transpose_frames(self.local_frames[joint])
        if joint in self.solver.anchors:
            return transpose_frames(self.solver.rest_frames[None, joint : joint + 1])
        rotation = transpose_frames(self.get_frame(joint))
        parent = self.solver.file_parents[joint]
        return rotation if parent < 0 else self.get_frame(parent) @ rotation
