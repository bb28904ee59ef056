import imageio_ffmpeg
import numpy as np
import pytest
from PIL import Image

from mocap.io.video import write_video
from scripts.main import main


@pytest.fixture(scope="module")
def stylized_file(vgg_file, image_files, tmp_path_factory):
    """The first image, of 60 x 40 pixels, in a mix of the other two's styles."""
    path = tmp_path_factory.mktemp("transfer") / "a.png"
    flags = ["-o", path, "--weights", vgg_file, "--size", 48, "--steps", 20, "--mix", 1, 3]
    main(["zoo", "style", *map(str, [*image_files, *flags])])
    return path


def test_transfer_keeps_aspect_ratio(stylized_file):
    with Image.open(stylized_file) as image:
        assert image.size == (48, 32)


def test_transfer_lowers_its_loss(stylized_file):
    log = np.genfromtxt(f"{stylized_file}.run/training/log.csv", delimiter=",", names=True)
    assert log["loss"][-1] < log["loss"][0]


@pytest.fixture(scope="module")
def network_directory(vgg_file, image_files, tmp_path_factory):
    directory = tmp_path_factory.mktemp("network")
    flags = ["-o", directory, "--weights", vgg_file, "--size", 32, "--crop", 16, "--steps", 3]
    main(["zoo", "fast-style", *map(str, [image_files[0].parent, image_files[1], *flags])])
    return directory


def test_restyled_image_keeps_its_size(network_directory, image_files, tmp_path, run_cli):
    run_cli("zoo", "restyle", network_directory, image_files[2], "-o", tmp_path / "out.png")
    with Image.open(tmp_path / "out.png") as image:
        assert image.size == (33, 33)


def test_restyled_video_keeps_its_frame_count(network_directory, tmp_path, run_cli):
    write_video(tmp_path / "in.mp4", np.zeros((4, 32, 48, 3), np.uint8), 30)
    run_cli("zoo", "restyle", network_directory, tmp_path / "in.mp4", "-o", tmp_path / "out.mp4")
    frame_count, _ = imageio_ffmpeg.count_frames_and_secs(tmp_path / "out.mp4")
    assert frame_count == 4
