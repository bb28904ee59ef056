import functools
import gzip
import hashlib
import http.server
import threading
import zipfile

import numpy as np
import pytest
from PIL import Image

import generative_zoo as zoo
from generative_zoo.data.image_sets import IDX_FILE_NAMES, NAMED_SETS, read_idx
from mocap.errors import InputError

EXIF_ORIENTATION_TAG = 0x0112
EXIF_ROTATE_CLOCKWISE = 6
IDX_PIXELS = np.arange(96, dtype=np.uint8).reshape(6, 4, 4)


def encode_idx(array):
    return bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()


@pytest.fixture(scope="module")
def zip_file(tmp_path_factory):
    """A rotated JPEG, a transparent PNG and a 16-bit PNG, among files that are not images."""
    directory = tmp_path_factory.mktemp("zip")
    upright = Image.new("RGB", (90, 70), "red")
    upright.paste("blue", (0, 35, 90, 70))
    exif = Image.Exif()
    exif[EXIF_ORIENTATION_TAG] = EXIF_ROTATE_CLOCKWISE
    upright.rotate(90, expand=True).save(directory / "0.JPG", exif=exif)
    Image.new("RGBA", (20, 200), (0, 0, 0, 0)).save(directory / "1.png")
    Image.fromarray(np.full((9, 9), 0x8000, np.uint16)).save(directory / "2.png")
    with zipfile.ZipFile(directory / "set.zip", "w") as archive:
        for class_name, name in (("a", "0.JPG"), ("b", "1.png"), ("b", "2.png")):
            archive.write(directory / name, f"top/{class_name}/{name}")
        for name in ("Thumbs.db", ".DS_Store", "a/broken.png"):
            archive.writestr(f"top/{name}", "junk")
    return directory / "set.zip"


@pytest.fixture(scope="module")
def zipped_images(zip_file):
    with pytest.warns(UserWarning, match="broken.png"):
        return zoo.load_images(zip_file)


def test_unreadable_files_are_skipped_and_sizes_unified(zipped_images):
    assert zipped_images.pixels.shape == (3, 3, 64, 64)


def test_directories_become_classes(zipped_images):
    assert zipped_images.classes == ["a", "b"]
    assert zipped_images.labels.tolist() == [0, 1, 1]


def test_exif_orientation_is_applied(zipped_images):
    red, _, blue = zipped_images.pixels[0]
    assert red[5, 30] > 240
    assert blue[60, 30] > 240


def test_transparency_becomes_white(zipped_images):
    assert (zipped_images.pixels[1] == 255).all()


def test_sixteen_bit_values_are_scaled(zipped_images):
    assert (zipped_images.pixels[2] == 128).all()


@pytest.fixture
def local_named_sets(tmp_path, monkeypatch):
    """Serve small IDX files on the loopback interface, in place of every named set."""
    arrays = (IDX_PIXELS, np.uint8([3, 7] * 3), IDX_PIXELS[:2], np.uint8([7, 7]))
    digests = []
    for name, array in zip(IDX_FILE_NAMES, arrays, strict=True):
        data = gzip.compress(encode_idx(array))
        (tmp_path / name).write_bytes(data)
        digests.append(hashlib.md5(data).hexdigest())
    monkeypatch.setenv("MOTIONVAE_CACHE", str(tmp_path / "cache"))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        serve = functools.partial(server.serve_forever, poll_interval=0.01)
        threading.Thread(target=serve, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        for name, named_set in list(NAMED_SETS.items()):
            monkeypatch.setitem(NAMED_SETS, name, named_set._replace(url=url, md5_digests=digests))
        yield
        server.shutdown()


def test_named_set_is_downloaded_and_filtered_by_class(local_named_sets):
    images = zoo.load_images("mnist", zoo.DataOptions(classes=("7",)))
    np.testing.assert_array_equal(images.pixels[:, 0], IDX_PIXELS[1::2])


def test_named_set_has_test_split(local_named_sets):
    assert len(zoo.load_images("mnist", test=True)) == 2


def test_fashion_mnist_has_class_names(local_named_sets):
    assert zoo.load_images("fashion-mnist").classes == ["dress", "sneaker"]


def test_truncated_idx_file_is_rejected():
    with pytest.raises(InputError, match="cut short"):
        read_idx(encode_idx(IDX_PIXELS)[:-1])
