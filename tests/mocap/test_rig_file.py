"""An avatar's unit of length, and the warning when it is guessed."""

import pytest

from mocap.rig_file import RigFile


def read_scaled_avatar(figure, directory, scale):
    figure.holder = {"scale": [scale] * 3}
    return RigFile.read(figure.write(directory / "avatar.gltf"))


@pytest.mark.parametrize("scale", [0.08, 5])
def test_small_or_large_avatar_is_in_metres_without_warning(figure, tmp_path, scale):
    avatar = read_scaled_avatar(figure, tmp_path, scale)
    assert avatar.rig.metres_per_unit == 1
    assert avatar.list_warnings() == []


def test_implausibly_large_avatar_is_in_centimetres_with_warning(figure, tmp_path):
    avatar = read_scaled_avatar(figure, tmp_path, 100)
    assert avatar.rig.metres_per_unit == 0.01
    assert len(avatar.list_warnings()) == 1
