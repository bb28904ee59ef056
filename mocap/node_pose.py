"""Convert a body's pose in the world to what an engine sets on the nodes of the avatar's file."""

import numpy as np

from mocap.export import get_sole_depth
from mocap.formats.gltf.animation import find_moving_joints, get_bind_scale, get_scale_signs
from mocap.formats.gltf.nodes import SCENE_NODE, extract_rotation
from mocap.formats.gltf.reader import Document
from mocap.geometry.rotations import UP, Array, invert_rotation
from mocap.geometry.vectors import ArrayModule, Batch, transpose_frames
from mocap.motion import Skeleton
from mocap.rig_file import RigFile
from mocap.rigging.rig import Rig


class NodeSkeleton(Skeleton):
    """The moving nodes of an avatar. Several have parent -1 if limbs are under the armature."""

    def __post_init__(self) -> None:
        """Skip the check for a single root. The file's whole skeleton has passed it."""


class NodePose(ArrayModule):
    """A function from a rig's pose to the local transforms of its file's N moving nodes.

    `nodes` has their indices in the document, and `joints` and `parents` their own and their
    parents' in the rig. `skeleton` has their names, tree, and translations in the reference pose.
    `slides` marks those whose translation changes. All use the file's own axes and unit.
    """

    def __init__(self, avatar: RigFile) -> None:
        rig = avatar.rig
        document = avatar.document
        self.file_pose = rig.create_file_pose()
        file_skeleton = self.file_pose.skeleton
        if document:
            file_joints = find_moving_joints(document, rig)
            self.nodes = [document.nodes.joints[joint] for joint in file_joints]
            self.sole_offset = UP * get_sole_depth(rig, True)
        else:
            file_joints = list(range(len(file_skeleton)))
            self.nodes = []
            self.sole_offset = np.zeros(3)
        parent_indices = _find_parent_indices(file_skeleton, file_joints)
        is_top_level = np.array(parent_indices) < 0
        self.joints = self.file_pose.rig_indices[file_joints]
        self.parents = self.joints[np.maximum(parent_indices, 0)]
        self.is_translated = ~self.file_pose.has_fixed_offset[file_joints] | is_top_level
        self.has_parent_mask = (~is_top_level)[:, None].astype(float)
        self.identity = np.eye(3)
        self._fit_node_transforms(rig, document, is_top_level)

        _, (offsets,) = self(*rig.reference_pose.world)
        names = tuple(file_skeleton.names[joint] for joint in file_joints)
        orders = tuple(file_skeleton.orders[joint] for joint in file_joints)
        self.skeleton = NodeSkeleton(names, parent_indices, offsets, np.zeros_like(offsets), orders)

    def _fit_node_transforms(
        self, rig: Rig, document: Document | None, is_top_level: Array
    ) -> None:
        """Set the constants that convert each joint's rigid motion in its parent to its node's.

        A node's local matrix is `outer` @ that rigid motion @ `inner`.
        """
        outer, inner = np.tile(np.eye(4), (2, len(self.joints), 1, 1))
        if document:
            world_matrices = document.nodes.compute_world_matrices()
            for index, node in enumerate(self.nodes):
                parent = document.nodes.parent_nodes.get(node, SCENE_NODE)
                scale = get_bind_scale(document, node) * get_scale_signs(document, node)
                inner[index, :3, :3] = scale
                if is_top_level[index]:
                    outer[index] = np.linalg.inv(world_matrices[parent])
                else:
                    outer[index, :3, :3] = np.linalg.inv(get_bind_scale(document, parent))
        outer[is_top_level, :3, :3] @= rig.to_y_up.T
        self.translation_matrices = outer[:, :3, :3] / rig.metres_per_unit
        self.translation_origins = outer[:, :3, 3]

        handedness = np.sign(np.linalg.det(outer))[:, None, None]
        self.pre_rotations = extract_rotation(outer[:, :3, :3] * handedness) * handedness
        # A non-uniform scale shears `inner`, so its rotation is fitted to the reference pose.
        reference_pose = self.file_pose.compute_world_pose(*rig.reference_pose.world)
        (joint_rotations,), _ = self._to_parent_frames(*reference_pose)
        node_rotations = extract_rotation(outer[:, :3, :3] @ joint_rotations @ inner[:, :3, :3])
        self.post_rotations = invert_rotation(self.pre_rotations @ joint_rotations) @ node_rotations

    def __call__(
        self, orientations: Batch, positions: Batch, floor: Batch = 0
    ) -> tuple[Batch, Batch]:
        """Return (B, N, 3, 3) rotations and (B, N, 3) translations for the rig's world pose.

        That pose has its toes on the ground. `floor` is (B, 1, 3) how far the ground is raised,
        and any root bone with it.
        """
        positions = positions + self.sole_offset - floor
        frames, positions = self.file_pose.compute_world_pose(orientations, positions)
        rotations, offsets = self._to_parent_frames(frames, positions + floor)
        translations = (self.translation_matrices @ offsets)[..., 0] + self.translation_origins
        return self.pre_rotations @ rotations @ self.post_rotations, translations

    def _to_parent_frames(self, frames: Batch, positions: Batch) -> tuple[Batch, Batch]:
        """Return the (B, N, 3, 3) rotations and (B, N, 3, 1) offsets in each parent."""
        has_parent = self.has_parent_mask[..., None]
        parent_frames = frames[:, self.parents] * has_parent + self.identity * (1 - has_parent)
        offsets = positions[:, self.joints] - positions[:, self.parents] * self.has_parent_mask
        rotations = parent_frames @ transpose_frames(frames[:, self.joints])
        return rotations, parent_frames @ offsets[..., None]


def _find_parent_indices(skeleton: Skeleton, joints: list[int]) -> tuple[int, ...]:
    """Return the index in `joints` of each one's parent, or -1 if it is not among them."""
    parents = (skeleton.parents[joint] for joint in joints)
    return tuple(joints.index(parent) if parent in joints else -1 for parent in parents)
