"""Clearance for the arms of a broad body, which a slim actor's motion would put inside it."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from mocap.geometry.rotations import Array, from_euler
from mocap.motion import Skin
from mocap.rigging.anatomy import Limb
from mocap.rigging.rig import Rig

STANDING_ARM_ANGLE = np.radians(7)  # from the vertical, of a standing actor's arms
MAX_ARM_SPREAD = np.radians(20)  # a ball gown must not lift the arms to the horizontal
NEIGHBOURHOOD_SIZE = 0.2  # arm lengths in Y and Z, within which vertices are beside a joint


def add_arm_clearance(rig: Rig, skin: Skin) -> Rig:
    """Raise the reference pose's arms by as much as they need to clear the body when lowered.

    `skin` is in the rig's joint indices and in metres.
    """
    skeleton = rig.skeleton
    vertices = rig.compute_skin_vertices(skin)
    trunk_ends = (rig.chest, *(leg.middle for leg in rig.legs))
    trunk = {joint for end in trunk_ends for joint in skeleton.get_ancestors(end)}
    trunk_vertices = vertices[_find_vertex_mask(rig, skin, trunk)]
    angles: list[float] = [STANDING_ARM_ANGLE]
    for arm in rig.anatomy.arms:
        forearm = skeleton.get_joints_between(arm.middle, arm.end)
        forearm_vertices = vertices[_find_vertex_mask(rig, skin, forearm)]
        angles += _compute_clearance_angles(rig, arm, trunk_vertices, forearm_vertices)
    spread = min(max(angles) - STANDING_ARM_ANGLE, MAX_ARM_SPREAD)

    reference = np.array(rig.reference_pose.world[0][0])
    for arm, angle in zip(rig.anatomy.arms, (spread, -spread), strict=False):
        subtree = list(skeleton.get_subtree(arm.upper))
        reference[subtree] = from_euler("Z", np.array([angle])) @ reference[subtree]
    return replace(rig, reference=reference)


def _find_vertex_mask(rig: Rig, skin: Skin, joints: Collection[int]) -> Array:
    """Return the (V,) mask of the vertices on `joints` or on their copies."""
    copies = [copy for copy, twin in rig.twins.items() if twin in joints]
    return np.isin(skin.joints, [*joints, *copies])


def _compute_clearance_angles(
    rig: Rig, arm: Limb, trunk_vertices: Array, forearm_vertices: Array
) -> list[float]:
    """Return the radians from the vertical at which the elbow and the wrist clear the trunk."""
    positions = rig.reference_pose.positions[0]
    shoulder = positions[arm.upper]
    arm_length = np.linalg.norm(positions[arm.end] - shoulder)
    axis_distances = np.linalg.norm((forearm_vertices - shoulder)[:, 1:], axis=1)  # it is along X
    forearm_radius = np.median(axis_distances) if len(axis_distances) else 0.0
    angles = []
    for joint in (arm.middle, arm.end):
        depth = np.linalg.norm(positions[joint] - shoulder)  # under the shoulder, when lowered
        offsets = trunk_vertices[:, 1:] - shoulder[1:] + [depth, 0]
        is_beside = (np.abs(offsets) < NEIGHBOURHOOD_SIZE * arm_length).all(1)
        trunk_half_width = np.abs(trunk_vertices[is_beside, 0]).max(initial=0)
        overlap = trunk_half_width + forearm_radius - abs(shoulder[0])
        angles.append(np.arctan2(overlap, depth))
    return angles
