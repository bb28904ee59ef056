"""The ground interface, through which every height and wall query goes."""

from collections.abc import Callable

import numpy as np
from torch import Tensor

from mocap.errors import require
from mocap.geometry.rotations import Array

WALL_COUNT = 2  # walls that a character tracks at once; two form a corner
RAY_ORIGIN_HEIGHT = 1.2  # m above a character's floor, so that its rays start below any ceiling


class Ground:
    """A level floor at height 0 without walls, and the base class of every other ground.

    Points are in metres with Y up.
    """

    def cast_down(self, points: Array) -> Array:
        """Return the (N,) heights of the first surface below each of the (N, 3) `points`."""
        return np.zeros(len(points))

    def find_walls(self, positions: Array, size: float) -> Array | None:
        """Return the walls nearest to (N, 3) `positions` on the ground, or None if it has none.

        The result is (N, WALL_COUNT, 3): the x and z offset to each wall's nearest point, and 1 if
        that point is an outer corner or else 0. A missing wall is NaN. `size` is the character's
        size relative to an adult.
        """
        return None

    def get_start_height(self) -> float:
        """Return the height of the floor at the origin, on which a character starts."""
        return float(self.cast_down(np.array([[0, RAY_ORIGIN_HEIGHT, 0]]))[0])

    def get_triangles(self) -> Array:
        """Return (N, 3, 3) triangles for the viewer to draw."""
        return np.zeros((0, 3, 3))

    def query_heights[Values: (Array, Tensor)](self, points: Values) -> Values:
        """Apply `cast_down` to (..., 3) `points` in an array or a tensor."""
        if isinstance(points, Tensor):
            return points.new_tensor(self.query_heights(points.numpy(force=True)))
        return self.cast_down(points.reshape(-1, 3)).reshape(points.shape[:-1])


class HostGround(Ground):
    """A ground defined by a user's function with the signature of `cast_down`."""

    def __init__(self, height_function: Callable[[Array], Array]) -> None:
        self.height_function = height_function

    def cast_down(self, points: Array) -> Array:
        heights = np.asarray(self.height_function(points), float)
        is_finite = np.isfinite(heights)
        require(
            heights.shape == (len(points),) and is_finite.all(),
            f"the scene must give one finite height for each of the {len(points)} points, "
            f"got shape {heights.shape} with {np.count_nonzero(~is_finite)} non-finite values",
        )
        return heights


class ScaledGround(Ground):
    """Another ground, in the units of a body that is displayed `scale` times as large."""

    def __init__(self, ground: Ground, scale: float) -> None:
        self.ground = ground
        self.scale = scale

    def cast_down(self, points: Array) -> Array:
        return self.ground.cast_down(points * self.scale) / self.scale

    def find_walls(self, positions: Array, size: float) -> Array | None:
        walls = self.ground.find_walls(positions * self.scale, size * self.scale)
        return None if walls is None else walls / [self.scale, self.scale, 1]

    def get_start_height(self) -> float:
        return self.ground.get_start_height() / self.scale
