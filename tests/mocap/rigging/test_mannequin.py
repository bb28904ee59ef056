from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import ConvexHull

from mocap.formats import read_motion
from mocap.geometry.rotations import to_unit_vectors
from mocap.rig_inference.inference import infer_rig
from mocap.rigging.mannequin import SOLE_DEPTH, build_mannequin, build_stick_figure
from mocap.rigging.mannequin.shapes import SHIRT_COLOUR, TROUSER_COLOUR
from tests.envs.evaluation.test_quadruped import create_trotting_dog


@pytest.fixture(scope="module")
def parts(rig):
    return build_mannequin(rig)


@pytest.fixture(scope="module")
def standing(read_recording):
    """One frame of the recorded stand."""
    return read_recording("stand")[20:21]


@pytest.fixture(scope="module")
def flat_footed(rig):
    """The reference pose, in which both feet are flat, with its toes' mean height at zero."""
    pose = rig.reference_pose
    return replace(pose, root=pose.root - [0, rig.get_toe_positions(pose)[..., 1].mean(), 0])


@pytest.fixture(scope="module")
def dog():
    """A quadruped's rig, its trot, and its mannequin."""
    take = create_trotting_dog()
    rig = infer_rig([take])
    return rig, rig.from_source(take), build_mannequin(rig)


def select_parts(parts, joints):
    return [part for part in parts if part.joint in joints]


def compute_world_vertices(parts, motion, frame=0):
    orientations, positions = (values[frame] for values in motion.world)
    return np.concatenate(
        [part.vertices @ orientations[part.joint].T + positions[part.joint] for part in parts]
    )


def measure_sole_heights(rig, parts, pose):
    """Return the lowest point of each shoe behind its ankle, and ahead of its toe joint."""
    heights = []
    for leg in rig.legs:
        shoe = compute_world_vertices(select_parts(parts, [leg.end, leg.toe]), pose)
        ankle_z, toe_z = pose.positions[0, [leg.end, leg.toe], 2]
        heights += [shoe[shoe[:, 2] < ankle_z, 1].min(), shoe[shoe[:, 2] > toe_z, 1].min()]
    return np.array(heights)


def assert_solid(parts):
    for part in parts:
        first, second, third = part.vertices[part.faces].swapaxes(0, 1)
        assert (np.cross(first, second) * third).sum() > 0, "the signed volume is not positive"
        np.testing.assert_allclose(np.linalg.norm(part.normals, axis=1), 1)


@pytest.mark.parametrize("sides", [12, 8])
def test_mannequin_is_solid(rig, sides):
    assert_solid(build_mannequin(rig, sides))


@pytest.mark.parametrize(("sides", "max_triangles"), [(12, 4032), (8, 1792)])
def test_mannequin_is_within_triangle_budget(rig, sides, max_triangles):
    assert sum(len(part.faces) for part in build_mannequin(rig, sides)) <= max_triangles


def test_shirt_stays_above_waistband(rig, parts, walk):
    """ACCAD's pelvis bone points backwards, and its spine starts behind the hips."""
    trunk = select_parts(parts, rig.skeleton.get_ancestors(rig.anatomy.head))
    pelvis = select_parts(trunk, [rig.anatomy.hips])
    (seat,) = (part for part in pelvis if part.colour == TROUSER_COLOUR)
    shirt = [part for part in trunk if part.colour == SHIRT_COLOUR]
    for frame in range(0, len(walk), 10):
        # Each row is a face's outward normal and offset.
        planes = ConvexHull(compute_world_vertices([seat], walk, frame)).equations
        waistband = planes[planes[:, 1].argmax()]
        heights = compute_world_vertices(shirt, walk, frame) @ waistband[:3] + waistband[3]
        assert heights.min() > -1e-6


def test_mannequin_has_human_proportions(rig, parts, standing):
    height = np.ptp(compute_world_vertices(parts, standing)[:, 1])
    head = compute_world_vertices(select_parts(parts, [rig.anatomy.head]), standing)
    assert 7 < height / np.ptp(head[:, 1]) < 8.5
    assert 0.47 < rig.get_hip_centre(standing)[0, 1] / height < 0.55


def test_visor_faces_forward(rig, parts, standing):
    skull_centre, visor_centre = (
        compute_world_vertices([part], standing).mean(0)
        for part in select_parts(parts, [rig.anatomy.head])
    )
    lateral, _, forward = to_unit_vectors(visor_centre - skull_centre)
    assert forward > 0.5
    assert abs(lateral) < 0.3


def test_soles_of_flat_feet_are_on_floor(rig, parts, flat_footed):
    heights = measure_sole_heights(rig, parts, flat_footed)
    assert heights == pytest.approx(-SOLE_DEPTH * rig.size, abs=0.008)


def test_soles_of_recorded_stand_are_near_floor(rig, parts, standing):
    """This stand's left foot is tilted from the reference pose, as the actor's own is."""
    heights = measure_sole_heights(rig, parts, standing)
    assert heights == pytest.approx(-SOLE_DEPTH * rig.size, abs=0.02)  # the target for avatars


def test_armless_rig_gets_solid_trunk_and_head(rig, parts, standing):
    armless_parts = build_mannequin(replace(rig, anatomy=replace(rig.anatomy, arms=())))
    assert_solid(armless_parts)
    expected_height = compute_world_vertices(parts, standing)[:, 1].max()
    actual_height = compute_world_vertices(armless_parts, standing)[:, 1].max()
    assert actual_height == pytest.approx(expected_height, rel=0.05)


@pytest.mark.parametrize("bone_scale", [0, 1])
def test_stick_figure_is_solid(rig, bone_scale):
    assert_solid(build_stick_figure(rig.skeleton.scale_bones(bone_scale)))


def test_real_rigs_get_solid_parts_on_body_joints(formats_directory):
    for path in sorted(formats_directory.iterdir()):
        if path.suffix != ".asf":
            rig = infer_rig([read_motion(path).sample(40)])
            parts = build_mannequin(rig)
            assert_solid(parts)
            assert {part.joint for part in parts} <= set(rig.body), path.name


def test_quadruped_is_solid(dog):
    _, _, parts = dog
    assert_solid(parts)


def test_quadruped_has_muzzle_ahead_of_head_joint(dog):
    rig, trot, parts = dog
    head_z = trot.positions[0, rig.anatomy.head, 2]
    assert compute_world_vertices(parts, trot)[:, 2].max() > head_z + 0.15


def test_quadruped_extends_behind_tail_joint(dog):
    rig, trot, parts = dog
    tail_z = trot.positions[0, rig.skeleton.find_joint("tail"), 2]
    assert compute_world_vertices(parts, trot)[:, 2].min() < tail_z


def test_quadruped_paws_are_at_contact_points(dog):
    rig, trot, parts = dog
    for leg, toe_heights in zip(rig.legs, rig.get_toe_positions(trot)[..., 1].T, strict=True):
        paw = compute_world_vertices(select_parts(parts, [leg.toe]), trot, toe_heights.argmin())
        assert paw[:, 1].min() == pytest.approx(toe_heights.min(), abs=0.03)
