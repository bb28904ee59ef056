"""A triangle mesh as ground: heights come from vertical rays, and walls from its steep faces.

Lengths that are multiplied by a character's `size` are for an adult.
"""

from pathlib import Path

import numpy as np
import shapely

from mocap.errors import wrap_read_errors
from mocap.geometry.rotations import UP, Array, to_unit_vectors
from motionvae.ground.mesh_files import (
    check_bounds,
    check_unit,
    check_up_axis,
    compute_face_normals,
    read_triangles,
)
from motionvae.ground.surface import RAY_ORIGIN_HEIGHT, WALL_COUNT, Ground

MIN_WALKABLE_NORMAL_Y = np.cos(np.radians(50))  # of a unit normal; a steeper face may be a wall
MIN_FLOOR_NORMAL_Y = 1e-3  # of a unit normal; a steeper face is parallel to vertical rays
BARYCENTRIC_TOLERANCE = 1e-6  # by which a ray may miss a triangle, so that seams do not leak
SLICE_MARGIN = 1e-4  # m inside a triangle's lowest and highest vertex, so that a slice hits it

MAX_STEP_HEIGHT = 0.4  # m; a higher face is a wall
MAX_STAIR_RISE = 0.21  # m for any size: a small character must still climb ordinary stairs
MAX_STRETCHED_STEP_HEIGHT = 0.55  # m; the limit of that allowance
HEADROOM = 1.6  # m that a character needs above its floor

WALL_SEARCH_RADIUS = 2.5  # m; the distance at which a wall starts to affect a running character
WALL_SAMPLE_DISTANCE = 0.08  # m in front of a face, where the ground at its base is sampled
FACE_INTERIOR_COSINE = np.cos(np.radians(2))  # a nearest point further off the normal is on an edge
SAME_WALL_COSINE = np.cos(np.radians(25))  # walls whose directions are closer count as one


class MeshGround(Ground):
    """A ground made of triangles. Beyond them it continues level with their lowest point."""

    def __init__(self, triangles: Array) -> None:
        """Index (N, 3, 3) `triangles`, which are in metres with Y up and in either winding."""
        self.triangles = triangles
        self.min_height = float(triangles[..., 1].min())
        edges = triangles[:, 1:] - triangles[:, :1]
        normal_y = np.abs(to_unit_vectors(np.cross(edges[:, 0], edges[:, 1]))[:, 1])
        is_floor = normal_y > MIN_FLOOR_NORMAL_Y
        self.floor_faces = triangles[is_floor]
        self.steep_faces = triangles[normal_y < MIN_WALKABLE_NORMAL_Y]
        self._floor_tree = _build_spatial_index(self.floor_faces)
        self._steep_tree = _build_spatial_index(self.steep_faces)
        # Maps an (x, z) offset from a floor face's first vertex to the weights of its two edges.
        self._to_barycentric = np.linalg.inv(edges[is_floor][..., ::2])
        self._edge_rises = edges[is_floor][..., 1]

    def get_triangles(self) -> Array:
        return self.triangles

    def cast_down(self, points: Array) -> Array:
        rows, hit_heights = self._intersect_vertical_lines(points)
        is_below = hit_heights <= points[rows, 1]
        heights = np.full(len(points), self.min_height)
        np.maximum.at(heights, rows[is_below], hit_heights[is_below])
        return heights

    def get_start_height(self) -> float:
        """Return the height nearest to 0 among the surfaces at the origin that have headroom."""
        _, hit_heights = self._intersect_vertical_lines(np.zeros((1, 3)))
        heights = np.sort(hit_heights)
        has_headroom = np.diff(heights, append=np.inf) > HEADROOM
        return float(min(heights[has_headroom], key=abs, default=self.min_height))

    def find_walls(self, positions: Array, size: float) -> Array:
        rows, faces = self._find_nearby_steep_faces(positions, size)
        origins = positions[rows]
        slice_heights = origins[:, 1] + _get_max_step_height(size)
        offsets = _find_nearest_in_slice(faces, origins, slice_heights)
        is_wall = self._is_too_high_to_climb(faces, origins, offsets, size)
        normals = compute_face_normals(faces)[:, ::2]
        is_corner = np.abs(_compute_cosines(normals, offsets)) < FACE_INTERIOR_COSINE
        candidates = np.c_[offsets, is_corner]
        return _select_nearest_walls(rows[is_wall], candidates[is_wall], len(positions))

    def _intersect_vertical_lines(self, points: Array) -> tuple[Array, Array]:
        """Return the point's index and the height, for each surface over or under any `points`."""
        rows, face_indices = self._floor_tree.query(shapely.points(points[:, ::2]))
        first_vertices = self.floor_faces[face_indices, 0]
        offsets = points[rows, ::2] - first_vertices[:, ::2]
        weights = np.einsum("ni,nij->nj", offsets, self._to_barycentric[face_indices])
        is_inside = weights.min(1) >= -BARYCENTRIC_TOLERANCE
        is_inside &= weights.sum(1) <= 1 + BARYCENTRIC_TOLERANCE
        heights = first_vertices[:, 1] + (weights * self._edge_rises[face_indices]).sum(1)
        return rows[is_inside], heights[is_inside]

    def _find_nearby_steep_faces(self, positions: Array, size: float) -> tuple[Array, Array]:
        """Return the position's index and the triangle, for each face at the height of a body."""
        x = positions[:, 0]
        z = positions[:, 2]
        radius = WALL_SEARCH_RADIUS * size
        boxes = shapely.box(x - radius, z - radius, x + radius, z + radius)
        rows, face_indices = self._steep_tree.query(boxes)
        faces = self.steep_faces[face_indices]
        floor_heights = positions[rows, 1]
        overlaps_body = faces[..., 1].max(1) > floor_heights + _get_max_step_height(size)
        overlaps_body &= faces[..., 1].min(1) < floor_heights + HEADROOM * size
        return rows[overlaps_body], faces[overlaps_body]

    def _is_too_high_to_climb(
        self, faces: Array, origins: Array, offsets: Array, size: float
    ) -> Array:
        """Return whether each face rises more than a step above the ground just in front of it.

        The tenth riser of a staircase is high above the character, but is no wall. `offsets` are
        (N, 2), from the (N, 3) `origins` to the (N, 3, 3) `faces`.
        """
        sample_offsets = offsets - to_unit_vectors(offsets) * WALL_SAMPLE_DISTANCE * size
        samples = origins + np.insert(sample_offsets, 1, 0, axis=1)
        base_heights = self.cast_down(samples + UP * RAY_ORIGIN_HEIGHT * size)
        step_heights = base_heights + _get_max_step_height(size)
        offsets_at_step = _find_nearest_in_slice(faces, origins, step_heights)
        is_higher = faces[..., 1].max(1) > step_heights
        is_upright = np.linalg.norm(offsets_at_step - offsets, axis=1) < MAX_STEP_HEIGHT * size
        is_same_storey = np.abs(step_heights - origins[:, 1]) < RAY_ORIGIN_HEIGHT * size
        return is_higher & is_upright & is_same_storey


def read_mesh_ground(path: Path) -> MeshGround:
    """Read the OBJ or GLB file `path` as a ground, rejecting a wrong position, axis or unit."""
    with wrap_read_errors(path, "scene"):
        triangles = read_triangles(path)
        check_bounds(triangles)
        ground = MeshGround(triangles)
        check_up_axis(triangles)
        check_unit(triangles, ground.steep_faces)
    return ground


def _get_max_step_height(size: float) -> float:
    return max(MAX_STEP_HEIGHT * size, min(MAX_STAIR_RISE, MAX_STRETCHED_STEP_HEIGHT * size))


def _build_spatial_index(triangles: Array) -> shapely.STRtree:
    """Index the bounding boxes of `triangles` in the x-z plane."""
    projected = triangles[..., ::2]
    return shapely.STRtree(shapely.box(*projected.min(1).T, *projected.max(1).T))


def _compute_cosines(first: Array, second: Array) -> Array:
    """Return the (N,) cosines of the angles between two sets of (N, 2) vectors."""
    return (to_unit_vectors(first) * to_unit_vectors(second)).sum(1)


def _find_nearest_in_slice(triangles: Array, points: Array, heights: Array) -> Array:
    """Return the (N, 2) offset from each point to its triangle's horizontal slice at `heights`.

    A height outside its triangle is clamped to it.
    """
    order = triangles[..., 1].argsort(1)[..., None]
    bottom, middle, top = np.take_along_axis(triangles, order, 1).swapaxes(0, 1)
    heights = heights.clip(bottom[:, 1] + SLICE_MARGIN, top[:, 1] - SLICE_MARGIN)

    def intersect_edge(lower: Array, upper: Array) -> Array:
        fraction = (heights - lower[:, 1]) / np.maximum(upper[:, 1] - lower[:, 1], 1e-9)
        return (lower + (upper - lower) * fraction[:, None] - points)[:, ::2]

    start = intersect_edge(bottom, top)
    is_below_middle = (heights < middle[:, 1])[:, None]
    end = np.where(is_below_middle, intersect_edge(bottom, middle), intersect_edge(middle, top))
    segment = end - start
    projection = -(start * segment).sum(1) / np.maximum(np.square(segment).sum(1), 1e-12)
    return start + segment * projection.clip(0, 1)[:, None]


def _select_nearest_walls(rows: Array, candidates: Array, row_count: int) -> Array:
    """Select each row's nearest wall, then the nearest that is not behind or beside that one.

    `candidates` are (N, 3) walls as `find_walls` returns them, and `rows` says whose each is.
    """
    walls = np.full((row_count, WALL_COUNT, 3), np.nan)
    order = np.argsort(-np.linalg.norm(candidates[:, :2], axis=1))  # the nearest is written last
    rows = rows[order]
    candidates = candidates[order]
    for wall_index in range(WALL_COUNT):
        walls[rows, wall_index] = candidates
        offsets = candidates[:, :2]
        selected = walls[rows, wall_index, :2]
        depth_behind_selected = ((offsets - selected) * to_unit_vectors(selected)).sum(1)
        is_distinct = depth_behind_selected < -WALL_SAMPLE_DISTANCE
        is_distinct &= _compute_cosines(offsets, selected) < SAME_WALL_COSINE
        rows = rows[is_distinct]
        candidates = candidates[is_distinct]
    return walls
