"""Foot locking: toes are held where they land. As in a game, no frame depends on a later one."""

import math
from dataclasses import replace

import numpy as np

from mocap.geometry.rotations import Array
from mocap.motion import FPS, Motion
from mocap.retargeting.retiming import place_toes
from mocap.rigging.rig import Rig
from motionvae.options import FootOptions

from .database import TICKS_PER_FRAME
from .features import TICK_RATE
from .springs import decay_spring

MAX_LOCK_DISTANCE = 0.3  # m for an adult, from a locked toe to its animation; more would lift it
LOCK_HALF_LIFE = 0.02  # s; a landing toe must stop at once, or it slides into position
RELEASE_HALF_LIFE = 0.1  # s; a released toe has its whole swing to rejoin the animation


def lock_feet(rig: Rig, motion: Motion, contacts: Array, clearance: float) -> Motion:
    """Convert `motion` from TICK_RATE to 30 Hz, with its toes locked and kept above the floor.

    `contacts` is (T, legs). `clearance` is the height of a swinging toe, in metres for an adult.
    """
    toes = rig.get_toe_positions(motion)
    max_distance = MAX_LOCK_DISTANCE * rig.size
    paths = [lock_toe(toes[:, leg], contacts[:, leg], max_distance) for leg in range(len(rig.legs))]
    targets = raise_toes(np.stack(paths, axis=1)[::TICKS_PER_FRAME], clearance * rig.size)
    return place_toes(rig, replace(motion[::TICKS_PER_FRAME], fps=FPS), targets)


def raise_toes(toes: Array, clearance: float) -> Array:
    """Raise (T, legs, 3) `toes` at 30 Hz, so that none sinks and no moving one scrapes the floor.

    The rule and its constants are the character's, since they lower the foot skate of any motion.
    """
    step_lengths = np.linalg.norm(np.diff(toes, axis=0, prepend=toes[:1])[..., ::2], axis=-1)
    min_heights = (step_lengths * FootOptions().lift).clip(max=clearance)
    raised = toes.copy()
    raised[..., 1] = np.maximum(toes[..., 1], min_heights)
    return raised


def lock_toe(animated: Array, contacts: Array, max_distance: float) -> Array:
    """Return the (T, 3) path of a toe: at an anchor in contact, and else at its `animated` path.

    Each change between the two is inertialised. The anchor stays within `max_distance` metres of
    the animated toe.
    """
    velocities = np.diff(animated, axis=0, prepend=animated[:1]) * TICK_RATE
    path = np.empty_like(animated)
    offset = np.zeros(3)
    offset_velocity = np.zeros(3)
    anchor: Array | None = None
    for frame, (toe, velocity) in enumerate(zip(animated, velocities, strict=True)):
        half_life = RELEASE_HALF_LIFE if anchor is None else LOCK_HALF_LIFE
        offset, offset_velocity = decay_spring(offset, offset_velocity, half_life, 1 / TICK_RATE)
        if anchor is None:
            path[frame] = toe + offset
            if contacts[frame]:
                anchor = path[frame] * [1, 0, 1]
                offset = path[frame] - anchor
                offset_velocity = offset_velocity + velocity
        else:
            anchor = _drag_anchor(anchor, toe, max_distance)
            path[frame] = anchor + offset
            if not contacts[frame]:
                anchor = None
                offset = path[frame] - toe
                offset_velocity = offset_velocity - velocity
    return path


def _drag_anchor(anchor: Array, toe: Array, max_distance: float) -> Array:
    """Move `anchor` to within `max_distance` of `toe`. Releasing it would slide the whole way."""
    distance = math.hypot(toe[0] - anchor[0], toe[2] - anchor[2])
    if distance <= max_distance:
        return anchor
    return anchor + (toe - anchor) * [1, 0, 1] * (1 - max_distance / distance)
