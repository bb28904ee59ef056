"""Running a playback: live in a window, or into a video file."""

from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from mocap.errors import format_parameter, require
from mocap.geometry.rotations import Array
from mocap.io.video import check_video_path, write_video
from mocap.motion import FPS
from motionvae.character.character import Character

from ..generation.generator import seconds_to_frame_count
from ..policies.agents import Policy
from ..task import Task
from ..tasks import make_task
from .controls import Controls
from .legend import KEY_HELP
from .playback import Playback, TaskPlayback
from .scene import MAX_DRAWN_CHARACTERS, ViewerScene


class VideoFormat(NamedTuple):
    """The size and the frame rate of a recording. Codecs prefer multiples of 16 pixels."""

    width: int
    height: int
    frames_per_image: float


MP4_FORMAT = VideoFormat(640, 368, frames_per_image=1)
# A GIF's delays are hundredths of a second, which suit 20 images a second and not 30.
GIF_FORMAT = VideoFormat(480, 272, frames_per_image=1.5)
DEFAULT_RECORDING_SECONDS = 8.0  # the default length of a recording
MAX_FRAMES_PER_DRAW = 8  # where drawing is slow, frames go undrawn to keep real time
ESCAPE_KEY = "\x1b"


def play(
    task: str | type[Task] | Task = "joystick",
    character: Character | str | Path | None = None,
    *,
    characters: int = 1,
    record: str | Path | None = None,
    seconds: float | None = None,
    seed: int = 0,
    policy: Policy = None,
    overwrite: bool = False,
    **settings: Any,
) -> None:
    """Open the window until it is closed, or with `record` write an MP4 or GIF instead.

    An existing `record` is replaced only with `overwrite`.
    """
    require(
        0 < characters <= MAX_DRAWN_CHARACTERS,
        f"the viewer draws 1 to {MAX_DRAWN_CHARACTERS} characters, but "
        f"{format_parameter('characters')} is {characters}",
    )
    playback = TaskPlayback(make_task(task, character, **settings), characters, seed, policy)
    run_playback(playback, record, seconds, overwrite)


def run_playback(
    playback: Playback, record: str | Path | None, seconds: float | None, overwrite: bool = False
) -> None:
    """Record `seconds` of `playback` to the file `record`, or if that is None show a window."""
    if record is None:
        frames = count() if seconds is None else range(seconds_to_frame_count(seconds))
        _show_window(playback, frames)
    else:
        frame_count = seconds_to_frame_count(
            DEFAULT_RECORDING_SECONDS if seconds is None else seconds
        )
        _record_video(playback, Path(record), frame_count, overwrite)


def _record_video(playback: Playback, path: Path, frame_count: int, overwrite: bool) -> None:
    check_video_path(path)
    video_format = MP4_FORMAT if path.suffix.lower() == ".mp4" else GIF_FORMAT
    with closing(ViewerScene(playback.rig, playback.count)) as scene:
        images = _render_images(playback, scene, frame_count, video_format)
        write_video(path, images, FPS / video_format.frames_per_image, overwrite)


def _render_images(
    playback: Playback, scene: ViewerScene, frame_count: int, video_format: VideoFormat
) -> Iterator[Array]:
    for frame in range(frame_count):
        playback.draw(scene)
        if frame % video_format.frames_per_image < 1:
            yield scene.render_image(video_format.width, video_format.height)
        playback.advance(None)


def _show_window(playback: Playback, frames: Iterable[int]) -> None:
    with closing(ViewerScene(playback.rig, playback.count, window=True)) as scene:
        print(f"{playback.key_help}\n{KEY_HELP}".strip(), flush=True)
        with suppress(scene.client.error):  # PyBullet raises it once the user closes the window
            _run_event_loop(playback, scene, frames)


def _run_event_loop(playback: Playback, scene: ViewerScene, frames: Iterable[int]) -> None:
    controls = Controls(scene)
    is_paused = False
    overdue_frames = 0  # since the last one that was drawn
    for _ in frames:
        controls.poll_keys()
        if controls.was_tapped("q", ESCAPE_KEY):
            return
        if controls.was_tapped(" "):
            is_paused = not is_paused
        if controls.was_tapped("r"):
            playback.reset()
            controls.reset()
        if not is_paused or controls.was_tapped("n"):
            playback.advance(controls)
        if overdue_frames == 0:
            playback.draw(scene)
        is_on_time = scene.wait_for_frame(1 / FPS)
        overdue_frames = 0 if is_on_time else (overdue_frames + 1) % MAX_FRAMES_PER_DRAW
