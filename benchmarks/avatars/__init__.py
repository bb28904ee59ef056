"""Retargeting, measured on the skinned mesh by three.js. Needs `npm ci` in tests/."""

import contextlib
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.common import DATA_DIRECTORY, Row, print_table
from mocap.errors import InputError
from motionvae import Character
from scripts.commands import generate

from .metrics import LIMITS, compute_metrics, find_failures
from .player import SkinnedAnimation, sample_animation, validate_gltf_files
from .routine import DURATION_SECONDS, SAMPLE_TIMES, Routine
from .sheet import render_strip, write_sheets


@dataclass(frozen=True)
class AvatarResult:
    """An avatar's animation, and its metrics by the keys of `LIMITS`."""

    animation: SkinnedAnimation
    metrics: dict[str, float]

    @property
    def failures(self) -> dict[str, float]:
        """The metrics that are outside their limits."""
        return find_failures(self.metrics)


def evaluate_output(output: Path, routine: Routine, avatar: Path | None = None) -> AvatarResult:
    """Measure a GLB whose last clip is `routine`. `avatar` is the file that it was made from."""
    animation = sample_animation(output, SAMPLE_TIMES)
    if avatar is None or avatar.suffix.lower() == ".fbx":
        ((error_count, clip_count),) = validate_gltf_files(output)
        source_error_count = 0
        source_clip_count = clip_count - 1
    else:
        output_counts, source_counts = validate_gltf_files(output, avatar)
        error_count, clip_count = output_counts
        source_error_count, source_clip_count = source_counts
    metrics = compute_metrics(animation, routine)
    metrics["new_errors"] = error_count - source_error_count
    metrics["lost_clips"] = source_clip_count + 1 - clip_count
    return AvatarResult(animation, metrics)


def evaluate_avatar(
    avatar: Path | None, output_directory: Path, character: Path | None = None
) -> AvatarResult:
    """Animate `avatar`, or else the mannequin, with the routine by `generate`, and measure it."""
    top_speed = Character.load(character).coverage.top_speed
    routine = Routine(min(Routine.walk_speed, top_speed), min(Routine.run_speed, top_speed))
    commands_path = output_directory / "routine.csv"
    routine.write_commands(commands_path)
    output = output_directory / f"{avatar.stem if avatar else 'mannequin'}-animated.glb"
    arguments: list[object] = [character] if character else []
    arguments += ["--commands", commands_path, "--seconds", DURATION_SECONDS]
    arguments += ["-o", output, "--overwrite"]
    if avatar:
        arguments += ["--rig", avatar]
    with contextlib.redirect_stdout(io.StringIO()):
        generate.main([str(argument) for argument in arguments])
    return evaluate_output(output, routine, avatar)


def list_known_avatars() -> list[Path]:
    """Return the real avatars in the data directory, and then the synthetic ones beside it."""
    real_avatars = [
        *(DATA_DIRECTORY / "avatars").rglob("*.gl*"),
        *DATA_DIRECTORY.glob("mocap/formats/CesiumMan.glb"),
    ]
    return sorted(real_avatars) + sorted((DATA_DIRECTORY.parent / "cases").glob("rig*"))


def _format_cell(result: AvatarResult, key: str) -> str:
    if key not in result.metrics:
        return ""
    text = f"{result.metrics[key]:.1f}".removesuffix(".0")
    return f"**{text}**" if key in result.failures else text


def main(
    output_directory: Path,
    avatars: Sequence[Path] = (),
    character: Path | None = None,
    sheet_path: Path | None = None,
) -> None:
    """Print a row for the mannequin, as a reference, and one for each avatar. Failures are bold."""
    strips = []

    def measure_avatars() -> Iterator[Row]:
        for avatar in [None, *(avatars or list_known_avatars())]:
            name = avatar.name if avatar else "Our mannequin"
            try:
                result = evaluate_avatar(avatar, output_directory, character)
            except InputError as error:
                yield [name, f"**Refused:** {error}"]
                continue
            status = "FAIL: " + ", ".join(result.failures) if result.failures else "pass"
            if sheet_path:
                strips.append(render_strip(result.animation, f"{name}    {status}"))
            yield [name, status, *(_format_cell(result, key) for key in LIMITS)]

    titles = [limit.title for limit in LIMITS.values()]
    print_table(["Avatar", "Result", *titles], measure_avatars())
    if sheet_path:
        write_sheets(strips, sheet_path)
