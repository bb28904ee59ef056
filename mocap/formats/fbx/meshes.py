"""FBX's polygon meshes as glTF's triangles."""

from typing import Any

import numpy as np

from mocap.formats.fbx.blend_shapes import BlendShape, add_morph_targets, read_blend_shapes
from mocap.formats.fbx.materials import Materials
from mocap.formats.fbx.skins import MeshBinding, read_matrix
from mocap.formats.gltf.builder import ARRAY_BUFFER, ELEMENT_ARRAY_BUFFER, GltfBuilder
from mocap.formats.gltf.file import Json
from mocap.geometry.rotations import UP, Array, to_unit_vectors

_MAX_APEX_COUNT = 16  # corners of a polygon that are tried as the apex of its triangle fan
_AREA_TOLERANCE = 1.01  # the first fan within this factor of the smallest area is chosen


def add_mesh(
    builder: GltfBuilder, node: Any, materials: Materials | None, binding: MeshBinding | None = None
) -> int:
    """Add the mesh of `node`, with one primitive per material, and return its index.

    A skinned mesh is transformed to where it was bound. Without `materials` the mesh only serves
    to infer a rig, so it gets no blend shapes either.
    """
    mesh = node.mesh
    transform = read_matrix(node.geometry_to_node) if binding is None else binding.mesh_to_world
    linear = transform[:3, :3]
    vertex_indices = np.fromiter(mesh.vertex_indices, int)
    attributes = _read_attributes(mesh, transform)
    if binding is not None:
        attributes["JOINTS_0"] = binding.joints[vertex_indices]
        attributes["WEIGHTS_0"] = binding.weights[vertex_indices]
    shapes = read_blend_shapes(mesh, linear) if materials else []

    faces = np.array(mesh.faces, int)
    primitives = []
    for part in mesh.material_parts:
        if not part.num_triangles:
            continue
        triangles = triangulate(faces[np.fromiter(part.face_indices, int)], attributes["POSITION"])
        if np.linalg.det(linear) < 0:  # a reflection reverses the winding order
            triangles = triangles[:, ::-1]
        primitive = _add_primitive(builder, attributes, triangles, shapes, vertex_indices)
        if materials and part.index < len(node.materials):
            material = node.materials[part.index]
            primitive["material"] = materials.get_or_add(material, mesh.vertex_uv.exists)
        primitives.append(primitive)
    converted: Json = {"name": node.name, "primitives": primitives}
    if shapes:
        converted["weights"] = [shape.default_weight for shape in shapes]
        converted["extras"] = {"targetNames": [shape.name for shape in shapes]}
    return builder.add("meshes", converted)


def _read_attributes(mesh: Any, transform: Array) -> dict[str, Array]:
    """Read the position, normal and UV of each polygon corner, under a (4, 4) `transform`."""
    linear = transform[:3, :3]
    positions = _read_corner_values(mesh.vertex_position) @ linear.T + transform[:3, 3]
    normals = to_unit_vectors(_read_corner_values(mesh.vertex_normal) @ np.linalg.pinv(linear))
    normals[np.linalg.norm(normals, axis=1) < 0.5] = UP  # glTF allows no normal of zero length
    attributes = {"POSITION": positions, "NORMAL": normals}
    if mesh.vertex_uv.exists:  # glTF's V axis points down
        attributes["TEXCOORD_0"] = _read_corner_values(mesh.vertex_uv) * [1, -1] + [0, 1]
    return attributes


def _read_corner_values(attribute: Any) -> Array:
    return np.array(attribute.values, float)[np.fromiter(attribute.indices, int)]


def triangulate(faces: Array, positions: Array) -> Array:
    """Convert (F, 2) `faces`, each a first corner and a corner count, to (N, 3) corner indices.

    A face becomes a fan. Of a concave face's fans, one that stays inside it has the least area.
    """
    triangles = []
    for size in np.unique(faces[faces[:, 1] >= 3, 1]):
        first_corners = faces[faces[:, 1] == size, :1, None]
        fan = np.array([(0, corner, corner + 1) for corner in range(1, size - 1)])
        areas = np.array(
            [
                _compute_fan_areas(positions[first_corners + (fan + apex) % size])
                for apex in range(min(size, _MAX_APEX_COUNT))
            ]
        )
        apexes = (areas <= areas.min(0) * _AREA_TOLERANCE).argmax(0)
        triangles.append((first_corners + (fan + apexes[:, None, None]) % size).reshape(-1, 3))
    return np.concatenate(triangles)


def _compute_fan_areas(fans: Array) -> Array:
    """Compute the (F,) areas of (F, triangles, 3, 3) corner positions."""
    a, b, c = np.moveaxis(fans, 2, 0)
    return np.linalg.norm(np.cross(b - a, c - a), axis=-1).sum(1) / 2


def _add_primitive(
    builder: GltfBuilder,
    attributes: dict[str, Array],
    triangles: Array,
    shapes: list[BlendShape],
    vertex_indices: Array,
) -> Json:
    """Add `triangles`, merging equal corners. `vertex_indices` is each corner's mesh vertex."""
    corners = triangles.ravel()
    keys = list(attributes.values())
    if shapes:  # vertices that coincide at rest, as closed lips do, may move apart
        keys.append(vertex_indices[:, None])
    rows = np.concatenate([values[corners] for values in keys], 1, dtype="f4")
    row_bytes = rows.view(f"V{rows[0].nbytes}").ravel()
    _, first_indices, indices = np.unique(row_bytes, return_index=True, return_inverse=True)
    unique_corners = corners[first_indices]
    accessors = {}
    for name, values in attributes.items():
        dtype = "<u2" if name == "JOINTS_0" else "<f4"
        accessors[name] = builder.add_accessor(values[unique_corners], dtype, ARRAY_BUFFER)
    primitive: Json = {
        "attributes": accessors,
        "indices": builder.add_accessor(indices, "<u4", ELEMENT_ARRAY_BUFFER),
    }
    if shapes:
        primitive["targets"] = add_morph_targets(builder, shapes, vertex_indices[unique_corners])
    return primitive
