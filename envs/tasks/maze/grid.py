"""Maze generation on a square grid, and geometric queries. Lengths are in cells."""

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import minimum_spanning_tree
from torch import Tensor

from mocap.geometry.rotations import Array

GRID_SIZE = 9  # cells along each side
MAX_RAY_LENGTH = 3  # cells
MAX_CLEARANCE = 0.5  # cells; up to this, only the walls at the nearest corner matter
DEAD_END_OPENING_PROBABILITY = 0.8
RAY_EPSILON = 1e-9  # avoids a division by zero for a ray along an axis


def generate_maze(rng: np.random.Generator) -> Array:
    """Return (2, GRID_SIZE + 1, GRID_SIZE) booleans, True where there is a wall.

    The wall [axis, line, cell] is perpendicular to `axis`, on grid line `line`. The passages form a
    random spanning tree, in which most dead ends are then opened to create loops.
    """
    walls = _generate_spanning_tree(rng)
    for x, z in np.ndindex(GRID_SIZE, GRID_SIZE):
        sides = ((0, x, z), (0, x + 1, z), (1, z, x), (1, z + 1, x))
        closed_sides = [side for side in sides if walls[side]]
        inner_sides = [side for side in closed_sides if 0 < side[1] < GRID_SIZE]
        is_dead_end = len(closed_sides) == 3
        if is_dead_end and rng.random() < DEAD_END_OPENING_PROBABILITY:
            walls[inner_sides[rng.integers(len(inner_sides))]] = False
    walls[1, GRID_SIZE // 2 + 1, GRID_SIZE // 2] = False  # the start cell is open toward +Z
    return walls


def _generate_spanning_tree(rng: np.random.Generator) -> Array:
    """Return the walls of a minimum spanning tree under random edge weights."""
    cells = np.arange(GRID_SIZE * GRID_SIZE).reshape(GRID_SIZE, GRID_SIZE)
    # The cells on the two sides of each inner wall.
    lower_cells = np.stack([cells[:-1], cells.T[:-1]])
    upper_cells = np.stack([cells[1:], cells.T[1:]])
    weights = rng.uniform(1, 2, lower_cells.size)  # a weight of 0 would mean no edge
    edges = (lower_cells.ravel(), upper_cells.ravel())
    graph = coo_array((weights, edges), (cells.size, cells.size))
    walls = np.ones((2, GRID_SIZE + 1, GRID_SIZE), bool)
    walls[:, 1:-1] = minimum_spanning_tree(graph).toarray()[lower_cells, upper_cells] == 0
    return walls


def get_cell_indices(points: Tensor) -> Tensor:
    """Return the flat indices of the cells that contain the (..., 2) `points`."""
    x, z = points.long().clamp(0, GRID_SIZE - 1).unbind(-1)
    return x * GRID_SIZE + z


class MazeSet:
    """`count` mazes. In queries, `maze_index` is (B,), and `points` are (B, 2) x and z."""

    def __init__(self, count: int, seed: int, device: torch.device) -> None:
        rng = np.random.default_rng(seed)
        walls = np.stack([generate_maze(rng) for _ in range(count)])
        self.walls = torch.from_numpy(walls).to(device)
        self.axes = torch.arange(2, device=device)
        self.line_offsets = torch.arange(MAX_RAY_LENGTH, device=device)

    def _has_wall(self, maze_index: Tensor, axis: Tensor, line: Tensor, cell: Tensor) -> Tensor:
        line_index = line.long().clamp(0, GRID_SIZE)
        cell_index = cell.long().clamp(0, GRID_SIZE - 1)
        return self.walls[maze_index, axis, line_index, cell_index]

    def cast_rays(self, maze_index: Tensor, points: Tensor, rays: Tensor) -> Tensor:
        """Return (B, R) distances to the first wall along (B, R, 2) unit `rays`.

        Walls lie on grid lines. For each axis, a ray is intersected with the next `MAX_RAY_LENGTH`
        lines, and its other coordinate there selects the wall. Distances are at most that length.
        """
        # The dimensions are (B, R, axis, line).
        origins = points[:, None, :, None]
        rays = rays[..., None]
        lines = origins.floor() + torch.where(rays > 0, 1 + self.line_offsets, -self.line_offsets)
        distances = ((lines - origins) / (rays.abs() + RAY_EPSILON)).abs()
        crossings = origins.flip(2) + rays.flip(2) * distances.clamp(max=MAX_RAY_LENGTH)
        hits = self._has_wall(maze_index[:, None, None, None], self.axes[:, None], lines, crossings)
        return distances.masked_fill(~hits, MAX_RAY_LENGTH).amin((2, 3)).clamp(max=MAX_RAY_LENGTH)

    def compute_clearance(self, maze_index: Tensor, points: Tensor) -> Tensor:
        """Return (B,) distances to the nearest wall, at most `MAX_CLEARANCE`.

        Only the four walls that meet at the nearest corner can be that near. The offset from each
        has a normal component, and a tangential one if the point lies beyond the wall's end.
        """
        corner = points.round()
        cells = (corner.flip(1) - 1)[..., None] + self.axes
        tangential = points.flip(1)[..., None]
        tangential_offsets = tangential - tangential.clamp(cells, cells + 1)
        normal_offsets = (points - corner)[..., None]
        distances = (normal_offsets.square() + tangential_offsets.square()).sqrt()
        has_wall = self._has_wall(
            maze_index[:, None, None], self.axes[:, None], corner[..., None], cells
        )
        return distances.masked_fill(~has_wall, MAX_CLEARANCE).amin((1, 2)).clamp(max=MAX_CLEARANCE)

    def get_wall_segments(self, maze_index: Tensor) -> Tensor:
        """Return the (N, 2, 2) end points of the walls of one maze. `maze_index` is a scalar."""
        axis, line, cell = self.walls[maze_index].nonzero().float().unbind(1)
        ends = torch.stack([torch.stack([line, cell], 1), torch.stack([line, cell + 1], 1)], 1)
        return torch.where(axis[:, None, None] > 0, ends.flip(2), ends)
