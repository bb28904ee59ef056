"""A synthetic image set: polygons and stars, hollow and solid, at random sizes and angles."""

import numpy as np
from PIL import Image, ImageDraw

from mocap.geometry.rotations import Array

VERTEX_COUNTS = {"triangle": 3, "square": 4, "pentagon": 5, "circle": 32, "star": 10}
FILL_VALUES = {"hollow": 0, "solid": 255}
# Shapes are drawn large and then reduced, for antialiasing. Lengths are in pixels as drawn.
SUPERSAMPLING = 3
CANVAS_SIZE = 28 * SUPERSAMPLING
LINE_WIDTH = 6
RADIUS_RANGE = (24, 36)
CENTRE_RANGE = (37, 47)
MAX_ROTATION = 0.4  # radians
STAR_INSET = 0.55  # fraction of the radius by which every second vertex of a star lies further in


def draw_shapes(count: int, seed: int) -> tuple[Array, Array, list[str]]:
    """Return (count, 28, 28) uint8 images, their (count,) labels, and the class names."""
    rng = np.random.default_rng(seed)
    classes = [(fill, shape) for shape in VERTEX_COUNTS for fill in FILL_VALUES]
    labels = np.arange(count) % len(classes)
    pixels = np.array([_draw_shape(*classes[label], rng) for label in labels])
    return pixels, labels, [f"{fill}-{shape}" for fill, shape in classes]


def _draw_shape(fill: str, shape: str, rng: np.random.Generator) -> Image.Image:
    vertex_count = VERTEX_COUNTS[shape]
    rotation = rng.uniform(-MAX_ROTATION, MAX_ROTATION)
    angles = np.arange(vertex_count) * 2 * np.pi / vertex_count + rotation
    radii = np.full(vertex_count, rng.uniform(*RADIUS_RANGE))
    if shape == "star":
        radii[1::2] *= 1 - STAR_INSET
    offsets = np.stack([np.sin(angles), -np.cos(angles)], 1) * radii[:, None]
    vertices = offsets + rng.uniform(*CENTRE_RANGE, size=2)
    image = Image.new("L", (CANVAS_SIZE, CANVAS_SIZE))
    ImageDraw.Draw(image).polygon(
        vertices.ravel().tolist(), FILL_VALUES[fill], outline=255, width=LINE_WIDTH
    )
    return image.reduce(SUPERSAMPLING)
