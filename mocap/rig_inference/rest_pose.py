"""A take's rest pose, and whether it is a standing pose that rigs can be matched by."""

import numpy as np

from mocap.errors import InputError
from mocap.geometry.rotations import to_unit_vectors
from mocap.motion import Motion
from mocap.rig_inference.body_search import find_body
from mocap.rig_inference.landmarks import find_straight_frames
from mocap.rigging.anatomy import Body, compute_centroid, compute_leg_axis, compute_limb_length
from mocap.rigging.hints import RigHints

MAX_ASYMMETRY = 0.08  # leg lengths from a limb joint to its counterpart's mirror image, on average
MIN_AXIS_COSINE = 0.9  # between standing legs and the nearest coordinate axis
MIN_LEG_EXTENSION = 0.6  # leg lengths from the ankles to the hip joints; less is a crouch


def get_rest_pose(take: Motion) -> Motion:
    """Return the bind pose of `take`, or else its zero pose, as one frame."""
    if take.binding is not None:
        return take.binding.rest
    identities = np.tile(np.eye(3), (len(take.skeleton), 1, 1))
    return take.skeleton.create_pose(identities)


def has_standing_rest_pose(take: Motion, hints: RigHints) -> bool:
    """Return whether the rest pose of `take`, taken as a bind pose, is a standing pose."""
    rest_pose = get_rest_pose(take)
    try:
        body = find_body(take, rest_pose, hints)
    except InputError:  # the file's clips may show a body, and otherwise raise the same error
        return False
    return is_standing_pose(rest_pose, body, is_bind_pose=True)


def is_standing_pose(rest_pose: Motion, body: Body, is_bind_pose: bool) -> bool:
    """Return whether `rest_pose` stands symmetrically. Some are a clip's frame, or no pose at all.

    A biped's trunk must also be in line with its legs, unless `is_bind_pose`.
    """
    if not (_is_symmetric(rest_pose, body) and _has_upright_legs(rest_pose, body)):
        return False
    return is_bind_pose or len(body.legs) > 2 or bool(find_straight_frames(rest_pose, body).all())


def _is_symmetric(rest_pose: Motion, body: Body) -> bool:
    positions = rest_pose.positions[0]
    left_hip, right_hip = (leg.upper for leg in body.legs[:2])
    normal = to_unit_vectors(positions[left_hip] - positions[right_hip])
    hip_centre = compute_centroid(rest_pose, [left_hip, right_hip])[0]
    left = positions[[limb.joints for limb in body.limbs[::2]]] - hip_centre
    right = positions[[limb.joints for limb in body.limbs[1::2]]] - hip_centre
    mirrored_right = right - 2 * (right @ normal)[..., None] * normal
    asymmetry = np.linalg.norm(left - mirrored_right, axis=-1).mean()
    return bool(asymmetry < MAX_ASYMMETRY * compute_limb_length(rest_pose, body.legs))


def _has_upright_legs(rest_pose: Motion, body: Body) -> bool:
    leg_axis = compute_leg_axis(rest_pose, body.legs)[0]
    is_along_axis = np.abs(to_unit_vectors(leg_axis)).max() > MIN_AXIS_COSINE
    min_extension = MIN_LEG_EXTENSION * compute_limb_length(rest_pose, body.legs)
    return bool(is_along_axis and np.linalg.norm(leg_axis) > min_extension)
