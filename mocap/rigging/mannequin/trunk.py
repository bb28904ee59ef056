"""The trunk from pelvis to chest: one profile, cut into rigid sections that overlap."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mocap.geometry.rotations import Array
from mocap.rigging.mannequin.limbs import THIGH_RADIUS
from mocap.rigging.mannequin.neutral_pose import NeutralPose
from mocap.rigging.mannequin.shapes import (
    SHIRT_COLOUR,
    TROUSER_COLOUR,
    Colour,
    Part,
    create_circle,
    create_dome,
    loft_profile,
)

# By trunk fraction, which is 0 at the hip joints and 1 at the shoulder joints: the centre's offset
# toward the belly and the half depth, in metres; and the weights of the pelvis's and the chest's
# half widths.
TRUNK_SHAPE = {
    0.0: (-0.012, 0.106, 1.0, 0.0),
    0.15: (-0.008, 0.103, 0.95, 0.0),
    0.36: (0.0, 0.098, 0.57, 0.3),
    0.56: (0.004, 0.106, 0.1, 0.82),
    0.74: (0.006, 0.114, 0.0, 0.98),
    0.88: (0.004, 0.109, 0.0, 1.03),
    1.0: (-0.003, 0.091, 0.0, 1.02),
}
HEM_FRACTION = 0.15  # the trunk fraction at which the shirt ends
# A section starts at the trunk fraction of its joint, clamped to its range.
BELLY_START_RANGE = (0.26, 0.38)
CHEST_START_RANGE = (0.52, 0.7)
BELLY_FRACTION = 0.45  # the spine joint at this trunk fraction moves the belly
CHEST_FRACTION = 0.8  # likewise for the chest, on a rig with no forelimbs
CROTCH_DEPTH = 0.095  # m under the hip joints
CROTCH_SHADING_DEPTH = 0.3  # m; the same for the longer shape that gives the seat its normals
SEAT_OFFSET = 0.02  # m by which the seat sweeps back toward the crotch
NAPE_HEIGHT = 0.085  # m over the shoulder joints
# A section overlaps the next, so that a bend opens no gap. About a joint near the back, a stoop
# would swing that end out as a hump, so the overlap shrinks with the joint's depth.
OVERLAP_JOINT_DEPTHS = (0.02, 0.06)  # m behind the trunk's axis
OVERLAP_LENGTHS = (0.08, 0.025)  # m at each of those depths
CLOTH_THICKNESS = 0.005  # m by which the shirt's hem is wider than the trousers
ARMPIT_INSET = 0.025  # m from a shoulder joint in to the side of the chest
PELVIS_HALF_WIDTH_RANGE = (0.14, 0.24)  # m
CHEST_HALF_WIDTH_RANGE = (0.13, 0.24)  # m
QUADRUPED_DEPTH_SCALE = 1.7  # of the trunk, relative to a person's


class Seam(NamedTuple):
    """The boundary between two sections of the trunk."""

    trunk_fraction: float
    overlap: float  # m by which each section extends into the other


def build_trunk(pose: NeutralPose) -> list[Part]:
    """Build the seat of the trousers, and the shirt's hem, belly and chest.

    The hem is on the same joint as the trousers, so the edge between them is clean in any pose.
    """
    pelvis = pose.find_common_ancestor(*pose.hip_joints)
    chest = _find_chest_joint(pose)
    belly = min(pose.find_spine_joint(BELLY_FRACTION), chest)
    waist = _locate_seam(pose, belly, BELLY_START_RANGE)
    ribs = _locate_seam(pose, chest, CHEST_START_RANGE)

    shape = _TrunkShape(pose)
    hem = shape.interpolate_row(HEM_FRACTION) + np.array([0, 0, CLOTH_THICKNESS, CLOTH_THICKNESS])
    hem_profile = [hem * [1, 1, 0, 0], hem, hem]  # a flat cap with a sharp edge
    belly_profile = [shape.interpolate_row((waist.trunk_fraction + ribs.trunk_fraction) / 2)]
    chest_fractions = np.linspace(ribs.trunk_fraction, 1, pose.dome_steps + 1)[1:-1]
    chest_profile = [
        *map(shape.interpolate_row, chest_fractions),
        *create_dome(shape.interpolate_row(1), NAPE_HEIGHT, pose.dome_steps),
    ]
    return [
        shape.build_seat(pelvis),
        shape.build_shirt_section(hem_profile, pelvis, top=waist),
        shape.build_shirt_section(belly_profile, belly, bottom=waist, top=ribs),
        shape.build_shirt_section(chest_profile, chest, bottom=ribs),
    ]


def _find_chest_joint(pose: NeutralPose) -> int:
    if not pose.forelimbs:
        return pose.find_spine_joint(CHEST_FRACTION)
    shoulder_joints = [limb.upper for limb in pose.forelimbs]
    return pose.find_common_ancestor(*shoulder_joints, pose.rig.anatomy.head)


def _locate_seam(pose: NeutralPose, joint: int, fraction_range: tuple[float, float]) -> Seam:
    """Return the seam between the section that `joint` moves and the one below."""
    position = pose.positions[joint]
    depth = (pose.hip_centre - position) @ pose.trunk_frame[:, 1]
    overlap = float(np.interp(depth, OVERLAP_JOINT_DEPTHS, OVERLAP_LENGTHS))
    return Seam(np.clip(pose.compute_trunk_fraction(position), *fraction_range), overlap)


class _TrunkShape:
    """`TRUNK_SHAPE`, scaled to the length and the width of the rig's trunk."""

    def __init__(self, pose: NeutralPose) -> None:
        self.pose = pose
        hip_half_span = self._measure_half_span(pose.hip_joints)
        pelvis_half_width = np.clip(hip_half_span + THIGH_RADIUS, *PELVIS_HALF_WIDTH_RANGE)
        chest_half_width = pelvis_half_width
        if pose.forelimbs and not pose.is_quadruped:
            shoulder_half_span = self._measure_half_span([arm.upper for arm in pose.forelimbs])
            chest_half_width = np.clip(shoulder_half_span - ARMPIT_INSET, *CHEST_HALF_WIDTH_RANGE)
        columns = np.transpose(list(TRUNK_SHAPE.values()))
        self.centre_offsets, half_depths, pelvis_weights, chest_weights = columns
        self.half_depths = half_depths * (QUADRUPED_DEPTH_SCALE if pose.is_quadruped else 1)
        self.half_widths = pelvis_weights * pelvis_half_width + chest_weights * chest_half_width

    def _measure_half_span(self, joints: list[int]) -> float:
        """Return the mean distance of `joints` from the trunk's plane of symmetry."""
        offsets = self.pose.positions[joints] - self.pose.hip_centre
        return float(np.abs(offsets @ self.pose.trunk_frame[:, 2]).mean())

    def interpolate_row(self, trunk_fraction: float) -> Array:
        """Return the (4,) row of the trunk's profile at `trunk_fraction`."""
        columns = (self.centre_offsets, self.half_depths, self.half_widths)
        values = [np.interp(trunk_fraction, list(TRUNK_SHAPE), column) for column in columns]
        return np.array([trunk_fraction * self.pose.trunk_length, *values])

    def build_seat(self, joint: int) -> Part:
        """Build the seat of the trousers, shaded as if longer so that it matches the thighs."""
        profile = self._create_seat_profile(CROTCH_DEPTH)
        shading_profile = self._create_seat_profile(CROTCH_SHADING_DEPTH)
        return self._build_part(profile, shading_profile, joint, TROUSER_COLOUR)

    def _create_seat_profile(self, depth: float) -> list[Array]:
        seat = create_dome(self.interpolate_row(0), -depth, self.pose.dome_steps + 1)[::-1]
        seat[:, 1] -= np.linspace(SEAT_OFFSET, 0, len(seat))
        return [*seat, *create_dome(self.interpolate_row(HEM_FRACTION), 0, 1)]

    def build_shirt_section(
        self, profile: list[Array], joint: int, bottom: Seam | None = None, top: Seam | None = None
    ) -> Part:
        """Build `profile` between domes that extend into the sections at `bottom` and `top`.

        A dome is shaded as if the trunk continued, so that no edge shows where two sections cross.
        """
        lower, lower_shading = self._create_overlap_profiles(bottom, -1)
        upper, upper_shading = self._create_overlap_profiles(top, 1)
        shading_profile = lower_shading + profile + upper_shading
        return self._build_part(lower + profile + upper, shading_profile, joint, SHIRT_COLOUR)

    def _create_overlap_profiles(
        self, seam: Seam | None, direction: int
    ) -> tuple[list[Array], list[Array]]:
        """Return a dome's rows from the bottom up, and the whole trunk's at the same heights.

        The dome points up if `direction` is 1, and down if it is -1.
        """
        if seam is None:
            return [], []
        base = self.interpolate_row(seam.trunk_fraction)
        dome = create_dome(base, direction * seam.overlap, self.pose.dome_steps)[::direction]
        return list(dome), [self.interpolate_row(x / self.pose.trunk_length) for x in dome[:, 0]]

    def _build_part(
        self, profile: list[Array], shading_profile: list[Array], joint: int, colour: Colour
    ) -> Part:
        """Build a part with the vertices of `profile` and the normals of `shading_profile`."""
        pose = self.pose
        circle = create_circle(pose.trunk_sides)
        rings = loft_profile(pose.hip_centre, pose.trunk_frame, profile, circle)
        shading_rings = loft_profile(pose.hip_centre, pose.trunk_frame, shading_profile, circle)
        normals = pose.create_part(shading_rings, joint, colour).normals
        return replace(pose.create_part(rings, joint, colour), normals=normals)
