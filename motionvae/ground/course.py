"""Procedural ground: hills, stairs, ramps and walls, and the built-in course.

Geometry is returned as (N, 3, 3) triangles, in metres with Y up.
"""

import numpy as np
from scipy.ndimage import gaussian_filter, map_coordinates

from mocap.geometry.rotations import Array, yaw_to_matrix
from motionvae.ground.surface import Ground

STAIR_RISE = 0.17  # m; typical of building codes
STAIR_TREAD = 0.29  # m; likewise
SIGMAS_PER_WAVELENGTH = 4  # of the Gaussian filter that smooths white noise
NOISE_SATURATION = 1.5  # standard deviations at which tanh starts to flatten peaks and valleys


def _triangulate_quads(corners: Array) -> Array:
    """Split quadrilaterals with (N, 4, 3) `corners` into 2 N triangles."""
    return corners[:, [[0, 1, 2], [0, 2, 3]]].reshape(-1, 3, 3)


def build_block(
    x_range: tuple[float, float],
    z_range: tuple[float, float],
    near_height: float,
    far_height: float,
) -> Array:
    """Build a box on the floor whose top slopes from `near_height` to `far_height` along +z."""
    x_min, x_max = x_range
    z_min, z_max = z_range
    base = np.array([[x_min, 0, z_min], [x_min, 0, z_max], [x_max, 0, z_max], [x_max, 0, z_min]])
    top = base + np.outer([near_height, far_height, far_height, near_height], [0, 1, 0])
    sides = np.stack([base, np.roll(base, -1, 0), np.roll(top, -1, 0), top], 1)
    return _triangulate_quads(np.concatenate([top[None], sides]))


def build_stairs(
    width: float, step_count: int, rise: float = STAIR_RISE, tread: float = STAIR_TREAD
) -> Array:
    """Build stairs that ascend along +z from the origin."""
    x_range = (-width / 2, width / 2)
    blocks = []
    for index in range(step_count):
        height = rise * (index + 1)
        blocks.append(build_block(x_range, (tread * index, tread * (index + 1)), height, height))
    return np.concatenate(blocks)


def triangulate_grid(heights: Array, spacing: float) -> Array:
    """Triangulate a grid of `heights` along x and z, `spacing` apart and centred on the origin."""
    axes = [(np.arange(count) - (count - 1) / 2) * spacing for count in heights.shape]
    x, z = np.meshgrid(*axes, indexing="ij")
    vertices = np.stack([x, heights, z], -1)
    corners = [vertices[:-1, :-1], vertices[:-1, 1:], vertices[1:, 1:], vertices[1:, :-1]]
    return _triangulate_quads(np.stack(corners, 2).reshape(-1, 4, 3))


def transform_triangles(triangles: Array, x: float = 0, z: float = 0, turn: float = 0) -> Array:
    """Rotate `triangles` by `turn` radians about the vertical, then translate by `x` and `z`."""
    return triangles @ yaw_to_matrix(np.array(turn)).T + [x, 0, z]


def generate_noise(seed: int, cell_count: int, wavelength: float) -> Array:
    """Generate a tileable square of smooth noise from 0 to 1. `wavelength` is in cells."""
    white_noise = np.random.default_rng(seed).normal(size=(cell_count, cell_count))
    smoothed = gaussian_filter(white_noise, wavelength / SIGMAS_PER_WAVELENGTH, mode="wrap")
    return (np.tanh(smoothed / smoothed.std() / NOISE_SATURATION) + 1) / 2


def build_hills(seed: int, width: float, height: float, wavelength: float, spacing: float) -> Array:
    """Build a square of hills up to `height`, which fade to the floor at its edges."""
    cell_count = round(width / spacing) + 1
    wavelengths_from_edge = (1 - np.abs(np.linspace(-1, 1, cell_count))) * width / wavelength / 2
    falloff = np.sin(wavelengths_from_edge.clip(max=1) * np.pi / 2) ** 2
    noise = generate_noise(seed, cell_count, wavelength / spacing)
    return triangulate_grid(height * noise * np.outer(falloff, falloff), spacing)


class HeightField(Ground):
    """A grid of heights that tiles the plane. Its queries are much faster than a mesh's."""

    def __init__(self, grid: Array, spacing: float) -> None:
        self.grid = grid
        self.spacing = spacing

    def cast_down(self, points: Array) -> Array:
        coordinates = points[:, ::2] / self.spacing + (np.array(self.grid.shape) - 1) / 2
        return map_coordinates(self.grid, coordinates.T, order=1, mode="grid-wrap")

    def get_triangles(self) -> Array:
        return triangulate_grid(self.grid, self.spacing)


def build_course() -> Array:
    """Build the built-in course: a deck ahead, hills to the left, bumps behind, walls right."""
    hills = build_hills(seed=1, width=16, height=1.1, wavelength=4.5, spacing=0.5)
    bumps = build_hills(seed=2, width=6, height=0.18, wavelength=1.2, spacing=0.2)
    side_wall = build_block((-8.2, -8), (-3, 9), 2, 2)
    end_wall = build_block((-8, -4.5), (8.8, 9), 2, 2)
    crate = build_block((-5.4, -4.6), (-0.4, 0.4), 1, 1)
    return np.concatenate(
        [
            _build_deck(),
            transform_triangles(hills, x=10.5, z=6),
            transform_triangles(bumps, z=-6),
            side_wall,
            end_wall,
            crate,
        ]
    )


def _build_deck() -> Array:
    """Build a platform with stairs up from the front and from the right, and a ramp down."""
    step_count = 7
    width = 3.2
    length = 2.5
    ramp_end = 6.5  # m from the front of the platform
    stairs_z = 3

    x_range = (-width / 2, width / 2)
    height = step_count * STAIR_RISE
    stairs_length = step_count * STAIR_TREAD
    front_z = stairs_z + stairs_length
    front_stairs = transform_triangles(build_stairs(width, step_count), z=stairs_z)
    platform = build_block(x_range, (front_z, front_z + length), height, height)
    ramp = build_block(x_range, (front_z + length, front_z + ramp_end), height, 0)
    side_stairs = transform_triangles(
        build_stairs(width=2.0, step_count=step_count),
        x=x_range[0] - stairs_length,
        z=front_z + length / 2,
        turn=np.pi / 2,
    )
    return np.concatenate([front_stairs, platform, ramp, side_stairs])
