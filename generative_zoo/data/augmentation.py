"""Image augmentation for few-shot learning."""

from dataclasses import replace

import torch
from torch.nn.functional import affine_grid, grid_sample, interpolate

from generative_zoo.data.image_sets import Images
from motionvae.draws import Draws

ROTATION_COUNT = 4  # quarter turns
ORIENTATION_COUNT = 2 * ROTATION_COUNT  # the symmetries of a square
MIN_JITTERED_COUNT = 16  # copies; as many as a GAN's smallest batch of fakes
# Deviations of a 2 x 3 affine matrix, at a jitter of 1. Handwriting varies most in slant and width.
AFFINE_STD = ((1.0, 1.5, 0.4), (0.7, 0.7, 0.4))
ELASTIC_STD = 0.6  # the same for the control points of an elastic warp, in half image sides
ELASTIC_GRID_SIZE = 4  # control points along each side


def rotate_and_mirror(images: Images, orientation: int) -> Images:
    """Apply one symmetry of the square to all images. `orientation` is below ORIENTATION_COUNT."""
    is_mirrored, quarter_turns = divmod(orientation, ROTATION_COUNT)
    pixels = images.pixels.mT if is_mirrored else images.pixels
    return replace(images, pixels=pixels.rot90(quarter_turns, (2, 3)).contiguous())


def apply_jitter(images: Images, jitter: float, draws: Draws) -> Images:
    """Return at least MIN_JITTERED_COUNT copies, each with a random affine and elastic warp.

    `jitter` scales the warps' deviations.
    """
    count = max(MIN_JITTERED_COUNT, len(images))
    copies = images[torch.arange(count, device=draws.device) % len(images)]
    values = copies.values
    affine_noise = jitter * draws.normal(count, 2, 3) * values.new_tensor(AFFINE_STD)
    transforms = torch.eye(2, 3).to(values) + affine_noise
    offsets = jitter * ELASTIC_STD * draws.normal(count, 2, ELASTIC_GRID_SIZE, ELASTIC_GRID_SIZE)
    grid = affine_grid(transforms, list(values.shape), align_corners=False)
    grid = grid + interpolate(offsets, values.shape[2:], mode="bicubic").permute(0, 2, 3, 1)
    warped = grid_sample(values, grid, "bicubic", "border", align_corners=False)
    return replace(copies, pixels=(255 * warped.clamp(0, 1)).round().byte())
