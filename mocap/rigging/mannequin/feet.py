"""Shoes with flat soles, which bend at the toe joint."""

import numpy as np

from mocap.geometry.rotations import Array
from mocap.rigging.anatomy import Limb
from mocap.rigging.mannequin.neutral_pose import NeutralPose
from mocap.rigging.mannequin.shapes import (
    SKIN_COLOUR,
    Part,
    create_circle,
    create_frame,
    loft_profile,
)

SOLE_DEPTH = 0.025  # m from a planted toe joint down to the floor
HEEL_LENGTH = 0.06  # m behind the ankle
ANKLE_TO_TIP_LENGTH = 0.19  # m along the floor
TOE_LENGTH_RANGE = (0.03, 0.075)  # m
BALL_HEIGHT = 0.05  # m, of the shoe at the toe joint
TONGUE_HEIGHT = 0.015  # m, of the shoe over the ankle
BALL_HALF_WIDTH = 0.047  # m
HEEL_HALF_WIDTH = 0.04  # m
TOE_SPRING = 0.006  # m by which the tip curls off the floor
# Radians from the ankle down to the toe on a flat foot. Known rigs have 15 to 30 degrees.
FOOT_SLOPE_RANGE = np.radians([10, 35])
SOLE_CUT = 0.5  # radii below its centre, at which the shoe's circular cross-section is flattened
SQUARENESS_EXPONENT = 0.7  # below 1, it makes that cross-section's sides steeper


def build_shoe(pose: NeutralPose, leg: Limb) -> list[Part]:
    """Build the heel on the ankle joint, and the toe cap on the toe joint."""
    rig = pose.rig
    # The foot is flat in the reference pose. All vectors below are in the ankle's frame.
    ankle_orientation, toe_orientation = rig.reference_pose.world[0][0, [leg.end, leg.toe]]
    up = ankle_orientation[1]
    toe_rotation = ankle_orientation.T @ toe_orientation
    toe_offset = (pose.positions[leg.toe] - pose.positions[leg.end]) @ pose.orientations[leg.end]
    ball = toe_offset + toe_rotation @ (np.array(leg.sole) / rig.size)  # the contact point

    frame = _create_sole_frame(ball, up)
    foot_length = float(ball @ frame[:, 0])
    ankle_height = float(-ball @ frame[:, 1])
    cross_section = _create_cross_section(pose.limb_sides)
    heel = loft_profile(ball, frame, _create_heel_profile(foot_length, ankle_height), cross_section)
    toe_cap = loft_profile(ball, frame, _create_toe_profile(foot_length), cross_section)
    return [
        Part.from_rings(heel, leg.end, SKIN_COLOUR),
        Part.from_rings((toe_cap - toe_offset) @ toe_rotation, leg.toe, SKIN_COLOUR),
    ]


def _create_cross_section(sides: int) -> Array:
    """Return (sides, 2) points on a flat-bottomed arch, from 0 to 1 in Y and -1 to 1 in Z."""
    y, z = create_circle(sides).T
    heights = (y.clip(-SOLE_CUT) + SOLE_CUT) / (1 + SOLE_CUT)
    return np.stack([heights, np.sign(z) * np.abs(z) ** SQUARENESS_EXPONENT], 1)


def _create_heel_profile(foot_length: float, ankle_height: float) -> list[tuple[float, ...]]:
    """Return the profile from the heel to the ball, which is the origin.

    The ankle is `foot_length` metres behind the ball and `ankle_height` above it.
    """
    shoe_height = SOLE_DEPTH + ankle_height + TONGUE_HEIGHT
    return [
        (-foot_length - HEEL_LENGTH, 0.4 * shoe_height - SOLE_DEPTH, 0, 0),
        (-foot_length - 0.85 * HEEL_LENGTH, -SOLE_DEPTH, 0.8 * shoe_height, 0.65 * HEEL_HALF_WIDTH),
        (-foot_length - 0.4 * HEEL_LENGTH, -SOLE_DEPTH, shoe_height, HEEL_HALF_WIDTH),
        (-0.75 * foot_length, -SOLE_DEPTH, shoe_height, (HEEL_HALF_WIDTH + BALL_HALF_WIDTH) / 2),
        (0, -SOLE_DEPTH, BALL_HEIGHT, BALL_HALF_WIDTH),
        (SOLE_DEPTH / 2, -0.9 * SOLE_DEPTH, 0.9 * BALL_HEIGHT, 0.95 * BALL_HALF_WIDTH),
        (SOLE_DEPTH, 0, 0, 0),
    ]


def _create_toe_profile(foot_length: float) -> list[tuple[float, ...]]:
    """Return the profile from the ball, which is the origin, to the tip."""
    toe_length = float(np.clip(ANKLE_TO_TIP_LENGTH - foot_length, *TOE_LENGTH_RANGE))
    return [
        (-SOLE_DEPTH, 0, 0, 0),
        (-SOLE_DEPTH / 2, -0.9 * SOLE_DEPTH, 0.95 * BALL_HEIGHT, 0.95 * BALL_HALF_WIDTH),
        (0, -SOLE_DEPTH, BALL_HEIGHT, BALL_HALF_WIDTH),
        (0.5 * toe_length, -SOLE_DEPTH, 0.85 * BALL_HEIGHT, 0.9 * BALL_HALF_WIDTH),
        (0.9 * toe_length, TOE_SPRING - SOLE_DEPTH, 0.55 * BALL_HEIGHT, 0.55 * BALL_HALF_WIDTH),
        (toe_length, -SOLE_DEPTH / 3, 0, 0),
    ]


def _create_sole_frame(ball: Array, up: Array) -> Array:
    """Return a frame with X forward and Y up, in which the slope down to `ball` is plausible."""
    tangent, normal, _ = create_frame(ball, up).T
    slope = np.clip(np.arctan2(-up @ tangent, up @ normal), *FOOT_SLOPE_RANGE)
    return create_frame(np.cos(slope) * tangent + np.sin(slope) * normal, normal)
