"""From features to a whole skeleton: differentiable forward kinematics and leg IK."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from mocap.geometry import ik
from mocap.geometry.rotations import Array
from mocap.geometry.vectors import compute_safe_norm
from mocap.motion import FPS, Motion
from mocap.rigging.anatomy import TO_Y_UP
from mocap.rigging.rig import Rig
from motionvae.character.state import State
from motionvae.geometry import as_tensor, yaw_to_matrix

POINTS_PER_LEG = 4  # hip, knee, ankle and toe
NOT_IN_LEG = -1  # the segment index of a bone that no leg moves


class Pose(NamedTuple):
    """The transforms of all J joints of the rig."""

    orientations: Tensor  # (B, J, 3, 3) in the world
    positions: Tensor  # (B, J, 3) in the world, metres
    rotations: Tensor  # (B, J, 3, 3) relative to the parent

    @staticmethod
    def from_world(orientations: Tensor, positions: Tensor, parents: Tensor) -> Pose:
        """Derive the local rotations. In the (J,) `parents`, the root's entry is J."""
        world = torch.eye(3, device=orientations.device).expand(orientations.shape[0], 1, 3, 3)
        parent_orientations = torch.cat([orientations, world], 1)[:, parents]
        return Pose(orientations, positions, parent_orientations.transpose(-1, -2) @ orientations)

    @staticmethod
    def join(poses: Sequence[Pose]) -> Pose:
        """Concatenate `poses` along the batch dimension."""
        return Pose(*(torch.cat(fields) for fields in zip(*poses, strict=True)))

    def to_motion(self, rig: Rig) -> Motion:
        """Convert the batch to the frames of one motion on `rig`."""
        rotations = self.rotations.detach().cpu().numpy()
        root_positions = self.positions[:, 0].detach().cpu().numpy()
        return Motion(rig.skeleton, rotations, root_positions.astype(float), FPS)


class Kinematics(nn.Module):
    """Poses a rig from `bones`: (B, bones, 3, 3) frames with axes as rows, in the root's frame.

    Every joint is rigidly attached to one bone, so each position is a fixed linear function of the
    bones' axes, and forward kinematics is one matrix product with no loop over the tree. Joints
    above the hips are attached to an extra, constant world bone, which comes last.
    """

    to_joints: Tensor  # (J, 3 * (bones + 1)) from the bones' axes to the joints' positions
    to_legs: Tensor  # (legs * POINTS_PER_LEG, 3 * bones) likewise, to the points of the legs
    mounts: Tensor  # (J, 3, 3) orientation of each joint relative to its bone
    carriers: Tensor  # (J,) index of the bone that each joint is attached to
    parents: Tensor  # (J,) as `Pose.from_world` takes them
    leg_parts: Tensor  # (bones,) index of the leg segment that each bone rotates with
    in_leg: Tensor  # (bones, 1, 1) whether it rotates with any
    upright: Tensor  # (1, 1, 3, 3) the frame of the world bone

    def __init__(self, rig: Rig) -> None:
        super().__init__()
        skeleton = rig.skeleton
        bone_indices, local_orientations = _attach_joints(rig)
        joint_weights = _compute_joint_weights(rig, bone_indices, local_orientations)
        leg_weights = _compute_leg_weights(rig, joint_weights, bone_indices, local_orientations)
        leg_segments = _find_leg_segments(rig)
        buffers = {
            "to_joints": joint_weights.reshape(len(skeleton), -1),
            "to_legs": leg_weights.reshape(len(rig.legs) * POINTS_PER_LEG, -1),
            "mounts": np.array(local_orientations),
            "carriers": np.array(bone_indices),
            "parents": np.array([len(skeleton), *skeleton.parents[1:]]),
            "leg_parts": leg_segments.clip(min=0),
            "in_leg": (leg_segments != NOT_IN_LEG)[:, None, None],
            "upright": np.eye(3)[None, None],
        }
        for name, values in buffers.items():
            self.register_buffer(name, as_tensor(values), persistent=False)

    def orthonormalize_bones(self, features: Tensor) -> Tensor:
        """Return `bones` from the (B, 6 * bones) predicted X and Y axes, by Gram-Schmidt."""
        x, y = features.reshape(-1, len(self.in_leg), 2, 3).unbind(2)
        x = x / compute_safe_norm(x).unsqueeze(2)
        y = y - x * (x * y).sum(2, keepdim=True)
        y = y / compute_safe_norm(y).unsqueeze(2)
        return torch.stack([x, y, torch.linalg.cross(x, y)], 2)

    def compute_leg_points(self, bones: Tensor, height: Tensor) -> Tensor:
        """Return the (B, legs, 4, 3) hip, knee, ankle and toe, for the (B,) hip `height`."""
        points = self.to_legs @ bones.flatten(1, 2) + height[:, None, None] * self.upright[0, :, 1]
        return points.reshape(-1, len(self.to_legs) // POINTS_PER_LEG, POINTS_PER_LEG, 3)

    def solve_leg_ik(self, bones: Tensor, state: State) -> Tensor:
        """Return `bones` with each leg bent so that its toe is at `state.toes`."""
        hip, knee, ankle, toe = self.compute_leg_points(bones, state.height).unbind(2)
        segments = (knee - hip, ankle - knee, toe - ankle)
        solved_segments = ik.solve_leg(*segments, state.toes - toe)
        before = torch.cat(segments, 1)[:, self.leg_parts, None]
        after = torch.cat(solved_segments, 1)[:, self.leg_parts, None]
        return torch.where(self.in_leg, ik.rotate_by_swing(bones, before, after), bones)

    def forward(self, bones: Tensor, state: State) -> Pose:
        """Return the pose of `bones` at the position, height and heading of `state`."""
        world_bone = self.upright.expand(bones.shape[0], 1, 3, 3)
        to_world = yaw_to_matrix(state.heading).transpose(-1, -2).unsqueeze(1)
        bones = torch.cat([bones @ to_world, world_bone], 1)
        centre = torch.stack([state.position[:, 0], state.height, state.position[:, 1]], 1)
        positions = self.to_joints @ bones.flatten(1, 2) + centre.unsqueeze(1)
        orientations = bones[:, self.carriers].transpose(-1, -2) @ self.mounts
        return Pose.from_world(orientations, positions, self.parents)


def _attach_joints(rig: Rig) -> tuple[list[int], list[Array]]:
    """Return the index of each joint's bone, and the joint's orientation in that bone's frame."""
    joints_above_hips = rig.skeleton.get_ancestors(rig.anatomy.hips)[:-1]
    bone_indices: list[int] = []
    local_orientations: list[Array] = []
    for joint, parent in enumerate(rig.skeleton.parents):
        if joint in rig.body:
            bone_indices.append(rig.body.index(joint))
            local_orientations.append(rig.bone_frames[joint].T)
        elif joint in joints_above_hips:
            bone_indices.append(len(rig.body))
            local_orientations.append(TO_Y_UP[rig.anatomy.up])
        else:
            bone_indices.append(bone_indices[parent])
            local_orientations.append(local_orientations[parent] @ rig.neutral[joint])
    return bone_indices, local_orientations


def _compute_joint_weights(
    rig: Rig, bone_indices: list[int], local_orientations: list[Array]
) -> Array:
    """Return each joint's offset from the hips' centre, as (J, bones + 1, 3) weights of axes."""
    skeleton = rig.skeleton
    weights = np.zeros((len(skeleton), len(rig.body) + 1, 3))
    for joint, parent in enumerate(skeleton.parents[1:], 1):
        weights[joint] = weights[parent]
        weights[joint, bone_indices[parent]] += local_orientations[parent] @ skeleton.offsets[joint]
    hip_joints = [leg.upper for leg in rig.legs[:2]]
    weights -= weights[hip_joints].mean(0)
    return weights


def _compute_leg_weights(
    rig: Rig, joint_weights: Array, bone_indices: list[int], local_orientations: list[Array]
) -> Array:
    """Return the (legs, 4, bones, 3) weights of the legs' points. The toe's is on the sole."""
    weights = np.stack(
        [joint_weights[[leg.upper, leg.middle, leg.end, leg.toe]] for leg in rig.legs]
    )
    for index, leg in enumerate(rig.legs):
        weights[index, -1, bone_indices[leg.toe]] += local_orientations[leg.toe] @ leg.sole
    return weights[:, :, :-1]


def _find_leg_segments(rig: Rig) -> Array:
    """Return each bone's index among all thighs, then all shins, then all feet; or NOT_IN_LEG."""
    segments = np.full(len(rig.body), NOT_IN_LEG)
    for leg_index, leg in enumerate(rig.legs):
        for level, segment_joint in enumerate((leg.upper, leg.middle, leg.end)):
            is_moved = [segment_joint in rig.skeleton.get_ancestors(joint) for joint in rig.body]
            segments[is_moved] = level * len(rig.legs) + leg_index
    return segments
