import numpy as np
import pytest

from envs import generate
from mocap.formats import read_takes
from mocap.geometry.rotations import yaw_to_matrix
from mocap.importing import import_motion
from motionvae import RunOptions, train

METRES_PER_FOOT = 0.3048


def get_paper_joint_order(rig):
    """Return the joints with the toes first, and the hips at index 11."""
    toes = [leg.toe for leg in rig.legs]
    others = [joint for joint in range(21, 0, -1) if joint not in toes]
    return [*toes, *others[:9], 0, *others[9:]]


def write_npz(path, rig, motion, order):
    """Write two clips of `motion` in the paper's layout, with the joints in `order`."""
    origins = rig.get_hip_centre(motion) * [1, 0, 1]
    yaw = rig.compute_heading(motion)
    local_displacements = np.diff(origins, axis=0)[:, None] @ yaw_to_matrix(yaw[:-1])
    local_positions = (motion.positions[:, order] - origins[:, None]) @ yaw_to_matrix(yaw)
    frames = np.zeros((len(motion), 267))
    frames[1:, :2] = local_displacements[:, 0, ::2] / METRES_PER_FOOT
    frames[1:, 2] = np.diff(yaw)
    frames[:, 3:69] = local_positions.reshape(-1, 66) / METRES_PER_FOOT
    end_indices = [len(motion) - 1, 2 * len(motion) - 1]
    np.savez(path, data=np.vstack([frames, frames]), end_indices=end_indices)


@pytest.fixture(scope="module", params=["root_first", "paper"])
def joint_order(request, rig):
    return list(range(22)) if request.param == "root_first" else get_paper_joint_order(rig)


@pytest.fixture(scope="module")
def npz_file(rig, walk, joint_order, tmp_path_factory):
    path = tmp_path_factory.mktemp("npz") / "mocap.npz"
    write_npz(path, rig, walk, joint_order)
    return path


@pytest.fixture(scope="module")
def npz_dataset(npz_file):
    return import_motion([npz_file], npz_file.with_suffix(".h5"))


def test_inferred_skeleton_reproduces_the_positions(npz_file, joint_order, walk):
    take, _ = read_takes(npz_file).values()
    joints = [joint_order[int(name.removeprefix("joint"))] for name in take.skeleton.names]
    assert joints[0] == 0
    actual = take.positions * METRES_PER_FOOT
    np.testing.assert_allclose(actual, walk.positions[:, joints], atol=0.01)


def test_import_finds_the_toes(npz_dataset, joint_order, rig):
    expected = [f"joint{joint_order.index(leg.toe)}" for leg in rig.legs]
    assert npz_dataset.rig.summarize()["toes"] == expected


def test_imported_data_trains_a_character(npz_dataset, tiny_recipe, tmp_path):
    character = train(npz_dataset.path, tmp_path / "character", tiny_recipe, RunOptions(quiet=True))
    assert np.isfinite(generate("random", character, seconds=1).positions).all()


def test_amass_file_is_refused_with_conversion_advice(run_cli, tmp_path):
    np.savez(tmp_path / "a.npz", poses=np.zeros((30, 156)), trans=np.zeros((30, 3)))
    line = run_cli("import", tmp_path / "a.npz", "-o", tmp_path / "a.h5", fails=True)
    assert "SMPL" in line
    assert "Blender" in line
