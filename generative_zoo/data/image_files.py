"""Reading and writing single images, and grids of samples."""

import io
import warnings
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from generative_zoo.directory import GRID_BORDER_VALUE
from mocap.errors import require, wrap_read_errors
from mocap.io.archives import File, read_file
from mocap.io.files import write_buffered

IMAGE_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")


def is_image_name(name: str) -> bool:
    """Return whether the file `name` has the extension of one of IMAGE_FORMATS."""
    return Image.registered_extensions().get(Path(name).suffix.lower()) in IMAGE_FORMATS


def check_image_name(path: Path) -> None:
    """Raise InputError unless `path` has the extension of one of IMAGE_FORMATS."""
    require(is_image_name(path.name), f"{path}: name a picture, such as a .png or .jpg")


def read_image(file: File, min_size: int | None = None) -> Image.Image:
    """Read an image as RGB, with its EXIF orientation applied and transparency over white.

    `min_size` is the side in pixels that the caller needs, so that a large JPEG can decode smaller.
    """
    with wrap_read_errors(file, "picture"), warnings.catch_warnings():
        warnings.simplefilter("error", Image.DecompressionBombWarning)
        source = Image.open(io.BytesIO(read_file(file)), formats=IMAGE_FORMATS)
        if min_size:
            source.draft(None, (2 * min_size, 2 * min_size))
        image = ImageOps.exif_transpose(source)
        if image.mode.startswith("I"):  # 16 bits, which `convert` would clip rather than scale
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        if image.has_transparency_data:
            background = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(background, image.convert("RGBA"))
        return image.convert("RGB")


def to_tensor(image: Image.Image | np.ndarray) -> Tensor:
    """Convert an (H, W, 3) uint8 image to a (1, 3, H, W) tensor in [0, 1]."""
    return torch.from_numpy(np.array(image)).permute(2, 0, 1)[None] / 255


def to_array(image: Tensor) -> np.ndarray:
    """Convert a (C, H, W) tensor in [0, 1] to an (H, W, 3) uint8 array."""
    pixels = (image.detach().clamp(0, 1) * 255).round().byte()
    return pixels.expand(3, -1, -1).permute(1, 2, 0).cpu().numpy()


def write_image(path: str | Path, image: Tensor, *, overwrite: bool = False) -> None:
    """Write a (C, H, W) image in [0, 1], in the format that the extension of `path` names."""
    check_image_name(Path(path))
    with write_buffered(Path(path), overwrite) as file:
        Image.fromarray(to_array(image)).save(file)


def write_grid(
    path: str | Path, images: Tensor, columns: int = 10, *, overwrite: bool = False
) -> None:
    """Write (N, C, H, W) images in [0, 1] as one grid, each with a one-pixel grey border."""
    columns = min(columns, len(images))
    empty_cell_count = -len(images) % columns
    padding = (1, 1, 1, 1, 0, 0, 0, empty_cell_count)  # for W, H, C and N
    cells = torch.nn.functional.pad(images, padding, value=GRID_BORDER_VALUE / 255)
    rows = cells.unflatten(0, (-1, columns))
    grid = rows.permute(2, 0, 3, 1, 4).flatten(3, 4).flatten(1, 2)
    write_image(path, grid, overwrite=overwrite)
