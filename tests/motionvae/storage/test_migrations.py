import json
import shutil

import numpy as np
import pytest
import torch

from mocap.dataset import Dataset
from mocap.errors import InputError
from mocap.versioning import DATA_SET, Format
from motionvae import Character
from motionvae.storage.migrations import CHARACTER
from motionvae.storage.tensor_files import read_tensors, write_tensors


def double_root(header, arrays):
    arrays["root"] = arrays["root"][()] * 2


def record_first_value(header, arrays):
    header["first"] = float(arrays["root"][0])


def replace_credit(header, arrays):
    header["about"]["credit"] = "migrated"


def create_format(version):
    return Format("example", (double_root, record_first_value)[: version - 1])


def write_example(directory, version):
    path = directory / "example.safetensors"
    write_tensors(path, create_format(version), {"root": torch.ones(1)}, {})
    return path


@pytest.mark.parametrize(
    ("version", "expected_root", "expected_first"), [(1, 2, 2), (2, 1, 1), (3, 1, None)]
)
def test_later_migrations_apply_in_order(tmp_path, version, expected_root, expected_first):
    tensors, header = read_tensors(write_example(tmp_path, version), create_format(3))
    assert tensors["root"].item() == expected_root
    assert header.get("first") == expected_first
    assert header["version"] == 3


def test_newer_version_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"format 3 is newer .* \(2\); upgrade"):
        read_tensors(write_example(tmp_path, 3), create_format(2))


def test_other_format_is_refused(tmp_path):
    with pytest.raises(InputError, match="not a motionvae other"):
        read_tensors(write_example(tmp_path, 3), Format("other"))


def test_non_integer_version_is_refused():
    with pytest.raises(InputError, match="'1', is not a whole number"):
        create_format(1).check({"format": "motionvae example", "version": "1"})


def test_data_set_is_migrated_without_being_rewritten(dataset, monkeypatch):
    name = dataset.names[0]
    original_bytes = dataset.path.read_bytes()
    original_checksum = dataset.compute_checksum()
    original_root = dataset.clip(name).motion.root
    next_format = Format(DATA_SET.kind, (*DATA_SET.migrations, double_root))
    monkeypatch.setattr("mocap.dataset.DATA_SET", next_format)
    np.testing.assert_allclose(Dataset(dataset.path).clip(name).motion.root, 2 * original_root)
    assert dataset.path.read_bytes() == original_bytes
    assert Dataset(dataset.path).compute_checksum() == original_checksum


def test_character_is_migrated_without_being_rewritten(trained_directory, tmp_path, monkeypatch):
    directory = shutil.copytree(trained_directory, tmp_path / "character")
    next_format = Format(CHARACTER.kind, (*CHARACTER.migrations, replace_credit))
    monkeypatch.setattr("motionvae.character.io.manifest.CHARACTER", next_format)
    assert Character.load(directory).metadata["credit"] == "migrated"
    assert json.loads((directory / "character.json").read_text())["version"] == CHARACTER.version
