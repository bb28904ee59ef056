"""An evaluation as one HTML file for an animator: a summary, animations, tables and plots."""

import base64
import io
from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from mocap.analysis.motion_metrics import Metrics
from mocap.io.files import write_bytes
from mocap.motion import Motion
from mocap.rigging.rig import Rig
from motionvae.character.character import Character
from motionvae.trainer.logs import create_log_figure

from ..core.rollouts import Rollout
from .animations import AnimationScene, iterate_locomotion_scenes
from .labels import get_column_titles, iterate_metric_rows
from .locomotion_trials import LocomotionBenchmark
from .quality_summary import summarize_quality
from .stick_figures import render_animation, render_strip

PLOT_DPI = 90
PLOTTED_PATH_COUNT = 6

_CSS = """body{font:15px system-ui,sans-serif;max-width:64em;margin:2em auto;padding:0 1em}
img{max-width:100%}table{border-collapse:collapse}td,th{padding:.15em 1em;text-align:left}
tr:nth-child(even){background:#f0f3f7}figure{display:inline-block;margin:0 1em 0 0}
figcaption,td:last-child{color:#555}"""


def write_report(
    path: Path,
    character: Character,
    results: dict[str, Metrics],
    sample: Rollout,
    benchmark: LocomotionBenchmark | None = None,
    mocap: Sequence[Motion] = (),
    skill_scenes: Sequence[AnimationScene] = (),
    overwrite: bool = False,
) -> None:
    """Write the report of `results` to `path`.

    The paths and speeds of `sample` are plotted. `benchmark` adds the locomotion scenes, with
    clips of `mocap` beside them. `skill_scenes` show the styles and actions.
    """
    html = list(_format_header(character, results))
    if benchmark:
        html += _format_locomotion(benchmark, mocap)
    if skill_scenes:
        html.append("<h2>Styles and actions</h2>")
    for scene in skill_scenes:
        html += _format_scene(character.rig, scene)
    html += [_format_table(results, section) for section in results if section != "mocap"]
    html += _format_plots(character, sample)
    html.append(_format_footer(character))
    write_bytes(path, "\n".join(html).encode(), overwrite)


def _format_header(character: Character, results: dict[str, Metrics]) -> Iterator[str]:
    headline, *notes = summarize_quality(character, results)
    yield f"<!doctype html><meta charset=utf-8><title>Character report</title><style>{_CSS}</style>"
    yield f"<h1>Character report</h1><p><b>{escape(headline)}</b>"
    yield f"<ul>{''.join(f'<li>{escape(note)}' for note in notes)}</ul>"


def _format_locomotion(benchmark: LocomotionBenchmark, mocap: Sequence[Motion]) -> Iterator[str]:
    hint = "" if mocap else " With --data, the mocap is shown beside it."
    yield f"<h2>How it moves</h2><p>From its right; the left limbs are paler.{hint}"
    for scene in iterate_locomotion_scenes(benchmark, mocap):
        yield from _format_scene(benchmark.rig, scene)
    yield _format_plot("Step rate and balance at each speed", _plot_gait_by_speed(benchmark))


def _format_scene(rig: Rig, scene: AnimationScene) -> Iterator[str]:
    motions = {"Character": scene.character}
    if scene.mocap:
        motions[scene.mocap_title] = scene.mocap
    yield f"<h3>{escape(scene.title)}</h3>"
    for caption, motion in motions.items():
        image = _format_image(caption, "gif", render_animation(rig, motion, scene.from_front))
        yield f"<figure>{image}<figcaption>{caption}</figure>"
    yield "<details><summary>Frame by frame</summary>"
    for caption, motion in motions.items():
        image = _format_image(caption, "png", render_strip(rig, motion, scene.from_front))
        yield f"<figure>{image}<figcaption>{caption}</figure>"
    yield "</details>"


def _format_table(results: dict[str, Metrics], section: str) -> str:
    titles = "".join(f"<th>{title}" for title in (*get_column_titles(section), ""))
    lines = [f"<h2>Figures: {escape(section)}</h2><table><tr><th>{titles}"]
    for row in iterate_metric_rows(results, section):
        lines.append("<tr>" + "".join(f"<td>{escape(cell)}" for cell in row))
    return "\n".join([*lines, "</table>"])


def _format_plots(character: Character, sample: Rollout) -> Iterator[str]:
    figure = _plot_paths_and_speeds(character, sample)
    yield _format_plot("Paths, and the speeds that the data covers", figure)
    yield _format_plot("Training", create_log_figure(character.metadata["log"]))
    for name, controller in character.controllers.items():
        figure = create_log_figure(controller.metadata["log"])
        yield _format_plot(f"Training the {name} controller", figure)


def _format_footer(character: Character) -> str:
    rig_summary = character.rig.summarize()
    toes = escape(", ".join(rig_summary["toes"]))
    return f"<p>{len(rig_summary['joints'])} joints, standing on {toes}. {escape(character.credit)}"


def _format_image(title: str, image_format: str, content: bytes) -> str:
    source = f"data:image/{image_format};base64,{base64.b64encode(content).decode()}"
    return f'<img alt="{escape(title)}" src="{source}">'


def _format_plot(title: str, figure: Figure) -> str:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=PLOT_DPI)
    return f"<h2>{escape(title)}</h2>{_format_image(title, 'png', file.getvalue())}"


def _plot_gait_by_speed(benchmark: LocomotionBenchmark) -> Figure:
    """Plot cadence and balance against speed, for the character and for the mocap."""
    figure = Figure((10, 3.4), layout="constrained")
    rows = [(trial.speed, trial.cadence, trial.balance) for trial in benchmark.speed_trials]
    from_standing, from_running = np.split(np.array(rows), 2)
    gait_statistics = benchmark.gait_statistics
    reference = np.reshape(gait_statistics.ahead if gait_statistics else [], (-1, 3))
    labels = ("steps a minute", "cm of weight ahead of the feet")
    for column, (axes, label) in enumerate(zip(figure.subplots(1, 2), labels, strict=True), 1):
        axes.plot(reference[:, 0], reference[:, column], "o", color="0.7", label="mocap")
        axes.plot(from_standing[:, 0], from_standing[:, column], ".-", label="from standing")
        axes.plot(from_running[:, 0], from_running[:, column], ".-", label="from a run")
        axes.set(xlabel="speed, m/s", ylabel=label)
        axes.legend()
    return figure


def _plot_paths_and_speeds(character: Character, sample: Rollout) -> Figure:
    """Plot some paths of `sample` from above, and its histogram of speeds over the mocap's."""
    figure = Figure((10, 4), layout="constrained")
    path_axes, speed_axes = figure.subplots(1, 2)
    for trajectory in sample.trajectories[:PLOTTED_PATH_COUNT]:
        path_axes.plot(trajectory.centre[:, 0], trajectory.centre[:, 2], linewidth=1)
    path_axes.set(aspect="equal", xlabel="x, m", ylabel="z, m")

    bin_edges, mocap_fractions = character.metadata["speeds"]
    speed_axes.stairs(mocap_fractions, bin_edges, fill=True, color="0.8", label="mocap")
    speeds = np.concatenate([trajectory.speed for trajectory in sample.trajectories])
    fractions = np.histogram(speeds, bin_edges)[0] / len(speeds)
    speed_axes.stairs(fractions, bin_edges, label=sample.task.name)
    speed_axes.set(xlabel="speed, m/s", ylabel="share of frames")
    speed_axes.legend()
    return figure
