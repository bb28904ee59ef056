"""The tree of a glTF file's nodes, and which of them make up its skeleton."""

from functools import cached_property

import numpy as np

from mocap.errors import require
from mocap.formats.gltf.constraints import read_constraints
from mocap.formats.gltf.file import GltfFile
from mocap.geometry.rotations import (
    Array,
    find_nearest_rotation,
    from_quaternions,
    invert_rotation,
    rotate,
    to_unit_vectors,
)
from mocap.motion import (
    DEFAULT_EULER_ORDER,
    FPS,
    Motion,
    Skeleton,
    check_pose_count,
    order_depth_first,
)

SCENE_NODE = -1  # the index of a virtual node above all others
MIN_JOINTS = 7  # hips and two legs; fewer nodes with no skin or clip are not a rig
MAX_SMALL_SKEW = 1e-3  # from rounding and nearly uniform scales; one Newton step removes it
RIGID_TOLERANCE = 1e-5  # fraction of the largest offset; translations that vary less are constant
IDENTITY_TRS = {"translation": [0.0, 0, 0], "rotation": [0.0, 0, 0, 1], "scale": [1.0, 1, 1]}
_VRM_EXTENSIONS = ("VRMC_vrm", "VRMC_vrm_animation", "VRM")
Tracks = dict[tuple[int, str], Array]  # by node and property, one row per frame
Matrices = dict[int, Array]  # (..., 4, 4) by node


class Nodes:
    """The node tree of a glTF file.

    `items` is the JSON of every node. `joints` lists the skeleton's nodes in depth-first order,
    and `parents` indexes that list.
    """

    def __init__(self, gltf: GltfFile) -> None:
        self.gltf = gltf
        self.items = gltf.get_items("nodes")
        self.parent_nodes = dict.fromkeys(range(len(self.items)), SCENE_NODE)
        for index, node in enumerate(self.items):
            self.parent_nodes |= dict.fromkeys(node.get("children", []), index)
        self.skinned = {joint for skin in gltf.get_items("skins") for joint in skin["joints"]}
        self.constraints = read_constraints(self.items)
        self.joints, self.parents = self._find_skeleton()

    def _find_skeleton(self) -> tuple[list[int], tuple[int, ...]]:
        """Find the smallest tree with the required nodes, plus the animated ones below its root."""
        animated = self._find_animated_nodes()
        required = self._find_required_nodes(animated)
        paths = [self.get_ancestors(node) for node in required]
        common = set.intersection(*map(set, paths))
        root_depth = min(map(paths[0].index, common & required), default=len(common) - 1)
        root = paths[0][root_depth]
        paths += [path for path in map(self.get_ancestors, animated) if root in path]
        members = {node for path in paths for node in path[root_depth:]}
        children = {
            node: [child for child in self._list_children(node) if child in members]
            for node in members
        }
        return order_depth_first(children, root)

    def _find_animated_nodes(self) -> set[int]:
        return {
            channel["target"]["node"]
            for animation in self.gltf.get_items("animations")
            for channel in animation["channels"]
            if channel["target"]["path"] in IDENTITY_TRS and "node" in channel["target"]
        }

    def _find_required_nodes(self, animated: set[int]) -> set[int]:
        """Find the skinned and humanoid nodes, or else the `animated` ones, or else all.

        Constrained nodes and their sources are always included.
        """
        required = (self.skinned | set(self.declared_bones.values())) or animated
        if not required:
            require(len(self.items) >= MIN_JOINTS, "has no skeleton: no skin and no clip")
            required = set(range(len(self.items)))
        sources = {constraint.source for constraint in self.constraints.values()}
        return required | self.constraints.keys() | sources

    def _list_children(self, node: int) -> list[int]:
        if node == SCENE_NODE:
            return [child for child, parent in self.parent_nodes.items() if parent == SCENE_NODE]
        return self.items[node].get("children", [])

    @cached_property
    def declared_bones(self) -> dict[str, int]:
        """The node of each humanoid bone that a VRM or a VRM animation names."""
        extensions = self.gltf.json.get("extensions", {})
        for name in _VRM_EXTENSIONS:
            if bones := extensions.get(name, {}).get("humanoid", {}).get("humanBones"):
                if isinstance(bones, list):  # VRM 0.x
                    bones = {bone["bone"]: bone for bone in bones}
                return {
                    role: bone["node"] for role, bone in bones.items() if bone.get("node", -1) >= 0
                }
        return {}

    def get_ancestors(self, node: int) -> list[int]:
        """Return the path from `SCENE_NODE` down to `node`, inclusive."""
        path = [node]
        while path[-1] != SCENE_NODE:
            require(len(path) <= len(self.items), "a node is its own ancestor")
            path.append(self.parent_nodes[path[-1]])
        return path[::-1]

    def list_posed_nodes(self) -> list[int]:
        """List the joints and their ancestors, parents first, without `SCENE_NODE`."""
        return self.get_ancestors(self.joints[0])[1:] + self.joints[1:]

    def get_local_matrix(self, index: int, tracks: Tracks | None = None) -> Array:
        """Return a node's (4, 4) matrix in its parent's frame, or (T, 4, 4) if `tracks` move it."""
        node = self.items[index]
        if "matrix" in node:
            return np.reshape(node["matrix"], (4, 4)).T.astype(float)
        translation, quaternion, scale = (
            (tracks or {}).get((index, path), np.array(node.get(path, identity)))
            for path, identity in IDENTITY_TRS.items()
        )
        return compose_matrix(from_quaternions(quaternion) * scale[..., None, :], translation)

    def compute_world_matrices(self, tracks: Tracks | None = None) -> Matrices:
        """Compute the world matrices of the joints and their ancestors, as saved or animated."""
        matrices = {SCENE_NODE: np.eye(4)}
        for node in self.list_posed_nodes():
            matrices[node] = matrices[self.parent_nodes[node]] @ self.get_local_matrix(node, tracks)
        return matrices

    def to_motion(self, world_matrices: Matrices, frame_count: int = 1, fps: float = FPS) -> Motion:
        """Convert world matrices to a motion. Scales and the nodes above the root are baked in."""
        check_pose_count(frame_count, len(self.joints))
        shape = (frame_count, 4, 4)
        matrices = np.stack(
            [np.broadcast_to(world_matrices[node], shape) for node in self.joints], 1
        )
        orientations = extract_rotation(matrices)
        positions = matrices[..., :3, 3]
        parents = [0, *self.parents[1:]]
        translations = rotate(
            invert_rotation(orientations[:, parents]), positions - positions[:, parents]
        )
        offsets = translations[0].copy()
        skeleton = Skeleton(
            names=tuple(map(self.get_name, self.joints)),
            parents=self.parents,
            offsets=offsets,
            tips=0 * offsets,  # signed zeros, which stored rigs and written BVH files reproduce
            orders=(DEFAULT_EULER_ORDER,) * len(self.joints),
        )
        is_rigid = np.abs(translations - offsets).max() <= RIGID_TOLERANCE * np.abs(offsets).max()
        return Motion(
            skeleton,
            skeleton.to_local_rotations(orientations),
            positions[:, 0],
            fps,
            translations=None if is_rigid else translations,
            metres_per_unit=1.0,
        )

    def get_name(self, node: int) -> str:
        """Return a node's name, or one made from its index."""
        return "scene" if node == SCENE_NODE else str(self.items[node].get("name") or f"node{node}")


def compose_matrix(linear: Array, translation: Array) -> Array:
    """Compose (..., 4, 4) matrices from (..., 3, 3) `linear` and (..., 3) `translation` parts."""
    shape = np.broadcast_shapes(linear.shape[:-2], translation.shape[:-1])
    matrices = np.zeros((*shape, 4, 4))
    matrices[..., :3, :3] = linear
    matrices[..., :3, 3] = translation
    matrices[..., 3, 3] = 1
    return matrices


def extract_scale(matrix: Array) -> Array:
    """Extract the (3,) scale of a (4, 4) matrix. A reflection is attributed to the X axis."""
    return np.linalg.norm(matrix[:3, :3], axis=0) * [np.copysign(1, np.linalg.det(matrix)), 1, 1]


def extract_rotation(matrices: Array) -> Array:
    """Extract the (..., 3, 3) rotations of (..., 4, 4) matrices, removing scale and skew."""
    axes = to_unit_vectors(matrices[..., :3, :3].mT).mT
    axes[..., 0] *= np.copysign(1, np.linalg.det(axes))[..., None]
    skew = axes.mT @ axes - np.eye(3)
    if np.abs(skew).max() > MAX_SMALL_SKEW:
        return find_nearest_rotation(axes)
    return axes - axes @ skew / 2  # one step of Newton's method, at a tenth of the cost
