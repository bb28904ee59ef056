import imageio_ffmpeg
import pytest
from PIL import Image


@pytest.mark.parametrize("task", ["random", "joystick", "target", "path", "maze"])
def test_task_is_recorded(run_cli, tmp_path, task):
    output = tmp_path / "out.gif"
    run_cli("play", "--task", task, "--characters", 2, "--seconds", 0.2, "--record", output)
    assert Image.open(output).n_frames == 4


def test_play_without_display_records_numbered_file_and_prints_path(
    run_cli, dataset, walk_file, tmp_path, monkeypatch
):
    monkeypatch.setenv("DISPLAY", ":no such one")
    monkeypatch.chdir(tmp_path)
    for number, arguments in enumerate([[], [walk_file], [dataset.path]], 1):
        expected_path = str(tmp_path / f"motionvae-{number}.mp4")
        assert expected_path in run_cli("play", *arguments, "--seconds", 0.2)
        frame_count, _ = imageio_ffmpeg.count_frames_and_secs(expected_path)
        assert frame_count == 6


@pytest.mark.parametrize(
    ("flag", "value"), [("--half-life", 0.3), ("--scene", "course"), ("--characters", 3)]
)
def test_character_flag_is_refused_for_motion_file(run_cli, walk_file, flag, value):
    assert f"{flag} is for a character" in run_cli("play", walk_file, flag, value, fails=True)


def test_clips_flag_is_refused_without_data_set(run_cli, walk_file):
    for arguments in ([], [walk_file]):
        assert "needs a data set" in run_cli("play", *arguments, "--clips", "a*", fails=True)
