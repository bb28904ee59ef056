"""Removal of the drift that filtered noise leaves in planted toes."""

from dataclasses import replace

import numpy as np
from scipy.linalg import solveh_banded

from mocap.analysis.contacts import MAX_CONTACT_HEIGHT
from mocap.geometry import ik
from mocap.geometry.rotations import Array, invert_rotation
from mocap.importing.cleaning.lazy_motion import LazyMotion
from mocap.importing.cleaning.robust_fitting import compute_robust_weight
from mocap.importing.cleaning.tracks import Tracks
from mocap.motion import FPS, Motion
from mocap.rigging.rig import Rig

# Both costs are relative to that of changing the correction from one frame to the next.
PLANTED_STIFFNESS = 20.0  # cost of a planted toe's displacement
OFFSET_COST = 0.15  # cost of the correction itself, which makes it decay over about three frames
MAX_TOE_HEIGHT = 2 * MAX_CONTACT_HEIGHT  # m for an adult; a higher toe is never held still
PLANTED_PERCENTILE = 25  # of the slower toe's speeds; even a runner's toe is planted this often
RESIDUAL_MULTIPLE = 2.5  # times that percentile covers most speeds that noise gives a planted toe
SPEED_TOLERANCES = (1.5, 1.0, 0.7, 0.5, 0.5)  # of the contact speed, for successive iterations


def plant_toes(clip: LazyMotion, tracks: Tracks) -> LazyMotion:
    """Hold the low, slow toes of a levelled clip still, by inverse kinematics on the legs."""
    rig = tracks.rig
    offsets = np.stack([_compute_offsets(tracks, index) for index in range(len(rig.legs))], axis=1)
    return clip.map_chunks(lambda chunk, frames: move_toes(rig, chunk, offsets[frames]))


def _compute_offsets(tracks: Tracks, leg_index: int) -> Array:
    """Return the smooth (T, 3) offsets that cancel a toe's slide wherever it is low and slow."""
    path = tracks.toes[:, leg_index]
    steps = np.diff(path, axis=0) * [1, 0, 1]  # a toe's height changes as the foot rolls
    is_low = np.maximum(path[1:, 1], path[:-1, 1]) < MAX_TOE_HEIGHT * tracks.rig.size
    # Where much noise remains, even the slower toe seldom falls below the contact speed.
    residual_speed = np.percentile(tracks.toe_speeds.min(1), PLANTED_PERCENTILE)
    contact_speed = np.maximum(tracks.contact_speed[1:, 0], RESIDUAL_MULTIPLE * residual_speed)
    offsets = np.zeros_like(path)
    for tolerance in SPEED_TOLERANCES:
        speeds = np.linalg.norm(steps + np.diff(offsets, axis=0), axis=1) * FPS
        planted = compute_robust_weight(speeds / (tolerance * contact_speed)) ** 2 * is_low
        offsets = _solve_offsets(steps, PLANTED_STIFFNESS * planted)
    return offsets


def _solve_offsets(steps: Array, weights: Array) -> Array:
    """Return the (T, 3) least-squares offsets that cancel (T - 1, 3) `steps` with `weights`."""
    couplings = np.pad(1 + weights, 1)
    diagonal = OFFSET_COST + couplings[:-1] + couplings[1:]
    right_hand_side = np.diff(weights[:, None] * steps, axis=0, prepend=0, append=0)
    return solveh_banded([-couplings[:-1], diagonal], right_hand_side)


def move_toes(rig: Rig, motion: Motion, offsets: Array) -> Motion:
    """Return `motion` with each toe translated by (T, legs, 3) `offsets` in metres."""
    original_orientations, positions = motion.world
    orientations = original_orientations.copy()
    toes = rig.get_toe_positions(motion)
    for index, leg in enumerate(rig.legs):
        joints = [leg.upper, leg.middle, leg.end]
        points = np.concatenate([positions[:, joints], toes[:, index, None]], axis=1)
        bones = np.diff(points, axis=1).swapaxes(0, 1)
        solved_bones = ik.solve_leg(bones[0], bones[1], bones[2], offsets[:, index])
        for joint, bone, solved_bone in zip(joints, bones, solved_bones, strict=True):
            swing = ik.rotate_by_swing(np.eye(3), bone[:, None], solved_bone[:, None])
            rotation = invert_rotation(swing)
            subtree = rig.skeleton.get_subtree(joint)
            orientations[:, subtree] = rotation[:, None] @ original_orientations[:, subtree]
    return replace(motion, rotations=rig.skeleton.to_local_rotations(orientations))
