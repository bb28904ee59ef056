"""Projecting between the Y-up world and the screen.

A `camera` is the 4 by 4 matrix that takes row vectors from PyBullet's world to clip space. Screen
coordinates go from -1 to 1, with y up.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mocap.geometry.rotations import Array

from .bullet import TO_Z_UP

NEAR_RAY_DEPTH = -1  # on screen, of the first of two points that define a pixel's ray
FAR_RAY_DEPTH = 0.9  # of the second; 1 would be imprecise
MIN_RAY_DESCENT = 1e-3  # m between those points; keeps the division finite above the horizon


class PixelBox(NamedTuple):
    """A rectangle of an image. `right` and `bottom` are exclusive."""

    left: int
    top: int
    right: int
    bottom: int


def compose_camera(view: Sequence[float], projection: Sequence[float]) -> Array:
    """Return the camera of PyBullet's flat `view` and `projection` matrices."""
    return np.reshape(view, (4, 4)) @ np.reshape(projection, (4, 4))


def _project_to_clip_space(camera: Array, points: Array) -> Array:
    """Return (..., 4) screen x, y and depth, each times w, and w: metres in front of the camera."""
    return np.insert(points @ TO_Z_UP.T, 3, 1, axis=-1) @ camera


def compute_distance_to_fit(camera: Array, points: Array) -> float:
    """Return the metres by which `camera` must move back for all (N, 3) `points` to be in view."""
    clip = _project_to_clip_space(camera, points)
    return max(0.0, float((np.abs(clip[:, :2]).max(1) - clip[:, 3]).max()))


def compute_pixel_bounds(
    camera: Array, points: Array, margin: float, width: int, height: int
) -> PixelBox:
    """Return the pixels that anything within `margin` metres of the (N, 3) `points` may cover."""
    clip = _project_to_clip_space(camera, points)
    if (clip[:, 3] <= margin).any():  # beside or behind the camera, a point may cover any pixel
        return PixelBox(0, 0, width, height)
    clip_margin = margin * np.linalg.norm(camera[:3, :2], axis=0)
    corners = np.stack([clip[:, :2] - clip_margin, clip[:, :2] + clip_margin]) / clip[:, 3:]
    pixels = (corners * [1, -1] + 1) / 2 * [width, height]
    left, top = pixels.min((0, 1)).clip(0, [width - 1, height - 1]).astype(int).tolist()
    right, bottom = (pixels.max((0, 1)) + 1).clip(1, [width, height]).astype(int).tolist()
    return PixelBox(left, top, right, bottom)


def crop_projection(
    projection: Sequence[float], box: PixelBox, width: int, height: int
) -> list[float]:
    """Return the projection that renders only `box` of a `width` by `height` image."""
    box_width = box.right - box.left
    box_height = box.bottom - box.top
    crop = np.diag([width / box_width, height / box_height, 1, 1])
    crop[3, 0] = (width - box.left - box.right) / box_width
    crop[3, 1] = (box.top + box.bottom - height) / box_height
    return (np.reshape(projection, (4, 4)) @ crop).ravel().tolist()


def unproject_points(camera: Array, x: Array, y: Array, depth: Array | float) -> Array:
    """Return the (..., 3) world points at screen coordinates `x`, `y` and `depth`."""
    points = np.stack(np.broadcast_arrays(x, y, depth, 1), -1) @ np.linalg.inv(camera)
    return (points[..., :3] / points[..., 3:]) @ TO_Z_UP


def cast_rays_to_floor(
    camera: Array, x: Array, y: Array, floor_height: Array | float
) -> tuple[Array, Array]:
    """Return where the rays through screen points meet a level floor.

    That is the (..., 2) x and z, and the depth from 0 to 1, which is 1 for a ray into the sky.
    """
    near = unproject_points(camera, x, y, NEAR_RAY_DEPTH)
    far = unproject_points(camera, x, y, FAR_RAY_DEPTH)
    descent = near[..., 1] - far[..., 1]
    fraction = (near[..., 1] - floor_height) / np.maximum(descent, MIN_RAY_DESCENT)
    hits = near + (far - near) * fraction[..., None]
    clip = _project_to_clip_space(camera, hits)
    depth = clip[..., 2] / clip[..., 3] / 2 + 0.5
    return hits[..., ::2], np.where(descent > 0, depth, 1).clip(max=1)
