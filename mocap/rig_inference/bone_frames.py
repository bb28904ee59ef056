"""Fit a frame to each bone, whatever axes its rig was authored with."""

from dataclasses import replace

import numpy as np

from mocap.geometry.rotations import (
    UP,
    Array,
    find_nearest_rotation,
    from_axes,
    invert_rotation,
    rotate,
    to_unit_vectors,
)
from mocap.motion import Motion
from mocap.rigging.rig import FLIP_Z, Rig

# A bent knee or elbow outweighs the prior that limbs swing forward. The weight grows with the
# square of the bend, since the slight bend of a T-pose may be in any direction.
HINGE_WEIGHT = 8.0
MIN_BONE_LENGTH = 0.02  # leg lengths; a shorter bone has no reliable direction
AXIS_EPSILON = 1e-9  # added to mean axes, so that those of zero length still span a frame
MAX_REST_ASYMMETRY = 0.01  # of the paired bones' summed offsets, in a symmetric rest pose
MIN_MIRROR_TRACE = 2.0  # of the rotation between a frame and its mirrored twin: within 60 degrees


def fit_bone_frames(rig: Rig, poses: Motion) -> Rig:
    """Fit the bone frames and the neutral pose to `poses`, which are already on the rig.

    Geometry fixes a bone's direction but not its twist, and a rest pose may not determine it.
    So the twist is the average over real poses, and knees and elbows give theirs exactly.
    """
    heading = rig.compute_heading(poses)
    forward = np.stack([np.sin(heading), np.zeros_like(heading), np.cos(heading)], axis=-1)
    directions = _compute_bone_directions(rig, poses, forward)
    swing_axes = _compute_swing_axes(rig, directions, forward)

    to_local = invert_rotation(poses.world[0])
    x_axes = rotate(to_local, directions).mean(0)
    z_axes = rotate(to_local, swing_axes).mean(0)
    _align_pelvis_axes(rig, poses, x_axes, z_axes)
    x_axes += AXIS_EPSILON
    z_axes += [AXIS_EPSILON, 0, -AXIS_EPSILON]
    frames = _symmetrize_frames(rig, from_axes(x_axes, np.cross(z_axes, x_axes)))
    return replace(rig, bone_frames=frames, neutral=find_nearest_rotation(poses.rotations.mean(0)))


def _compute_bone_directions(rig: Rig, poses: Motion, forward: Array) -> Array:
    """Return (T, J, 3) unit vectors from each joint to the next one along its limb or the spine."""
    skeleton = rig.skeleton
    positions = poses.positions
    tips = poses.tip_positions
    min_length = MIN_BONE_LENGTH * rig.leg_length
    spine = skeleton.get_ancestors(rig.anatomy.head)
    limb_children = {limb.upper: limb.middle for limb in rig.anatomy.limbs}
    limb_children |= {limb.middle: limb.end for limb in rig.anatomy.limbs}

    def find_bone(joint: int) -> Array:
        """Return the first long enough vector: to a descendant, to the tip, or from the parent."""
        is_spine = joint in spine
        chain = spine[spine.index(joint) :] if is_spine else skeleton.find_longest_chain(joint)
        descendants = [limb_children[joint]] if joint in limb_children else chain[1:3]
        candidates = [positions[:, descendant] - positions[:, joint] for descendant in descendants]
        candidates.append(tips[:, chain[-1]] - positions[:, joint])
        if joint > 0:
            candidates.append(positions[:, joint] - positions[:, skeleton.parents[joint]])
        return next((bone for bone in candidates if np.linalg.norm(bone[0]) > min_length), UP)

    bones = np.empty_like(positions)
    for joint in range(len(skeleton)):
        bones[:, joint] = find_bone(joint)
    for leg, toes in zip(rig.legs, rig.get_toe_positions(poses).swapaxes(0, 1), strict=True):
        bones[:, leg.end] = toes - positions[:, leg.end]
        if leg.toe != leg.end and skeleton.chain_lengths[leg.toe] < min_length:
            bones[:, leg.toe] = forward
    return to_unit_vectors(bones)


def _compute_swing_axes(rig: Rig, directions: Array, forward: Array) -> Array:
    """Return the (T, J, 3) world axes that bones swing about, scaled by their confidence.

    `directions` are the bones' (T, J, 3) unit vectors, and `forward` is the body's (T, 3).
    """
    forward_components = (directions * forward[:, None]).sum(-1, keepdims=True)
    swing_axes = np.cross(directions, forward[:, None] + UP * forward_components)
    for limb in rig.anatomy.limbs:
        hinge = np.cross(directions[:, limb.upper], directions[:, limb.middle])
        bend = np.linalg.norm(hinge, axis=1, keepdims=True)
        hinge *= HINGE_WEIGHT * bend * np.sign((hinge * swing_axes[:, limb.upper]).sum())
        swing_axes[:, limb.upper] += hinge
        swing_axes[:, limb.middle] += hinge
    is_central = np.array(rig.anatomy.mirror) == np.arange(len(rig.skeleton))
    swing_axes[:, is_central] = np.cross(UP, forward)[:, None]
    return swing_axes


def _align_pelvis_axes(rig: Rig, poses: Motion, x_axes: Array, z_axes: Array) -> None:
    """Edit the (J, 3) local axes in place, so that the pelvis's Z runs through both hip joints."""
    orientations, positions = poses.world
    left_hip, right_hip = (leg.upper for leg in rig.legs[:2])
    left = to_unit_vectors(positions[:, left_hip] - positions[:, right_hip])
    for joint in {rig.anatomy.hips, rig.skeleton.parents[left_hip]}:
        if rig.anatomy.mirror[joint] == joint:
            local_left = rotate(invert_rotation(orientations[:, joint]), left).mean(0)
            z_axes[joint] = to_unit_vectors(local_left)
            x_axes[joint] -= z_axes[joint] * (x_axes[joint] @ z_axes[joint])


def _symmetrize_frames(rig: Rig, frames: Array) -> Array:
    """Average (J, 3, 3) `frames` with their mirrored counterparts, if the rest pose is symmetric.

    Such a pose gives the mirror exactly, even if the actor only ever turned left.
    """
    mirror = list(rig.anatomy.mirror)
    paired = [joint for joint, counterpart in enumerate(mirror) if joint != counterpart]
    offsets = rig.skeleton.offsets
    reflections = [np.diag(np.where(np.arange(3) == axis, -1.0, 1)) for axis in range(3)]
    errors = [np.abs(offsets[mirror] @ matrix - offsets)[paired].sum() for matrix in reflections]
    if min(errors) > MAX_REST_ASYMMETRY * np.abs(offsets[paired]).sum():
        return frames
    mirrored = reflections[int(np.argmin(errors))] @ frames[mirror] @ FLIP_Z
    is_consistent = np.einsum("jab,jab->j", mirrored, frames) > MIN_MIRROR_TRACE
    return np.where(is_consistent[:, None, None], find_nearest_rotation(frames + mirrored), frames)
