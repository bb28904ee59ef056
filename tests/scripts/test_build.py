"""`motionvae build` with its real evaluation, on clips that have a hostile joint name."""

import io
import json
import shutil
from contextlib import redirect_stdout
from types import SimpleNamespace

import pytest

from scripts.main import main

FLAGS = "--steps 4 --batch 8 --hidden 8 --controller-steps 2 --quiet"


@pytest.fixture(scope="module")
def build(clip_directory, tmp_path_factory):
    parent = tmp_path_factory.mktemp("build")
    source = shutil.copytree(clip_directory, parent / "clips")
    for path in source.iterdir():
        path.write_text(path.read_text().replace("LeftToeBase", "<script>\x1b[2J"))
    directory = parent / "hero"
    arguments = ["build", str(source), "-o", str(directory), *FLAGS.split()]
    with redirect_stdout(io.StringIO()) as stdout:
        main(arguments)
    return SimpleNamespace(
        arguments=arguments,
        directory=directory,
        output=stdout.getvalue(),
        report=(directory / "report.html").read_text(),
    )


def test_output_escapes_control_characters(build):
    assert "\x1b" not in build.output


def test_report_escapes_html(build):
    assert "<script>" not in build.report
    assert "&lt;script&gt;" in build.report


def test_report_has_summary_then_animations_then_tables(build):
    parts = ["targets for moving like", "Slow walk", "image/gif", "Mocap, ", "Idle", "Figures"]
    assert sorted(parts, key=build.report.index) == parts


def test_metrics_include_those_that_need_clips(build):
    results = json.loads((build.directory / "report.json").read_text())
    assert results["mocap"]["pose_distance"] > 0
    assert results["random"]["ade"] > 0


def test_character_has_joystick_controller(build, run_cli):
    description = json.loads(run_cli("inspect", build.directory, "--json"))
    assert description["controllers"] == ["joystick"]


def test_existing_character_is_refused(build, run_cli):
    assert "already exists" in run_cli(*build.arguments, fails=True)


def test_resume_with_other_import_flags_is_refused(build, run_cli):
    assert "other sources" in run_cli(*build.arguments, "--resume", "--up", "Z", fails=True)
