from dataclasses import replace
from itertools import count

import numpy as np
import pytest

from mocap.formats import write_motion
from mocap.geometry.rotations import UP, from_euler
from mocap.importing import ImportOptions, import_motion


@pytest.fixture(scope="session")
def straight_walk(read_recording):
    """Eight seconds at 1.3 m/s along z."""
    return read_recording("forward_1.3")[30:270]


@pytest.fixture(scope="session")
def locomotion(read_recording):
    """Ten seconds of standing, walking, turning a corner, running and stopping."""
    return read_recording("errand")


@pytest.fixture(scope="session")
def idle(locomotion):
    """Two seconds of standing, with a lateral sway of 1 cm."""
    held_pose = locomotion[np.zeros(60, int)]
    sway = 0.01 * np.sin(np.arange(60) / 8)
    return replace(held_pose, root=held_pose.root + sway[:, None] * [1, 0, 0])


@pytest.fixture(scope="session")
def lying(idle):
    """Lying on the back, with the toes up and the lowest joint 3 cm above the floor."""
    supine = idle.transform(from_euler("X", np.array([-np.pi / 2])))
    return replace(supine, root=supine.root + UP * (0.03 - supine.positions[..., 1].min()))


@pytest.fixture
def import_takes(rig, tmp_path):
    """A function that writes motions, by name, as BVH files in a new directory and imports it."""
    directory_numbers = count()

    def write_and_import(motions, **options):
        directory = tmp_path / str(next(directory_numbers))
        directory.mkdir()
        for name, motion in motions.items():
            write_motion(directory / f"{name}.bvh", rig.to_source(motion))
        return import_motion([directory], directory / "data.h5", ImportOptions(**options))

    return write_and_import
