"""The simulation object: a point that follows commands on springs, which the root is kept near."""

import math

import numpy as np

from mocap.geometry.rotations import Array

from .features import FUTURE_OFFSETS, TICK_RATE
from .geometry import wrap_angle, yaw_to_direction, yaw_to_ground_axes
from .springs import compute_damping_fraction, decay_spring, integrate_velocity_spring

POSITION_HALF_LIFE = 0.1  # s, of the root's distance from the point
FACING_HALF_LIFE = 0.2  # s, of the root's angle from the point's facing
MAX_CORRECTION_FRACTION = 0.5  # of the root's own motion, within which a correction is hard to see
MAX_ROOT_DISTANCE = 0.15  # m for an adult
MAX_ROOT_ANGLE = math.pi / 2  # radians
MIN_DISTANCE = 1e-9  # m; it avoids a division by zero


class Simulation:
    """A point on the ground whose velocity and facing are springs with `half_life`, in seconds.

    `rig_size` is relative to an adult. A root is (3,): x, z and facing in the world.
    """

    def __init__(self, half_life: float, rig_size: float) -> None:
        self.half_life = half_life
        self.max_root_distance = MAX_ROOT_DISTANCE * rig_size
        self.position: Array = np.zeros(2)
        self.velocity: Array = np.zeros(2)
        self.acceleration: Array = np.zeros(2)
        self.facing_error: Array = np.zeros(1)
        self.yaw_rate: Array = np.zeros(1)
        self.target_velocity: Array = np.zeros(2)
        self.target_facing = 0.0

    @property
    def facing(self) -> float:
        """The point's facing, in radians."""
        return self.target_facing + self.facing_error[0]

    def set_target(self, velocity: Array, facing: float) -> None:
        """Set the (2,) `velocity` and the `facing` at which the springs come to rest."""
        self.facing_error = np.array([wrap_angle(self.facing - facing)])
        self.target_velocity = velocity
        self.target_facing = facing

    def step(self) -> None:
        """Advance one frame."""
        displacement, self.velocity, self.acceleration = self._predict_motion(1 / TICK_RATE)
        self.position = self.position + displacement
        self.facing_error, self.yaw_rate = self._predict_facing_error(1 / TICK_RATE)

    def predict_trajectory(self, root: Array) -> Array:
        """Return the trajectory features of the springs' future, in the frame of `root`."""
        displacements, _, _ = self._predict_motion(FUTURE_OFFSETS[:, None] / TICK_RATE)
        facing_errors, _ = self._predict_facing_error(FUTURE_OFFSETS / TICK_RATE)
        offsets = self.position + displacements - root[:2]
        local_positions = offsets @ yaw_to_ground_axes(root[2]).T
        local_facings = self.target_facing + facing_errors - root[2]
        return np.concatenate([local_positions, yaw_to_direction(local_facings)]).ravel()

    def correct_root(self, root: Array, root_step: Array) -> Array:
        """Pull `root`, which has just moved by `root_step`, toward the point, and clamp it near."""
        offset = self.position - root[:2]
        distance = max(math.hypot(*offset), MIN_DISTANCE)
        angle = wrap_angle(self.facing - root[2])
        translation = _compute_correction(
            distance, math.hypot(*root_step[:2]), POSITION_HALF_LIFE, self.max_root_distance
        )
        rotation = _compute_correction(
            abs(angle), abs(root_step[2]), FACING_HALF_LIFE, MAX_ROOT_ANGLE
        )
        return root + np.array([*offset * (translation / distance), math.copysign(rotation, angle)])

    def _predict_motion(self, seconds: float | Array) -> tuple[Array, Array, Array]:
        return integrate_velocity_spring(
            self.velocity, self.acceleration, self.target_velocity, self.half_life, seconds
        )

    def _predict_facing_error(self, seconds: float | Array) -> tuple[Array, Array]:
        return decay_spring(self.facing_error, self.yaw_rate, self.half_life, seconds)


def _compute_correction(error: float, step: float, half_life: float, max_error: float) -> float:
    """Return how much of `error` to remove in a frame in which the root itself moved by `step`."""
    damped = error * compute_damping_fraction(half_life, 1 / TICK_RATE)
    return max(min(damped, MAX_CORRECTION_FRACTION * step), error - max_error)
