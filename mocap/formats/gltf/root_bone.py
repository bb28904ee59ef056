"""Adding a root bone to a glTF skeleton, to carry the root motion of in-place clips."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mocap.formats.gltf.bind_pose import compute_bind_pose
from mocap.formats.gltf.builder import GltfBuilder
from mocap.formats.gltf.file import GltfFile
from mocap.formats.gltf.nodes import SCENE_NODE, Nodes, extract_rotation
from mocap.geometry.rotations import Array, to_quaternions


def add_root_bones(
    builder: GltfBuilder, top_nodes: Sequence[int], transforms: Sequence[Array]
) -> None:
    """Insert a root bone above the nodes `top_nodes`: one for each parent that they have.

    `transforms` has (T, 4, 4) rigid motions in the world for each of the document's last clips.
    At rest a root bone changes nothing, so the avatar's own clips and its skin stay as they were.
    """
    clips = builder.json["animations"][-len(transforms) :]
    remaining = list(top_nodes)
    while remaining:
        nodes = Nodes(GltfFile(Path(), builder.to_glb()))
        parent = nodes.parent_nodes[remaining[0]]
        parent_matrix = nodes.compute_world_matrices()[parent]
        children = [node for node in remaining if nodes.parent_nodes[node] == parent]
        remaining = [node for node in remaining if node not in children]
        root = _insert_node(builder, parent, children)
        _add_to_skins(builder, nodes, root, children)
        for clip, transform in zip(clips, transforms, strict=True):
            local = np.linalg.inv(parent_matrix) @ transform @ parent_matrix
            rotations = to_quaternions(extract_rotation(local))
            tracks = {(root, "translation"): local[:, :3, 3], (root, "rotation"): rotations}
            builder.add_keyframes(clip, tracks)


def _insert_node(builder: GltfBuilder, parent: int, children: list[int]) -> int:
    """Put a new node between `parent` and some of its `children`, and return its index."""
    used_names = {str(node.get("name", "")).lower() for node in builder.json["nodes"]}
    name = "root"
    while name in used_names:
        name += "_motion"
    root = len(builder.json["nodes"])
    collection, key = ("scenes", "nodes") if parent == SCENE_NODE else ("nodes", "children")
    # The items are copied, because the builder shares some with the avatar's document.
    items = builder.json[collection] = [dict(item) for item in builder.json[collection]]
    for item in items:
        if not set(children).isdisjoint(item.get(key, [])):
            replaced = (root if child in children else child for child in item[key])
            item[key] = list(dict.fromkeys(replaced))
    return builder.add("nodes", {"name": name, "children": children})


def _add_to_skins(builder: GltfBuilder, nodes: Nodes, root: int, children: list[int]) -> None:
    """Make `root` a joint of each skin below it. `nodes` is the tree before it was inserted."""
    if not nodes.skinned:
        return
    descendants = {
        node for node in nodes.joints if not set(children).isdisjoint(nodes.get_ancestors(node))
    }
    pose = compute_bind_pose(nodes)
    builder.json["skins"] = nodes.gltf.get_items("skins")  # parsed anew, so shared with no document
    for skin in builder.json["skins"]:
        if descendants.isdisjoint(skin["joints"]):
            continue
        if "inverseBindMatrices" in skin:
            rows = nodes.gltf.read_accessor(skin["inverseBindMatrices"])
            mesh_to_world = pose[skin["joints"][0]] @ rows[0].reshape(4, 4).T
            inverse_bind = np.linalg.inv(pose[nodes.parent_nodes[children[0]]]) @ mesh_to_world
            inverse_bind[3] = [0, 0, 0, 1]  # glTF allows no rounding error in this row
            rows = np.vstack([rows[: len(skin["joints"])], inverse_bind.T.ravel()])
            skin["inverseBindMatrices"] = builder.add_accessor(rows)
        skin["joints"] = [*skin["joints"], root]
        if skin.get("skeleton") in descendants:
            skin["skeleton"] = root
