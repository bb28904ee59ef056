"""A skeleton that has been analysed: in metres, Y up, with its limbs and symmetry known."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mocap.geometry.rotations import Array, invert_rotation, rotate
from mocap.motion import Motion, Skeleton, Skin
from mocap.rigging.anatomy import TO_Y_UP, Anatomy, Body, Limb, compute_limb_length
from mocap.rigging.axes_and_units import HUMAN_LEG_LENGTH
from mocap.rigging.bone_map import create_bone_map, format_bone_map
from mocap.rigging.constraints import ConstraintSet
from mocap.rigging.file_pose import FilePose
from mocap.rigging.hierarchy import Hierarchy
from mocap.rigging.root_motion import get_root_placement
from mocap.rigging.twins import COINCIDENCE_TOLERANCE

FLIP_X = np.diag([-1.0, 1, 1])
FLIP_Z = np.diag([1.0, 1, -1])
MIN_BODY_CHAIN_LENGTH = 0.25  # leg lengths; a tail is longer, and fingers or helpers are shorter
UNSTORED_FIELDS = ("feet", "constraints", "accessories")  # of `Rig`; an avatar's file has them


@dataclass(frozen=True, eq=False)
class Feet:
    """The shape of a mesh's feet in the reference pose, in metres from each leg's contact point."""

    toe_height: float  # of that point over the sole
    toe_length: float  # of the part that bends at the toe joint; 0 where the foot is rigid
    heels: Array  # (legs, 3) the back edge of each sole


@dataclass(frozen=True, eq=False)
class Rig:
    """A skeleton with its anatomy, its reference pose, and the conversion to and from its files."""

    skeleton: Skeleton  # in metres
    anatomy: Anatomy
    metres_per_unit: float  # of the source files
    # (J, 3, 3) in each joint's frame: X along its bone, Z the axis it swings about. These hide how
    # the rig was authored, so mirroring, retargeting and pose features all work through them.
    bone_frames: Array
    neutral: Array  # (J, 3, 3), each joint's average local rotation
    # (J, 3, 3) world orientations in a T-pose facing +Z, with flat feet. Rigs are matched by it.
    reference: Array | None = None
    hierarchy: Hierarchy | None = None  # where the files have root bones, or another tree
    feet: Feet | None = None  # where the files have a mesh
    found_by: str = "geometry"  # the source of the bone map, as in `Body`
    constraints: ConstraintSet | None = None  # of an avatar
    accessories: frozenset[int] = frozenset()  # an avatar's joints that keep their saved pose

    @property
    def legs(self) -> tuple[Limb, ...]:
        return self.anatomy.legs

    @cached_property
    def leg_length(self) -> float:
        """The mean length of a thigh and a shin together, in metres."""
        neutral_pose = self.skeleton.create_pose(self.neutral)
        return compute_limb_length(neutral_pose, self.legs)

    @cached_property
    def reference_pose(self) -> Motion:
        """`reference` as one frame, with the hips' centre at the origin."""
        assert self.reference is not None, "the rig needs `fit_reference_pose` first"
        rotations = self.skeleton.to_local_rotations(self.reference[None])[0]
        pose = self.skeleton.create_pose(rotations)
        return replace(pose, root=-self.get_hip_centre(pose))

    @property
    def to_y_up(self) -> Array:
        """The (3, 3) rotation from the files' axes to the rig's."""
        return TO_Y_UP[self.anatomy.up]

    @property
    def file_order(self) -> tuple[int, ...]:
        """The files' index for each joint."""
        return self.hierarchy.order if self.hierarchy else tuple(range(len(self.skeleton)))

    @property
    def file_names(self) -> list[str]:
        """The joints' names in the files' order."""
        return [self.skeleton.names[joint] for joint in np.argsort(self.file_order)]

    @cached_property
    def twins(self) -> dict[int, int]:
        """The twin of each copy of a joint, which is its parent here but not in the files."""
        if self.hierarchy is None:
            return {}
        order = self.hierarchy.order
        bone_lengths = np.linalg.norm(self.skeleton.offsets, axis=1)
        return {
            joint: parent
            for joint, parent in enumerate(self.skeleton.parents[1:], 1)
            if self.hierarchy.parents[order[joint]] != order[parent]
            and bone_lengths[joint] < COINCIDENCE_TOLERANCE * self.leg_length
        }

    @property
    def chest(self) -> int:
        """The last common ancestor of the head and the arms or forelegs."""
        shoulders = [limb.upper for limb in self.anatomy.arms + self.legs[2:4]]
        return self.skeleton.find_common_ancestor(self.anatomy.head, *shoulders)

    @property
    def size(self) -> float:
        """Leg length relative to an adult's, which scales every distance with a human default."""
        return self.leg_length / HUMAN_LEG_LENGTH

    @cached_property
    def body(self) -> list[int]:
        """The joints that shape the pose: not fingers, eyes, helpers or roots above the hips."""
        skeleton = self.skeleton
        anatomy = self.anatomy
        ends = [anatomy.head, *(limb.toe for limb in anatomy.limbs)]
        ends += [
            joint
            for joint, chain_length in enumerate(skeleton.chain_lengths)
            if chain_length > MIN_BODY_CHAIN_LENGTH * self.leg_length
            and anatomy.hips in skeleton.get_ancestors(joint)
        ]
        joints = {joint for end in ends for joint in skeleton.get_ancestors(end)}
        joints |= {anatomy.mirror[joint] for joint in joints}
        return sorted(joints - set(skeleton.get_ancestors(anatomy.hips)[:-1]))

    def get_toe_positions(self, motion: Motion) -> Array:
        """Return the (T, legs, 3) ground-contact points."""
        orientations, positions = motion.world
        joints = [leg.toe for leg in self.legs]
        soles = np.array([leg.sole for leg in self.legs])
        return positions[:, joints] + rotate(orientations[:, joints], soles)

    def compute_skin_vertices(self, skin: Skin, selection: Array | slice = slice(None)) -> Array:
        """Return the (V, 3) positions of the `selection` of vertices in the reference pose.

        `skin` is in the rig's joint indices and in metres.
        """
        (orientations,), (positions,) = self.reference_pose.world
        joints = skin.joints[selection]
        return positions[joints] + rotate(orientations[joints], skin.points[selection])

    def get_hip_centre(self, motion: Motion) -> Array:
        """Return the (T, 3) midpoint of the hip joints."""
        return motion.positions[:, [leg.upper for leg in self.legs[:2]]].mean(1)

    def compute_heading(self, motion: Motion) -> Array:
        """Return the hips' (T,) unwrapped yaw, in radians from +Z toward +X."""
        left = motion.positions[:, self.legs[0].upper] - motion.positions[:, self.legs[1].upper]
        return np.unwrap(np.arctan2(-left[:, 2], left[:, 0]))

    def create_motion(self, orientations: Array, hip_centre: Array, fps: float) -> Motion:
        """Create a motion from (T, J, 3, 3) world `orientations` and the (T, 3) `hip_centre`."""
        orientations = np.array(orientations)
        orientations[:, self.skeleton.get_ancestors(self.anatomy.hips)[:-1]] = self.to_y_up
        rotations = self.skeleton.to_local_rotations(orientations)
        at_origin = Motion(self.skeleton, rotations, np.zeros_like(hip_centre), fps)
        return replace(at_origin, root=hip_centre - self.get_hip_centre(at_origin))

    def to_rig_hierarchy(self, motion: Motion) -> Motion:
        """Convert `motion` from the files' tree of joints to the rig's."""
        if self.hierarchy is None:
            return motion
        return self.hierarchy.reparent_motion(motion, self.skeleton.parents)

    def create_file_pose(self) -> FilePose:
        """Return the function from this rig's world pose to its file's local transforms."""
        hierarchy = self.hierarchy or Hierarchy(self.file_order, self.skeleton.parents)
        return FilePose(self.reference_pose, self.anatomy, hierarchy, self.constraints)

    def to_file_hierarchy(self, motion: Motion) -> Motion:
        """Convert `motion` to the files' tree of joints, with root motion on any root bone."""
        if self.hierarchy is None and self.constraints is None:
            return motion
        file_pose = self.create_file_pose()
        local_poses = (
            file_pose(chunk.world[0], chunk.positions - chunk.floor, get_root_placement(chunk))
            for chunk in motion.iterate_chunks()
        )
        rotations, translations = map(np.concatenate, zip(*local_poses, strict=True))
        root = translations[:, 0] + motion.floor[:, 0]
        # Rounding errors in these translations would make a writer key them.
        is_fixed = file_pose.has_fixed_offset
        translations[:, is_fixed] = file_pose.skeleton.offsets[is_fixed]
        return Motion(file_pose.skeleton, rotations, root, motion.fps, translations)

    def from_source(self, motion: Motion) -> Motion:
        """Convert `motion` from the files' tree, unit and axes to rigid bones in metres, Y up."""
        motion = self.to_rig_hierarchy(motion).transform(self.to_y_up, self.metres_per_unit)
        if motion.translations is None and self.anatomy.hips == 0:
            return motion
        return self.create_motion(motion.world[0], self.get_hip_centre(motion), motion.fps)

    def to_source(self, motion: Motion) -> Motion:
        """Convert `motion` to the files' tree, unit and axes: the inverse of `from_source`."""
        source = self.to_file_hierarchy(motion).transform(self.to_y_up.T, 1 / self.metres_per_unit)
        return replace(source, metres_per_unit=self.metres_per_unit)

    def mirror_motion(self, motion: Motion) -> Motion:
        """Reflect `motion` in the plane x = 0, and exchange left and right."""
        bone_frames = (motion.world[0] @ self.bone_frames)[:, self.anatomy.mirror]
        orientations = FLIP_X @ bone_frames @ FLIP_Z @ invert_rotation(self.bone_frames)
        return self.create_motion(orientations, self.get_hip_centre(motion) @ FLIP_X, motion.fps)

    def summarize(self) -> dict[str, Any]:
        """Return what was inferred about the rig, by joint name, as `inspect` shows it."""
        names = self.skeleton.names
        return {
            "joints": self.file_names,
            "up_axis": self.anatomy.up,
            "metres_per_unit": self.metres_per_unit,
            "hips": names[self.anatomy.hips],
            "toes": [names[leg.toe] for leg in self.legs],
            "mirror_pairs": [
                [names[joint], names[counterpart]]
                for joint, counterpart in enumerate(self.anatomy.mirror)
                if joint < counterpart and joint in self.body
            ],
            "found_by": self.found_by,
            "bone_map": self._format_bone_map(),
        }

    def _format_bone_map(self) -> dict[str, str | int | None]:
        anatomy = self.anatomy
        collars = tuple(map(self._find_collarbone, anatomy.arms))
        body = Body(anatomy.hips, anatomy.head, self.legs, anatomy.arms, collars, self.found_by)
        bone_map = {role: self.file_order[joint] for role, joint in create_bone_map(body).items()}
        return format_bone_map(bone_map, self.file_names)

    def _find_collarbone(self, arm: Limb) -> int | None:
        joints = self.skeleton.get_joints_between(self.chest, arm.upper)
        return joints[1] if len(joints) > 1 else None

    def to_json(self) -> dict[str, Any]:
        """Return all fields but `UNSTORED_FIELDS`, with arrays as lists."""
        stored = asdict(self, dict_factory=_convert_arrays_to_lists)
        return {key: value for key, value in stored.items() if key not in UNSTORED_FIELDS}

    @staticmethod
    def from_json(stored: dict[str, Any]) -> Rig:
        """Restore a rig from the result of `to_json`."""
        return Rig(
            skeleton=_parse_skeleton(stored["skeleton"]),
            anatomy=_parse_anatomy(stored["anatomy"]),
            metres_per_unit=stored["metres_per_unit"],
            bone_frames=np.array(stored["bone_frames"]),
            neutral=np.array(stored["neutral"]),
            reference=np.array(stored["reference"]) if stored["reference"] else None,
            hierarchy=_parse_hierarchy(stored["hierarchy"]) if stored["hierarchy"] else None,
            found_by=stored["found_by"],
        )


def _convert_arrays_to_lists(items: list[tuple[str, Any]]) -> dict[str, Any]:
    return {key: value.tolist() if isinstance(value, np.ndarray) else value for key, value in items}


def _parse_skeleton(stored: dict[str, Any]) -> Skeleton:
    return Skeleton(
        tuple(stored["names"]),
        tuple(stored["parents"]),
        np.array(stored["offsets"]),
        np.array(stored["tips"]),
        tuple(stored["orders"]),
    )


def _parse_anatomy(stored: dict[str, Any]) -> Anatomy:
    return Anatomy(
        up=stored["up"],
        hips=stored["hips"],
        head=stored["head"],
        legs=tuple(map(_parse_limb, stored["legs"])),
        arms=tuple(map(_parse_limb, stored["arms"])),
        mirror=tuple(stored["mirror"]),
    )


def _parse_limb(stored: dict[str, Any]) -> Limb:
    return Limb(
        stored["upper"], stored["middle"], stored["end"], stored["toe"], tuple(stored["sole"])
    )


def _parse_hierarchy(stored: dict[str, Any]) -> Hierarchy:
    return Hierarchy(tuple(stored["order"]), tuple(stored["parents"]), stored["root_bones"])
