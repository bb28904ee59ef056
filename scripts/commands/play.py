"""The `play` command: PyBullet's viewer, a recording, or a web page."""

import time
import webbrowser
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, ClassVar

from mocap.errors import format_parameter, require, wrap_read_errors
from mocap.formats import is_dataset, read_takes
from mocap.io.files import check_output
from mocap.motion import FPS
from motionvae.character.io.manifest import read_manifest

from ..common import CharacterPath, parse_command, print_line
from ..rig_options import RigOptions
from ..task_options import TaskOptions

if TYPE_CHECKING:
    from envs.viewer.playback import ClipPlayback

MAX_SERVING_SECONDS = 30 * 24 * 3600  # seconds for which the page is served without --seconds
MAX_PORT = 65535


@dataclass(frozen=True)
class Play:
    """Drive or watch a character, or play a motion file or a data set's clips.

    Examples:
      motionvae play --scene course
      motionvae play hero --web --rig avatar.glb
      motionvae play walk.bvh --record walk.mp4
    """

    primary_flags: ClassVar = ("task", "style", "scene", "web", "rig", "record", "seconds")

    character: CharacterPath = None
    """A character, a motion file or a data set. Default: the bundled character."""
    task_options: TaskOptions = field(default_factory=TaskOptions)
    characters: int = 1
    """Size of the crowd."""
    clips: tuple[str, ...] = ()
    """Of a data set, play only these; * and ? match anything."""
    record: Path | None = None
    """Write this .mp4 or .gif rather than open a window."""
    seconds: float | None = None
    """Default: until the window is closed, or 8 for a recording."""
    overwrite: bool = False
    """Replace the recording if it exists."""
    web: bool = False
    """Drive it in a browser, on a page that only this machine can reach."""
    port: int = 0
    """For --web; 0 takes any that is free."""
    rig_options: RigOptions = field(default_factory=RigOptions)

    @property
    def motion_path(self) -> Path | None:
        """The motion file or data set to play, or None if the argument is a character."""
        return self.character if self.character and self.character.is_file() else None


def main(arguments: list[str]) -> None:
    """Run `motionvae play`."""
    command = parse_command(Play, "play", arguments)
    if command.record:
        input_files = [command.character, *command.task_options.input_files]
        check_output(command.record, command.overwrite, input_files)
    _reject_unused_flags(command)
    web_conflict = _find_web_conflict(command)
    if command.web or command.rig_options.rig:
        restriction = "--web plays" if command.web else "--rig shows an avatar only"
        require(
            not web_conflict,
            f"{restriction} in a browser, where one character is driven live; {web_conflict}",
        )
        _play_in_browser(command)
    elif not (web_conflict or find_spec("pybullet")):
        print_line("PyBullet is not installed, so the character is shown in a browser.")
        _play_in_browser(command)
    else:
        _play_in_viewer(command)


def _reject_unused_flags(command: Play) -> None:
    """Raise InputError for a flag that would have no effect, since it is most likely a mistake."""
    command.rig_options.validate()
    require(
        not command.clips or is_dataset(command.character or Path()),
        "--clips needs a data set, as `import` makes",
    )
    if command.motion_path is None:
        return
    values = {"characters": command.characters} | vars(command.task_options)
    defaults = {"characters": Play.characters} | vars(TaskOptions())
    for name, value in values.items():
        require(
            value == defaults[name],
            f"{command.motion_path}: is played as it was recorded; "
            f"{format_parameter(name)} is for a character",
        )


def _find_web_conflict(command: Play) -> str | None:
    """Return what to change if `command` needs PyBullet's viewer, or None if a page can do it."""
    if command.motion_path:
        return "name a character's directory"
    options = command.task_options
    viewer_flags = {
        "task": options.task not in (None, "joystick"),
        "commands": options.commands,
        "path": options.path,
        "speed": options.speed,
        "planner": options.planner,
        "characters": command.characters != 1,
        "record": command.record,
    }
    return next((f"leave out --{flag}" for flag, is_set in viewer_flags.items() if is_set), None)


def _play_in_viewer(command: Play) -> None:
    from envs.viewer.display import has_display
    from envs.viewer.player import play, run_playback

    if command.character and not command.motion_path:
        read_manifest(command.character)  # a wrong directory fails before anything is printed
    recording_path = command.record
    if recording_path is None and not has_display():
        recording_path = _find_free_recording_path()
        print_line("There is no display, so a clip is recorded instead.")
    if command.motion_path:
        playback = _create_clip_playback(command.motion_path, command.clips)
        run_playback(playback, recording_path, command.seconds, command.overwrite)
    else:
        options = command.task_options
        play(
            options.create_task(command.character, default_task="joystick"),
            characters=command.characters,
            record=recording_path,
            overwrite=command.overwrite,
            seconds=command.seconds,
            seed=options.seed,
            policy=options.policy,
        )
    if recording_path:
        print_line(f"Recorded {recording_path.resolve()}")


def _find_free_recording_path() -> Path:
    candidates = (Path(f"motionvae-{number}.mp4") for number in count(1))
    return next(path for path in candidates if not path.exists())


def _play_in_browser(command: Play) -> None:
    require(0 <= command.port <= MAX_PORT, f"--port must be 0 to {MAX_PORT}, not {command.port}")
    avatar = command.rig_options.read_rig_file()
    options = command.task_options

    from envs.generation.generator import seconds_to_frame_count
    from motionvae.character.character import Character
    from motionvae.export.exported_step import ExportedStep
    from motionvae.export.web.page import export_page
    from motionvae.export.web.server import serve_directory
    from motionvae.runtime.step import Step

    seconds = None if command.seconds is None else seconds_to_frame_count(command.seconds) / FPS
    character = Character.load(command.character).with_style(options.style)
    step = ExportedStep(Step(character, avatar), options.half_life, options.seed)
    with TemporaryDirectory() as page_directory:
        export_page(step, Path(page_directory), options.scene)
        with (
            serve_directory(Path(page_directory), command.port) as url,
            suppress(KeyboardInterrupt),
        ):
            print_line(f"Open {url} in a browser. Ctrl+C stops.")
            webbrowser.open(url)
            time.sleep(seconds or MAX_SERVING_SECONDS)


def _create_clip_playback(path: Path, clip_patterns: tuple[str, ...]) -> ClipPlayback:
    """Create the playback of a data set's clips that match `clip_patterns`, or a file's takes."""
    from envs.viewer.playback import ClipPlayback
    from mocap.dataset import Dataset, split_spans
    from mocap.importing.cleaning.floor import level_motion
    from mocap.rig_inference.inference import infer_rig

    if is_dataset(path):
        dataset = Dataset(path)
        spans = split_spans(dataset.select_spans(clip_patterns))
        return ClipPlayback(
            dataset.rig, lambda: (motion for motion, _ in dataset.read_spans(spans))
        )
    takes = list(read_takes(path).values())
    with wrap_read_errors(path, "motion"):
        rig = infer_rig(takes)
        clips = [rig.from_source(take).resample(FPS) for take in takes]
        clips = [level_motion(rig, clip) if len(clip) > 1 else clip for clip in clips]
    return ClipPlayback(rig, lambda: iter(clips))
