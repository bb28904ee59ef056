"""Image sets: IDX files, directories and zips of images, named sets, and generated shapes."""

import gzip
import hashlib
import io
import math
import warnings
from contextlib import ExitStack
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from generative_zoo.data.drawn_shapes import draw_shapes
from generative_zoo.data.image_files import is_image_name, read_image
from generative_zoo.options import DataOptions
from mocap.errors import InputError, format_parameter, require, wrap_read_errors
from mocap.io.archives import File, get_directory, read_file, walk_files
from mocap.io.downloads import download_files
from motionvae.draws import Draws

MAX_PIXEL_BYTES = 4 << 30  # of one set in memory
DEFAULT_SIZES = (28, 32, 64)  # pixels; the first that holds the images is used, or else the last
LUMA_WEIGHTS = (0.299, 0.587, 0.114)  # of red, green and blue, from ITU-R BT.601
MAX_LISTED_CLASSES = 20  # in an error message

READ_CHUNK_BYTES = 1 << 24  # decompressed at once, so that a false size allocates no memory
GZIP_MAGIC = b"\x1f\x8b"
IDX_UINT8_MAGIC = b"\0\0\x08"  # followed by one byte for the number of dimensions
IDX_FILE_NAMES = (
    "train-images-idx3-ubyte.gz",
    "train-labels-idx1-ubyte.gz",
    "t10k-images-idx3-ubyte.gz",
    "t10k-labels-idx1-ubyte.gz",
)


class NamedSet(NamedTuple):
    """An image set that is downloaded by name."""

    url: str  # of the directory that holds IDX_FILE_NAMES
    md5_digests: tuple[str, ...]  # of those files
    class_names: tuple[str, ...] = ()  # by label; the default is the labels' numbers


NAMED_SETS = {
    "mnist": NamedSet(
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        (
            "f68b3c2dcbeaaa9fbdd348bbdeb94873",
            "d53e105ee54ea40749a09fcbcd1e9432",
            "9fb629c4189551a2d022fa330f9573f3",
            "ec29112dd5afa0611ce80d1b7f02629c",
        ),
    ),
    "fashion-mnist": NamedSet(
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
        (
            "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "25c81989df183df01b3e8a0aad5dffbe",
            "bef4ecab320f06d8554ea6380940ec79",
            "bb300cfdad3c16e7a12a480ee83cd310",
        ),
        (
            "t-shirt",
            "trouser",
            "pullover",
            "dress",
            "coat",
            "sandal",
            "shirt",
            "sneaker",
            "bag",
            "ankle-boot",
        ),
    ),
}


@dataclass(frozen=True)
class Images:
    """A labelled set of images of one size. Indexing it selects a subset."""

    pixels: Tensor  # (N, C, H, W) uint8
    labels: Tensor  # (N,) indices into `classes`
    classes: list[str]

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Tensor | slice) -> Images:
        return replace(self, pixels=self.pixels[rows], labels=self.labels[rows])

    @property
    def values(self) -> Tensor:
        """The (N, C, H, W) pixels as floats in [0, 1]."""
        return self.pixels / 255

    def to(self, device: torch.device) -> Images:
        """Return the images on `device`."""
        return replace(self, pixels=self.pixels.to(device), labels=self.labels.to(device))

    def sample_batch(self, count: int, draws: Draws) -> Images:
        """Draw `count` images with replacement."""
        return self[draws.below(len(self), count)]

    def compute_digest(self) -> str:
        """Return a short hash of the pixels."""
        return hashlib.sha256(self.pixels.cpu().contiguous().numpy().data).hexdigest()[:16]

    def select_classes(self, *patterns: str) -> Images:
        """Return the classes whose names match any shell-style pattern, with labels renumbered."""
        for pattern in patterns:
            require(
                any(fnmatchcase(name, pattern) for name in self.classes),
                f"no class matches {pattern!r}; there are {format_class_names(self.classes)}",
            )
        is_selected = torch.tensor(
            [any(fnmatchcase(name, pattern) for pattern in patterns) for name in self.classes]
        )
        subset = self[is_selected[self.labels]]
        new_labels = is_selected.cumsum(0) - 1
        classes = [name for name, keep in zip(self.classes, is_selected, strict=True) if keep]
        return Images(subset.pixels, new_labels[subset.labels], classes)


def format_class_names(classes: list[str]) -> str:
    """List the first MAX_LISTED_CLASSES names for an error message."""
    return ", ".join(classes[:MAX_LISTED_CLASSES])


def load_images(
    source: str | Path = "shapes", options: DataOptions | None = None, test: bool = False
) -> Images:
    """Load square images from a path, from one of NAMED_SETS, or from the generated "shapes".

    An existing path takes precedence over a name. Where the source has a training and a test split,
    `test` selects the second.
    """
    options = options or DataOptions()
    images = _read_source(source, options.size, test)
    if options.classes:
        images = images.select_classes(*options.classes)
    pixels = _convert_channels(_crop_and_resize(images.pixels, options.size), options.colour)
    if options.invert:
        pixels = 255 - pixels
    return replace(images, pixels=pixels.contiguous())


def generate_shapes(count: int = 4000, seed: int = 0) -> Images:
    """Generate ten classes of shapes at 28 pixels, for a first try with no download."""
    pixels, labels, classes = draw_shapes(count, seed)
    return Images(torch.from_numpy(pixels)[:, None], torch.from_numpy(labels), classes)


def _read_source(source: str | Path, size: int | None, test: bool) -> Images:
    if Path(source).exists():
        return _read_path(Path(source), size, test)
    name = str(source)
    if name == "shapes":
        return generate_shapes(seed=int(test))
    require(
        name in NAMED_SETS,
        f"{source}: no such file or folder, nor one of shapes, {', '.join(NAMED_SETS)}",
    )
    images = _read_path(_download_named_set(name), size, test)
    if class_names := NAMED_SETS[name].class_names:
        return replace(images, classes=[class_names[int(label)] for label in images.classes])
    return images


def _download_named_set(name: str) -> Path:
    """Download the set's IDX files unless they are cached, and return their directory."""
    named_set = NAMED_SETS[name]
    hashes = {
        file_name: f"md5:{digest}"
        for file_name, digest in zip(IDX_FILE_NAMES, named_set.md5_digests, strict=True)
    }
    return download_files(name, named_set.url, hashes)[0].parent


def _read_path(path: Path, size: int | None, test: bool) -> Images:
    with ExitStack() as archives:
        files = list(walk_files(path, archives))
        if idx_files := [file for _, file in files if "idx3" in file.name]:
            split_files = [file for file in idx_files if ("train" in file.name) != test]
            return _read_labelled_idx((split_files or idx_files)[0])
        image_files = [(name, file) for name, file in files if is_image_name(file.name)]
        require(image_files, f"{path}: holds no pictures or IDX image files")
        return _read_image_files(image_files, size)


def _crop_and_resize(pixels: Tensor, size: int | None) -> Tensor:
    """Crop each image to its central square, and scale that to `size` pixels unless it is None."""
    side = min(pixels.shape[2:])
    top, left = ((length - side) // 2 for length in pixels.shape[2:])
    pixels = pixels[:, :, top : top + side, left : left + side]
    if size is None or size == side:
        return pixels
    _check_memory(len(pixels), size)
    return torch.nn.functional.interpolate(pixels, size, mode="bilinear", antialias=True)


def _check_memory(image_count: int, size: int) -> None:
    require(
        image_count * 3 * size**2 <= MAX_PIXEL_BYTES,
        f"{image_count:,} images of {size} pixels would pass {MAX_PIXEL_BYTES >> 30} GiB; lower "
        f"{format_parameter('size')}",
    )


def _convert_channels(pixels: Tensor, colour: bool | None) -> Tensor:
    """Return three channels if `colour`, or else one. None keeps colour if any image has it."""
    has_colour = bool((pixels != pixels[:, :1]).any())
    if colour is None:
        colour = has_colour
    if colour:
        return pixels.expand(-1, 3, -1, -1)
    if not has_colour:
        return pixels[:, :1]
    luma = (pixels.permute(0, 2, 3, 1) * torch.tensor(LUMA_WEIGHTS)).sum(3)
    return luma.round().byte()[:, None]


def read_idx(data: bytes) -> Tensor:
    """Parse an IDX file of uint8 labels (N,) or images (N, H, W), which may be gzipped."""
    raw = io.BytesIO(data)
    stream = gzip.GzipFile(fileobj=raw) if data.startswith(GZIP_MAGIC) else raw
    magic = stream.read(4)
    require(
        len(magic) == 4 and magic.startswith(IDX_UINT8_MAGIC) and magic[3] in (1, 3),
        "not an IDX file of bytes",
    )
    shape = [int.from_bytes(stream.read(4)) for _ in range(magic[3])]
    count = math.prod(shape)
    require(
        0 < count <= MAX_PIXEL_BYTES, f"claims {count:,} values; the limit is {MAX_PIXEL_BYTES:,}"
    )
    values = bytearray()
    while len(values) < count:
        chunk = stream.read(min(READ_CHUNK_BYTES, count - len(values)))
        require(chunk, f"is cut short: {len(values):,} of {count:,} values")
        values += chunk
    return torch.frombuffer(values, dtype=torch.uint8).view(shape)


def _read_labelled_idx(image_file: File) -> Images:
    """Read an IDX file of images with its adjacent labels, or as one class if it has none."""
    label_name = image_file.name.replace("images", "labels").replace("idx3", "idx1")
    label_file = get_directory(image_file) / label_name
    with wrap_read_errors(image_file, "IDX file"):
        pixels = read_idx(read_file(image_file))
        require(pixels.ndim == 3, "holds labels, not images")
    with wrap_read_errors(label_file, "IDX file"):
        if label_file.exists():
            labels = read_idx(read_file(label_file))
        else:
            labels = torch.zeros(len(pixels), dtype=torch.uint8)
        require(
            labels.shape == pixels.shape[:1], f"has {len(labels)} labels for {len(pixels)} images"
        )
    label_values, labels = labels.unique(return_inverse=True)
    return Images(pixels[:, None], labels, [str(value) for value in label_values.tolist()])


def _read_image_files(files: list[tuple[str, File]], size: int | None) -> Images:
    """Read (relative path, file) pairs as equal squares. An image's class is its directory."""
    squares, directories = _read_squares(files, size)
    if size is None:
        max_width = max(square.width for square in squares)
        size = min(side for side in DEFAULT_SIZES if side >= max_width)
    pixels = torch.from_numpy(np.array([square.resize((size, size)) for square in squares]))
    class_directories, labels = np.unique(directories, return_inverse=True)
    classes = _strip_common_directories(list(class_directories))
    return Images(pixels.permute(0, 3, 1, 2), torch.from_numpy(labels), classes)


def _read_squares(
    files: list[tuple[str, File]], size: int | None
) -> tuple[list[Image.Image], list[str]]:
    """Return each readable image's central square and its directory, and warn of the others."""
    max_size = size or DEFAULT_SIZES[-1]
    _check_memory(len(files), max_size)
    squares = []
    directories = []
    errors = []
    for relative_path, file in files:
        try:
            image = read_image(file, max_size)
        except InputError as error:
            errors.append(str(error))
            continue
        side = size or min(max_size, *image.size)
        squares.append(ImageOps.fit(image, (side, side)))
        directories.append(relative_path.rpartition("/")[0])
    if not squares:
        raise InputError(errors[0])
    for message in errors:
        warnings.warn(f"left out {message}", stacklevel=2)
    return squares, directories


def _strip_common_directories(directories: list[str]) -> list[str]:
    """Remove the leading components that all paths share, such as a zip's single directory."""
    paths = [directory.split("/") for directory in directories]
    while len(paths) > 1 and len({path[0] for path in paths}) == 1 and min(map(len, paths)) > 1:
        paths = [path[1:] for path in paths]
    return ["/".join(path) for path in paths]
