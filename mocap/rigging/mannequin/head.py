"""The neck, and a head whose visor shows the direction that it faces."""

import numpy as np

from mocap.geometry.rotations import Array, to_unit_vectors
from mocap.rigging.mannequin.neutral_pose import NeutralPose
from mocap.rigging.mannequin.shapes import (
    SKIN_COLOUR,
    TROUSER_COLOUR,
    Colour,
    Part,
    create_circle,
    create_dome,
    create_frame,
    loft_profile,
)

# A rig's head joint may be anywhere from the base of the neck to the crown, so the head is
# positioned by human proportions instead.
HEAD_HEIGHT = 0.22  # m from the shoulder joints up to the head's centre
HEAD_FORWARD_OFFSET = 0.015  # m from the spine to the head's centre
MAX_HEAD_OFFSET = 0.07  # m from the trunk's axis to the head's centre, in the neutral pose
NECK_RADIUS = 0.047  # m
NECK_BASE_RADIUS = 0.056  # m
QUADRUPED_NECK_SCALE = 2.0  # relative to a person's
QUADRUPED_HEAD_SCALE = 1.4  # likewise
EAR_OFFSET = 0.05  # m from the middle of the head

# Profiles in metres about the head's centre, from chin to crown, with Y toward the face.
SKULL_PROFILE = [
    (-0.116, 0.04, 0, 0),
    (-0.106, 0.034, 0.04, 0.034),
    (-0.075, 0.018, 0.068, 0.057),
    (-0.03, 0.005, 0.087, 0.071),
    (0.02, 0, 0.095, 0.077),
    (0.062, -0.003, 0.085, 0.07),
    (0.095, -0.005, 0.055, 0.046),
    (0.11, -0.005, 0, 0),
]
VISOR_PROFILE = [
    (-0.03, 0.01, 0, 0),
    (-0.022, 0.014, 0.08, 0.069),
    (-0.01, 0.022, 0.081, 0.076),
    (0.018, 0.022, 0.083, 0.078),
    (0.032, 0.012, 0.081, 0.07),
    (0.04, 0.01, 0, 0),
]
# A quadruped's muzzle, from the head's centre forward, with Y up.
MUZZLE_PROFILE = [
    (0, -0.04, 0, 0),
    (0.04, -0.05, 0.058, 0.058),
    (0.19, -0.055, 0.036, 0.036),
    (0.21, -0.05, 0, 0),
]
EAR_PROFILE = [(0.03, -0.02, 0, 0), (0.08, -0.025, 0.022, 0.032), (0.18, -0.04, 0, 0)]


def build_head_and_neck(pose: NeutralPose) -> list[Part]:
    """Build the neck, the skull and the visor, and a quadruped's muzzle and ears."""
    centre, frame = _locate_quadruped_head(pose) if pose.is_quadruped else _locate_human_head(pose)
    scale = QUADRUPED_HEAD_SCALE if pose.is_quadruped else 1.0
    head_parts = [
        pose.create_part(centre + scale * rings, pose.rig.anatomy.head, colour)
        for rings, colour in _create_head_shapes(pose, frame)
    ]
    return [_build_neck(pose, centre, frame), *head_parts]


def _create_head_shapes(pose: NeutralPose, frame: Array) -> list[tuple[Array, Colour]]:
    """Return the rings and the colour of each part of the head, about its centre."""
    circle = create_circle(pose.trunk_sides)
    origin = np.zeros(3)
    shapes = [
        (loft_profile(origin, frame, SKULL_PROFILE, circle), SKIN_COLOUR),
        (loft_profile(origin, frame, VISOR_PROFILE, circle), TROUSER_COLOUR),
    ]
    if pose.is_quadruped:
        up, forward, left = frame.T
        muzzle = loft_profile(origin, create_frame(forward, up), MUZZLE_PROFILE, circle)
        shapes.append((muzzle, SKIN_COLOUR))
        for sign in (-1, 1):
            ear = loft_profile(sign * EAR_OFFSET * left, frame, EAR_PROFILE, circle)
            shapes.append((ear, TROUSER_COLOUR))
    return shapes


def _locate_human_head(pose: NeutralPose) -> tuple[Array, Array]:
    """Return the head's centre, and its frame with X up and Y forward."""
    head = pose.rig.anatomy.head
    trunk_up, forward, left = pose.trunk_frame.T
    # Head bones lean by up to 25 degrees on a level head, and so do actors, so blend the two axes.
    up = to_unit_vectors(trunk_up + pose.get_bone_frame(head)[:, 0] / 2)
    up = to_unit_vectors(up - left * (up @ left))
    joint_offset = pose.positions[head] - pose.shoulder_centre
    spine_offset = joint_offset + up * (HEAD_HEIGHT - joint_offset @ trunk_up)
    forward_offset = spine_offset @ forward + HEAD_FORWARD_OFFSET
    forward_offset = np.clip(forward_offset, -MAX_HEAD_OFFSET, MAX_HEAD_OFFSET)
    offset = HEAD_HEIGHT * trunk_up + forward_offset * forward
    return pose.shoulder_centre + offset, create_frame(up, forward)


def _locate_quadruped_head(pose: NeutralPose) -> tuple[Array, Array]:
    """Return the head's centre, and its frame with X up and Y forward."""
    forward, down, _ = pose.trunk_frame.T
    return pose.positions[pose.rig.anatomy.head], create_frame(-down, forward)


def _build_neck(pose: NeutralPose, head_centre: Array, head_frame: Array) -> Part:
    """Build a tube from inside the chest to inside the skull, on the joint at its middle."""
    base = pose.shoulder_centre
    top = head_centre - HEAD_FORWARD_OFFSET * head_frame[:, 1]
    scale = QUADRUPED_NECK_SCALE if pose.is_quadruped else 1.0
    base_radius = NECK_BASE_RADIUS * scale
    radius = NECK_RADIUS * scale
    length = float(np.linalg.norm(top - base))
    profile = [
        *create_dome((0, 0, base_radius, base_radius), -base_radius, 1)[::-1],
        (length / 2, 0, radius, radius),
        *create_dome((length, 0, radius, radius), radius / 2, 1),
    ]
    rings = loft_profile(base, create_frame(top - base), profile, create_circle(pose.limb_sides))
    joint = pose.find_spine_joint(pose.compute_trunk_fraction((base + top) / 2))
    return pose.create_part(rings, joint, SKIN_COLOUR)
