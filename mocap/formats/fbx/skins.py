"""FBX's skin deformers as glTF skins."""

from typing import Any, NamedTuple

import numpy as np

from mocap.formats.gltf.builder import GltfBuilder
from mocap.geometry.rotations import Array

MAX_INFLUENCES = 4  # joints per vertex, which every glTF player supports


class MeshBinding(NamedTuple):
    """The skinning data of one mesh."""

    mesh_to_world: Array  # (4, 4), from the mesh's own space to where it was bound
    joints: Array  # (vertices, MAX_INFLUENCES), indices into the skin
    weights: Array  # (vertices, MAX_INFLUENCES), summing to one


class Skins:
    """Adds skins that each list every joint, so the skeleton does not depend on the meshes.

    A slot is an index into that list of joints.
    """

    def __init__(
        self, builder: GltfBuilder, scene: Any, joints: list[Any], node_indices: dict[int, int]
    ) -> None:
        self.builder = builder
        self.joint_nodes = [node_indices[joint.typed_id] for joint in joints]
        self.slots_by_id = {joint.typed_id: slot for slot, joint in enumerate(joints)}
        pose = _read_bind_pose(scene)
        self.bind_matrices = np.array([pose[joint.typed_id] for joint in joints]).reshape(-1, 4, 4)

    def add_without_mesh(self) -> int:
        """Add a skin that only declares the joints and their bind pose. Return its index."""
        return self._add_skin(np.linalg.pinv(self.bind_matrices))

    def add_deformer(self, deformer: Any) -> tuple[int, MeshBinding]:
        """Add the skin of `deformer`. Return its index, and the binding of its mesh."""
        clusters = [cluster for cluster in deformer.clusters if cluster.bone_node]
        slots = [self.slots_by_id[cluster.bone_node.typed_id] for cluster in clusters]
        mesh_to_bones = np.array([read_matrix(cluster.geometry_to_bone) for cluster in clusters])
        mesh_to_world = self.bind_matrices[slots[0]] @ mesh_to_bones[0]
        inverse_binds = np.linalg.pinv(self.bind_matrices)
        inverse_binds[slots] = mesh_to_bones @ np.linalg.pinv(mesh_to_world)

        slot_count = max(len(self.joint_nodes), MAX_INFLUENCES)
        weights = np.zeros((len(deformer.vertices), slot_count), "f4")
        for slot, cluster in zip(slots, clusters, strict=True):
            vertices = np.fromiter(cluster.vertices, int)
            cluster_weights = np.fromiter(cluster.weights, "f4")
            in_range = vertices < len(weights)
            np.add.at(weights[:, slot], vertices[in_range], cluster_weights[in_range])
        binding = MeshBinding(mesh_to_world, *_select_strongest_influences(weights))
        return self._add_skin(inverse_binds), binding

    def _add_skin(self, inverse_binds: Array) -> int:
        accessor = self.builder.add_inverse_bind_matrices(inverse_binds)
        skin = {"joints": self.joint_nodes, "inverseBindMatrices": accessor}
        return self.builder.add("skins", skin)


def read_matrix(columns: Any) -> Array:
    """Convert a ufbx matrix to a (4, 4) array."""
    return np.vstack([np.array(columns).T, [0, 0, 0, 1]])


def _read_bind_pose(scene: Any) -> dict[int, Array]:
    """Read each node's world matrix by ID: from a skin, a stored bind pose, or else its parent."""
    pose: dict[int, Array] = {}
    for cluster in scene.skin_clusters:
        if cluster.bone_node:
            pose.setdefault(cluster.bone_node.typed_id, read_matrix(cluster.bind_to_world))
    for stored_pose in scene.poses:
        if stored_pose.is_bind_pose:
            for bone in stored_pose.bone_poses:
                pose.setdefault(bone.bone_node.typed_id, read_matrix(bone.bone_to_world))
    for node in scene.nodes:
        parent_matrix = pose[node.parent.typed_id] if node.parent else np.eye(4)
        pose.setdefault(node.typed_id, parent_matrix @ read_matrix(node.node_to_parent))
    return pose


def _select_strongest_influences(weights: Array) -> tuple[Array, Array]:
    """Reduce (vertices, slots) `weights` to each vertex's strongest slots and normalised weights.

    A vertex without weights is bound to the first joint.
    """
    weights[weights.max(1) <= 0, 0] = 1
    slots = np.argpartition(-weights, MAX_INFLUENCES - 1, axis=1)[:, :MAX_INFLUENCES]
    strongest = np.take_along_axis(weights, slots, 1).clip(min=0)
    order = np.argsort(-strongest, axis=1)
    slots = np.take_along_axis(slots, order, 1)
    strongest = np.take_along_axis(strongest, order, 1)
    return np.where(strongest > 0, slots, 0), strongest / strongest.sum(1, keepdims=True)
