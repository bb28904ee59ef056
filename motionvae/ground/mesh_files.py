"""Reading a scene's triangles from an OBJ or GLB file, and detecting export mistakes."""

import io
from pathlib import Path
from typing import Any

import numpy as np

from mocap.errors import InputError, require
from mocap.geometry.rotations import Array
from mocap.io.archives import get_suffix, read_file
from mocap.io.files import decode_text

MAX_FILE_BYTES = 200e6
MAX_TRIANGLES = 1_000_000
MAX_EXTENT = 4000.0  # m; beyond it, float32 cannot keep a planted foot still
MIN_ORIGIN_TOLERANCE = 10  # m from the origin at which even a small scene is accepted
MAX_SINGLE_WALL_HEIGHT = 6.0  # m; a taller scene that is only a wall is a floor with Z up
# A scene is taken to be in centimetres if its typical steep face is taller than this, as no step
# or storey is in metres.
MAX_FACE_HEIGHT = 12.0
FACE_HEIGHT_PERCENTILE = 25  # that counts as typical
MAX_RELIEF = 150.0  # m from the lowest to the highest point, for a scene without steep faces


def read_triangles(path: Path) -> Array:
    """Read the (N, 3, 3) world-space triangles of all the meshes in `path`."""
    import trimesh

    scene = _load_scene(path)
    nodes = [scene.graph[node] for node in scene.graph.nodes_geometry]
    instances = [
        (matrix, scene.geometry[name])
        for matrix, name in nodes
        if isinstance(scene.geometry[name], trimesh.Trimesh)
    ]
    triangle_count = sum(len(mesh.faces) for _, mesh in instances)
    require(
        triangle_count <= MAX_TRIANGLES,
        f"has {triangle_count:,} triangles, and the limit is {MAX_TRIANGLES:,}; "
        "use its collision mesh",
    )
    require(triangle_count, "has no faces to stand on; a scene is a mesh")
    triangles = np.concatenate(
        [mesh.triangles @ matrix[:3, :3].T + matrix[:3, 3] for matrix, mesh in instances]
    )
    require(np.isfinite(triangles).all(), "has vertices that are not finite numbers")
    return triangles


def _load_scene(path: Path) -> Any:
    """Parse `path` as a `trimesh.Scene`."""
    import trimesh

    suffix = get_suffix(path)
    require(suffix in (".obj", ".glb"), f"a scene is an .obj or a .glb file, not {suffix!r}")
    require(
        path.stat().st_size <= MAX_FILE_BYTES, f"is past the limit of {MAX_FILE_BYTES / 1e6:.0f} MB"
    )
    # Parsed from memory and without materials, so that no other file is opened.
    data = read_file(path)
    file = io.StringIO(decode_text(data), newline=None) if suffix == ".obj" else io.BytesIO(data)
    try:
        return trimesh.load_scene(file, suffix[1:], process=False, skip_materials=True)
    except Exception as error:  # trimesh has no exception of its own
        raise InputError(f"is not a readable mesh ({error})") from None


def check_bounds(triangles: Array) -> None:
    """Reject `triangles` that span more than `MAX_EXTENT`, or are far from the origin."""
    lower = triangles.min((0, 1))
    upper = triangles.max((0, 1))
    extent = (upper - lower).max()
    require(
        extent <= MAX_EXTENT,
        f"is {extent:,.0f} units across, and the limit is {MAX_EXTENT:,.0f} m; if it is in "
        "centimetres, export it in metres",
    )
    origin_distance = np.linalg.norm(np.zeros(3).clip(lower, upper)[::2])
    require(
        origin_distance <= max(MIN_ORIGIN_TOLERANCE, extent),
        f"lies {origin_distance:,.0f} m from the origin, where the character starts; move it there",
    )


def check_up_axis(triangles: Array) -> None:
    """Reject `triangles` with Z up: most of their area faces Z, and they are tall and thin."""
    _, area_facing_y, area_facing_z = np.abs(compute_face_normals(triangles)).sum(0)
    _, height, depth = np.ptp(triangles, axis=(0, 1))
    require(
        area_facing_z < 2 * area_facing_y or height < max(2 * depth, MAX_SINGLE_WALL_HEIGHT),
        f"seems to have Z up, at {height:,.0f} high and {depth:,.0f} deep; export it with Y up",
    )


def check_unit(triangles: Array, steep_faces: Array) -> None:
    """Reject `triangles` in centimetres, judged by their `steep_faces` or else their relief."""
    face_heights = np.ptp(steep_faces[..., 1], axis=1)
    face_heights = face_heights[face_heights > 0]
    relief = float(np.ptp(triangles[..., 1]))
    if len(face_heights):
        is_in_metres = float(np.percentile(face_heights, FACE_HEIGHT_PERCENTILE)) <= MAX_FACE_HEIGHT
    else:
        is_in_metres = relief < MAX_RELIEF
    require(
        is_in_metres,
        f"seems to be in centimetres, as it is {relief:,.0f} units high; export it in metres",
    )


def compute_face_normals(triangles: Array) -> Array:
    """Return the (N, 3) normals of (N, 3, 3) `triangles`, each twice as long as its face's area."""
    first_edges, second_edges = np.diff(triangles, axis=1).swapaxes(0, 1)
    return np.cross(first_edges, second_edges)
