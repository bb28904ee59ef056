"""Interpolate motion between its frames, with the feet kept planted."""

import numpy as np

from mocap.geometry import ik
from mocap.geometry.rotations import Array, from_axes, invert_rotation
from mocap.motion import Motion
from mocap.rigging.rig import Rig

SPLINE_DEGREE = 3  # cubic, where the motion has enough frames


def retime_motion(rig: Rig, motion: Motion, frames: Array, fps: float) -> Motion:
    """Return the poses of `motion` at the fractional indices `frames`, as a motion at `fps`.

    Splines through the joints' rotations would let a planted toe drift between frames. So toes
    follow monotone curves of their own, which never overshoot, and leg IK moves them there.
    """
    from scipy.interpolate import PchipInterpolator, make_interp_spline

    knots = np.arange(len(motion))
    degree = min(SPLINE_DEGREE, len(motion) - 1)
    axes = make_interp_spline(knots, motion.rotations[..., :2], degree)(frames)
    root = make_interp_spline(knots, motion.root, degree)(frames)
    interpolated = Motion(motion.skeleton, from_axes(axes[..., 0], axes[..., 1]), root, fps)
    toes = PchipInterpolator(knots, rig.get_toe_positions(motion))(frames)
    return place_toes(rig, interpolated, toes)


def place_toes(rig: Rig, motion: Motion, toes: Array) -> Motion:
    """Bend the legs of `motion` so that its contact points are at the (T, legs, 3) `toes`."""
    old_orientations, positions = motion.world
    orientations = np.array(old_orientations)
    old_toes = rig.get_toe_positions(motion)
    for index, leg in enumerate(rig.legs):
        joints = leg.joints[:3]
        chain = [*(positions[:, joint] for joint in joints), old_toes[:, index]]
        old_bones = np.diff(chain, axis=0)
        thigh, shin, foot = old_bones
        new_bones = ik.solve_leg(thigh, shin, foot, toes[:, index] - old_toes[:, index])
        # From the hip down, so that each lower bone overwrites its own subtree.
        for joint, old_bone, new_bone in zip(joints, old_bones, new_bones, strict=True):
            subtree = list(rig.skeleton.get_subtree(joint))
            frames = invert_rotation(old_orientations[:, subtree])
            frames = ik.rotate_by_swing(frames, old_bone[:, None, None], new_bone[:, None, None])
            orientations[:, subtree] = invert_rotation(frames)
    return rig.create_motion(orientations, rig.get_hip_centre(motion), motion.fps)
