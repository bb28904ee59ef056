import numpy as np
import pytest

from mocap.formats import read_motion


@pytest.fixture
def glb_file(run_cli, walk_file, tmp_path):
    run_cli("convert", walk_file, tmp_path / "walk.glb")
    return tmp_path / "walk.glb"


@pytest.fixture
def two_actor_file(tmp_path):
    actor = "ROOT a\n{\nOFFSET 0 0 0\nCHANNELS 1 Xposition\n}\n"
    path = tmp_path / "two_actors.bvh"
    path.write_text(f"HIERARCHY\n{actor * 2}MOTION\nFrames: 1\nFrame Time: 0.04\n3 4\n")
    return path


def test_round_trip_through_glb_preserves_motion(run_cli, walk_file, glb_file, tmp_path):
    run_cli("convert", glb_file, tmp_path / "out.bvh")
    positions_in_cm = read_motion(tmp_path / "out.bvh").positions * 100
    np.testing.assert_allclose(positions_in_cm, read_motion(walk_file).positions, atol=0.01)


@pytest.mark.parametrize(
    ("source_fixture", "advice"), [("walk_file", "omit --take"), ("glb_file", "one of motion")]
)
def test_unknown_take_is_refused(run_cli, tmp_path, request, source_fixture, advice):
    source = request.getfixturevalue(source_fixture)
    error = run_cli("convert", source, tmp_path / "out.bvh", "--take", "nope", fails=True)
    assert "no take 'nope'" in error
    assert advice in error
    assert not (tmp_path / "out.bvh").exists()


def test_single_take_may_be_named(run_cli, glb_file, tmp_path):
    run_cli("convert", glb_file, tmp_path / "out.bvh", "--take", "motion")
    converted = read_motion(tmp_path / "out.bvh")
    np.testing.assert_allclose(converted.positions, read_motion(glb_file).positions, atol=1e-4)


def test_file_with_two_actors_needs_take(run_cli, two_actor_file, tmp_path):
    assert "one of 1, 2" in run_cli("convert", two_actor_file, tmp_path / "out.bvh", fails=True)


def test_take_selects_actor(run_cli, two_actor_file, tmp_path):
    run_cli("convert", two_actor_file, tmp_path / "out.bvh", "--take", 2)
    assert read_motion(tmp_path / "out.bvh").root.tolist() == [[4, 0, 0]]
