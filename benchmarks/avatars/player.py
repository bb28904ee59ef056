"""A GLB as three.js plays it. Nothing here uses the project's readers or bone maps."""

import json
import re
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from mocap.geometry.rotations import Array

NODE_PROJECT_DIRECTORY = (
    Path(__file__).parents[2] / "tests"
)  # the directory that has the Node packages
HAS_NODE_PACKAGES = (NODE_PROJECT_DIRECTORY / "node_modules" / "three").exists()

# The bones that the metrics need; the first name that a file has is used. Names are compared in
# lower case, without punctuation or Mixamo's prefix. {s} is l or r, and {side} is left or right.
BONE_NAMES = {
    "pelvis": "defhips defspine jbipchips pelvis hips hip skeletontorsojoint1",
    "thigh": "defthigh{s} jbip{s}upperleg thigh{s} upperleg{s} {side}upleg {side}upperleg "
    "{side}hip legjoint{s}1",
    "foot": "deffoot{s} jbip{s}foot foot{s} ankle{s} {side}foot {side}ankle legjoint{s}3",
    "shoulder": "defupperarm{s} jbip{s}upperarm upperarm{s} arm{s} {side}arm {side}upperarm "
    "{side}shoulder skeletonarmjoint{s}4 skeletonarmjoint{s}",
    "hand": "defhand{s} jbip{s}hand hand{s} {side}hand {side}wrist palm2{s}",
}
# CesiumMan numbers its two arms in opposite directions.
BONE_ALIASES = {"skeletonarmjointl2": "handl", "skeletonarmjointr3": "handr"}
SIDES = ("left", "right")


@dataclass(frozen=True, eq=False)
class SkinnedAnimation:
    """B bones and V vertices at T times, in metres with Y up."""

    bone_names: list[str]
    parents: list[int]  # -1 for a bone with no bone above it
    faces: Array  # (F, 3)
    colours: Array  # (V, 3), linear
    vertex_bones: Array  # (V,) the bone with the most weight on each vertex
    vertices: Array  # (T, V, 3)
    poses: Array  # (T, B, 4, 4) world matrices
    # The bind pose in the file's own axes and unit. The `bind_` properties convert it.
    file_bind_vertices: Array  # (V, 3)
    file_bind_pose: Array  # (B, 4, 4)

    @cached_property
    def normalized_names(self) -> list[str]:
        """The bones' names in the form of BONE_NAMES."""
        names = [re.sub(r"^mixamorig\d*|[^a-z0-9]", "", name.lower()) for name in self.bone_names]
        return [BONE_ALIASES.get(name, name) for name in names]

    @property
    def joints(self) -> Array:
        """The (T, B, 3) joint positions."""
        return self.poses[..., :3, 3]

    @cached_property
    def bind_vertices(self) -> Array:
        """The (V, 3) vertices in the bind pose."""
        return self.file_bind_vertices @ self._file_to_world[:3, :3].T

    @cached_property
    def bind_joints(self) -> Array:
        """The (B, 3) joint positions in the bind pose."""
        return (self._file_to_world @ self.file_bind_pose)[:, :3, 3]

    @cached_property
    def height(self) -> float:
        """The mesh's height in the bind pose."""
        return float(np.ptp(self.bind_vertices[:, 1]))

    @cached_property
    def skinning_matrices(self) -> Array:
        """The (T, B, 4, 4) transforms of each bone from the bind pose."""
        return self.poses @ np.linalg.inv(self._file_to_world @ self.file_bind_pose)

    def find_bone(self, role: str, side: str = "left") -> int:
        """Return the index of the bone that has `role`, a key of BONE_NAMES, on `side`."""
        for name in BONE_NAMES[role].format(s=side[0], side=side).split():
            if name in self.normalized_names:
                return self.normalized_names.index(name)
        raise LookupError(
            f"no {role} among {self.bone_names}: add its name to {__name__}.BONE_NAMES"
        )

    def find_bone_pair(self, role: str) -> list[int]:
        """Return the indices of the left and right bones that have `role`."""
        return [self.find_bone(role, side) for side in SIDES]

    @cached_property
    def _file_to_world(self) -> Array:
        """The (4, 4) transform of the file's bind pose to metres, with Y up and facing +Z."""
        joints = self.file_bind_pose[:, :3, 3]
        left_thigh, right_thigh = joints[self.find_bone_pair("thigh")]
        shoulders = joints[self.find_bone_pair("shoulder")]
        feet = joints[self.find_bone_pair("foot")]
        left = _snap_to_axis(left_thigh - right_thigh)
        up = _snap_to_axis((shoulders - feet).sum(0))
        pelvis = self.find_bone("pelvis")
        volume_ratio = np.linalg.det(self.poses[0, pelvis]) / np.linalg.det(
            self.file_bind_pose[pelvis]
        )
        matrix = np.eye(4)
        matrix[:3, :3] = np.cbrt(abs(volume_ratio)) * np.stack([left, up, np.cross(left, up)])
        return matrix


def sample_animation(path: Path, times: Array) -> SkinnedAnimation:
    """Play the last clip of the GLB at `path`, and sample it at `times`, in seconds."""
    with tempfile.TemporaryDirectory() as directory:
        _run_node_script("play.mjs", path.resolve(), directory, *times)
        model = json.loads(Path(directory, "model.json").read_bytes())
        vertices = np.fromfile(Path(directory, "vertices"), np.float32).reshape(len(times), -1, 3)
    meshes = model["meshes"]
    vertex_counts = [len(mesh["vertices"]) for mesh in meshes]
    vertex_offsets = np.cumsum(vertex_counts) - vertex_counts
    indices = [
        np.add(mesh["indices"], offset) for mesh, offset in zip(meshes, vertex_offsets, strict=True)
    ]
    return SkinnedAnimation(
        bone_names=model["boneNames"],
        parents=model["parents"],
        faces=np.concatenate(indices).reshape(-1, 3),
        colours=np.repeat([mesh["colour"] for mesh in meshes], vertex_counts, axis=0),
        vertex_bones=np.concatenate([mesh["vertexBones"] for mesh in meshes]),
        vertices=vertices,
        # The matrices of three.js are column-major.
        poses=np.reshape(model["poses"], (len(times), -1, 4, 4)).swapaxes(-1, -2),
        file_bind_vertices=np.concatenate([mesh["vertices"] for mesh in meshes]),
        file_bind_pose=np.reshape(model["bindPose"], (-1, 4, 4)).swapaxes(-1, -2),
    )


def validate_gltf_files(*paths: Path) -> list[tuple[int, int]]:
    """Run the Khronos validator, and return each file's error count and clip count."""
    lines = _run_node_script("validate.mjs", *(path.resolve() for path in paths)).splitlines()
    return [
        (int(error_count), int(clip_count)) for error_count, clip_count in map(str.split, lines)
    ]


def _snap_to_axis(vector: Array) -> Array:
    axis = np.abs(vector).argmax()
    return np.eye(3)[axis] * np.sign(vector[axis])


def _run_node_script(name: str, *arguments: object) -> str:
    # Node resolves the imports of a script that is passed as text from the working directory.
    source = Path(__file__).with_name(name).read_text()
    command = ["node", "--input-type=module", "-e", source, *map(str, arguments)]
    return subprocess.run(
        command, cwd=NODE_PROJECT_DIRECTORY, check=True, stdout=subprocess.PIPE
    ).stdout.decode()
