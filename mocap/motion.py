"""Skeletons, motion on them, and NumPy forward kinematics."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mocap.errors import require
from mocap.geometry.rotations import Array, from_axes, invert_rotation, rotate

FPS = 30  # of data sets and characters
MIN_FPS = 1  # the lowest rate that a motion may be resampled to
MAX_FPS = 1000  # the highest
CHUNK_FRAMES = 2048  # frames in each chunk of `Motion.iterate_chunks`
FRAME_EPSILON = 1e-6  # frames; added to the end of a range so that it includes the last frame
DEFAULT_EULER_ORDER = "ZXY"  # of a joint whose source states none

# Limits on input files, which bound the memory and time that a damaged one can use.
MAX_JOINTS = 2000
MAX_DEPTH = 200  # levels of the joint hierarchy
MAX_POSES = 20_000_000  # frames times joints in one file

_STRIDE_TOLERANCE = 2e-3  # relative error of a frame rate, because files round their frame time
_LOW_PASS_ORDER = 4  # of the Butterworth anti-aliasing filter
_LOW_PASS_CUTOFF = 0.8  # fraction of the new Nyquist frequency
_LOW_PASS_PADDING = 10  # frames at the new rate, on each end


@dataclass(frozen=True, eq=False)
class Skeleton:
    """A tree of joints in depth-first order; joint 0 is the root."""

    names: tuple[str, ...]
    parents: tuple[int, ...]
    offsets: Array  # (J, 3), each in its parent's frame
    tips: Array  # (J, 3), where a chain ends beyond its last joint; zero elsewhere
    orders: tuple[str, ...]  # Euler order of each joint in a written BVH

    def __post_init__(self) -> None:
        joint_count = len(self.names)
        require(
            0 < joint_count <= MAX_JOINTS, f"has {joint_count} joints; the limit is {MAX_JOINTS}"
        )
        is_sorted = all(0 <= parent < joint for joint, parent in enumerate(self.parents) if joint)
        require(is_sorted and self.parents[0] == -1, "the joints do not form one tree")
        is_finite = np.isfinite(self.offsets).all() and np.isfinite(self.tips).all()
        require(is_finite, "a bone offset is not a finite number")

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def children(self) -> list[list[int]]:
        children: list[list[int]] = [[] for _ in self.names]
        for joint, parent in enumerate(self.parents[1:], 1):
            children[parent].append(joint)
        return children

    @cached_property
    def chain_lengths(self) -> Array:
        """(J,) length of the longest chain of bones that starts at each joint."""
        reach = np.linalg.norm(self.tips, axis=1)
        lengths = np.linalg.norm(self.offsets, axis=1)
        for joint in range(len(self) - 1, 0, -1):
            parent = self.parents[joint]
            reach[parent] = max(reach[parent], reach[joint] + lengths[joint])
        return reach

    def get_ancestors(self, joint: int) -> list[int]:
        """Return the joints from the root down to `joint`, inclusive."""
        chain = [joint]
        while chain[-1] > 0:
            chain.append(self.parents[chain[-1]])
        return chain[::-1]

    def find_longest_chain(self, joint: int) -> list[int]:
        """Return the joints from `joint` down to the leaf that is farthest along the bones."""
        chain = [joint]
        while children := self.children[chain[-1]]:
            lengths = np.linalg.norm(self.offsets[children], axis=1) + self.chain_lengths[children]
            chain.append(children[int(lengths.argmax())])
        return chain

    def find_joint(self, name: str) -> int:
        """Return the index of the joint called `name`, or raise InputError."""
        require(name in self.names, f"no joint {name!r}; there are {', '.join(self.names)}")
        return self.names.index(name)

    def get_subtree(self, joint: int) -> range:
        """Return `joint` and its descendants, which are contiguous in depth-first order."""
        last = joint
        while self.children[last]:
            last = self.children[last][-1]
        return range(joint, last + 1)

    def find_common_ancestor(self, *joints: int) -> int:
        """Return the deepest joint whose subtree contains all `joints`."""
        return max(set.intersection(*(set(self.get_ancestors(joint)) for joint in joints)))

    def get_joints_between(self, top: int, bottom: int) -> list[int]:
        """Return the joints from `top` down to `bottom`, excluding `bottom`."""
        return [joint for joint in self.get_ancestors(bottom)[:-1] if joint >= top]

    def create_pose(self, rotations: Array) -> Motion:
        """Return a one-frame motion at the origin, from (J, 3, 3) local `rotations`."""
        return Motion(self, rotations[None], np.zeros((1, 3)), FPS)

    def scale_bones(self, factor: float) -> Skeleton:
        """Return a copy with the offsets and tips multiplied by `factor`."""
        return replace(self, offsets=self.offsets * factor, tips=self.tips * factor)

    def to_local_rotations(self, orientations: Array) -> Array:
        """Convert (T, J, 3, 3) world `orientations` to rotations relative to each parent."""
        rotations = invert_rotation(orientations[:, self.parents]) @ orientations
        rotations[:, 0] = orientations[:, 0]
        return rotations


@dataclass(frozen=True, eq=False)
class Skin:
    """A mesh on a skeleton, with each vertex assigned to the joint of largest weight."""

    joints: Array  # (V,)
    points: Array  # (V, 3), each in its joint's frame
    has_weights: Array  # (J,) whether a joint moves any vertex at all

    @property
    def centroids(self) -> Array:
        """(J, 3) centroid of each joint's vertices; zero where it has none."""
        sums = np.zeros((len(self.has_weights), 3))
        np.add.at(sums, self.joints, self.points)
        return sums / np.bincount(self.joints, minlength=len(sums)).clip(min=1)[:, None]


@dataclass(frozen=True, eq=False)
class BindPose:
    """The rest pose, humanoid bones and skin that a glTF file declares. Y is up."""

    rest: Motion  # one frame
    is_bound: bool  # whether a mesh or a humanoid was set up in that pose
    bones: dict[str, int]  # the joint that it declares for each of VRM's humanoid bones
    skin: Skin | None


@dataclass(frozen=True, eq=False)
class Motion:
    """Frames of a skeleton, in whatever units and axes the skeleton has."""

    skeleton: Skeleton
    rotations: Array  # (T, J, 3, 3), relative to the parent
    root: Array  # (T, 3)
    fps: float
    translations: Array | None = None  # (T, J, 3), where the file animates the offsets too
    metres_per_unit: float | None = None  # where the format states it
    loops: bool = False  # the file declares that its last frame is the next cycle's first
    binding: BindPose | None = None

    def __len__(self) -> int:
        return len(self.root)

    def __getitem__(self, frames: slice | Array) -> Motion:
        translations = None if self.translations is None else self.translations[frames]
        return replace(
            self,
            rotations=self.rotations[frames],
            root=self.root[frames],
            translations=translations,
        )

    @staticmethod
    def join(parts: Sequence[Motion]) -> Motion:
        """Concatenate `parts`, which share a hierarchy, on the first one's skeleton."""
        translations = None
        offsets = parts[0].skeleton.offsets
        if any(
            part.translations is not None or (part.skeleton.offsets != offsets).any()
            for part in parts
        ):
            translations = np.concatenate([part.bone_offsets for part in parts])
        return replace(
            parts[0],
            rotations=np.concatenate([part.rotations for part in parts]),
            root=np.concatenate([part.root for part in parts]),
            translations=translations,
        )

    @property
    def bone_offsets(self) -> Array:
        """(T, J, 3) each joint's position in its parent's frame, whether or not it is animated."""
        if self.translations is not None:
            return self.translations
        return np.broadcast_to(self.skeleton.offsets, (len(self), len(self.skeleton), 3))

    def iterate_chunks(self) -> Iterator[Motion]:
        """Yield consecutive chunks of frames, which bounds the memory needed to process each."""
        return (self[start : start + CHUNK_FRAMES] for start in range(0, len(self), CHUNK_FRAMES))

    def sample(self, count: int) -> Motion:
        """Return at most `count` evenly spaced frames."""
        return self[np.unique(((np.arange(count) + 0.5) * len(self) / count).astype(int))]

    @cached_property
    def world(self) -> tuple[Array, Array]:
        """Orientations (T, J, 3, 3) and positions (T, J, 3)."""
        # Time is the contiguous axis here, so that each product is one long vector operation.
        local = np.ascontiguousarray(np.moveaxis(self.rotations, 0, -1), float)
        orientations = np.empty_like(local)
        positions = np.empty((len(self.skeleton), 3, len(self)))
        orientations[0] = local[0]
        positions[0] = self.root.T
        for joint, parent in enumerate(self.skeleton.parents[1:], 1):
            parent_orientation = orientations[parent]
            np.einsum("ijt,jkt->ikt", parent_orientation, local[joint], out=orientations[joint])
            if self.translations is None:
                offset = self.skeleton.offsets[joint] @ parent_orientation
            else:
                offset = np.einsum("ijt,tj->it", parent_orientation, self.translations[:, joint])
            np.add(positions[parent], offset, out=positions[joint])
        return np.moveaxis(orientations, -1, 0), np.moveaxis(positions, -1, 0)

    @property
    def positions(self) -> Array:
        return self.world[1]

    @property
    def floor(self) -> Array:
        """(T, 1, 3) offset of the ground under each frame, which is zero without terrain."""
        return np.zeros((len(self), 1, 3))

    @property
    def tip_positions(self) -> Array:
        return self.positions + rotate(self.world[0], self.skeleton.tips)

    def transform(self, rotation: Array, scale: float = 1.0) -> Motion:
        """Rotate the motion by a (3, 3) `rotation` and scale it, both about the origin."""
        rotations = self.rotations.copy()
        rotations[:, 0] = rotation @ rotations[:, 0]
        translations = None if self.translations is None else self.translations * scale
        root = self.root @ rotation.T * scale
        return Motion(self.skeleton.scale_bones(scale), rotations, root, self.fps, translations)

    def resample(self, fps: float) -> Motion:
        """Resample to `fps`, after filtering out the frequencies that would alias."""
        require(
            MIN_FPS <= fps <= MAX_FPS,
            f"a frame rate must lie between {MIN_FPS} and {MAX_FPS}, not {fps}",
        )
        stride = get_resampling_stride(self.fps, fps)
        if stride == 1 or len(self) < 2:
            return replace(self, fps=fps)
        axes = _resample_array(self.rotations[..., :2], stride)
        translations = (
            None if self.translations is None else _resample_array(self.translations, stride)
        )
        rotations = from_axes(axes[..., 0], axes[..., 1])
        root = _resample_array(self.root, stride)
        return replace(self, rotations=rotations, root=root, fps=fps, translations=translations)


def get_resampling_stride(old_fps: float, new_fps: float) -> float:
    """Return the number of old frames per new frame, as an integer if it is nearly one."""
    stride = old_fps / new_fps
    is_integer = abs(stride - round(stride)) < _STRIDE_TOLERANCE * stride
    return round(stride) if is_integer else stride


def _resample_array(values: Array, stride: float) -> Array:
    """Sample (T, ...) `values` every `stride` frames, with a low-pass filter if `stride` > 1."""
    from scipy.interpolate import make_interp_spline
    from scipy.signal import butter, sosfiltfilt

    frame_count = len(values)
    if stride > 1:
        low_pass = butter(_LOW_PASS_ORDER, _LOW_PASS_CUTOFF / stride, output="sos")
        padding = min(frame_count - 1, int(_LOW_PASS_PADDING * stride))
        values = sosfiltfilt(low_pass, values, axis=0, padlen=padding)
    if stride == int(stride):
        return values[:: int(stride)]
    spline = make_interp_spline(np.arange(frame_count), values, k=min(3, frame_count - 1))
    return spline(np.arange(0, frame_count - 1 + FRAME_EPSILON, stride))


def check_pose_count(frame_count: int, joint_count: int) -> None:
    """Raise InputError if a file would hold more than `MAX_POSES` joint poses."""
    require(
        frame_count * joint_count <= MAX_POSES,
        f"{frame_count:,} frames of {joint_count} joints is past the limit of {MAX_POSES:,} "
        "joint poses in one file",
    )


def order_depth_first(
    children: dict[int, list[int]], root: int
) -> tuple[list[int], tuple[int, ...]]:
    """Return the tree at `root` in depth-first order, and each node's parent index in that list."""
    parent_indices: dict[int, int] = {}  # by node, in the order of the visits
    stack = [(root, -1, 1)]
    while stack:
        node, parent_index, depth = stack.pop()
        require(node not in parent_indices, "a joint has two parents, or is its own ancestor")
        require(depth <= MAX_DEPTH, f"joints are nested deeper than the limit of {MAX_DEPTH}")
        index = len(parent_indices)
        stack += [(child, index, depth + 1) for child in reversed(children.get(node, []))]
        parent_indices[node] = parent_index
    return list(parent_indices), tuple(parent_indices.values())
