"""Files from real exporters, checked against known metadata and independent readers."""

import warnings
from functools import cache

import numpy as np
import pytest

from mocap.describe import describe_motion
from mocap.formats import read_motion

CMU_UNIT = 0.0254 / 0.45  # m
EXPECTED_METADATA = {  # frame count, fps, up axis, metres per unit, left toe
    "cmu_cgspeed_16_15.bvh": (472, 120, "Y", CMU_UNIT, "LeftToeBase"),
    "cmu_cgspeed_02_01.bvh": (344, 120, "Y", CMU_UNIT, "LeftToeBase"),
    "cmu_daz_09_01.bvh": (149, 120, "Y", 0.01, "lFoot"),
    "cmu_amc2bvh_16_01.bvh": (322, 30, "Y", CMU_UNIT, "ltoes"),
    "cmu_daz_05_20.bvh": (1096, 120, "Y", 0.01, "lFoot"),
    "cmu_3dsmax_131_01.bvh": (994, 120, "Y", CMU_UNIT, "LeftToe"),
    "cmu_3dsmax_131_03_metres.bvh": (1248, 120, "Y", 1, "LeftToe"),
    "blender_walk01.bvh": (101, 24, "Y", 0.01, "LeftFoot"),
    "mocapbank.bvh": (455, 30, "Y", 0.01, "LeftAnkle"),
    "rokoko_jesse_dance.bvh": (1007, 100, "Y", 0.01, "LeftToeBase"),
    "fair_zombie.bvh": (779, 30, "Z", None, "LeftToeBase"),
    "optitrack_assimp_Boxing_Toes.bvh": (3070, 100, "Y", 0.01, "LeftToes"),
    "threejs_pirouette.bvh": (592, 120, "Y", 0.01, "lFoot"),
    "pymo_AV_8Walk.bvh": (1064, 120, "Y", 0.0254, "LeftToeBase"),
    "pybvh_mixed_orders.bvh": (75, 30, "Z", 0.0254, "LeftToeBase"),
    "pybvh_test3.bvh": (100, 120, "Z", 0.0254, "LeftForeFoot"),
    "makehuman_run01_pose.bvh": (1, 24, "Z", 0.1, "toe1-1.L"),
    "cmu_16_15.amc": (471, 120, "Y", CMU_UNIT, "ltoes"),
    "cmu_02_01.amc": (343, 120, "Y", CMU_UNIT, "ltoes"),
    "cmu_09_01.amc": (148, 120, "Y", CMU_UNIT, "ltoes"),
    "cmu_16_01.amc": (322, 120, "Y", CMU_UNIT, "ltoes"),
    "HDM_bd_jogLeftCircle4StepsRstart_001_120.amc": (244, 120, "Y", CMU_UNIT, "ltoes"),
    "CesiumMan.glb": (48, 24, "Y", 1, "leg_joint_L_5"),
    "CesiumMan_embedded.gltf": (46, 24, "Y", 1, "leg_joint_L_5"),
}


@pytest.fixture(scope="module")
def describe_file(formats_directory):
    return cache(lambda name: describe_motion(formats_directory / name))


@pytest.mark.parametrize("name", EXPECTED_METADATA)
def test_metadata_matches_known_values(describe_file, name):
    frame_count, fps, up_axis, metres_per_unit, left_toe = EXPECTED_METADATA[name]
    metadata = describe_file(name)
    assert metadata["frames"] == frame_count
    assert metadata["fps"] == fps
    assert metadata["up_axis"] == up_axis
    assert metadata["toes"][0] == left_toe
    if metres_per_unit is not None:
        assert metadata["metres_per_unit"] == pytest.approx(metres_per_unit)


@pytest.mark.parametrize("name", [name for name in EXPECTED_METADATA if name.endswith(".bvh")])
def test_positions_match_pybvh(formats_directory, describe_file, name):
    import pybvh

    try:
        with warnings.catch_warnings(action="ignore"):
            expected = pybvh.read_bvh_file(formats_directory / name).joint_positions()
    except ValueError:
        pytest.skip("pybvh does not read this file")
    actual = read_motion(formats_directory / name).positions[: len(expected)]
    assert np.abs(actual - expected).max() * describe_file(name)["metres_per_unit"] < 1e-4


@pytest.mark.parametrize("take", ["16_15", "02_01"])
def test_amc_matches_its_bvh_conversion_up_to_the_chest(formats_directory, take):
    actual = read_motion(formats_directory / f"cmu_{take}.amc").positions[:, :14]
    expected = read_motion(formats_directory / f"cmu_cgspeed_{take}.bvh").positions[1:, :14]
    assert np.abs(actual - expected).max() * CMU_UNIT < 1e-4
