"""Matching the `clip` column of a tags file to take names."""

import pytest

from mocap.errors import InputError
from mocap.importing.tag_files import read_annotations


def match_takes(directory, clip, takes):
    path = directory / "tags.csv"
    path.write_text(f"clip,tag\n{clip},styles/limp\n")
    return sorted(read_annotations([("", path)], takes))


@pytest.mark.parametrize(
    ("clip", "take"),
    [
        ("walk.002", "walk"),
        ("walk.002.bvh", "walk"),
        ("walk.fast", "day1/walk"),
        ("pack:Walk.001", "pack:Walk"),
        ("w*.002", "walk"),
    ],
)
def test_missing_dotted_name_does_not_match_its_prefix(tmp_path, clip, take):
    with pytest.raises(InputError, match="there is no usable clip"):
        match_takes(tmp_path, clip, [take])


@pytest.mark.parametrize(
    ("clip", "expected"),
    [
        ("walk.002", "walk.002"),
        ("walk.002.bvh", "walk.002"),
        ("walk.BVH", "walk"),
        ("walk.txt", "walk"),
        ("run.*", "run"),
    ],
)
def test_motion_file_extension_is_optional(tmp_path, clip, expected):
    assert match_takes(tmp_path, clip, ["walk", "walk.002", "run"]) == [expected]
