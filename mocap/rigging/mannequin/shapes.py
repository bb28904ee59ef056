"""Closed surfaces made of rings of vertices, and the coloured parts that they become.

A *profile* has one row for each ring along a frame's X axis: its x, the y of its centre, and its
radii along Y and Z.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from mocap.geometry.rotations import Array, from_axes, to_unit_vectors

Colour = tuple[float, float, float]  # red, green and blue, from 0 to 1
SKIN_COLOUR = (0.93, 0.90, 0.84)  # off-white; also the shoes
TROUSER_COLOUR = (0.22, 0.30, 0.44)  # dark blue; also the visor, ears and tail
SHIRT_COLOUR = (0.96, 0.47, 0.20)  # orange

MIN_AXIS_LENGTH = 1e-9  # a shorter vector has no direction
MIN_CROSS_LENGTH = 1e-6  # vectors with a shorter cross product are parallel
MIN_CAPSULE_LENGTH = 1e-6  # keeps the rings of a zero-length bone distinct


@dataclass(frozen=True, eq=False)
class Part:
    """A triangle mesh in the frame of the joint that moves it."""

    joint: int
    vertices: Array  # (V, 3)
    normals: Array  # (V, 3)
    faces: Array  # (F, 3) vertex indices
    colour: Colour

    @staticmethod
    def from_rings(rings: Array, joint: int, colour: Colour) -> Part:
        """Create a smooth mesh over (N, sides, 3) `rings`, whose first and last become its poles.

        A ring that is given twice makes a sharp edge.
        """
        inner_rings = rings[1:-1]
        poles = rings[[0, -1]].mean(1)
        vertices = np.concatenate([inner_rings.reshape(-1, 3), poles])
        faces = _triangulate_rings(*inner_rings.shape[:2])
        first, second, third = vertices[faces].swapaxes(0, 1)
        face_normals = np.cross(second - first, third - first)
        normals = np.zeros_like(vertices)
        np.add.at(normals, faces, to_unit_vectors(face_normals)[:, None])
        has_area = face_normals.any(1)
        return Part(joint, vertices, to_unit_vectors(normals), faces[has_area], colour)


def _triangulate_rings(ring_count: int, sides: int) -> Array:
    """Return the (F, 3) triangles between rings, and to the two poles that follow their indices."""
    grid = np.arange(ring_count * sides).reshape(ring_count, sides)
    grid = np.vstack([np.full(sides, grid.size), grid, np.full(sides, grid.size + 1)])
    neighbours = np.roll(grid, -1, axis=1)
    lower = np.stack([grid[:-1], neighbours[:-1], neighbours[1:]], -1)[1:]
    upper = np.stack([grid[:-1], neighbours[1:], grid[1:]], -1)[:-1]
    return np.concatenate([lower, upper]).reshape(-1, 3)


def create_frame(x_axis: Array, y_hint: Array | None = None) -> Array:
    """Return (3, 3) axes as columns, with X along `x_axis` and Y nearest to `y_hint`.

    Either may have zero length, as a rig's bones may, and is then replaced by a coordinate axis.
    """
    x_axis = to_unit_vectors(x_axis) if np.linalg.norm(x_axis) > MIN_AXIS_LENGTH else np.eye(3)[1]
    if y_hint is None or np.linalg.norm(np.cross(x_axis, y_hint)) < MIN_CROSS_LENGTH:
        y_hint = np.eye(3)[np.abs(x_axis).argmin()]
    return from_axes(x_axis, y_hint)


def create_circle(sides: int) -> Array:
    """Return (sides, 2) points in Y and Z, anticlockwise about X and symmetric in Z."""
    angles = np.arange(sides) * 2 * np.pi / sides
    return np.stack([np.cos(angles), np.sin(angles)], 1)


def loft_profile(origin: Array, frame: Array, profile: ArrayLike, cross_section: Array) -> Array:
    """Return (N, sides, 3) rings: the (sides, 2) `cross_section` at each row of `profile`."""
    x, centre_y, radius_y, radius_z = np.asarray(profile).T[..., None]
    y = centre_y + radius_y * cross_section[:, 0]
    z = radius_z * cross_section[:, 1]
    return origin + np.stack(np.broadcast_arrays(x, y, z), -1) @ frame.T


def create_dome(base: Sequence[float] | Array, height: float, steps: int) -> Array:
    """Return the (steps + 1, 4) profile from the row `base` to a pole `height` further along X."""
    x, y, radius_y, radius_z = base
    angles = np.linspace(0, np.pi / 2, steps + 1)
    scales = np.cos(angles)
    xs = x + height * np.sin(angles)
    return np.stack([xs, np.full_like(angles, y), radius_y * scales, radius_z * scales], 1)


def create_capsule(
    start: Array,
    end: Array,
    radii: Sequence[float],
    sides: int,
    fractions: Sequence[float] = (0, 1),
) -> Array:
    """Return rings with `radii` at `fractions` from `start` to `end`, and a hemisphere on each end.

    Two capsules that meet with one radius make a ball joint, which is smooth however it bends.
    """
    length = max(float(np.linalg.norm(end - start)), MIN_CAPSULE_LENGTH)
    shaft = [
        (fraction * length, 0, radius, radius)
        for fraction, radius in zip(fractions, radii, strict=True)
    ]
    start_cap = create_dome(shaft[0], -radii[0], sides // 4)
    end_cap = create_dome(shaft[-1], radii[-1], sides // 4)
    profile = [*start_cap[::-1], *shaft[1:-1], *end_cap]
    return loft_profile(start, create_frame(end - start), profile, create_circle(sides))
