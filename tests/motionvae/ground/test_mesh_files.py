import numpy as np
import pytest
import trimesh

from mocap.errors import InputError
from motionvae.ground import mesh_files
from motionvae.ground.course import build_stairs, transform_triangles
from motionvae.ground.scenes import load_ground

FLOOR_OBJ = "v -5 0 -5\nv -5 0 5\nv 5 0 5\nv 5 0 -5\nf 1 2 3 4\n"


def create_mesh(triangles):
    return trimesh.Trimesh(triangles.reshape(-1, 3), np.arange(3 * len(triangles)).reshape(-1, 3))


def format_obj(triangles):
    return create_mesh(triangles).export(file_type="obj")


@pytest.mark.parametrize("suffix", ["obj", "glb"])
def test_node_transforms_are_applied(tmp_path, suffix):
    scene = trimesh.Scene()
    translation = trimesh.transformations.translation_matrix([0, 0, 2])
    scene.add_geometry(create_mesh(build_stairs(2, 3, 0.2, 0.5)), transform=translation)
    path = tmp_path / f"level.{suffix}"
    scene.export(path)
    heights = load_ground(path).cast_down(np.array([[0, 5, 1.9], [0, 5, 2.7]]))
    np.testing.assert_allclose(heights, [0, 0.4], atol=1e-6)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.obj", "", "empty"),
        ("a.obj", "v 0 0 0\nv 1 0 0\n", "no faces"),
        ("a.obj", FLOOR_OBJ.replace("5", "5000"), "units across"),
        ("a.obj", FLOOR_OBJ.replace("v 5 0 5", "v 5 nan 5"), "finite"),
        ("a.obj", format_obj(100 * build_stairs(2, 5)), "centimetres"),
        ("a.obj", format_obj(transform_triangles(build_stairs(2, 5), x=500)), "from the origin"),
        ("a.obj", "v -5 -5 0\nv 5 -5 0\nv 5 5 0\nf 1 2 3\n", "Z up"),
        ("a.glb", "not a mesh", "not a readable mesh"),
        ("a.txt", FLOOR_OBJ, r"\.obj or a \.glb"),
    ],
    ids=lambda value: value[:16],
)
def test_invalid_scene_is_refused_with_cause(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        load_ground(tmp_path / name)


def test_scene_over_triangle_limit_is_refused(tmp_path, monkeypatch):
    (tmp_path / "a.obj").write_text(FLOOR_OBJ)
    monkeypatch.setattr(mesh_files, "MAX_TRIANGLES", 1)
    with pytest.raises(InputError, match="has 2 triangles"):
        load_ground(tmp_path / "a.obj")
