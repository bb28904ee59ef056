"""Reading a rig and its animations from glTF, GLB and VRM."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from mocap.formats.gltf.bind_pose import compute_bind_pose
from mocap.formats.gltf.curves import Curve, choose_frame_rate, sample_curve
from mocap.formats.gltf.file import GltfFile, Json
from mocap.formats.gltf.nodes import IDENTITY_TRS, Matrices, Nodes
from mocap.formats.gltf.skin import read_skin
from mocap.io.archives import File
from mocap.motion import BindPose, Motion, check_pose_count

_Curves = dict[tuple[int, str], Curve]  # by node and property


class Document:
    """A glTF file with a skeleton. Clips are evaluated on demand."""

    def __init__(self, file: File, data: bytes) -> None:
        self.gltf = GltfFile(file, data)
        self.nodes = Nodes(self.gltf)

    @cached_property
    def bind_pose(self) -> Matrices:
        """World matrices of the joints and their ancestors, by node."""
        return compute_bind_pose(self.nodes)

    @cached_property
    def binding(self) -> BindPose:
        nodes = self.nodes
        skin = read_skin(nodes, self.bind_pose)
        rest = nodes.to_motion(self.bind_pose)
        if skin is not None:  # a leaf bone is about twice as long as the offset of its centroid
            is_leaf = np.array([not children for children in rest.skeleton.children])
            tips = 2 * skin.centroids * is_leaf[:, None]
            rest = replace(rest, skeleton=replace(rest.skeleton, tips=tips))
        bones = {role: nodes.joints.index(node) for role, node in nodes.declared_bones.items()}
        return BindPose(rest, bool(nodes.skinned or bones or skin), bones, skin)

    def get_rest_pose(self) -> Motion:
        """Return the bind pose as a take of one frame."""
        return self._attach_binding(self.binding.rest)

    def iterate_clips(self) -> Iterator[tuple[str, Motion]]:
        """Yield a unique name and the motion of each animation that moves the skeleton."""
        posed_nodes = {*self.nodes.get_ancestors(self.nodes.joints[0]), *self.nodes.joints}
        used_names = set()
        for index, animation in enumerate(self.gltf.get_items("animations")):
            if curves := self._read_curves(animation, posed_nodes):
                name = str(animation.get("name") or index)
                if name in used_names:
                    name = f"{name}.{index}"
                used_names.add(name)
                yield name, self._evaluate_curves(curves)

    def read_takes(self) -> dict[str, Motion]:
        """Read every clip by name. A single clip, or else the rest pose, is named ""."""
        takes = dict(self.iterate_clips())
        if len(takes) > 1:
            return takes
        return {"": next(iter(takes.values()), None) or self.get_rest_pose()}

    def _read_curves(self, animation: Json, posed_nodes: set[int]) -> _Curves:
        """Read the translation, rotation and scale curves of `posed_nodes`."""
        curves: _Curves = {}
        for channel in animation["channels"]:
            node = channel["target"].get("node")
            path = channel["target"]["path"]
            if path in IDENTITY_TRS and node in posed_nodes:
                sampler = animation["samplers"][channel["sampler"]]
                times = self.gltf.read_accessor(sampler["input"])[:, 0]
                values = self.gltf.read_accessor(sampler["output"])
                curves[node, path] = Curve(times, values, sampler.get("interpolation"))
        return curves

    def _evaluate_curves(self, curves: _Curves) -> Motion:
        key_times = [curve.times for curve in curves.values()]
        start = min(times[0] for times in key_times)
        end = max(times[-1] for times in key_times)
        fps = choose_frame_rate(key_times)
        frame_count = round((end - start) * fps) + 1
        check_pose_count(frame_count, len(self.nodes.joints))
        frame_times = start + np.arange(frame_count) / fps
        tracks = {target: sample_curve(curve, frame_times) for target, curve in curves.items()}
        world_matrices = self.nodes.compute_world_matrices(tracks)
        return self._attach_binding(self.nodes.to_motion(world_matrices, frame_count, fps))

    def _attach_binding(self, motion: Motion) -> Motion:
        skeleton = replace(motion.skeleton, tips=self.binding.rest.skeleton.tips)
        return replace(motion, skeleton=skeleton, binding=self.binding)
