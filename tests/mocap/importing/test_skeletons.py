import json
from dataclasses import replace

import numpy as np
import pytest

from mocap.errors import InputError
from mocap.formats import write_motion
from mocap.importing import import_motion, takes
from mocap.rigging.anatomy import TO_Y_UP


def prefix_joint_names(motion, prefix):
    names = tuple(prefix + name for name in motion.skeleton.names)
    return replace(motion, skeleton=replace(motion.skeleton, names=names))


def scale_motion(motion, factor):
    return motion.transform(np.eye(3), factor)


def measure_hip_heights(dataset):
    return {
        name: dataset.rig.get_hip_centre(dataset.clip(name).motion)[:, 1].mean()
        for name in dataset.names
    }


@pytest.mark.parametrize("name", ["a", "z"])
def test_lying_take_does_not_change_up_axis(import_takes, walk, straight_walk, lying, name):
    dataset = import_takes({"m": walk, "n": straight_walk, name: lying})
    assert (dataset.rig.anatomy.up, len(dataset.rig.legs)) == ("Y", 2)
    heights = measure_hip_heights(dataset)
    assert heights[name] < 0.2
    assert heights["m"] > 0.85


def test_result_is_independent_of_file_names_and_order(
    rig, import_takes, walk, locomotion, monkeypatch
):
    monkeypatch.setattr(takes, "MAX_SAMPLED_POSES", 2000)  # forces downsampling of the samples
    motions = [
        scale_motion(walk, 0.9),
        locomotion,
        scale_motion(walk[30:], 1.1),
        prefix_joint_names(walk, "other_"),
    ]
    forward = import_takes(dict(zip("abcd", motions, strict=True)))
    backward = import_takes(dict(zip("dcba", motions, strict=True)))
    assert forward.rig.to_json() == backward.rig.to_json()
    assert forward.rig.leg_length == pytest.approx(rig.leg_length)  # the median actor
    for forward_name, backward_name in zip("abcd", "dcba", strict=True):
        assert np.array_equal(
            forward.clip(forward_name).motion.positions,
            backward.clip(backward_name).motion.positions,
        )


def test_joint_hints_apply_to_skeleton_with_those_joints(import_takes, walk):
    motions = {"a": walk, "b": walk[9:], "c": prefix_joint_names(walk, "other_")}
    dataset = import_takes(motions, hips="Hips", toes=("other_LeftFoot", "other_RightFoot"))
    assert dataset.names == ["a", "b", "c"]
    toes = {name: summary["toes"][0] for name, summary in dataset.provenance["skeletons"].items()}
    assert toes == {"a": "LeftToeBase", "c": "other_LeftFoot"}


def test_joint_hint_that_matches_no_skeleton_is_rejected(import_takes, walk):
    with pytest.raises(InputError, match="`hips`: no skeleton has Pelvis"):
        import_takes({"a": walk, "c": prefix_joint_names(walk, "other_")}, hips="Pelvis")


@pytest.fixture
def other_rig_file(rig, walk, tmp_path):
    path = tmp_path / "other.bvh"
    write_motion(path, rig.to_source(prefix_joint_names(walk, "other_")))
    return path


@pytest.fixture
def bone_maps(run_cli, other_rig_file, tmp_path):
    """One bone map for `other_rig_file`, without toes, so that its feet replace them."""
    path = tmp_path / "map.json"
    run_cli("inspect", other_rig_file, "--write-bone-map", path)
    bone_map = json.loads(path.read_text())
    bone_map["bones"] |= {"leftToes": None, "rightToes": None}
    path.write_text(json.dumps(bone_map))
    return (str(path),)


def test_bone_map_applies_to_its_skeleton(import_takes, walk, bone_maps):
    dataset = import_takes({"a": walk, "c": prefix_joint_names(walk, "other_")}, bone_map=bone_maps)
    toes = [dataset.provenance["skeletons"][name]["toes"][0] for name in "ac"]
    assert toes == ["LeftToeBase", "other_LeftFoot"]


def test_bone_map_applies_to_requested_rig(import_takes, walk, bone_maps, other_rig_file):
    dataset = import_takes({"a": walk}, bone_map=bone_maps, rig=str(other_rig_file))
    assert dataset.rig.summarize()["toes"][0] == "other_LeftFoot"


def test_bone_map_that_matches_no_skeleton_is_rejected(import_takes, walk, bone_maps):
    with pytest.raises(InputError, match=r"map\.json: .* which the rig lacks"):
        import_takes({"a": walk}, bone_map=bone_maps)


def test_axis_and_unit_hints_skip_skeleton_that_contradicts_them(import_takes, walk, straight_walk):
    other = prefix_joint_names(straight_walk, "other_").transform(TO_Y_UP["Z"].T, 0.01)
    dataset = import_takes({"a": walk, "b": walk[9:], "c": other}, up="Y", metres_per_unit=0.01)
    summary = dataset.provenance["skeletons"]["c"]
    assert (summary["up_axis"], summary["metres_per_unit"]) == ("Z", 1)
    assert measure_hip_heights(dataset)["c"] > 0.85


def test_axis_hint_applies_to_skeleton_that_only_lies(import_takes, walk, lying):
    dataset = import_takes(
        {"a": walk, "b": walk[9:], "c": prefix_joint_names(lying, "other_")}, up="Y"
    )
    assert measure_hip_heights(dataset)["c"] < 0.2


def test_import_command_lists_skeletons_and_change_counts(run_cli, import_takes, walk):
    directory = import_takes(
        {"a": walk, "b": walk.resample(60), "c": prefix_joint_names(walk, "my_")}
    ).path.parent
    lines = run_cli("import", directory, "-o", directory / "again.h5").splitlines()
    (skeleton_line,) = [line for line in lines if line.startswith("  1 like c: --up Y")]
    assert "--hips my_Hips" in skeleton_line
    assert any(line.startswith("Takes levelled: 3, resampled: 1") for line in lines)


def test_real_floor_takes_share_up_axis_of_walking_takes(external_data_directory, tmp_path):
    directory = external_data_directory / "mocap" / "accad_more" / "male2"
    floor_files = sorted([*directory.glob("*Lie*"), *directory.glob("*Crawl*")])
    dataset = import_motion([*floor_files, *sorted(directory.glob("*_B1*"))], tmp_path / "a.h5")
    assert not dataset.provenance["skipped"]
    assert len(dataset.rig.legs) == 2
    heights = measure_hip_heights(dataset)
    assert all(0.08 < heights[file.stem] < 0.4 for file in floor_files)
    assert heights["Male2_B1_StandToWalk"] > 0.8
