"""Paths on the floor, as evenly spaced stations: (x, z) in an adult's metres, from the origin."""

from itertools import pairwise

import numpy as np
from scipy.ndimage import gaussian_filter1d

from mocap.errors import require
from mocap.geometry.rotations import Array

STATION_SPACING = 0.1  # m
MIN_PATH_LENGTH = 0.5  # m
MAX_PATH_LENGTH = 100_000.0  # m
MIN_WAYPOINT_SPACING = 1e-6  # m; a nearer waypoint is a duplicate, and has no direction
MAX_KNOT_SPACING = 2.0  # m between the points that the spline is fitted to
SPLINE_SAMPLES_PER_METRE = 30  # for measuring its arc length

RANDOM_PATH_COUNT = 512
RANDOM_STATION_COUNT = 300
MAX_CURVATURE = 0.5  # radians per m, which is a radius of 2 m
CURVATURE_SMOOTHING = 15  # stations: standard deviation of the filter on the curvature noise
CURVATURE_GAIN = 5  # restores the filtered amplitude, so that some bends approach MAX_CURVATURE
MAX_CORNER_ANGLE = 2.0  # radians
CORNER_SMOOTHING = 2  # stations: standard deviation of the filter on the corners


def generate_random_paths(seed: int, corner_probability: float = 0.0) -> Array:
    """Return (paths, stations, 2) that start along +Z. `corner_probability` is per station."""
    rng = np.random.default_rng(seed)
    shape = (RANDOM_PATH_COUNT, RANDOM_STATION_COUNT)
    noise = gaussian_filter1d(rng.normal(size=shape), CURVATURE_SMOOTHING, axis=1)
    bend_angles = MAX_CURVATURE * np.tanh(CURVATURE_GAIN * noise) * STATION_SPACING
    corner_angles = rng.uniform(-MAX_CORNER_ANGLE, MAX_CORNER_ANGLE, shape)
    has_corner = rng.random(shape) < corner_probability
    corner_angles = gaussian_filter1d(corner_angles * has_corner, CORNER_SMOOTHING, axis=1)
    headings = np.cumsum(bend_angles + corner_angles, axis=1)
    steps = np.stack([np.sin(headings), np.cos(headings)], -1) * STATION_SPACING
    return np.cumsum(steps, axis=1) - steps[:, :1]


def create_figure_of_eight() -> Array:
    """Return waypoints that span 12 by 6 m, rotated by 45 degrees to leave the origin along +Z."""
    angle = np.linspace(0, 2 * np.pi, 65)
    x = 6 * np.sin(angle)
    z = 3 * np.sin(2 * angle)
    return np.stack([x - z, x + z], 1) / np.sqrt(2)


def interpolate_waypoints(waypoints: Array) -> Array:
    """Return (stations, 2) on a smooth curve from the origin through the (N, 2) `waypoints`."""
    from scipy.interpolate import Akima1DInterpolator

    points = np.vstack([[0, 0], waypoints])
    points = points[np.append(True, _compute_segment_lengths(points) > MIN_WAYPOINT_SPACING)]
    arc_lengths = _compute_arc_lengths(points)
    length = arc_lengths[-1]
    require(
        MIN_PATH_LENGTH <= length <= MAX_PATH_LENGTH,
        f"a path must be {MIN_PATH_LENGTH} to {MAX_PATH_LENGTH:.0f} m long, not {length:.3g}",
    )
    knots = _choose_knots(arc_lengths)
    spline = Akima1DInterpolator(knots, _sample_polyline(points, knots), method="makima")
    curve = spline(np.linspace(0, length, int(length * SPLINE_SAMPLES_PER_METRE)))
    return _sample_polyline(curve, np.arange(0, _compute_arc_lengths(curve)[-1], STATION_SPACING))


def _choose_knots(arc_lengths: Array) -> Array:
    """Subdivide each segment, so that the spline keeps it straight and rounds only the corners."""
    segment_knots = [
        np.linspace(start, end, 1 + int((end - start) / MAX_KNOT_SPACING), endpoint=False)
        for start, end in pairwise(arc_lengths)
    ]
    return np.concatenate([*segment_knots, arc_lengths[-1:]])


def _compute_segment_lengths(polyline: Array) -> Array:
    return np.linalg.norm(np.diff(polyline, axis=0), axis=1)


def _compute_arc_lengths(polyline: Array) -> Array:
    return np.append(0, np.cumsum(_compute_segment_lengths(polyline)))


def _sample_polyline(polyline: Array, distances: Array) -> Array:
    """Return the (N, 2) points at (N,) arc-length `distances` along `polyline`."""
    arc_lengths = _compute_arc_lengths(polyline)
    return np.stack([np.interp(distances, arc_lengths, values) for values in polyline.T], 1)
