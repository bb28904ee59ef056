"""The feature vector that represents one frame of motion.

Everything is in the root's frame, whose origin is on the floor under the hips' centre and whose
heading is perpendicular to the line across the hips. Bones are oriented in that frame rather than
in their parent's, so an error in one bone does not rotate its descendants.
"""

from typing import Literal

import numpy as np
import torch
from torch import Tensor

from mocap.analysis.contacts import label_contacts
from mocap.errors import require
from mocap.geometry.rotations import Array, yaw_to_matrix
from mocap.motion import FPS, Motion
from mocap.rigging.rig import Rig
from motionvae.models.symmetry import MirrorMap

VECTOR_MIRROR = MirrorMap.from_signs([-1, 1, 1])
SCALAR_MIRROR = MirrorMap.from_signs([1])
ANGLE_MIRROR = MirrorMap.from_signs([-1])
BONE_MIRROR = VECTOR_MIRROR + VECTOR_MIRROR  # the X and Y axes of a bone's frame
MIN_FEATURE_SCALE = 1e-3  # avoids division by zero for a constant feature
FPS_TOLERANCE = 0.1  # Hz by which a motion's frame rate may differ from FPS


class FeatureLayout:
    """The columns of each group of features in a pose vector, and how the vector mirrors."""

    def __init__(self, rig: Rig, channels: Literal["limbs", "all"]) -> None:
        """Lay out the features of `rig`.

        With `channels="all"`, every body joint has a position and a displacement. With "limbs",
        none has a position, and only the head and each limb's middle and end have a displacement.
        """
        self.rig = rig
        self.position_joints = rig.body if channels == "all" else []
        self.displacement_joints = self.position_joints or _get_extremity_joints(rig)
        self.mirrored_legs = [leg ^ 1 for leg in range(len(rig.legs))]  # left and right alternate
        self.mirror = MirrorMap((), ())
        self.slices: dict[str, slice] = {}
        for name, group_mirror in self._build_group_mirrors().items():
            self.slices[name] = slice(len(self.mirror), len(self.mirror) + len(group_mirror))
            self.mirror += group_mirror
        self.size = len(self.mirror)

    def _build_group_mirrors(self) -> dict[str, MirrorMap]:
        """Return the mirror map of each group of features, in the order of the pose vector."""
        mirrored_joints = _get_mirrored_joints(self.rig)

        def repeat_for_joints(mirror: MirrorMap, joints: list[int]) -> MirrorMap:
            return mirror.repeat_blocks([joints.index(mirrored_joints[joint]) for joint in joints])

        return {
            "travel": VECTOR_MIRROR,  # of the hips' centre since the last frame, metres
            "turn": ANGLE_MIRROR,  # since the last frame, radians
            "height": SCALAR_MIRROR,
            "toes": VECTOR_MIRROR.repeat_blocks(self.mirrored_legs),
            "contacts": SCALAR_MIRROR.repeat_blocks(self.mirrored_legs),
            "toe_steps": VECTOR_MIRROR.repeat_blocks(self.mirrored_legs),
            "bones": repeat_for_joints(BONE_MIRROR, self.rig.body),
            "places": repeat_for_joints(VECTOR_MIRROR, self.position_joints),
            "steps": repeat_for_joints(VECTOR_MIRROR, self.displacement_joints),
        }

    def extract_features(self, motion: Motion, contacts: Array) -> Tensor:
        """Return the (T, size) features of `motion`, whose toes have the (T, legs) `contacts`."""
        rig = self.rig
        orientations, positions = motion.world
        centre = rig.get_hip_centre(motion)
        heading = rig.compute_heading(motion)
        toes = rig.get_toe_positions(motion)
        to_root = yaw_to_matrix(heading)  # row vectors times this are in the root's frame
        origin = (centre * [1, 0, 1])[:, None]
        bone_axes = orientations[:, rig.body] @ rig.bone_frames[rig.body, :, :2]
        groups = [
            _compute_differences(centre)[:, None] @ to_root,
            _compute_differences(heading),
            centre[:, 1],
            (toes - origin) @ to_root,
            contacts,
            _compute_differences(toes) @ to_root,
            bone_axes.swapaxes(2, 3) @ to_root[:, None],
            (positions[:, self.position_joints] - origin) @ to_root,
            _compute_differences(positions[:, self.displacement_joints] - origin) @ to_root,
        ]
        columns = [group.reshape(len(motion), -1) for group in groups]
        return torch.from_numpy(np.concatenate(columns, axis=1, dtype=np.float32))

    def compute_scales(self, poses: Tensor, scaling: str) -> tuple[Tensor, Tensor]:
        """Return the centre and the scale that normalise each feature of (N, size) `poses`.

        `scaling` is "min-max" for the range, "group" for one standard deviation per group, or
        anything else for one per feature.
        """
        deviation, centre = torch.std_mean(poses, dim=0)
        scale = deviation.clone()
        if scaling == "min-max":
            minimum, maximum = poses.aminmax(dim=0)
            centre = (maximum + minimum) / 2
            scale = (maximum - minimum) / 2
        elif scaling == "group":
            for group in self.slices.values():
                scale[group] = deviation[group].square().mean().sqrt()
        return centre, scale.clamp(min=MIN_FEATURE_SCALE)

    def compute_loss_weights(self, emphasis: float) -> Tensor:
        """Return (size,) reconstruction weights with a mean of 1, uniform at an `emphasis` of 1.

        A higher `emphasis` favours the root and the toe positions most, and then the contacts, the
        toe displacements and the X axes of the thighs and shins.
        """
        primary_weight = emphasis**2 / 2 + 0.5
        secondary_weight = emphasis / 2 + 0.5
        weights = torch.ones(self.size)
        weights[: self.slices["toes"].stop] = primary_weight
        weights[self.slices["contacts"].start : self.slices["toe_steps"].stop] = secondary_weight
        bone_weights = weights[self.slices["bones"]].view(-1, len(BONE_MIRROR))
        for leg in self.rig.legs:
            for joint in (leg.upper, leg.middle):
                bone_weights[self.rig.body.index(joint), :3] = secondary_weight
        return weights / weights.mean()


def extract_motion_features(layout: FeatureLayout, rig: Rig, motion: Motion) -> Tensor:
    """Validate a caller's `motion` against `rig`, label its contacts, and return its features."""
    require(
        motion.skeleton.parents == rig.skeleton.parents,
        f"motion must be on the character's rig of {len(rig.skeleton)} joints, "
        f"got another hierarchy of {len(motion.skeleton)}",
    )
    require(abs(motion.fps - FPS) < FPS_TOLERANCE, f"motion.fps must be {FPS}, got {motion.fps:g}")
    require(len(motion) > 1, f"motion must have two or more frames, got {len(motion)}")
    return layout.extract_features(motion, label_contacts(rig, motion))


def _get_mirrored_joints(rig: Rig) -> list[int]:
    """Return the index of each joint's counterpart on the other side of the body."""
    mirrored_joints = list(rig.anatomy.mirror)
    limbs = rig.anatomy.legs + rig.anatomy.arms
    # Limbs that the user named, with --toes, may be missing from `anatomy.mirror`.
    for left_limb, right_limb in zip(limbs[::2], limbs[1::2], strict=True):
        for part in ("upper", "middle", "end", "toe"):
            left_joint = getattr(left_limb, part)
            right_joint = getattr(right_limb, part)
            mirrored_joints[left_joint] = right_joint
            mirrored_joints[right_joint] = left_joint
    return mirrored_joints


def _get_extremity_joints(rig: Rig) -> list[int]:
    """Return the head, and the middle and end joint of each limb, in order of index."""
    limbs = rig.anatomy.legs + rig.anatomy.arms
    limb_joints = (joint for limb in limbs for joint in (limb.middle, limb.end))
    return sorted({rig.anatomy.head, *limb_joints})


def _compute_differences(values: Array) -> Array:
    """Return each frame's change since the previous one. The first frame copies the second's."""
    differences = np.diff(values, axis=0)
    return np.concatenate([differences[:1], differences])
