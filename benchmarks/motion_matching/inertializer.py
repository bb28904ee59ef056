"""Inertialization: a transition's jump in the pose is kept as an offset, which decays to zero."""

import numpy as np

from mocap.geometry.rotations import Array

from .database import Database
from .features import TICK_RATE
from .geometry import apply_rotation_vectors, compute_rotation_vectors
from .springs import decay_spring

HALF_LIFE = 0.1  # s

# The rows of an offset.
ROOT_ROW = 0  # the root's x, z and facing, in the world
HIP_ROW = 1  # the hips' position, in the root's frame
JOINT_ROWS = slice(2, None)  # each joint's rotation vector


class Inertializer:
    """The (2 + joints, 3) `offset` that is added to the database's pose, and its `velocity`."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.offset = np.zeros((2 + len(database.rig.skeleton), 3))
        self.velocity = np.zeros_like(self.offset)

    def start_transition(
        self, source_frame: float, target_frame: int, playback_rate: float, root_axes: Array
    ) -> None:
        """Set the offset so that `target_frame` has the pose and velocity now at `source_frame`.

        Both frames play at `playback_rate`, on a root with the (2, 2) ground `root_axes`.
        """
        rotations, hips = self.database.interpolate_poses(np.array([source_frame, target_frame]))
        current_rotations = apply_rotation_vectors(rotations[0], self.offset[JOINT_ROWS])
        self.offset = np.vstack(
            [
                np.zeros(3),  # the new clip starts wherever the root is
                self.offset[HIP_ROW] + hips[0] - hips[1],
                compute_rotation_vectors(rotations[1], current_rotations),
            ]
        )
        source_velocities = self._compute_velocities(int(source_frame))
        change = (source_velocities - self._compute_velocities(target_frame)) * playback_rate
        change[ROOT_ROW, :2] = change[ROOT_ROW, :2] @ root_axes
        self.velocity += change

    def step(self) -> Array:
        """Advance one frame, and return what that adds to the root's x, z and facing."""
        previous_root_offset = self.offset[ROOT_ROW]
        self.offset, self.velocity = decay_spring(
            self.offset, self.velocity, HALF_LIFE, 1 / TICK_RATE
        )
        return self.offset[ROOT_ROW] - previous_root_offset

    def _compute_velocities(self, frame: int) -> Array:
        """Return the database's velocities at `frame`, in the rows of an offset."""
        hips = self.database.hip_positions
        rotations = self.database.rotations
        return np.vstack(
            [
                self.database.root_velocities[frame],
                (hips[frame + 1] - hips[frame]) * TICK_RATE,
                compute_rotation_vectors(rotations[frame], rotations[frame + 1]) * TICK_RATE,
            ]
        )
