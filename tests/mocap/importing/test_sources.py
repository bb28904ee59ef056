import functools
import http.server
import threading
import zipfile

import pytest

from mocap.errors import InputError
from mocap.importing import import_motion, named_sets
from mocap.io.downloads import download_files


def test_unreadable_files_are_reported_and_others_imported(walk_file, tmp_path):
    with zipfile.ZipFile(tmp_path / "takes.zip", "w") as archive:
        archive.write(walk_file, "day 1/good.BVH")
        archive.writestr("day 1/bad.bvh", walk_file.read_text()[:-500])
        archive.writestr("day 1/scene.c3d", "Kaydara")
        archive.writestr("__MACOSX/day 1/._good.BVH", "junk")
        archive.writestr("notes.txt", "hello")
    dataset = import_motion([tmp_path / "takes.zip"], tmp_path / "a.h5")
    assert dataset.names == ["day 1/good"]
    bvh_message, c3d_message = dataset.provenance["skipped"]
    assert "bad.bvh" in bvh_message
    assert "cut short" in bvh_message
    assert "markers" in c3d_message


def test_skip_messages_omit_source_directories(walk_file, tmp_path):
    directory = tmp_path / "private"
    (directory / "takes" / "day 1").mkdir(parents=True)
    (directory / "takes" / "day 1" / "bad.bvh").write_text("HIERARCHY")
    (directory / "loose.AMC").write_text(":DEGREES\n1\nroot 0 0 0 0 0 0\n")
    with zipfile.ZipFile(directory / "more.zip", "w") as archive:
        archive.writestr("day 2/cut.bvh", walk_file.read_text()[:-500])
    sources = [walk_file, directory / "takes", directory / "loose.AMC", directory / "more.zip"]
    messages = import_motion(sources, tmp_path / "a.h5").provenance["skipped"]
    paths = {message.split(":")[0].replace("\\", "/") for message in messages}
    assert paths == {"day 1/bad.bvh", "loose.AMC", "day 2/cut.bvh"}
    assert b"private" not in (tmp_path / "a.h5").read_bytes()


@pytest.mark.parametrize(
    ("declared_size", "message"), [(100, "not a readable"), (2**31, "past the limit")]
)
def test_zip_entry_with_false_size_is_rejected(tmp_path, declared_size, message):
    with zipfile.ZipFile(tmp_path / "bomb.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.bvh", b"0" * 10**7)
        archive.filelist[0].file_size = declared_size
    with pytest.raises(InputError, match=message):
        import_motion([tmp_path / "bomb.zip"], tmp_path / "a.h5")


def test_pybullet_clips_import_by_name(tmp_path):
    dataset = import_motion(["pybullet"], tmp_path / "a.h5")
    assert sorted(dataset.names) == ["humanoid3d_run", "humanoid3d_walk"]
    assert dataset.rig.summarize()["toes"] == ["left_ankle", "right_ankle"]
    assert 0.3 < dataset.clip("humanoid3d_walk").contacts.mean() < 0.7


@pytest.fixture
def accad_url(external_data_directory, tmp_path, monkeypatch):
    """The URL of a local server for the ACCAD files, which are downloaded to an empty cache."""
    handler = functools.partial(
        http.server.SimpleHTTPRequestHandler, directory=external_data_directory / "mocap" / "accad"
    )
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        monkeypatch.setattr(named_sets, "ACCAD_URL", url)
        monkeypatch.setenv("MOTIONVAE_CACHE", str(tmp_path))
        yield url
        server.shutdown()


@pytest.mark.usefixtures("accad_url")
def test_accad_is_downloaded_by_name(tmp_path):
    dataset = import_motion(["accad"], tmp_path / "a.h5")
    assert len(dataset.names) == 42
    assert "Ohio State" in dataset.provenance["options"]["credit"]


def test_download_with_wrong_hash_is_rejected(accad_url):
    with pytest.raises(InputError, match="could not download"):
        download_files("other", accad_url, {"Male1_B3_Walk.bvh": "0" * 64})
