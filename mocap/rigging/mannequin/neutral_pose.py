"""The pose in which the mannequin is modelled, and its landmarks."""

import numpy as np

from mocap.geometry.rotations import Array, to_unit_vectors
from mocap.rigging.mannequin.shapes import Colour, Part, create_frame
from mocap.rigging.rig import Rig

DEFAULT_TRUNK_LENGTH = 0.48  # m from hip joints to shoulder joints, for a rig with no forelimbs
MIN_TRUNK_LENGTH = 0.1  # m; shoulder joints nearer to the hips give the trunk no usable axis
HIGH_DETAIL_SIDES = 12  # around a limb, from which the trunk and head get more
HIGH_DETAIL_TRUNK_SIDES = 16  # around the trunk and head, whose facets are larger


class NeutralPose:
    """The rig's neutral pose, scaled to an adult: every length in this package is an adult's.

    The trunk is located by the limbs' joints. Spine bones may lie anywhere in it, and a pelvis
    bone may point backwards. A *trunk fraction* is 0 at the hip joints and 1 at the shoulders.
    """

    def __init__(self, rig: Rig, sides: int) -> None:
        self.rig = rig
        self.limb_sides = sides
        self.trunk_sides = HIGH_DETAIL_TRUNK_SIDES if sides >= HIGH_DETAIL_SIDES else sides
        self.dome_steps = sides // 4  # in a quarter circle
        orientations, positions = rig.skeleton.create_pose(rig.neutral).world
        self.orientations = orientations[0]
        self.positions = positions[0] / rig.size
        head_ancestors = rig.skeleton.get_ancestors(rig.anatomy.head)
        self.spine = [joint for joint in head_ancestors if joint in rig.body]
        self.is_quadruped = len(rig.legs) > 2
        self.forelimbs = rig.legs[-2:] if self.is_quadruped else rig.anatomy.arms

        self.hip_joints = [leg.upper for leg in rig.legs[:2]]
        left_hip, right_hip = self.positions[self.hip_joints]
        self.hip_centre = (left_hip + right_hip) / 2
        self.shoulder_centre = self._find_shoulder_centre()
        trunk_axis = self.shoulder_centre - self.hip_centre
        self.trunk_length = float(np.linalg.norm(trunk_axis))
        # X runs from the hips to the shoulders, Y out through the belly and Z to the left.
        self.trunk_frame = create_frame(trunk_axis, np.cross(left_hip - right_hip, trunk_axis))

    def _find_shoulder_centre(self) -> Array:
        if self.forelimbs:
            centre = self.positions[[limb.upper for limb in self.forelimbs]].mean(0)
            if np.linalg.norm(centre - self.hip_centre) > MIN_TRUNK_LENGTH:
                return centre
        ankle_centre = self.positions[[leg.end for leg in self.rig.legs[:2]]].mean(0)
        up = create_frame(self.positions[self.rig.anatomy.head] - ankle_centre)[:, 0]
        return self.hip_centre + DEFAULT_TRUNK_LENGTH * up

    def get_bone_frame(self, joint: int) -> Array:
        """Return the (3, 3) bone frame of `joint` in the world, with axes as columns."""
        return self.orientations[joint] @ self.rig.bone_frames[joint]

    def compute_trunk_fraction(self, point: Array) -> float:
        """Return how far along the trunk's axis `point` is."""
        direction = to_unit_vectors(self.shoulder_centre - self.hip_centre)
        return float((point - self.hip_centre) @ direction) / self.trunk_length

    def find_spine_joint(self, trunk_fraction: float) -> int:
        """Return the joint that moves the spine at `trunk_fraction`."""
        joints_below = [
            joint
            for joint in self.spine
            if self.compute_trunk_fraction(self.positions[joint]) <= trunk_fraction
        ]
        return joints_below[-1] if joints_below else self.rig.anatomy.hips

    def find_common_ancestor(self, *joints: int) -> int:
        """Return the last common ancestor of `joints`, but none above the hips."""
        return max(self.rig.skeleton.find_common_ancestor(*joints), self.rig.anatomy.hips)

    def create_part(self, rings: Array, joint: int, colour: Colour) -> Part:
        """Create the part on `joint` whose rings, in this pose, are at `rings` in the world."""
        local_rings = (rings - self.positions[joint]) @ self.orientations[joint]
        return Part.from_rings(local_rings, joint, colour)
