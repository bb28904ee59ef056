import numpy as np
import pytest

from motionvae.ground.course import build_block, build_stairs, transform_triangles
from motionvae.ground.mesh import MeshGround


def find_walls_at_origin(*parts):
    return MeshGround(np.concatenate(parts)).find_walls(np.zeros((1, 3)), size=1)[0]


@pytest.fixture(scope="module")
def ramp_under_roof():
    ramp = build_block((-2, 2), (-2, 2), 0, 1)
    roof = build_block((-1, 1), (-1, 1), 0.1, 0.1) + np.array([0, 2.4, 0])
    return MeshGround(np.concatenate([ramp, roof]))


def test_ray_hits_first_surface_below_its_origin(ramp_under_roof):
    points = np.array([[0, 9, 0], [0, 2, 0], [0, 2, 1], [9, 2, 9]], float)
    np.testing.assert_allclose(ramp_under_roof.cast_down(points), [2.5, 0.5, 0.75, 0])


def test_start_height_is_floor_under_roof(ramp_under_roof):
    assert ramp_under_roof.get_start_height() == pytest.approx(0.5)


def test_stairs_are_not_walls():
    assert np.isnan(find_walls_at_origin(transform_triangles(build_stairs(2, 10), z=0.5))).all()


def test_faces_above_step_height_are_walls():
    ledge = build_block((-3, 3), (1, 2), 0.6, 0.6)
    wall = build_block((2, 3), (-3, 3), 2, 2)
    np.testing.assert_allclose(find_walls_at_origin(ledge, wall), [[0, 1, 0], [2, 0, 0]], atol=1e-6)


def test_edge_of_post_is_outer_corner():
    walls = find_walls_at_origin(build_block((1, 2), (1, 2), 2, 2))
    np.testing.assert_allclose(walls[0], [1, 1, 1], atol=1e-3)
