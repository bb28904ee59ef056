"""Converting a ufbx scene to GLB. Sibling modules convert its meshes, skins and takes."""

from pathlib import Path
from typing import Any

import numpy as np

from mocap.errors import require
from mocap.formats.fbx.losses import list_losses
from mocap.formats.fbx.materials import Materials
from mocap.formats.fbx.meshes import add_mesh
from mocap.formats.fbx.skins import Skins
from mocap.formats.fbx.takes import add_takes
from mocap.formats.gltf.builder import GltfBuilder
from mocap.formats.gltf.embedding import LOSSES_KEY
from mocap.formats.gltf.file import Json
from mocap.motion import MAX_JOINTS


def convert_scene(scene: Any, path: Path | None) -> bytes:
    """Convert `scene`, with its appearance only if `path`, the file's location, is given."""
    joints = _list_joints(scene)
    require(len(joints) <= MAX_JOINTS, f"more joints than the limit of {MAX_JOINTS}")
    mesh_nodes = [node for node in scene.nodes if node.mesh and node.mesh.num_triangles]
    skinned_nodes = [node for node in mesh_nodes if joints and _find_skin_deformer(node)]
    rigid_nodes = [node for node in mesh_nodes if node not in skinned_nodes]
    # If the scene marks no bones, every node is kept, and the animated ones become the rig.
    nodes = _include_ancestors([*(joints or scene.nodes), *rigid_nodes])
    node_indices = {node.typed_id: index for index, node in enumerate(nodes)}

    builder = GltfBuilder.create_empty()
    for node in nodes:
        builder.add("nodes", _convert_node(node, node_indices))
    materials = Materials(builder, path) if path else None
    for node in rigid_nodes:
        mesh = add_mesh(builder, node, materials)
        builder.json["nodes"][node_indices[node.typed_id]]["mesh"] = mesh
    skins = Skins(builder, scene, joints, node_indices)
    roots = [0]
    for node in skinned_nodes:  # glTF ignores the transform of a skinned mesh, so each is a root
        skin, binding = skins.add_deformer(_find_skin_deformer(node))
        mesh = add_mesh(builder, node, materials, binding)
        roots.append(builder.add("nodes", {"name": node.name, "mesh": mesh, "skin": skin}))
    if joints and not skinned_nodes:
        skins.add_without_mesh()
    add_takes(builder, scene, nodes)
    if materials:
        builder.json[LOSSES_KEY] = [*materials.losses, *list_losses(scene)]
    builder.json["scene"] = builder.add("scenes", {"nodes": roots})
    return builder.to_glb()


def _list_joints(scene: Any) -> list[Any]:
    """List the nodes that are marked as bones or that deform a mesh, parents first."""
    deforming = {cluster.bone_node.typed_id for cluster in scene.skin_clusters if cluster.bone_node}
    return [node for node in scene.nodes if node.bone or node.typed_id in deforming]


def _find_skin_deformer(node: Any) -> Any:
    return next((skin for skin in node.mesh.skin_deformers if len(skin.clusters)), None)


def _include_ancestors(nodes: list[Any]) -> list[Any]:
    """List `nodes` and their ancestors in ufbx's order: the root first, parents before children."""
    nodes_by_id: dict[int, Any] = {}
    for node in nodes:
        while node is not None and node.typed_id not in nodes_by_id:
            nodes_by_id[node.typed_id] = node
            node = node.parent
    return [nodes_by_id[node_id] for node_id in sorted(nodes_by_id)]


def _convert_node(node: Any, node_indices: dict[int, int]) -> Json:
    """Convert `node`. `node_indices` maps the ID of each converted node to its glTF index."""
    is_finite = np.isfinite(np.hstack(node.local_transform)).all()
    require(is_finite, f"the transform of node {node.name!r} is not all finite numbers")
    converted: Json = {"name": node.name or f"node{node.typed_id}"}
    converted |= node.local_transform._asdict()
    child_ids = [child.typed_id for child in node.children if child.typed_id in node_indices]
    if child_ids:
        converted["children"] = [node_indices[child_id] for child_id in child_ids]
    return converted
