"""A solid figure for any rig, in rigid parts of one colour. The viewer and GLB files share it."""

from dataclasses import replace

import numpy as np

from mocap.motion import Skeleton
from mocap.rigging.mannequin.feet import SOLE_DEPTH, build_shoe
from mocap.rigging.mannequin.head import build_head_and_neck
from mocap.rigging.mannequin.limbs import build_arm, build_leg, build_tails
from mocap.rigging.mannequin.neutral_pose import NeutralPose
from mocap.rigging.mannequin.shapes import SKIN_COLOUR, Colour, Part, create_capsule
from mocap.rigging.mannequin.trunk import build_trunk
from mocap.rigging.rig import Rig

__all__ = ["SOLE_DEPTH", "Colour", "Part", "build_mannequin", "build_stick_figure"]

STICK_RADIUS_FRACTION = 0.02  # of the skeleton's longest chain
MIN_STICK_RADIUS = 1e-3  # in the skeleton's unit, so that zero-length bones are still solid
STICK_SIDES = 12  # vertices around a stick


def build_mannequin(rig: Rig, sides: int = 12) -> list[Part]:
    """Build parts on the joints of `rig.body`, in metres, with `sides` vertices around a limb.

    The soles lie `SOLE_DEPTH * rig.size` under the toes.
    """
    pose = NeutralPose(rig, sides)
    parts = [*build_trunk(pose), *build_head_and_neck(pose), *build_tails(pose)]
    for leg in rig.legs:
        parts += [*build_leg(pose, leg), *build_shoe(pose, leg)]
    for arm in rig.anatomy.arms:
        parts += build_arm(pose, arm)
    return [replace(part, vertices=part.vertices * rig.size) for part in parts]


def build_stick_figure(skeleton: Skeleton) -> list[Part]:
    """Build a capsule for each bone, for a skeleton in which no body was found."""
    radius = max(STICK_RADIUS_FRACTION * skeleton.chain_lengths[0], MIN_STICK_RADIUS)
    bones = [*zip(skeleton.parents[1:], skeleton.offsets[1:], strict=True), (0, skeleton.tips[0])]
    parts = []
    for joint, offset in bones:
        rings = create_capsule(np.zeros(3), offset, (radius, radius), STICK_SIDES)
        parts.append(Part.from_rings(rings, joint, SKIN_COLOUR))
    return parts
