"""The feed-forward network of fast style transfer, after Johnson et al."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from generative_zoo.data.image_files import (
    is_image_name,
    read_image,
    to_array,
    to_tensor,
    write_image,
)
from generative_zoo.models.base import SerializableModel
from generative_zoo.options import FastStyleRecipe
from mocap.errors import require, wrap_read_errors
from mocap.io.files import check_output
from mocap.io.video import check_video_path, write_video

LOGIT_GAIN = 4  # the sigmoid's slope is a quarter, so an untrained network passes the image on
RESIDUAL_BLOCK_COUNT = 3
TOTAL_STRIDE = 4  # of the encoder; an image is padded to a multiple of it
MIN_PADDED_SIZE = 8  # pixels, so that instance norm has several at the lowest resolution
# Other formats, such as playlists, could send ffmpeg to other files or hosts.
VIDEO_CONTAINERS = "mov,mp4,gif,matroska,webm,avi"


class Stylist(SerializableModel):
    """An encoder, residual blocks and a decoder, which apply one style in a single pass."""

    kind = "fast-style"
    recipe_type = FastStyleRecipe

    def __init__(self, recipe: FastStyleRecipe) -> None:
        super().__init__(recipe)
        width = recipe.width
        self.down = nn.Sequential(
            _create_block(3, width),
            _create_block(width, 2 * width, stride=2),
            _create_block(2 * width, 4 * width, stride=2),
        )
        self.residuals = nn.ModuleList(
            _create_residual_branch(4 * width) for _ in range(RESIDUAL_BLOCK_COUNT)
        )
        upsample = nn.Upsample(scale_factor=2, mode="bilinear" if recipe.skips else "nearest")
        self.up = nn.Sequential(
            upsample,
            _create_block(4 * width, 2 * width),
            upsample,
            _create_block(2 * width, width),
            _create_convolution(width, 3),
        )

    def forward(self, images: Tensor) -> Tensor:
        """Stylise (B, 3, H, W) images in [0, 1], of any size."""
        height, width = images.shape[2:]
        padded = pad(images, (0, _compute_padding(width), 0, _compute_padding(height)), "replicate")
        features = padded.contiguous(memory_format=torch.channels_last)
        skips = [LOGIT_GAIN * (features - 0.5)]
        for block in self.down:
            features = block(features)
            skips.append(features)
        for branch in self.residuals:
            features = features + branch(features)
        stages = (self.up[:2], self.up[2:4], self.up[4:])
        for stage, skip in zip(stages, reversed(skips[:-1]), strict=True):
            features = stage(features)
            if self.recipe.skips:
                features = features + skip
        return features[:, :, :height, :width].sigmoid()

    @torch.no_grad()
    def restyle(self, source: str | Path, output: str | Path, *, overwrite: bool = False) -> None:
        """Stylise an image file into an image file, or a video or a GIF into a video."""
        source = Path(source)
        output = Path(output)
        check_output(output, overwrite, [source])
        if _is_still_image(output):
            write_image(output, self(to_tensor(read_image(source)))[0], overwrite=overwrite)
        else:
            self._restyle_video(source, output, overwrite)

    def _restyle_video(self, source: Path, output: Path, overwrite: bool) -> None:
        check_video_path(output)
        require(source.is_file(), f"{source}: no such file")
        require(
            not _is_still_image(source),
            f"{source}: is a picture, so write a .png or a .jpg, not {output.name}",
        )
        reader = imageio_ffmpeg.read_frames(
            str(source.resolve()), input_params=["-format_whitelist", VIDEO_CONTAINERS]
        )
        with closing(reader):
            with wrap_read_errors(source, "video"):
                metadata = next(reader)
            frames = self._restyle_frames(reader, *metadata["size"])
            write_video(output, frames, metadata["fps"], overwrite)

    def _restyle_frames(
        self, raw_frames: Iterable[bytes], width: int, height: int
    ) -> Iterator[np.ndarray]:
        for raw_frame in raw_frames:
            image = np.frombuffer(raw_frame, np.uint8).reshape(height, width, 3)
            yield to_array(self(to_tensor(image))[0])


def _create_convolution(in_channels: int, out_channels: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(in_channels, out_channels, 3, stride, padding=1, padding_mode="replicate")


def _create_block(in_channels: int, out_channels: int, stride: int = 1) -> nn.Sequential:
    """Create a convolution, an instance norm and a ReLU."""
    convolution = _create_convolution(in_channels, out_channels, stride)
    return nn.Sequential(convolution, nn.GroupNorm(out_channels, out_channels), nn.ReLU())


def _create_residual_branch(channels: int) -> nn.Sequential:
    """Create two blocks, the second without its ReLU."""
    return nn.Sequential(_create_block(channels, channels), _create_block(channels, channels)[:2])


def _compute_padding(side: int) -> int:
    return max(MIN_PADDED_SIZE - side, -side % TOTAL_STRIDE)


def _is_still_image(path: Path) -> bool:
    return is_image_name(path.name) and path.suffix.lower() != ".gif"
