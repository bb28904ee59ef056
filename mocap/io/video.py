"""Writing MP4 or GIF video, one frame at a time."""

import subprocess
from collections.abc import Iterable
from contextlib import suppress
from fractions import Fraction
from itertools import chain
from pathlib import Path

import imageio_ffmpeg

from mocap.errors import InputError, require
from mocap.geometry.rotations import Array
from mocap.io.files import write_atomically

_EVEN_SIZE_FILTER = "scale=ceil(iw/2)*2:ceil(ih/2)*2"  # H.264 subsamples chroma by two
_PALETTE_FILTER = "split[a][b];[a]palettegen=max_colors=96[p];[b][p]paletteuse=dither=none"
_CODEC_ARGUMENTS = {
    ".mp4": ["-vcodec", "libx264", "-pix_fmt", "yuv420p", "-crf", "15", "-vf", _EVEN_SIZE_FILTER],
    ".gif": ["-vcodec", "gif", "-pix_fmt", "pal8", "-filter_complex", _PALETTE_FILTER],
}


def check_video_path(path: Path) -> None:
    """Raise InputError unless `path` has the suffix of a supported video format."""
    require(path.suffix.lower() in _CODEC_ARGUMENTS, f"{path}: a video is .mp4 or .gif")


def write_video(path: Path, frames: Iterable[Array], fps: float, overwrite: bool = False) -> None:
    """Encode (height, width, 3) uint8 `frames`. If ffmpeg fails, `path` is unchanged."""
    check_video_path(path)
    frames = iter(frames)
    first_frame = next(frames, None)
    if first_frame is None:
        raise InputError(f"{path}: there is no picture to write")
    height, width, _ = first_frame.shape
    input_arguments = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", f"{width}x{height}"]
    input_arguments += ["-r", str(Fraction(fps).limit_denominator()), "-i", "-"]
    with write_atomically(path, overwrite) as staged:
        output_arguments = [*_CODEC_ARGUMENTS[path.suffix.lower()], str(staged.resolve())]
        arguments = [*input_arguments, *output_arguments]
        if error_message := _run_ffmpeg(arguments, chain([first_frame], frames)):
            raise OSError(f"{path}: could not be written: {error_message}")


def _run_ffmpeg(arguments: list[str], frames: Iterable[Array]) -> str:
    """Pipe `frames` to ffmpeg. Return its error message, or "". imageio's writer hides errors."""
    command = [imageio_ffmpeg.get_ffmpeg_exe(), "-y", "-v", "error", "-xerror", *arguments]
    # ffmpeg inherits Python's ignored SIGXFSZ, so it reports a file size limit instead of dying.
    ffmpeg = subprocess.Popen(
        command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, restore_signals=False
    )
    assert ffmpeg.stdin is not None
    try:
        with suppress(BrokenPipeError):  # ffmpeg has exited; its stderr has the cause
            for frame in frames:
                ffmpeg.stdin.write(frame.tobytes())
    except BaseException:
        ffmpeg.kill()
        raise
    finally:
        _, errors = ffmpeg.communicate()
    lines = errors.decode(errors="replace").splitlines()
    if lines:
        return lines[0].rpartition(": ")[2]  # the cause; later lines follow from it
    return f"ffmpeg ended with status {ffmpeg.returncode}" if ffmpeg.returncode else ""
