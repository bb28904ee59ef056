import json
import shutil

import h5py
import pytest

from mocap.dataset import Dataset
from mocap.errors import InputError


@pytest.fixture
def copy_path(recordings, tmp_path):
    return shutil.copyfile(recordings.path, tmp_path / "copy.h5")


def test_newer_version_is_refused(copy_path):
    with h5py.File(copy_path, "r+") as file:
        file.attrs["version"] = 99
    with pytest.raises(InputError, match=r"copy\.h5: .*upgrade"):
        Dataset(copy_path)


def test_external_link_is_refused(recordings, copy_path):
    with h5py.File(copy_path, "r+") as file:
        del file["root"]
        file["root"] = h5py.ExternalLink(str(recordings.path), "root")
    with pytest.raises(InputError, match=r"copy\.h5: .*outside the file"):
        Dataset(copy_path)


def test_truncated_file_is_refused(copy_path):
    copy_path.write_bytes(copy_path.read_bytes()[:5000])
    with pytest.raises(InputError, match=r"copy\.h5: .*not a readable data set"):
        Dataset(copy_path)


def test_clip_range_beyond_the_tables_is_refused(copy_path):
    with h5py.File(copy_path, "r+") as file:
        file["clip_ranges"][0] = [0, 1_000_000]
    with pytest.raises(InputError, match="is damaged: frames 0 to 1000000"):
        Dataset(copy_path)


def test_copy_has_the_same_checksum(recordings, copy_path):
    assert Dataset(copy_path).compute_checksum() == recordings.compute_checksum()


@pytest.mark.parametrize("table", ["root", "rotations", "contacts"])
def test_checksum_depends_on_the_last_frame(recordings, copy_path, table):
    with h5py.File(copy_path, "r+") as file:
        file[table][-1] = file[table][-1] == 0
    assert Dataset(copy_path).compute_checksum() != recordings.compute_checksum()


def test_checksum_depends_on_the_rig(recordings, copy_path):
    with h5py.File(copy_path, "r+") as file:
        file["rig"][()] = json.dumps(json.loads(file["rig"][()]) | {"metres_per_unit": 7})
    assert Dataset(copy_path).compute_checksum() != recordings.compute_checksum()
