"""The floor, shadows and sky of recorded images.

PyBullet's CPU renderer is slow on a large floor, aliases it and gives it shadow acne. Under a fixed
camera each pixel always shows the same point of the floor, so the floor is painted directly.
"""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from mocap.geometry.rotations import Array
from mocap.rigging.mannequin import SOLE_DEPTH

from .camera import cast_rays_to_floor, unproject_points
from .prop_meshes import TILE_COLOURS

SKY_COLOUR = (0.86, 0.91, 0.97)
FOG_DEPTH = 16.0  # m beyond the camera's distance, over which the floor fades into the sky
LIGHT_DIRECTION = np.array([2.5, 6.0, -2.0])  # toward the sun
SHADOW_MAP_SIZE = 512  # texels each way
SHADOW_MAP_SPAN = 2.4  # camera distances of floor that the map covers
SHADOW_MAP_BORDER = 12  # texels left clear, since the edge is sampled for all the floor beyond
SHADOW_RADIUS = 0.065  # m around each bone
SHADOW_OPACITY = 0.3  # fraction of the light that a shadow removes


class Backdrop:
    """What lies behind PyBullet's bodies, precomputed for one camera and image size.

    Points are relative to the origin, which is the point of the ground that the camera follows.
    """

    def __init__(
        self,
        camera: Array,
        width: int,
        height: int,
        rig_size: float,
        camera_distance: float,
        floor_drop: float = 0.0,
    ) -> None:
        """Precompute a floor that is `floor_drop` metres below the origin."""
        self.camera = camera
        self.floor_drop = floor_drop
        self._rig_size = rig_size  # a tile is this many metres wide
        self._screen_x, self._screen_y = np.meshgrid(
            _compute_pixel_centres(width), -_compute_pixel_centres(height)
        )
        floor_points, self.depth = cast_rays_to_floor(
            camera, self._screen_x, self._screen_y, -SOLE_DEPTH * rig_size - floor_drop
        )

        self._tile_coordinates = np.moveaxis(floor_points / rig_size, -1, 0).astype("f4")
        tiles_per_pixel = sum(
            np.abs(np.gradient(self._tile_coordinates, axis=axis)) for axis in (1, 2)
        )
        self._pixels_per_tile = 1 / (tiles_per_pixel + 1e-6)

        excess_distance = np.linalg.norm(floor_points, axis=-1, keepdims=True) - camera_distance
        fog = np.clip(excess_distance / (FOG_DEPTH * rig_size), 0, 1)
        light, dark = np.array(TILE_COLOURS) * 255
        sky = np.array(SKY_COLOUR) * 255
        self._mean_colour = ((light + dark) / 2 * (1 - fog) + sky * fog).astype("f4")
        self._contrast = ((light - dark) / 2 * (1 - fog)).astype("f4")

        self._texels_per_metre = SHADOW_MAP_SIZE / (SHADOW_MAP_SPAN * camera_distance)
        self._floor_texels = self._find_texels(np.insert(floor_points, 1, -floor_drop, axis=-1))

    def paint_floor(self, origin: Array, bones: Array) -> Array:
        """Return the (H, W, 3) image around the world point `origin`, shadowed by `bones`.

        `bones` is (N, 2, 3): the two ends of each, relative to `origin`.
        """
        floor = self._mean_colour + self._contrast * self._compute_checkerboard(origin)[..., None]
        shadow = self._compute_shadow(bones, self._floor_texels)
        return (floor * (1 - shadow[..., None])).astype(np.uint8)

    def shade_pixels(self, image: Array, depths: Array, mask: Array, bones: Array) -> Array:
        """Return the colours of `image` under the (H, W) `mask`, shadowed by `bones`."""
        points = unproject_points(
            self.camera, self._screen_x[mask], self._screen_y[mask], 2 * depths[mask] - 1
        )
        shadow = self._compute_shadow(bones, self._find_texels(points))
        return image[mask] * (1 - shadow[:, None])

    def _compute_checkerboard(self, origin: Array) -> Array:
        """Return 1 on light tiles and -1 on dark ones.

        It is a product of triangle waves, steepened until each edge is one pixel wide.
        """
        offset = (origin[::2, None, None] / self._rig_size % 2 + 0.5).astype("f4")
        phase = (self._tile_coordinates + offset) / 2
        waves = 0.5 - np.abs((phase - np.floor(phase)) * 2 - 1)
        return np.clip(waves * 2 * self._pixels_per_tile, -1, 1).prod(0)

    def _compute_shadow(self, bones: Array, texels: Array) -> Array:
        """Return the fraction of light lost at `texels`, with each bone drawn as a thick line."""
        segments = self._project_to_shadow_map(bones)
        half_size = SHADOW_MAP_SIZE / 2
        is_inside = (np.abs(segments - half_size) < half_size - SHADOW_MAP_BORDER).all((1, 2))
        shadow_map = Image.new("L", (SHADOW_MAP_SIZE, SHADOW_MAP_SIZE))
        canvas = ImageDraw.Draw(shadow_map)
        radius = SHADOW_RADIUS * self._rig_size * self._texels_per_metre
        for start, end in segments[is_inside].tolist():
            canvas.line(start + end, 255, round(2 * radius))
            canvas.circle(end, radius, 255)
        blurred = np.asarray(shadow_map.filter(ImageFilter.BoxBlur(1)))
        return blurred.ravel()[texels] * np.float32(SHADOW_OPACITY / 255)

    def _find_texels(self, points: Array) -> Array:
        """Return the flat index in the shadow map of each of the (..., 3) `points`."""
        texels = np.rint(self._project_to_shadow_map(points)).clip(0, SHADOW_MAP_SIZE - 1)
        return texels.astype(int) @ [1, SHADOW_MAP_SIZE]

    def _project_to_shadow_map(self, points: Array) -> Array:
        """Project (..., 3) `points` along the light, to (..., 2) texel coordinates."""
        on_floor = points - points[..., 1:2] * LIGHT_DIRECTION / LIGHT_DIRECTION[1]
        return on_floor[..., ::2] * self._texels_per_metre + SHADOW_MAP_SIZE / 2


def _compute_pixel_centres(pixel_count: int) -> Array:
    """Return the screen coordinate of each pixel's centre along one axis, from -1 to 1."""
    return (np.arange(pixel_count) + 0.5) / pixel_count * 2 - 1
