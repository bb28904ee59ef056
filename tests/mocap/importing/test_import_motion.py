from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from mocap.errors import InputError
from mocap.formats import read_motion, write_motion
from mocap.geometry.rotations import invert_rotation, rotate
from mocap.importing import ImportOptions, import_motion
from mocap.motion import Motion, Skeleton
from mocap.rigging.anatomy import TO_Y_UP
from mocap.rigging.axes_and_units import UNITS


def write_and_import(directory, motion):
    write_motion(directory / "clip.bvh", motion, overwrite=True)
    return import_motion([directory / "clip.bvh"], directory / "clip.h5", overwrite=True)


def randomize_joint_axes(motion, seed):
    """Return the same motion with each joint's local axes rotated at random."""
    skeleton = motion.skeleton
    axes = Rotation.random(len(skeleton), random_state=seed).as_matrix()
    offsets = rotate(invert_rotation(axes[list(skeleton.parents)]), skeleton.offsets)
    skeleton = replace(skeleton, offsets=offsets, tips=rotate(invert_rotation(axes), skeleton.tips))
    return replace(
        motion, skeleton=skeleton, rotations=skeleton.to_local_rotations(motion.world[0] @ axes)
    )


def move_offsets_to_channels(motion):
    drift = 1e-5 * np.arange(len(motion))[:, None, None] / len(motion)
    return replace(motion, translations=motion.skeleton.offsets * (1 + drift))


def add_dummy_root(motion):
    source = motion.skeleton
    skeleton = Skeleton(
        ("Reference", *source.names),
        (-1, *(parent + 1 for parent in source.parents)),
        *(np.vstack([[0, 0, 0], vectors]) for vectors in (source.offsets, source.tips)),
        ("XYZ", *source.orders),
    )
    translations = np.tile(skeleton.offsets, (len(motion), 1, 1))
    translations[:, 1] = motion.root
    rotations = np.concatenate([np.tile(np.eye(3), (len(motion), 1, 1, 1)), motion.rotations], 1)
    return Motion(skeleton, rotations, np.zeros((len(motion), 3)), motion.fps, translations)


def add_helper_joints(motion):
    """Attach 100 helper joints to the last joint."""
    source = motion.skeleton
    helper_offsets = (
        np.random.default_rng(0).normal(size=(100, 3)) * 0.002 * source.chain_lengths[0]
    )
    skeleton = Skeleton(
        source.names + ("helper_End",) * 100,
        source.parents + (len(source) - 1,) * 100,
        np.vstack([source.offsets, helper_offsets]),
        np.vstack([source.tips, np.zeros_like(helper_offsets)]),
        source.orders + ("YZX",) * 100,
    )
    rotations = np.concatenate([motion.rotations, np.tile(np.eye(3), (len(motion), 100, 1, 1))], 1)
    return Motion(skeleton, rotations, motion.root, motion.fps)


@pytest.fixture(scope="module", params=["generated", "real"])
def original(request, walk_file):
    if request.param == "generated":
        return read_motion(walk_file)
    directory = request.getfixturevalue("external_data_directory")
    return read_motion(directory / "mocap/accad/Male1_B9_WalkToTurnLeft90.bvh")


@pytest.fixture(scope="module")
def reference_dataset(original, tmp_path_factory):
    return write_and_import(tmp_path_factory.mktemp("reference"), original)


@given(
    up=st.sampled_from("YZ"),
    unit=st.sampled_from(list(UNITS.values())),
    axes_seed=st.none() | st.integers(0, 99),
    restructure=st.sampled_from(
        [move_offsets_to_channels, add_dummy_root, add_helper_joints, replace]
    ),
    name_template=st.sampled_from(["mixamorig1:{}", "Bip 01 {}", "骨.{}", "same"]),
    fps=st.sampled_from([30, 60, 100, 240]),
)
def test_equivalent_encodings_give_same_dataset(
    original, reference_dataset, tmp_path, up, unit, axes_seed, restructure, name_template, fps
):
    joint_count = len(original.skeleton)
    motion = original.resample(fps).transform(TO_Y_UP[up].T, 0.01 / unit)
    if axes_seed is not None:
        motion = randomize_joint_axes(motion, axes_seed)
    names = tuple(map(name_template.format, range(joint_count)))
    motion = restructure(replace(motion, skeleton=replace(motion.skeleton, names=names)))
    dataset = write_and_import(tmp_path, motion)

    first_joint = 1 if restructure is add_dummy_root else 0
    assert dataset.rig.anatomy.up == up
    assert dataset.rig.metres_per_unit == unit
    toes = [leg.toe - first_joint for leg in dataset.rig.legs]
    assert toes == [leg.toe for leg in reference_dataset.rig.legs]
    actual = dataset.clip("clip")
    expected = reference_dataset.clip("clip")
    frame_count = len(actual.motion)
    assert len(expected.motion) - frame_count in (0, 1)
    positions = actual.motion.positions[:, first_joint : first_joint + joint_count]
    errors = np.linalg.norm(positions - expected.motion.positions[:frame_count], axis=-1)
    assert errors.mean() < (1e-4 if fps == 30 else 2e-3)
    assert (actual.contacts == expected.contacts[:frame_count]).mean() > 0.96


@pytest.mark.parametrize(
    ("frames", "message"),
    [(np.arange(5), "a clip needs"), (np.zeros(60, int), "nothing moves")],
)
def test_unusable_take_is_rejected_without_output(walk_file, tmp_path, frames, message):
    with pytest.raises(InputError, match=message):
        write_and_import(tmp_path, read_motion(walk_file)[frames])
    assert not list(tmp_path.glob("*.h5"))
    assert not list(tmp_path.glob(".*"))


def test_implausible_frame_rate_is_rejected(formats_directory, tmp_path):
    with pytest.raises(InputError, match=r"30 fps looks wrong; `fps`"):
        import_motion([formats_directory / "cmu_amc2bvh_16_01.bvh"], tmp_path / "a.h5")


def test_implausible_frame_rate_is_corrected_by_fps(formats_directory, tmp_path):
    sources = [formats_directory / "cmu_amc2bvh_16_01.bvh"]
    dataset = import_motion(sources, tmp_path / "a.h5", ImportOptions(fps=120))
    assert dataset.frame_count == pytest.approx(81, abs=2)
