"""The meshes of the floor, the terrain and the markers."""

import numpy as np

from mocap.geometry.rotations import UP, Array, to_unit_vectors
from mocap.rigging.mannequin import Colour, Part

TILE_COLOURS = ((0.80, 0.83, 0.87), (0.69, 0.73, 0.79))  # light and dark
TERRAIN_TILE_COLOURS = ((0.74, 0.80, 0.72), (0.68, 0.75, 0.66))  # light and dark
WALL_COLOUR = (0.66, 0.69, 0.76)
MIN_GROUND_NORMAL_Y = 0.6  # a steeper face is drawn as a wall
MAX_SHAPE_TRIANGLES = 10_000  # in one of PyBullet's shapes
FLOOR_HALF_WIDTH = 26  # tiles
DISC_SIDE_COUNT = 24


def build_polygons(corners: Array, colour: Colour) -> Part:
    """Build flat faces from (N, sides, 3) `corners`, which run anticlockwise seen from outside."""
    polygon_count, side_count, _ = corners.shape
    normals = np.repeat(_compute_face_normals(corners), side_count, axis=0)
    fan = np.array([[0, corner, corner + 1] for corner in range(1, side_count - 1)])
    faces = (fan + side_count * np.arange(polygon_count)[:, None, None]).reshape(-1, 3)
    return Part(0, corners.reshape(-1, 3), normals, faces, colour)


def _compute_face_normals(corners: Array) -> Array:
    return to_unit_vectors(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 1]))


def build_boxes(segments: Array, half_width: float, height: float, colour: Colour) -> Part:
    """Build a box with no bottom on each of the (N, 2, 3) `segments`."""
    start, end = segments.swapaxes(0, 1)
    along = to_unit_vectors(end - start) * half_width
    across = np.cross(UP, along)
    back = start - along
    front = end + along
    base = np.stack([back - across, front - across, front + across, back + across], 1)
    top = base + UP * height
    next_corners = np.roll(base, -1, 1)
    sides = np.stack([base, next_corners, next_corners + UP * height, top], 2).reshape(-1, 4, 3)
    return build_polygons(np.concatenate([top, sides]), colour)


def build_checkerboard(tile_width: float) -> list[Part]:
    """Build the floor, as one part of light tiles and one of dark tiles."""
    tile_range = slice(-FLOOR_HALF_WIDTH, FLOOR_HALF_WIDTH)
    x, z = np.mgrid[tile_range, tile_range].reshape(2, -1)
    unit_square = [[0, 0, 0], [0, 0, 1], [1, 0, 1], [1, 0, 0]]
    squares = np.stack([x, np.zeros_like(x), z], 1)[:, None] + unit_square
    return [
        build_polygons(squares[(x + z) % 2 == parity] * tile_width, colour)
        for parity, colour in enumerate(TILE_COLOURS)
    ]


def build_terrain(triangles: Array, min_height: float) -> list[Part]:
    """Build the ground above `min_height` in two shades, and two-sided walls in a third.

    `triangles` is (N, 3, 3), in either winding.
    """
    normals = _compute_face_normals(triangles)
    facing_up = np.where(normals[:, 1, None, None] < 0, triangles[:, ::-1], triangles)
    is_wall = np.abs(normals[:, 1]) < MIN_GROUND_NORMAL_Y
    is_raised_ground = ~is_wall & (triangles[..., 1].max(1) > min_height)
    is_light = np.floor(triangles.mean(1)[:, ::2]).sum(1) % 2 == 1
    groups = (
        facing_up[is_raised_ground & is_light],
        facing_up[is_raised_ground & ~is_light],
        np.concatenate([triangles[is_wall], triangles[is_wall, ::-1]]),
    )
    return [
        build_polygons(group[start : start + MAX_SHAPE_TRIANGLES], colour)
        for group, colour in zip(groups, (*TERRAIN_TILE_COLOURS, WALL_COLOUR), strict=True)
        for start in range(0, len(group), MAX_SHAPE_TRIANGLES)
    ]


def build_disc(radius: float, colour: Colour) -> Part:
    """Build a level disc around the origin."""
    angles = np.linspace(0, 2 * np.pi, DISC_SIDE_COUNT, endpoint=False)
    rim = np.stack([np.sin(angles), np.zeros_like(angles), np.cos(angles)], 1)
    return build_polygons(rim[None] * radius, colour)


def build_beam(length: float, width: float, colour: Colour) -> Part:
    """Build a square beam from the origin along +X."""
    return build_boxes(np.array([[[0, 0, 0], [length, 0, 0]]]), width / 2, width, colour)
