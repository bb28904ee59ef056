"""Reading Acclaim motion (AMC) files."""

from dataclasses import dataclass

import numpy as np

from mocap.errors import InputError, require
from mocap.formats.asf import Fields, from_extrinsic_euler, parse_asf, parse_bone_axes, parse_vector
from mocap.formats.text_numbers import parse_number
from mocap.geometry.rotations import Array
from mocap.motion import Motion, check_pose_count

DEFAULT_FPS = 120  # the rate of CMU and HDM05, whose files state none
MAX_STATED_FPS = 10_000
METRES_PER_INCH = 0.0254
_TRANSLATION_CHANNELS = ("tx", "ty", "tz")
_ROTATION_CHANNELS = ("rx", "ry", "rz")
_CHANNELS = (*_TRANSLATION_CHANNELS, *_ROTATION_CHANNELS, "l")  # "l" is the bone's length


@dataclass
class _Samples:
    """The content of an AMC file."""

    rows: dict[str, list[list[float]]]  # by bone name, one row per frame
    in_radians: bool
    fps: float = DEFAULT_FPS
    frame_count: int = 0

    def parse_setting(self, text: str, line: int) -> None:
        """Apply a line that starts with a colon. Unknown settings are ignored."""
        key, *values = text.upper().split()
        if key in (":RADIANS", ":DEGREES"):
            self.in_radians = key == ":RADIANS"
        elif key.replace("_", "-") == ":SAMPLES-PER-SECOND":
            self.fps = parse_number(" ".join(values), line)
            require(
                1 <= self.fps <= MAX_STATED_FPS,
                f"line {line}: {key} must be from 1 to {MAX_STATED_FPS}, got {self.fps:g}",
            )

    def check_frame_complete(self, line: int) -> None:
        """Raise InputError if a bone is missing from some frames. It may be missing from all."""
        for name, rows in self.rows.items():
            if len(rows) not in (0, self.frame_count):
                raise InputError(f"line {line}: frame {self.frame_count} is cut short: no {name}")

    def get_values(self, bone_name: str, channel_count: int) -> Array:
        """Return a bone's (T, channel_count) values, which are zero if the file omits it."""
        return np.array(self.rows.get(bone_name) or np.zeros((self.frame_count, channel_count)))


def parse_amc(asf_text: str, amc_text: str) -> Motion:
    """Parse a motion with its skeleton, whose root position and orientation apply to all frames."""
    skeleton, bones, units = parse_asf(asf_text)
    channels = _list_channels(bones)
    asf_in_radians = units.get("angle", ["deg"])[0].lower().startswith("rad")
    samples = _parse_samples(amc_text, channels, asf_in_radians)
    check_pose_count(samples.frame_count, len(bones))

    rotations = np.empty((samples.frame_count, len(bones), 3, 3))
    for joint, (bone, name) in enumerate(zip(bones, skeleton.names, strict=True)):
        axes = parse_bone_axes(bone, asf_in_radians)
        values = samples.get_values(name, len(channels[name]))
        rotation = _extract_rotations(values, channels[name], samples.in_radians)
        if joint == 0:
            rotations[:, joint] = axes @ rotation
            root_translation = _extract_translations(values, channels[name]) @ axes.T
        else:
            rotations[:, joint] = axes @ rotation @ axes.T
    origin = parse_vector(bones[0].get("position", ["0"] * 3), "the root's position")
    units_per_inch = parse_number(units.get("length", ["1"])[0], line=0)
    require(units_per_inch > 0, f"its ASF's length unit must be positive, got {units_per_inch:g}")
    return Motion(
        skeleton,
        rotations,
        origin + root_translation,
        samples.fps,
        metres_per_unit=METRES_PER_INCH / units_per_inch,
    )


def _list_channels(bones: list[Fields]) -> dict[str, list[str]]:
    """List the degrees of freedom of each bone, in lower case, by bone name."""
    channels = {bone["name"][0]: [dof.lower() for dof in bone.get("dof", [])] for bone in bones}
    for name, bone_channels in channels.items():
        unknown = [channel for channel in bone_channels if channel not in _CHANNELS]
        require(
            not unknown,
            f"its ASF gives {name} the unknown channels {unknown}; expected {', '.join(_CHANNELS)}",
        )
    return channels


def _parse_samples(amc_text: str, channels: dict[str, list[str]], in_radians: bool) -> _Samples:
    """Parse the settings and frames. `in_radians` applies unless the file states its own unit."""
    samples = _Samples({name: [] for name in channels if channels[name]}, in_radians)
    lines = amc_text.splitlines()
    for line, raw_text in enumerate(lines, 1):
        text = raw_text.partition("#")[0]
        words = text.split()
        if not words:
            continue
        keyword = words[0]
        if keyword.startswith(":"):
            samples.parse_setting(text, line)
        elif len(words) == 1 and keyword.isdecimal():  # a frame number
            samples.check_frame_complete(line - 1)
            samples.frame_count += 1
        elif keyword in samples.rows and len(words) - 1 == len(channels[keyword]):
            samples.rows[keyword].append([parse_number(word, line) for word in words[1:]])
        elif channels.get(keyword) != []:  # the line of a bone without channels is ignored
            raise InputError(
                f"line {line}: {text.strip()[:60]!r} is cut short or not in the skeleton"
            )
    samples.check_frame_complete(len(lines))
    require(samples.frame_count and samples.rows.get("root"), "holds no frames")
    return samples


def _extract_rotations(values: Array, channels: list[str], in_radians: bool) -> Array:
    """Convert the rotation columns of (T, len(channels)) `values` to (T, 3, 3) matrices."""
    columns = [column for column, name in enumerate(channels) if name in _ROTATION_CHANNELS]
    radians = values[:, columns] * (1 if in_radians else np.pi / 180)
    return from_extrinsic_euler("".join(channels[column][1] for column in columns), radians)


def _extract_translations(values: Array, channels: list[str]) -> Array:
    """Gather the translation columns of (T, len(channels)) `values` as (T, 3)."""
    translations = np.zeros((len(values), 3))
    for column, name in enumerate(channels):
        if name in _TRANSLATION_CHANNELS:
            translations[:, _TRANSLATION_CHANNELS.index(name)] = values[:, column]
    return translations
