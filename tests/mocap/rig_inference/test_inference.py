"""The up axis, the unit and the leg count that `infer_rig` finds for takes."""

from dataclasses import replace

import numpy as np
import pytest

from mocap.formats import read_motion, read_takes
from mocap.geometry.rotations import from_euler
from mocap.rig_inference.inference import infer_rig

CRAWL_AND_LIE_PATTERN = "mocap/accad_more/*/*_A*[CL][ri][ae][wTD.]*"


@pytest.fixture(scope="module")
def walk_take(walk_file):
    """The walk as read from BVH, in centimetres."""
    return read_motion(walk_file)


@pytest.mark.parametrize("scale", [0.45, 0.5, 0.7])
def test_child_in_centimetres_is_not_taken_for_adult_in_inches(walk_take, scale):
    assert infer_rig([walk_take.transform(np.eye(3), scale)]).metres_per_unit == 0.01


@pytest.mark.parametrize("has_walk", [False, True])
def test_long_takes_of_lying_keep_y_up(walk_take, has_walk):
    lying = walk_take[np.zeros(300, int)].transform(from_euler("X", np.array([-np.pi / 2])))
    lying = replace(lying, root=lying.root * [1, 0, 1] + [70, 10, -150])
    rig = infer_rig([lying, lying, walk_take] if has_walk else [lying])
    assert rig.anatomy.up == "Y"
    assert len(rig.legs) == 2


def test_real_crawling_and_lying_takes_are_bipeds_with_y_up(external_data_directory):
    for path in external_data_directory.glob(CRAWL_AND_LIE_PATTERN):
        rig = infer_rig(list(read_takes(path).values()))
        assert rig.anatomy.up == "Y", path.name
        assert len(rig.legs) == 2, path.name
        assert rig.metres_per_unit == 0.01, path.name
