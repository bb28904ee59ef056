"""Which JSON file describes an export or baked clips."""

import json

import pytest

from mocap.errors import InputError
from motionvae.export.paths import get_description_path
from motionvae.storage.migrations import BAKED_CLIPS, EXPORT


def test_own_description_is_reused(tmp_path):
    (tmp_path / "knight.json").write_text(json.dumps(BAKED_CLIPS.create_header()))
    assert get_description_path(tmp_path / "knight.glb", BAKED_CLIPS) == tmp_path / "knight.json"


def test_qualified_name_stays_in_use_once_it_exists(tmp_path):
    (tmp_path / "knight.glb.json").write_text(json.dumps(BAKED_CLIPS.create_header()))
    assert (
        get_description_path(tmp_path / "knight.glb", BAKED_CLIPS) == tmp_path / "knight.glb.json"
    )


def test_foreign_file_at_qualified_name_is_refused(tmp_path):
    (tmp_path / "knight.json").write_text(json.dumps(EXPORT.create_header()))
    (tmp_path / "knight.glb.json").write_text("{}")
    with pytest.raises(InputError, match=r"knight\.glb\.json: is not a motionvae"):
        get_description_path(tmp_path / "knight.glb", BAKED_CLIPS)
