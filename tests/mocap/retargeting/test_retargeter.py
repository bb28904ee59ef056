import numpy as np
import pytest
import torch

from mocap.analysis.motion_metrics import Trajectory, compute_foot_metrics
from mocap.geometry.rotations import from_euler, to_unit_vectors, yaw_to_matrix
from mocap.importing import ImportOptions, import_motion
from mocap.retargeting.retargeter import Retargeter, retarget
from mocap.rig_file import read_rig
from motionvae.runtime.tracing import create_session, trace_to_onnx
from tests.mocap.conftest import Figure

GRAPH_INPUTS = ["orientations", "positions", "stance", "previous_toes"]


@pytest.fixture(scope="module")
def game_rig(tmp_path_factory):
    """Small and wide, with a root bone, feet that are its children, and a twist bone."""
    figure = Figure().rooted().hang("ankle#", "root")
    figure.add(("elbow_twist#", "elbow#", (0.59, 1.44, 0)))
    figure.scale_positions([1, 0.7, 1])
    return read_rig(figure.write(tmp_path_factory.mktemp("game_rig") / "figure.gltf"))


@pytest.fixture(scope="module")
def retargeted_walk(rig, walk, game_rig):
    return retarget(walk, rig, game_rig)


def measure_imported_feet(source_path, output_path, options=None):
    dataset = import_motion([source_path], output_path, options)
    motion = dataset.clip(dataset.names[0]).motion
    return compute_foot_metrics([Trajectory.from_motion(dataset.rig, motion)])


def measure_stance_width(rig, motion):
    """Return the mean lateral distance between the toes, in leg lengths."""
    offsets = np.diff(rig.get_toe_positions(motion), axis=1)
    local_offsets = offsets @ yaw_to_matrix(rig.compute_heading(motion))
    return abs(local_offsets[..., 0].mean()) / rig.leg_length


def compute_forearm_directions(rig, motion):
    arm = rig.anatomy.arms[0]
    return to_unit_vectors(motion.positions[:, arm.end] - motion.positions[:, arm.middle])


def to_tensor(array):
    return torch.from_numpy(array.astype("f4") if array.dtype == float else array)


@pytest.mark.parametrize(
    "name", ["cmu_02_01.amc", "pymo_AV_8Walk.bvh", "pybvh_mixed_orders.bvh", "blender_walk01.bvh"]
)
def test_feet_stay_planted_on_another_rig(
    external_data_directory, formats_directory, tmp_path, name
):
    target_path = external_data_directory / "mocap" / "accad" / "Male1_B3_Walk.bvh"
    options = ImportOptions(rig=str(target_path))
    before = measure_imported_feet(formats_directory / name, tmp_path / "before.h5")
    after = measure_imported_feet(formats_directory / name, tmp_path / "after.h5", options)
    assert after["planted_foot_speed"] < 1.25 * before["planted_foot_speed"] + 0.5
    assert after["off_floor"] < before["off_floor"] + 2


def test_round_trip_error_is_under_two_centimetres(rig, walk, game_rig, retargeted_walk):
    restored = retarget(retargeted_walk, game_rig, rig)
    assert np.linalg.norm(restored.positions - walk.positions, axis=-1).mean() < 0.02


def test_round_trip_through_narrow_figure_keeps_stance_width(rig, walk, figure, tmp_path):
    figure.scale_positions([0.5, 1, 1])
    narrow_rig = read_rig(figure.write(tmp_path / "figure.gltf"))
    retargeted = retarget(walk, rig, narrow_rig)
    restored = retarget(retargeted, narrow_rig, rig)
    expected_width = pytest.approx(measure_stance_width(rig, walk), abs=0.02)
    assert measure_stance_width(narrow_rig, retargeted) == expected_width
    assert measure_stance_width(rig, restored) == expected_width


def test_forearm_keeps_source_direction(rig, walk, game_rig, retargeted_walk):
    expected = compute_forearm_directions(rig, walk)
    actual = compute_forearm_directions(game_rig, retargeted_walk)
    assert np.degrees(np.arccos((actual * expected).sum(1).min())) < 5


def test_twist_bone_at_midpoint_takes_half_of_hand_twist(game_rig):
    wrist = game_rig.anatomy.arms[0].end
    pose = game_rig.reference_pose
    orientations = np.array(pose.world[0])
    orientations[:, wrist] = from_euler("X", np.array([1.0])) @ orientations[:, wrist]
    retargeter = Retargeter(game_rig, game_rig)
    stance = retargeter.compute_target_stance(orientations)
    retargeted, _ = retargeter(orientations, pose.positions, stance, toe_steps=np.zeros((1, 2, 3)))
    twist_joint = game_rig.skeleton.find_joint("elbow_twistL")
    rotation = retargeted[0, twist_joint] @ game_rig.reference[twist_joint].T
    np.testing.assert_allclose(rotation, from_euler("X", np.array([0.5])), atol=0.02)


def test_result_does_not_depend_on_chunk_size(rig, walk, game_rig, retargeted_walk, monkeypatch):
    def iterate_small_chunks(motion):
        return (motion[start : start + 7] for start in range(0, len(motion), 7))

    monkeypatch.setattr("mocap.motion.Motion.iterate_chunks", iterate_small_chunks)
    chunked = retarget(walk, rig, game_rig)
    np.testing.assert_allclose(chunked.positions, retargeted_walk.positions, atol=1e-9)


def test_onnx_step_matches_numpy(rig, walk, game_rig, retargeted_walk):
    retargeter = Retargeter(rig, game_rig).convert_arrays(to_tensor)
    file_pose = game_rig.create_file_pose().convert_arrays(to_tensor)

    def retarget_frame(orientations, positions, stance, previous_toes):
        toes = retargeter.compute_source_toes(orientations, positions)
        target_stance = retargeter.compute_target_stance(orientations)
        toe_steps = toes - previous_toes
        grip = retargeter.compute_grip(toes, toe_steps)
        stance = retargeter.advance_stance(stance, target_stance, toe_steps, grip)
        return *file_pose(*retargeter(orientations, positions, stance, toe_steps)), stance, toes

    orientations, positions = (np.ascontiguousarray(values, "f4") for values in walk.world)
    first_pose = [to_tensor(orientations[:1]), to_tensor(positions[:1])]
    initial_state = [
        retargeter.compute_target_stance(first_pose[0]),
        retargeter.compute_source_toes(*first_pose),
    ]
    graph = trace_to_onnx(retarget_frame, [*first_pose, *initial_state], GRAPH_INPUTS)
    session = create_session(graph)

    expected = game_rig.to_file_hierarchy(retargeted_walk)
    state = [tensor.numpy() for tensor in initial_state]
    for frame in range(len(walk)):
        inputs = [orientations[frame : frame + 1], positions[frame : frame + 1], *state]
        feed = dict(zip(GRAPH_INPUTS, inputs, strict=True))
        rotations, translations, *state = session.run(None, feed)
        np.testing.assert_allclose(rotations[0], expected.rotations[frame], atol=5e-3)
        np.testing.assert_allclose(translations[0, 1:], expected.translations[frame, 1:], atol=1e-3)
