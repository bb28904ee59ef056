"""A source rig's root bone carries the root motion when its clips are written again."""

import numpy as np
import pytest

from mocap.export import export_motion
from mocap.formats import read_motion
from mocap.geometry.rotations import yaw_to_matrix
from mocap.importing import import_motion
from tests.mocap.conftest import Figure


@pytest.fixture(scope="module")
def round_trip(rig, walk, tmp_path_factory):
    """The imported rig and clip of a BVH with a root bone, and that clip as written to BVH."""
    directory = tmp_path_factory.mktemp("root_bone")
    avatar_path = Figure().rooted().write(directory / "avatar.gltf")
    export_motion(directory / "source.bvh", walk, rig, onto=avatar_path)
    dataset = import_motion([directory / "source.bvh"], directory / "data.h5")
    clip = dataset.clip("source").motion
    export_motion(directory / "output.bvh", clip, dataset.rig)
    return dataset.rig, clip, read_motion(directory / "output.bvh")


def test_root_bone_lies_on_floor_under_hips(round_trip):
    rig, clip, written = round_trip
    np.testing.assert_allclose(written.root, rig.get_hip_centre(clip) * [1, 0, 1], atol=1e-4)


def test_root_bone_follows_heading(round_trip):
    rig, clip, written = round_trip
    relative_rotations = yaw_to_matrix(-rig.compute_heading(clip)) @ written.rotations[:, 0]
    assert np.ptp(relative_rotations, axis=0).max() < 1e-4


def test_root_motion_does_not_move_other_joints(round_trip):
    _, clip, written = round_trip
    np.testing.assert_allclose(written.positions[:, 1:], clip.positions[:, 1:], atol=1e-4)
