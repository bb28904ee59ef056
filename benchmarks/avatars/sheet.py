"""Contact sheets of skinned meshes, rendered with a small z-buffer."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from scipy.spatial.transform import Rotation

from mocap.geometry.rotations import Array

from .metrics import compute_hip_centre
from .player import SkinnedAnimation
from .routine import HEADING_DEGREES, RUN_SAMPLES, STAND_SAMPLES, WALK_SAMPLES

VIEW_WIDTH = 230  # pixels
VIEW_HEIGHT = 300  # pixels
FLOOR_ROW = 275  # pixels from the top
AVATAR_HEIGHT = 235  # pixels, of the bind pose
CAPTION_HEIGHT = 18  # pixels
AVATARS_PER_SHEET = 5

LIGHT_DIRECTION = np.array([-0.4, 0.5, 0.77])  # from over the viewer's left shoulder
AMBIENT_LIGHT = 0.25
GAMMA = 2.2
BACKGROUND_COLOUR = (0.8, 0.87, 0.95)
FLOOR_COLOUR = (0.8, 0, 0)


def render_view(animation: SkinnedAnimation, sample: int, azimuth: float) -> Array:
    """Render one `sample` from `azimuth` degrees, as (VIEW_HEIGHT, VIEW_WIDTH, 3) in 0 to 1."""
    points = animation.vertices[sample] - compute_hip_centre(animation)[sample] * [1, 0, 1]
    triangles = Rotation.from_euler("y", -azimuth, degrees=True).apply(points)[animation.faces]
    face_colours = _shade_faces(triangles, animation.colours[animation.faces[:, 0]])

    scale = AVATAR_HEIGHT / animation.height
    screen_triangles = triangles * [scale, -scale, 1] + [VIEW_WIDTH / 2, FLOOR_ROW, 0]
    faces, pixels, depths = _rasterize_triangles(screen_triangles)
    z_buffer = np.full(VIEW_WIDTH * VIEW_HEIGHT, -np.inf)
    np.maximum.at(z_buffer, pixels, depths)
    is_visible = depths == z_buffer[pixels]
    image = np.full((VIEW_HEIGHT, VIEW_WIDTH, 3), BACKGROUND_COLOUR)
    image.reshape(-1, 3)[pixels[is_visible]] = face_colours[faces[is_visible]]
    image[FLOOR_ROW] = FLOOR_COLOUR
    return image


def render_strip(animation: SkinnedAnimation, caption: str) -> Image.Image:
    """Render front and side views: standing, and walking and running at their longest stride."""
    feet = animation.joints[:, animation.find_bone_pair("foot")]
    stride_lengths = np.linalg.norm(feet[:, 0] - feet[:, 1], axis=1)
    headings_by_sample = {int(STAND_SAMPLES[-1]): 0.0}
    for samples in (WALK_SAMPLES, RUN_SAMPLES):
        headings_by_sample[int(samples[stride_lengths[samples].argmax()])] = HEADING_DEGREES
    views = [
        render_view(animation, sample, azimuth)
        for sample, heading in headings_by_sample.items()
        for azimuth in (heading, heading - 90)
    ]
    pixels = np.pad(np.hstack(views), ((CAPTION_HEIGHT, 0), (0, 0), (0, 0)), constant_values=1)
    image = Image.fromarray((255 * pixels).astype(np.uint8))
    ImageDraw.Draw(image).text((4, 1), caption, "black", font_size=14)
    return image


def write_sheets(strips: list[Image.Image], path: Path) -> None:
    """Write `strips` in numbered pages: for OUT.png, they are OUT-1.png, OUT-2.png and so on."""
    for page, start in enumerate(range(0, len(strips), AVATARS_PER_SHEET), 1):
        rows = [np.asarray(strip) for strip in strips[start : start + AVATARS_PER_SHEET]]
        Image.fromarray(np.vstack(rows)).save(path.with_stem(f"{path.stem}-{page}"))


def _shade_faces(triangles: Array, linear_colours: Array) -> Array:
    """Return the (F, 3) colours of two-sided, flat-shaded `triangles` in the camera's frame."""
    normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    normals *= np.sign(normals[:, 2:]) / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-20)
    light = AMBIENT_LIGHT + (1 - AMBIENT_LIGHT) * (normals @ LIGHT_DIRECTION).clip(0)
    return linear_colours ** (1 / GAMMA) * light[:, None]


def _rasterize_triangles(triangles: Array) -> tuple[Array, Array, Array]:
    """Return each fragment's face, flat pixel index and depth, for (F, 3, 3) screen triangles."""
    view_size = [VIEW_WIDTH, VIEW_HEIGHT]
    box_starts = np.ceil(triangles[..., :2].min(1)).clip(0, view_size).astype(int)
    box_stops = np.ceil(triangles[..., :2].max(1)).clip(0, view_size).astype(int)
    box_widths, box_heights = (box_stops - box_starts).T
    pixel_counts = box_widths * box_heights
    faces = np.repeat(np.arange(len(triangles)), pixel_counts)
    index_in_box = np.arange(len(faces)) - (np.cumsum(pixel_counts) - pixel_counts)[faces]
    rows, columns = np.divmod(index_in_box, box_widths[faces])
    pixels = box_starts[faces] + np.stack([columns, rows], -1)

    # A corner's barycentric weight is the area between the pixel and the other two corners.
    to_corners = triangles[faces, :, :2] - pixels[:, None]
    first = np.roll(to_corners, 1, axis=1)
    second = np.roll(to_corners, 2, axis=1)
    areas = first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]
    is_inside = (areas.min(1) * areas.max(1) >= 0) & (areas.sum(1) != 0)
    faces = faces[is_inside]
    areas = areas[is_inside]
    depths = (areas * triangles[faces, :, 2]).sum(1) / areas.sum(1)
    return faces, pixels[is_inside] @ [1, VIEW_WIDTH], depths
