"""The joints that are a skeleton's hips, head and limbs, and measurements between them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mocap.geometry.rotations import Array
from mocap.motion import Motion

# The rotation that takes each up axis to +Y.
TO_Y_UP = {
    "Y": np.eye(3),
    "Z": np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]]),
    "X": np.array([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]]),
    "-Y": np.diag([1.0, -1, -1]),
    "-Z": np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]]),
    "-X": np.array([[0.0, 1, 0], [-1, 0, 0], [0, 0, 1]]),
}
DISTANCE_EPSILON = 1e-12  # added to distances, so that they are safe to divide by


@dataclass(frozen=True)
class Limb:
    """Hip, knee, ankle and toe; or shoulder, elbow and wrist, with the wrist as its `toe` too."""

    upper: int
    middle: int
    end: int
    toe: int
    sole: tuple[float, ...] = (0.0, 0.0, 0.0)  # contact point in `toe`'s frame, on toeless rigs

    @property
    def joints(self) -> list[int]:
        return [self.upper, self.middle, self.end, self.toe]

    @property
    def has_toe_joint(self) -> bool:
        """Whether the contact point is a joint below the ankle, at which the foot bends."""
        return self.toe != self.end and not any(self.sole)

    def reindex(self, new_indices: Sequence[int]) -> Limb:
        """Return the limb with each joint `j` replaced by `new_indices[j]`."""
        upper, middle, end, toe = (int(new_indices[joint]) for joint in self.joints)
        return replace(self, upper=upper, middle=middle, end=end, toe=toe)


@dataclass(frozen=True)
class Anatomy:
    """The body parts of a rig, in the rig's joint indices."""

    up: str  # the source files' up axis, a key of `TO_Y_UP`
    hips: int
    head: int
    legs: tuple[Limb, ...]  # left then right, the hind pair first
    arms: tuple[Limb, ...]  # left then right, or none
    mirror: tuple[int, ...]  # each joint's counterpart; itself where it has none

    @property
    def limbs(self) -> tuple[Limb, ...]:
        return self.legs + self.arms


@dataclass(frozen=True)
class Body:
    """The body parts in a file's joint indices, where limbs need not descend from the hips."""

    hips: int
    head: int
    legs: tuple[Limb, ...]
    arms: tuple[Limb, ...]
    collars: tuple[int | None, ...]  # one for each arm
    found_by: str  # "bone map", "VRM humanoid", "names" or "geometry"

    @property
    def limbs(self) -> tuple[Limb, ...]:
        return self.legs + self.arms


def get_up_vector(axis: str) -> Array:
    """Return the (3,) unit vector of an up axis such as "-Z"."""
    return TO_Y_UP[axis][1]


def bake_bone_offsets(motion: Motion) -> Motion:
    """Set the skeleton's offsets to the median of the position channels, if there are any."""
    if motion.translations is None:
        return motion
    offsets = np.median(motion.translations, axis=0)
    return replace(motion, skeleton=replace(motion.skeleton, offsets=offsets))


def compute_distances(poses: Motion, first: int, second: int) -> Array:
    """Return the (T,) distances between two joints, which are always positive."""
    offsets = poses.positions[:, first] - poses.positions[:, second]
    return np.linalg.norm(offsets, axis=1) + DISTANCE_EPSILON


def compute_limb_length(poses: Motion, limbs: Sequence[Limb]) -> float:
    """Return the summed length of a limb's two long bones, averaged over `limbs` and frames."""
    positions = poses.positions[:, [[limb.upper, limb.middle, limb.end] for limb in limbs]]
    return float(np.linalg.norm(np.diff(positions, axis=2), axis=-1).sum(-1).mean())


def compute_centroid(poses: Motion, joints: Sequence[int]) -> Array:
    """Return the (T, 3) mean position of `joints`."""
    return poses.positions[:, list(joints)].mean(1)


def compute_leg_axis(poses: Motion, legs: Sequence[Limb]) -> Array:
    """Return the (T, 3) vectors from the centroid of the ankles to that of the hip joints."""
    hip_centre = compute_centroid(poses, [leg.upper for leg in legs])
    return hip_centre - compute_centroid(poses, [leg.end for leg in legs])
