"""Robust estimators that several repairs share: an outlier weight and a plane fit."""

from dataclasses import dataclass

import numpy as np

from mocap.geometry.rotations import UP, Array

PLANE_FIT_ITERATION_COUNT = 6  # of reweighting, which approximates least absolute deviations
MIN_PLANE_RESIDUAL = 0.003  # m; smaller residuals have equal weight


def compute_robust_weight(normalized_residual: Array) -> Array:
    """Return the Geman-McClure weight, which is 1 at 0, 0.25 at 1, and then decays quickly."""
    return 1 / (1 + normalized_residual**2) ** 2


@dataclass(frozen=True, eq=False)
class Plane:
    """A non-vertical plane."""

    point: Array  # (3,) m
    slope: Array  # (2,), the rise per metre of x and of z

    @staticmethod
    def from_height(height: float) -> Plane:
        """Create the horizontal plane at `height` in metres."""
        return Plane(UP * height, np.zeros(2))

    @property
    def tilt_degrees(self) -> float:
        """Return the angle from the horizontal."""
        return float(np.degrees(np.arctan(np.linalg.norm(self.slope))))

    @property
    def normal(self) -> Array:
        """Return the (3,) upward normal, which is not of unit length."""
        return np.array([-self.slope[0], 1, -self.slope[1]])

    def compute_heights(self, points: Array) -> Array:
        """Return the (N,) vertical distances of (N, 3) `points` above the plane."""
        offsets = points - self.point
        return offsets[:, 1] - offsets[:, ::2] @ self.slope


def fit_plane(points: Array, ridge: float) -> Plane:
    """Fit a plane to (N, 3) `points`, ignoring outliers. `ridge` in m^2 penalises its slope."""
    median_point = np.median(points, axis=0)
    design = np.column_stack([(points - median_point)[:, ::2], np.ones(len(points))])
    weights = np.ones(len(points))
    for _ in range(PLANE_FIT_ITERATION_COUNT):
        weighted = design.T * weights
        penalty = np.diag([ridge, ridge, 0]) * weights.sum()
        coefficients = np.linalg.solve(weighted @ design + penalty, weighted @ points[:, 1])
        weights = 1 / np.maximum(np.abs(design @ coefficients - points[:, 1]), MIN_PLANE_RESIDUAL)
    return Plane(np.array([median_point[0], coefficients[2], median_point[2]]), coefficients[:2])
