"""The floor, and the targets, paths, walls, rays and contacts drawn on it.

Lengths are for an adult, and scale with the rig's size.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mocap.geometry.rotations import UP, Array, from_axes, to_quaternions
from mocap.rigging.mannequin import SOLE_DEPTH, Colour
from motionvae.ground.surface import Ground

from ..task import Marker
from .bullet import TO_Z_UP, BulletClient
from .prop_meshes import build_beam, build_boxes, build_checkerboard, build_disc, build_terrain


class DiscStyle(NamedTuple):
    """How a kind of marker that is a point is drawn."""

    radius: float  # m
    colour: Colour
    layer: int  # multiples of `LAYER_SPACING` above the ground


class StripStyle(NamedTuple):
    """How a kind of marker that is a line segment is drawn."""

    half_width: float  # m
    height: float  # m
    colour: Colour


class _Strip(NamedTuple):
    segments: Array
    body: int


DISC_STYLES = {
    "target": DiscStyle(0.6, (0.90, 0.22, 0.25), layer=2),
    "dot": DiscStyle(0.07, (0.15, 0.45, 0.90), layer=3),
    "contact": DiscStyle(0.10, (0.20, 0.75, 0.40), layer=4),
}
STRIP_STYLES = {
    "path": StripStyle(0.03, 0.004, (0.15, 0.45, 0.90)),
    "wall": StripStyle(0.08, 0.9, (0.62, 0.68, 0.80)),
}
LAYER_SPACING = 0.003  # m between flat surfaces, to avoid z-fighting
MAX_STRIP_SEGMENTS = 2000  # 400 m of path; bounds the size of a strip's mesh
PROJECTION_HEIGHT = 2.0  # m above the followed character's floor, from which markers drop
RAY_LENGTH = 10.0  # m
RAY_WIDTH = 0.016  # m
RAY_START_HEIGHT = 0.5  # m above the ground
RAY_COLOUR = (0.95, 0.75, 0.15)


class Props:
    """Every body but the mannequins and the text.

    Creating a body is slow, so discs and rays are pooled, and a strip is kept until it changes.
    """

    def __init__(self, client: BulletClient, rig_size: float, draw_floor: bool) -> None:
        self._client = client
        self._rig_size = rig_size
        floor_parts = build_checkerboard(rig_size) if draw_floor else []
        self._floor_bodies = [client.create_mesh_body(part) for part in floor_parts]
        parts = {
            kind: build_disc(style.radius * rig_size, style.colour)
            for kind, style in DISC_STYLES.items()
        }
        parts["ray"] = build_beam(RAY_LENGTH * rig_size, RAY_WIDTH * rig_size, RAY_COLOUR)
        self._shapes = {kind: client.create_shape([part]) for kind, part in parts.items()}
        self._pools: dict[str, list[int]] = defaultdict(list)
        self._strips: dict[str, _Strip] = {}
        self.ground = Ground()
        self.floor_height = 0.0  # of the infinite floor, which is the ground's lowest point
        self.terrain_bodies: list[int] = []

    def set_ground(self, ground: Ground) -> None:
        """Draw the mesh of `ground` from now on, and project the markers onto it."""
        triangles = ground.get_triangles()
        self.ground = ground
        self.floor_height = float(triangles[..., 1].min()) if len(triangles) else 0.0
        parts = build_terrain(triangles, self.floor_height + LAYER_SPACING)
        self.terrain_bodies = [self._client.create_mesh_body(part) for part in parts]

    def project_to_ground(self, points: Array, storey_height: float) -> Array:
        """Return (..., 3) points on the ground from (..., 2), on the storey at `storey_height`."""
        points = np.insert(points, 1, storey_height + PROJECTION_HEIGHT * self._rig_size, axis=-1)
        points[..., 1] = self.ground.query_heights(points)
        return points

    def draw(self, markers: Sequence[Marker], contacts: Array, origin: Array) -> None:
        """Draw the ground, `markers` and the (N, 2) planted toes `contacts`.

        All is drawn relative to `origin`, the point of the ground that the camera follows.
        """
        offset = -origin - UP * SOLE_DEPTH * self._rig_size
        self._draw_ground(origin, offset)
        points_by_kind: dict[str, list[Array]] = defaultdict(list, contact=[contacts])
        for marker in markers:
            points_by_kind[marker.kind].append(marker.points.cpu().numpy())
        for kind in {*points_by_kind, *self._pools}:  # a pool with no points must be hidden
            points = np.concatenate(points_by_kind[kind] or [np.zeros((0, 2))])
            if kind in STRIP_STYLES:
                self._client.place_body(self._get_strip_body(kind, points, origin[1]), offset)
            else:
                self._draw_pooled(kind, self.project_to_ground(points, origin[1]) + offset)

    def _draw_ground(self, origin: Array, offset: Array) -> None:
        height = self.floor_height - LAYER_SPACING if self.terrain_bodies else self.floor_height
        for body in self._floor_bodies:  # the floor follows in steps of two tiles, to seem infinite
            centre = np.round(origin * (1 - UP) / (2 * self._rig_size)) * 2 * self._rig_size
            self._client.place_body(body, offset + centre + UP * height)
        for body in self.terrain_bodies:
            self._client.place_body(body, offset)

    def _draw_pooled(self, kind: str, positions: Array) -> None:
        """Draw discs at (N, 3) `positions`, or rays between (N, 2, 3)."""
        bodies = self._acquire_bodies(kind, len(positions))
        for body, position in zip(bodies, positions, strict=True):
            if kind == "ray":
                self._place_ray(body, *position)
            else:
                lift = UP * LAYER_SPACING * DISC_STYLES[kind].layer
                self._client.place_body(body, position + lift)

    def _acquire_bodies(self, kind: str, count: int) -> list[int]:
        """Return `count` bodies from the pool of `kind`, and hide its others."""
        pool = self._pools[kind]
        pool += [self._client.create_body(self._shapes[kind]) for _ in range(count - len(pool))]
        for body in pool[count:]:
            self._client.hide_body(body)
        return pool[:count]

    def _place_ray(self, body: int, start: Array, hit: Array) -> None:
        """Slope the beam down so that it enters the floor at `hit`: a body cannot be scaled."""
        raised_start = start + UP * RAY_START_HEIGHT * self._rig_size
        rotation = TO_Z_UP @ from_axes(hit - raised_start, UP)
        self._client.place_body(body, raised_start, to_quaternions(rotation[None])[0].tolist())

    def _get_strip_body(self, kind: str, segments: Array, storey_height: float) -> int:
        """Return the body of the (N, 2, 2) `segments`, which is rebuilt if they have changed."""
        if strip := self._strips.get(kind):
            if np.array_equal(strip.segments, segments):
                return strip.body
            self._client.removeBody(strip.body)
        style = STRIP_STYLES[kind]
        part = build_boxes(
            self.project_to_ground(segments[:MAX_STRIP_SEGMENTS], storey_height),
            style.half_width * self._rig_size,
            style.height * self._rig_size,
            style.colour,
        )
        self._strips[kind] = _Strip(segments, self._client.create_mesh_body(part))
        return self._strips[kind].body
