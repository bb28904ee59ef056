"""Find where a rig's feet touch the floor: from its mesh, or else from its bones."""

from dataclasses import replace

import numpy as np

from mocap.geometry import ik
from mocap.geometry.rotations import UP, Array, invert_rotation, rotate, yaw_to_matrix
from mocap.motion import Motion, Skin
from mocap.rigging.anatomy import Limb, compute_distances
from mocap.rigging.rig import Feet, Rig

MIN_FOOT_LENGTH = 0.06  # leg lengths; a toe joint or End Site nearer the ankle is no contact point
DEFAULT_BALL_OFFSET = np.array([0, -0.07, 0.14])  # leg lengths from the ankle, if there is neither
PLANTED_PERCENTILE = 30  # of an ankle's height over the lowest one, below which it is planted
SOLE_THICKNESS = 0.015  # leg lengths; vertices this near the lowest are the sole
EDGE_WIDTH = 0.002  # leg lengths; includes both corners of a square toe, whose middle is the pivot
MAX_TOE_HEIGHT = 0.12  # leg lengths; without a mesh, the file's floor counts if toes are no higher
MIN_BALL_FRACTION = 0.42  # from heel to tip; a person's ball of the foot is at about 0.7
TOE_OFF_DIRECTION = np.array([0, -1, 1])  # the furthest vertex along it leaves the floor last
HEEL_STRIKE_DIRECTION = np.array([0, -1, -0.3])  # the furthest vertex along it lands first


def fit_contact_points(rig: Rig, poses: Motion) -> Rig:
    """Set each leg's contact point: its toe joint, its End Site, or a point ahead of the ankle."""
    min_length = MIN_FOOT_LENGTH * rig.leg_length
    legs = []
    for leg_index, leg in enumerate(rig.legs):
        sole = rig.skeleton.tips[leg.toe]
        if compute_distances(poses, leg.end, leg.toe).mean() > min_length:
            sole = np.zeros(3)
        elif np.linalg.norm(sole) < min_length:
            sole = _estimate_ball_offset(rig, poses, leg_index)
        legs.append(replace(leg, sole=tuple(sole.tolist())))
    return _replace_legs(rig, legs)


def _estimate_ball_offset(rig: Rig, poses: Motion, leg_index: int) -> Array:
    """Return `DEFAULT_BALL_OFFSET` in the frame of a leg's last joint, while it is planted."""
    ankle_heights = poses.positions[:, [leg.end for leg in rig.legs], 1]
    clearances = ankle_heights[:, leg_index] - ankle_heights.min(1)
    planted = poses[clearances <= np.percentile(clearances, PLANTED_PERCENTILE)]
    offsets = yaw_to_matrix(rig.compute_heading(planted)) @ DEFAULT_BALL_OFFSET * rig.leg_length
    orientations = planted.world[0][:, rig.legs[leg_index].toe]
    return rotate(invert_rotation(orientations), offsets).mean(0)


def fit_feet_to_mesh(rig: Rig, bind_pose: Motion, skin: Skin | None) -> Rig:
    """Return `rig` with flat soles in its reference pose, and with `feet` measured on its mesh.

    `skin` is in the rig's joint indices and in metres.
    """
    if skin is None or not all(
        _compute_subtree_vertices(rig, skin, leg.end).size for leg in rig.legs
    ):
        return replace(rig, feet=_estimate_meshless_feet(rig, bind_pose))
    rig = _flatten_soles(rig, bind_pose, skin)
    has_toes = all(_has_bending_toes(rig, skin, leg) for leg in rig.legs)
    if not has_toes:
        rig = _replace_legs(rig, [_move_contact_to_front_edge(rig, skin, leg) for leg in rig.legs])
    return replace(rig, feet=_measure_feet(rig, skin, has_toes))


def _estimate_meshless_feet(rig: Rig, bind_pose: Motion) -> Feet:
    toe_height = float(rig.get_toe_positions(bind_pose)[..., 1].mean())
    is_plausible = 0 < toe_height < MAX_TOE_HEIGHT * rig.leg_length
    return Feet(toe_height if is_plausible else 0.0, 0.0, np.zeros((len(rig.legs), 3)))


def _measure_feet(rig: Rig, skin: Skin, has_toes: bool) -> Feet:
    contact_points = rig.get_toe_positions(rig.reference_pose)[0]
    feet = [
        _compute_subtree_vertices(rig, skin, leg.end) - contact_point
        for leg, contact_point in zip(rig.legs, contact_points, strict=True)
    ]
    toe_height = float(np.mean([-vertices[:, 1].min() for vertices in feet]))
    tip_distance = float(np.mean([vertices[:, 2].max() for vertices in feet]))
    heels = np.array([vertices[(vertices @ HEEL_STRIKE_DIRECTION).argmax()] for vertices in feet])
    return Feet(toe_height, max(0.0, tip_distance) if has_toes else 0.0, heels)


def _has_bending_toes(rig: Rig, skin: Skin, leg: Limb) -> bool:
    """Return whether a joint at the ball bends the mesh. One under the ankle moves all of it."""
    vertex_z = _compute_subtree_vertices(rig, skin, leg.end)[:, 2]
    fraction = (rig.reference_pose.positions[0, leg.toe, 2] - vertex_z.min()) / np.ptp(vertex_z)
    is_at_ball = leg.toe != leg.end and fraction > MIN_BALL_FRACTION
    return bool(is_at_ball and _compute_subtree_vertices(rig, skin, leg.toe).size)


def _replace_legs(rig: Rig, legs: list[Limb]) -> Rig:
    return replace(rig, anatomy=replace(rig.anatomy, legs=tuple(legs)))


def _compute_subtree_vertices(rig: Rig, skin: Skin, joint: int) -> Array:
    """Return the (V, 3) vertices of `joint` and its descendants, in the reference pose."""
    return rig.compute_skin_vertices(skin, np.isin(skin.joints, rig.skeleton.get_subtree(joint)))


def _flatten_soles(rig: Rig, bind_pose: Motion, skin: Skin) -> Rig:
    """Undo each leg's sideways tilt on its foot, if that makes the sole flatter.

    Where legs are bound apart, the feet may lie flat or tilt with them.
    """
    reference = np.array(rig.reference_pose.world[0][0])
    positions = bind_pose.positions[0] @ yaw_to_matrix(rig.compute_heading(bind_pose)[0])
    for leg in rig.legs:
        frontal_leg_axis = (positions[leg.upper] - positions[leg.end]) * [1, 1, 0]
        candidates = (np.eye(3), ik.rotate_by_swing(np.eye(3), frontal_leg_axis, UP).T)
        vertices = _compute_subtree_vertices(rig, skin, leg.end)
        errors = [_measure_sole_unevenness(vertices @ rotation[1]) for rotation in candidates]
        subtree = list(rig.skeleton.get_subtree(leg.end))
        reference[subtree] = candidates[int(np.argmin(errors))] @ reference[subtree]
    return replace(rig, reference=reference)


def _measure_sole_unevenness(heights: Array) -> float:
    """Return the mean of the lowest third of a foot's vertex `heights`, less their minimum."""
    lowest = np.sort(heights)[: 1 + len(heights) // 3]
    return float(lowest.mean() - lowest[0])


def _move_contact_to_front_edge(rig: Rig, skin: Skin, leg: Limb) -> Limb:
    """Return `leg` with its contact point on the sole's front edge, where a rigid foot pivots."""
    (orientations,), (positions,) = rig.reference_pose.world
    vertices = _compute_subtree_vertices(rig, skin, leg.end)
    sole = vertices[vertices[:, 1] <= vertices[:, 1].min() + SOLE_THICKNESS * rig.leg_length]
    extents = sole @ TOE_OFF_DIRECTION
    edge = sole[extents >= extents.max() - EDGE_WIDTH * rig.leg_length].mean(0)
    local_edge = (edge - positions[leg.toe]) @ orientations[leg.toe]
    return replace(leg, sole=tuple(local_edge.tolist()))
