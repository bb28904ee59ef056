import json
import shutil
import zipfile

import pytest

from mocap.importing import ImportOptions, import_motion
from mocap.importing.named_sets import CREDITS
from mocap.importing.provenance import describe_source_change, describe_sources

DEFAULT_OPTIONS = ImportOptions()


def get_content_hash(*sources, options=DEFAULT_OPTIONS):
    return describe_sources(sources, options)["content"]


def test_named_set_credit_precedes_user_credit():
    provenance = describe_sources(["pybullet"], ImportOptions(credit="Mine"))
    assert provenance["options"]["credit"] == f"{CREDITS['pybullet']}; Mine"


def test_repeated_credit_is_stored_once():
    provenance = describe_sources(["pybullet"], ImportOptions(credit=CREDITS["pybullet"]))
    assert provenance["credits"] == [CREDITS["pybullet"]]


def test_content_hash_ignores_location_and_other_files(clip_directory, tmp_path):
    with zipfile.ZipFile(tmp_path / "packed.zip", "w") as archive:
        for path in clip_directory.iterdir():
            archive.write(path, path.name)
    moved = shutil.copytree(clip_directory, tmp_path / "moved")
    (moved / "notes.md").write_text("no motion")
    assert (
        get_content_hash(clip_directory)
        == get_content_hash(moved)
        == get_content_hash(tmp_path / "packed.zip")
    )


def test_content_hash_includes_unreadable_motion_file(clip_directory, tmp_path):
    moved = shutil.copytree(clip_directory, tmp_path / "moved")
    (moved / "empty.bvh").touch()
    assert get_content_hash(clip_directory) != get_content_hash(moved)


def test_content_hash_includes_asf_beside_amc(tmp_path):
    (tmp_path / "01_01.amc").write_text("frames")
    (tmp_path / "01.ASF").write_text("bones")
    before = get_content_hash(tmp_path / "01_01.amc")
    (tmp_path / "01.ASF").write_text("other")
    assert get_content_hash(tmp_path / "01_01.amc") != before


def test_content_hash_includes_gltf_buffer(tmp_path):
    document = {
        "asset": {"version": "2.0"},
        "nodes": [{"name": "hips"}],
        "skins": [{"joints": [0]}],
    }
    document["buffers"] = [{"uri": "a.bin", "byteLength": 4}]
    (tmp_path / "a.gltf").write_text(json.dumps(document))
    (tmp_path / "a.bin").write_bytes(b"1234")
    before = get_content_hash(tmp_path)
    (tmp_path / "a.bin").write_bytes(b"4321")
    assert get_content_hash(tmp_path) != before


def test_content_hash_includes_bone_map(walk_file, tmp_path):
    options = ImportOptions(bone_map=(str(tmp_path / "map.json"),))
    (tmp_path / "map.json").write_text('{"hips": "Hips"}')
    before = describe_sources([walk_file], options)
    (tmp_path / "map.json").write_text('{"hips": "Root"}')
    assert get_content_hash(walk_file, options=options) != before["content"]


def test_bone_map_is_stored_without_its_directory(walk_file, tmp_path):
    (tmp_path / "map.json").write_text('{"hips": "Hips"}')
    options = ImportOptions(bone_map=(str(tmp_path / "map.json"),))
    provenance = describe_sources([walk_file], options)
    assert provenance["options"]["bone_map"] == ["map.json"]
    assert str(tmp_path) not in str(provenance)


@pytest.fixture
def source_directory(walk_file, tmp_path):
    directory = shutil.copytree(walk_file.parent, tmp_path / "clips")
    shutil.copy2(walk_file, directory / "more.bvh")
    (directory / "broken.bvh").write_text("unreadable")
    return directory


@pytest.fixture
def imported_dataset(source_directory, tmp_path):
    return import_motion([source_directory], tmp_path / "data.h5")


def test_unchanged_sources_report_no_change(imported_dataset, source_directory):
    assert describe_source_change(imported_dataset, [source_directory], DEFAULT_OPTIONS) is None


@pytest.mark.parametrize(
    "modify",
    [
        lambda directory: shutil.copy2(directory / "walk.bvh", directory / "new.bvh"),
        lambda directory: (directory / "more.bvh").unlink(),
        lambda directory: (directory / "walk.bvh").write_text("edited"),
    ],
    ids=["added", "removed", "edited"],
)
def test_changed_file_is_reported(imported_dataset, source_directory, modify):
    modify(source_directory)
    assert "mocap" in describe_source_change(imported_dataset, [source_directory], DEFAULT_OPTIONS)


def test_changed_option_is_reported(imported_dataset, source_directory):
    change = describe_source_change(imported_dataset, [source_directory], ImportOptions(up="Y"))
    assert "up None, not Y" in change
