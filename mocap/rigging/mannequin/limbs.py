"""Legs down to the ankle, arms with their hands, and tails."""

from itertools import pairwise

import numpy as np

from mocap.rigging.anatomy import Limb
from mocap.rigging.mannequin.neutral_pose import NeutralPose
from mocap.rigging.mannequin.shapes import (
    SHIRT_COLOUR,
    SKIN_COLOUR,
    TROUSER_COLOUR,
    Part,
    create_capsule,
    create_circle,
    create_dome,
    create_frame,
    loft_profile,
)

# An adult's radii, in metres.
THIGH_RADIUS = 0.078
MID_THIGH_RADIUS = 0.076
KNEE_RADIUS = 0.053
CALF_RADIUS = 0.056
CUFF_RADIUS = 0.036
COLLAR_RADIUS = 0.062
SHOULDER_RADIUS = 0.049
SLEEVE_RADIUS = 0.05
BICEPS_RADIUS = 0.043
ELBOW_RADIUS = 0.035
FOREARM_RADIUS = 0.038
WRIST_RADIUS = 0.023
TAIL_BASE_RADIUS = 0.045
TAIL_TIP_RADIUS = 0.02

MUSCLE_FRACTION = 0.3  # of a bone's length, at which its limb is thickest
SLEEVE_FRACTION = 0.55  # of the upper arm's length
COLLAR_HEIGHT = 0.025  # m by which the shoulder slopes up toward the neck
MIN_TAIL_LENGTH = 0.3  # m; shorter branches of the spine are helper bones

# Profiles in metres from the wrist, with Y toward the thumb.
HAND_PROFILE = [
    (-0.022, 0, 0, 0),
    (0.0, 0, 0.025, 0.021),
    (0.05, 0, 0.04, 0.02),
    (0.1, -0.002, 0.042, 0.016),
    (0.15, -0.002, 0.03, 0.011),
    (0.168, -0.002, 0, 0),
]
THUMB_PROFILE = [
    (0.005, 0.01, 0, 0),
    (0.04, 0.032, 0.02, 0.016),
    (0.095, 0.058, 0.011, 0.011),
    (0.108, 0.062, 0, 0),
]


def build_leg(pose: NeutralPose, leg: Limb) -> list[Part]:
    """Build the thigh and the shin."""
    hip, knee, ankle = pose.positions[[leg.upper, leg.middle, leg.end]]
    thigh_radii = (THIGH_RADIUS, MID_THIGH_RADIUS, KNEE_RADIUS)
    thigh = create_capsule(hip, knee, thigh_radii, pose.limb_sides, (0, MUSCLE_FRACTION, 1))
    length = float(np.linalg.norm(ankle - knee))
    profile = [
        *create_dome((0, 0, KNEE_RADIUS, KNEE_RADIUS), -KNEE_RADIUS, pose.dome_steps)[::-1],
        (MUSCLE_FRACTION * length, 0, CALF_RADIUS, CALF_RADIUS),
        *create_dome((length, 0, CUFF_RADIUS, CUFF_RADIUS), CUFF_RADIUS / 2, 1),  # inside the shoe
    ]
    shin = loft_profile(knee, create_frame(ankle - knee), profile, create_circle(pose.limb_sides))
    return [
        pose.create_part(thigh, leg.upper, TROUSER_COLOUR),
        pose.create_part(shin, leg.middle, TROUSER_COLOUR),
    ]


def build_arm(pose: NeutralPose, arm: Limb) -> list[Part]:
    """Build the parts from the collar to the hand."""
    return [
        _build_collar(pose, arm),
        *_build_upper_arm(pose, arm),
        _build_forearm(pose, arm),
        *_build_hand(pose, arm),
    ]


def _build_collar(pose: NeutralPose, arm: Limb) -> Part:
    """Build the part that joins the chest to the shoulder, however the collarbone moves."""
    start = pose.shoulder_centre + COLLAR_HEIGHT * pose.trunk_frame[:, 0]
    end = pose.positions[arm.upper]
    rings = create_capsule(start, end, (COLLAR_RADIUS, SHOULDER_RADIUS), pose.limb_sides)
    rings = np.delete(rings, np.s_[1 : pose.dome_steps], axis=0)  # the chest hides the first dome
    return pose.create_part(rings, pose.rig.skeleton.parents[arm.upper], SHIRT_COLOUR)


def _build_upper_arm(pose: NeutralPose, arm: Limb) -> list[Part]:
    """Build a short sleeve, and the bare arm below it."""
    shoulder, elbow = pose.positions[[arm.upper, arm.middle]]
    length = float(np.linalg.norm(elbow - shoulder))
    steps = pose.dome_steps
    hem = (SLEEVE_FRACTION * length, 0, SLEEVE_RADIUS, SLEEVE_RADIUS)
    sleeve_profile = [
        *create_dome((0, 0, SHOULDER_RADIUS, SHOULDER_RADIUS), -SHOULDER_RADIUS, steps)[::-1],
        hem,
        *create_dome(hem, 0, 1),
    ]
    skin_profile = [
        *create_dome((hem[0] - BICEPS_RADIUS, 0, BICEPS_RADIUS, BICEPS_RADIUS), 0, 1)[::-1],
        *create_dome((length, 0, ELBOW_RADIUS, ELBOW_RADIUS), ELBOW_RADIUS, steps),
    ]
    frame = create_frame(elbow - shoulder)
    circle = create_circle(pose.limb_sides)
    return [
        pose.create_part(loft_profile(shoulder, frame, profile, circle), arm.upper, colour)
        for profile, colour in ((sleeve_profile, SHIRT_COLOUR), (skin_profile, SKIN_COLOUR))
    ]


def _build_forearm(pose: NeutralPose, arm: Limb) -> Part:
    elbow, wrist = pose.positions[[arm.middle, arm.end]]
    radii = (ELBOW_RADIUS, FOREARM_RADIUS, WRIST_RADIUS)
    rings = create_capsule(elbow, wrist, radii, pose.limb_sides, (0, MUSCLE_FRACTION, 1))
    return pose.create_part(rings, arm.middle, SKIN_COLOUR)


def _build_hand(pose: NeutralPose, arm: Limb) -> list[Part]:
    wrist = pose.positions[arm.end]
    frame = pose.get_bone_frame(arm.end)
    circle = create_circle(2 * pose.limb_sides // 3)
    return [
        pose.create_part(loft_profile(wrist, frame, profile, circle), arm.end, SKIN_COLOUR)
        for profile in (HAND_PROFILE, THUMB_PROFILE)
    ]


def build_tails(pose: NeutralPose) -> list[Part]:
    """Build tapering capsules along each tail."""
    parts = []
    for chain in _find_tail_chains(pose):
        radii = np.linspace(TAIL_BASE_RADIUS, TAIL_TIP_RADIUS, len(chain))
        for (joint, child), bone_radii in zip(pairwise(chain), pairwise(radii), strict=True):
            start, end = pose.positions[[joint, child]]
            rings = create_capsule(start, end, bone_radii, pose.limb_sides)
            parts.append(pose.create_part(rings, joint, TROUSER_COLOUR))
    return parts


def _find_tail_chains(pose: NeutralPose) -> list[list[int]]:
    """Return the long chains, other than limbs, that leave the spine below the shoulders."""
    rig = pose.rig
    skeleton = rig.skeleton
    ends = [rig.anatomy.head, *(limb.upper for limb in rig.anatomy.limbs)]
    trunk_joints = {joint for end in ends for joint in skeleton.get_ancestors(end)}
    lengths = (np.linalg.norm(skeleton.offsets, axis=1) + skeleton.chain_lengths) / rig.size
    shoulder_index = pose.spine.index(pose.find_spine_joint(1))
    chains = []
    for base in pose.spine[: shoulder_index + 1]:
        for branch in set(skeleton.children[base]) - trunk_joints:
            if lengths[branch] < MIN_TAIL_LENGTH:
                continue
            chain = [base, branch]
            while chain[-1] in rig.body and skeleton.children[chain[-1]]:
                chain.append(max(skeleton.children[chain[-1]], key=lambda child: lengths[child]))
            chains.append(chain)
    return chains
