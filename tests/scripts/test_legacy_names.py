"""Joint names in an encoding from before Unicode, through every command that writes them."""

import json
import re
from types import SimpleNamespace

import pytest
from pygltflib import GLTF2

from mocap.formats import read_motion
from mocap.io.files import decode_text, encode_text, escape_invalid_unicode
from scripts.main import main

# In Shift-JIS, the second bytes of these three letters are {, } and \.
SUFFIXES = {"shift_jis": "ボマソ", "cp1252": " fémur\N{NO-BREAK SPACE}à"}


def find_joint_names(bvh_bytes):
    return re.findall(rb"(?:ROOT|JOINT) (.*)", bvh_bytes)


def add_legacy_suffix(bvh_bytes, encoding):
    suffix = SUFFIXES[encoding].encode(encoding)
    return re.sub(rb"(ROOT|JOINT) .*", lambda match: match[0] + suffix, bvh_bytes)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_unicode_is_decoded(encoding):
    assert decode_text("ROOT 腰\n".encode(encoding)) == "ROOT 腰\n"


def test_invalid_bytes_survive_round_trip():
    assert encode_text(decode_text(b"f\xe9mur")) == b"f\xe9mur"


def test_escaping_changes_only_invalid_bytes():
    assert escape_invalid_unicode(decode_text(b"f\xe9mur")) == r"f\xe9mur"
    assert escape_invalid_unicode("fémur") == "fémur"


@pytest.mark.parametrize("encoding", SUFFIXES)
@pytest.mark.parametrize("brace", [b"\n{", b" {", b"{"])
def test_convert_preserves_names(run_cli, walk_file, tmp_path, encoding, brace):
    content = add_legacy_suffix(walk_file.read_bytes(), encoding)
    (tmp_path / "in.bvh").write_bytes(re.sub(rb"\n\s*\{", brace, content))
    run_cli("convert", tmp_path / "in.bvh", tmp_path / "out.bvh")
    assert find_joint_names((tmp_path / "out.bvh").read_bytes()) == find_joint_names(content)


@pytest.fixture(scope="module")
def shift_jis(clip_directory, tmp_path_factory):
    """The paths of a clip with Shift-JIS names, and of the data set and character made from it."""
    directory = tmp_path_factory.mktemp("shift_jis")
    clip = directory / "clip.bvh"
    dataset = directory / "data.h5"
    character = directory / "hero"
    clip.write_bytes(add_legacy_suffix((clip_directory / "take0.bvh").read_bytes(), "shift_jis"))
    main(["import", str(clip), "-o", str(dataset)])
    main(["train", str(dataset), "-o", str(character), "--steps", "2", "--hidden", "16", "--quiet"])
    return SimpleNamespace(clip=clip, dataset=dataset, character=character)


@pytest.mark.parametrize("subject", ["clip", "dataset", "character"])
def test_inspect_prints_valid_unicode(run_cli, shift_jis, subject):
    path = getattr(shift_jis, subject)
    assert run_cli("inspect", path).encode()
    assert json.loads(run_cli("inspect", path, "--json").encode())


def test_generated_bvh_preserves_names(run_cli, shift_jis, tmp_path):
    run_cli("generate", shift_jis.character, "--seconds", 0.2, "-o", tmp_path / "out.bvh")
    expected_names = find_joint_names(shift_jis.clip.read_bytes())
    assert find_joint_names((tmp_path / "out.bvh").read_bytes()) == expected_names


def test_generated_glb_has_distinct_escaped_names(run_cli, shift_jis, tmp_path):
    run_cli("generate", shift_jis.character, "--seconds", 0.2, "-o", tmp_path / "out.glb")
    names = read_motion(shift_jis.clip).skeleton.names
    escaped_names = {escape_invalid_unicode(name).encode() for name in names}
    assert len(escaped_names) == len(find_joint_names(shift_jis.clip.read_bytes()))
    assert escaped_names <= {node.name.encode() for node in GLTF2.load(tmp_path / "out.glb").nodes}
