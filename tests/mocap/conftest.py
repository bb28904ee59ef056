"""Box figures with the traits of real game rigs, written as glTF without the project's writer."""

import base64
import itertools
import json

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from mocap.export import export_motion
from mocap.formats import read_document
from mocap.node_pose import NodePose
from mocap.rig_file import RigFile
from motionvae import Driver

# Rows of a joint's name, its parent's name and its position in metres. `#` stands for L and R.
TRUNK_JOINTS = [
    ("pelvis", None, (0, 0.96, 0)),
    ("waist", "pelvis", (0, 1.1, 0)),
    ("chest", "waist", (0, 1.28, 0)),
    ("neck", "chest", (0, 1.5, 0)),
    ("head", "neck", (0, 1.6, 0)),
]
LIMB_JOINTS = [
    ("collar#", "chest", (0.03, 1.44, 0)),
    ("arm#", "collar#", (0.18, 1.44, 0)),
    ("elbow#", "arm#", (0.46, 1.44, 0)),
    ("hand#", "elbow#", (0.72, 1.44, 0)),
    ("finger1#", "hand#", (0.81, 1.44, 0)),
    ("finger2#", "finger1#", (0.85, 1.44, 0)),
    ("finger3#", "finger2#", (0.88, 1.44, 0)),
    ("thigh#", "pelvis", (0.09, 0.92, 0)),
    ("knee#", "thigh#", (0.09, 0.5, 0)),
    ("ankle#", "knee#", (0.09, 0.08, 0)),
    ("toe#", "ankle#", (0.09, 0.025, 0.13)),
]
LEG_PREFIXES = ("thigh", "knee", "ankle", "toe")
PART_PREFIXES = {
    "UpperLeg": "thigh",
    "LowerLeg": "knee",
    "Foot": "ankle",
    "Toes": "toe",
    "Shoulder": "collar",
    "UpperArm": "arm",
    "LowerArm": "elbow",
    "Hand": "hand",
}
FIGURE_BONE_MAP = {"hips": "pelvis", "head": "head"} | {
    side + part: prefix + suffix
    for side, suffix in (("left", "L"), ("right", "R"))
    for part, prefix in PART_PREFIXES.items()
}

BOX_CORNERS = np.array([[x, y, z] for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)])
BOX_QUADS = np.array(
    [[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]]
)
BOX_TRIANGLE_INDICES = BOX_QUADS[:, [0, 1, 2, 0, 2, 3]].ravel()
BOX_MARGIN = 0.025  # m around a bone
HEAD_BOX_OFFSET = 0.1  # m above the head joint

# glTF's component types.
FLOAT = 5126
UNSIGNED_SHORT = 5123
COMPONENT_DTYPES = {FLOAT: "<f4", UNSIGNED_SHORT: "<u2"}

DRIVEN_FRAME_COUNT = 30


def obfuscate_name(name):
    """Return a unique name from which no role or side can be parsed."""
    return f"n{int.from_bytes(name.encode())}"


def swap_sides(name):
    return name.translate(str.maketrans("LR", "RL"))


OBFUSCATED_BONE_MAP = {role: obfuscate_name(name) for role, name in FIGURE_BONE_MAP.items()}


class Figure:
    """An editable humanoid with one box of mesh on each skinned joint."""

    def __init__(self):
        self.joints = {}  # by name: the parent's name and the position in the bind pose
        self.unskinned = set()
        self.skins = None  # lists of joint names; None is one skin with all joints
        self.holder = {}  # properties of the armature node
        self.extensions = {}
        self.clips = []  # animation names
        self.animated_joint = "head"  # that the clips rotate
        self.constraints = {}  # by joint: the kind, the source's name and the other fields
        self.box_sources = {}  # by copy: the joint whose box it carries
        # By joint: how the node's saved transform differs from the bind pose.
        self.saved_rotations = {}  # rotation vectors
        self.saved_translations = {}
        self.saved_scales = {}
        self.add(*TRUNK_JOINTS, *LIMB_JOINTS)
        self.box_joints = dict(self.joints)  # the children that boxes extend to

    def add(self, *rows, skinned=True):
        """Add or replace joints. A name with `#` is the left joint, and is mirrored in X too."""
        for pattern, parent_pattern, position in rows:
            for side, sign in (("L", 1), ("R", -1)) if "#" in pattern else (("", 1),):
                name = pattern.replace("#", side)
                parent = parent_pattern and parent_pattern.replace("#", side)
                self.joints[name] = (parent, np.multiply(position, [sign, 1, 1]))
                if not skinned:
                    self.unskinned.add(name)
        return self

    def hang(self, name, parent):
        """Reparent a joint without moving it. A `parent` of None is the armature."""
        _, position = self.joints[name.replace("#", "L")]
        return self.add((name, parent, position))

    def rooted(self):
        """Add a root bone at the origin, as the parent of the pelvis."""
        return self.add(("root", None, (0, 0, 0)), skinned=False).hang("pelvis", "root")

    def duplicate(self, names, parent=None, rename="{}D".format):
        """Move the mesh of these joints to a chain of copies. Return each joint's copy."""
        copies = {name: rename(name) for name in names}
        for name, copy in copies.items():
            own_parent, position = self.joints[name]
            self.add((copy, copies.get(own_parent, parent or own_parent), position))
            self.box_sources[copy] = name
            self.unskinned.add(name)
        return copies

    def scale_positions(self, factors):
        """Multiply every joint's position by the three `factors`, and fit the boxes to them."""
        for name, (parent, position) in self.joints.items():
            self.joints[name] = (parent, position * factors)
        self.box_joints |= self.joints

    def compute_box_corners(self, name):
        name = self.box_sources.get(name, name)
        _, position = self.joints[name]
        if name.startswith(("ankle", "toe")):
            back, front = (-0.05, 0.13) if name.startswith("ankle") else (0, 0.07)
            floor_point = position * [1, 0, 1]
            lower = np.add(floor_point, [-0.04, 0, back])
            upper = np.add(floor_point, [0.04, 0.05, front])
        else:
            children = [point for parent, point in self.box_joints.values() if parent == name]
            ends = np.array([position, *children[:1]], float)
            if name == "head":
                ends[:, 1] += HEAD_BOX_OFFSET
            lower = ends.min(0) - BOX_MARGIN
            upper = ends.max(0) + BOX_MARGIN
        return (lower + upper) / 2 + BOX_CORNERS * (upper - lower) / 2

    def write(self, path, rename=str):
        """Write the figure as glTF, with `rename` applied to its joints' names. Return `path`."""
        path.write_text(json.dumps(_GltfBuilder(self).build_document(rename)))
        return path


class _GltfBuilder:
    """Converts a figure once. Each joint gets random axes, as rigs from different tools have."""

    def __init__(self, figure):
        self.figure = figure
        self.names = list(figure.joints)
        self.buffer = bytearray()
        self.document = {
            "asset": {"version": "2.0"},
            "accessors": [],
            "bufferViews": [],
            "scene": 0,
        }
        self.world_matrices = {None: np.eye(4)}
        rotations = Rotation.random(len(self.names), 0).as_matrix()
        for (name, (_, position)), rotation in zip(figure.joints.items(), rotations, strict=True):
            self.world_matrices[name] = np.block([[rotation, position[:, None]], [np.eye(4)[3:]]])

    def build_document(self, rename):
        figure = self.figure
        document = self.document
        nodes = [self._create_joint_node(name, rename) for name in self.names]
        nodes.append({"name": "armature", "children": self._list_children(None), **figure.holder})
        document |= {"nodes": nodes, "skins": [], "meshes": []}
        for joint_names in figure.skins or [self.names]:
            self._add_skinned_mesh(joint_names)
        for clip_name in figure.clips:
            self._add_animation(clip_name)
        if figure.extensions:
            document |= {"extensions": figure.extensions, "extensionsUsed": list(figure.extensions)}
        if figure.constraints:
            document.setdefault("extensionsUsed", []).append("VRMC_node_constraint")
        uri = "data:application/octet-stream;base64," + base64.b64encode(self.buffer).decode()
        document["buffers"] = [{"byteLength": len(self.buffer), "uri": uri}]
        document["scenes"] = [{"nodes": list(range(len(self.names), len(nodes)))}]
        return document

    def _list_children(self, parent):
        joints = self.figure.joints
        return [index for index, name in enumerate(self.names) if joints[name][0] == parent]

    def _create_joint_node(self, name, rename):
        figure = self.figure
        parent, _ = figure.joints[name]
        local = np.linalg.inv(self.world_matrices[parent]) @ self.world_matrices[name]
        saved_rotation = Rotation.from_rotvec(figure.saved_rotations.get(name, [0, 0, 0]))
        node = {
            "name": rename(name),
            "translation": (local[:3, 3] + figure.saved_translations.get(name, 0)).tolist(),
            "rotation": (Rotation.from_matrix(local[:3, :3]) * saved_rotation).as_quat().tolist(),
        }
        if name in figure.saved_scales:
            node["scale"] = figure.saved_scales[name]
        if name in figure.constraints:
            kind, source, fields = figure.constraints[name]
            constraint = {kind: {"source": self.names.index(source), **fields}}
            extension = {"specVersion": "1.0", "constraint": constraint}
            node["extensions"] = {"VRMC_node_constraint": extension}
        if children := self._list_children(name):
            node["children"] = children
        return node

    def _add_skinned_mesh(self, joint_names):
        skinned = [name for name in joint_names if name not in self.figure.unskinned]
        vertices = np.concatenate([self.figure.compute_box_corners(name) for name in skinned])
        box_joints = [[joint_names.index(name), 0, 0, 0] for name in skinned]
        vertex_joints = np.repeat(box_joints, len(BOX_CORNERS), axis=0)
        attributes = {
            "POSITION": self._add_accessor(vertices, "VEC3"),
            "JOINTS_0": self._add_accessor(vertex_joints, "VEC4", UNSIGNED_SHORT),
            "WEIGHTS_0": self._add_accessor(np.tile([1, 0, 0, 0], (len(vertices), 1)), "VEC4"),
        }
        triangles = BOX_TRIANGLE_INDICES + len(BOX_CORNERS) * np.arange(len(skinned))[:, None]
        indices = self._add_accessor(triangles.ravel(), "SCALAR", UNSIGNED_SHORT)
        matrices = [np.linalg.inv(self.world_matrices[name]).T.round(9) for name in joint_names]
        skin = {
            "joints": [self.names.index(name) for name in joint_names],
            "inverseBindMatrices": self._add_accessor(matrices, "MAT4"),
        }
        document = self.document
        document["nodes"].append({"mesh": len(document["meshes"]), "skin": len(document["skins"])})
        document["meshes"].append({"primitives": [{"attributes": attributes, "indices": indices}]})
        document["skins"].append(skin)

    def _add_animation(self, name):
        """Add a clip that rotates one joint from its saved rotation to the identity."""
        node = self.names.index(self.figure.animated_joint)
        keys = self._add_accessor([self.document["nodes"][node]["rotation"], [0, 0, 0, 1]], "VEC4")
        sampler = {"input": self._add_accessor([0, 1], "SCALAR"), "output": keys}
        channel = {"sampler": 0, "target": {"node": node, "path": "rotation"}}
        animation = {"name": name, "samplers": [sampler], "channels": [channel]}
        self.document.setdefault("animations", []).append(animation)

    def _add_accessor(self, values, element_type, component_type=FLOAT):
        """Append `values` to the buffer, with a view of their own. Return the accessor's index."""
        values = np.ascontiguousarray(values, COMPONENT_DTYPES[component_type])
        rows = values.reshape(len(values), -1)
        accessor = {
            "bufferView": len(self.document["bufferViews"]),
            "componentType": component_type,
            "count": len(rows),
            "type": element_type,
            "min": rows.min(0).tolist(),
            "max": rows.max(0).tolist(),
        }
        view = {"buffer": 0, "byteOffset": len(self.buffer), "byteLength": values.nbytes}
        self.buffer.extend(values.tobytes() + bytes(-values.nbytes % 4))
        self.document["bufferViews"].append(view)
        self.document["accessors"].append(accessor)
        return len(self.document["accessors"]) - 1


class PosedNodes:
    """The nodes of a glTF file by name, posed by rotation and translation tracks."""

    def __init__(self, nodes, tracks):
        self.nodes = nodes
        self.tracks = tracks
        self.indices = {nodes.get_name(index): index for index in range(len(nodes.items))}
        self.world_matrices = nodes.compute_world_matrices(tracks)

    @staticmethod
    def from_clip(path, index=-1):
        document = read_document(path)
        clip = document.gltf.get_items("animations")[index]
        tracks = {
            (channel["target"]["node"], channel["target"]["path"]): document.gltf.read_accessor(
                clip["samplers"][channel["sampler"]]["output"]
            )
            for channel in clip["channels"]
        }
        return PosedNodes(document.nodes, tracks)

    @staticmethod
    def from_step_outputs(avatar, rotations, translations):
        tracks = {}
        for joint, node in enumerate(NodePose(avatar).nodes):
            tracks[node, "rotation"] = rotations[:, joint].astype(float)
            tracks[node, "translation"] = translations[:, joint].astype(float)
        return PosedNodes(avatar.document.nodes, tracks)

    def get_world(self, name):
        return self.world_matrices[self.indices[name]]

    def get_local(self, name):
        return self.nodes.get_local_matrix(self.indices[name], self.tracks)

    def get_saved(self, name):
        return self.nodes.get_local_matrix(self.indices[name])


@pytest.fixture
def figure():
    return Figure()


@pytest.fixture
def generate_on(rig, walk, tmp_path):
    """Return a function that retargets the walk to a figure, as `generate --rig` does."""
    file_indices = itertools.count()

    def generate(figure, rename=str):
        avatar = figure.write(tmp_path / f"avatar{next(file_indices)}.gltf", rename)
        export_motion(avatar.with_suffix(".glb"), walk, rig, onto=avatar)
        return PosedNodes.from_clip(avatar.with_suffix(".glb"))

    return generate


@pytest.fixture
def drive(bundled_character, tmp_path):
    """Return a function that walks a figure for a second with `Driver`, which runs in ONNX."""

    def drive_figure(figure):
        path = figure.write(tmp_path / "driven.gltf")
        driver = Driver(bundled_character, rig=path)
        frames = [driver.step(0.5, 1.2) for _ in range(DRIVEN_FRAME_COUNT)]
        rotations = np.array([frame.rotations for frame in frames])
        translations = np.array([frame.translations for frame in frames])
        return PosedNodes.from_step_outputs(RigFile.read(path), rotations, translations)

    return drive_figure
