"""Mannequins in PyBullet: one articulated body for each character, posed in two calls."""

from itertools import groupby, product
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from mocap.geometry.rotations import Array, invert_rotation, to_quaternions
from mocap.rigging.mannequin import Part, build_mannequin
from mocap.rigging.rig import Rig

from .bullet import HIDDEN_POSITION, TO_Z_UP, BulletClient

MIN_CROWD_COUNT = 10  # mannequins, from which they get the coarse mesh
FINE_LIMB_SIDES = 12
COARSE_LIMB_SIDES = 8
NO_SHAPE = -1
_LINK_NAME_FIELD = 12  # its index in the result of `getJointInfo`


class Link(NamedTuple):
    """One link of a PyBullet multibody."""

    parent_joint: int  # of the rig
    shape: int
    offset: list[float]  # m from `parent_joint`
    joint_type: int


class Mannequins:
    """`count` mannequins of one rig."""

    def __init__(self, client: BulletClient, rig: Rig, count: int) -> None:
        self._client = client
        self._joints = rig.body  # the hips come first
        self._parents = [rig.skeleton.parents[joint] for joint in self._joints[1:]]
        self.bone_joints = np.stack([self._parents, self._joints[1:]], 1)  # (bones, 2) their ends

        side_count = FINE_LIMB_SIDES if count < MIN_CROWD_COUNT else COARSE_LIMB_SIDES
        parts = build_mannequin(rig, side_count)
        self._part_joints = [part.joint for part in parts]
        self._part_corners = np.array([_compute_box_corners(part.vertices) for part in parts])

        base_shape, links = self._create_links(rig, parts)
        self._bodies = [self._create_body(base_shape, links) for _ in range(count)]
        self._link_indices = self._find_link_indices(len(links))

    def _create_links(self, rig: Rig, parts: list[Part]) -> tuple[int, list[Link]]:
        """Return the hips' shape, and a spherical link for each other joint.

        A link has one colour, so fixed links follow, for the joints' further colours.
        """
        client = self._client
        get_joint_and_colour = attrgetter("joint", "colour")
        shapes: dict[int, int] = {}
        fixed_links = []
        sorted_parts = sorted(parts, key=get_joint_and_colour)
        for (joint, _), group in groupby(sorted_parts, get_joint_and_colour):
            shape = client.create_shape(list(group))
            if joint in shapes:
                fixed_links.append(Link(joint, shape, [0, 0, 0], client.JOINT_FIXED))
            else:
                shapes[joint] = shape
        offsets = rig.skeleton.offsets.tolist()
        spherical_links = [
            Link(parent, shapes.get(joint, NO_SHAPE), offsets[joint], client.JOINT_SPHERICAL)
            for joint, parent in zip(self._joints[1:], self._parents, strict=True)
        ]
        return shapes.get(self._joints[0], NO_SHAPE), spherical_links + fixed_links

    def _create_body(self, base_shape: int, links: list[Link]) -> int:
        link_count = len(links)
        identity = [0, 0, 0, 1]
        return self._client.createMultiBody(
            baseVisualShapeIndex=base_shape,
            basePosition=HIDDEN_POSITION,
            linkMasses=[1] * link_count,
            linkCollisionShapeIndices=[NO_SHAPE] * link_count,
            linkVisualShapeIndices=[link.shape for link in links],
            linkPositions=[link.offset for link in links],
            linkOrientations=[identity] * link_count,
            linkInertialFramePositions=[[0, 0, 0]] * link_count,
            linkInertialFrameOrientations=[identity] * link_count,
            linkParentIndices=[self._joints.index(link.parent_joint) for link in links],
            linkJointTypes=[link.joint_type for link in links],
            linkJointAxis=[[0, 0, 1]] * link_count,
        )

    def _find_link_indices(self, link_count: int) -> list[int]:
        """Return PyBullet's link index of each joint but the hips.

        PyBullet reorders the links, but names each after its position in the list it was given.
        """
        indices_by_name = {
            self._client.getJointInfo(self._bodies[0], index)[_LINK_NAME_FIELD]: index
            for index in range(link_count)
        }
        return [indices_by_name[f"link{number}".encode()] for number in range(1, len(self._joints))]

    def apply_pose(self, orientations: Array, positions: Array) -> None:
        """Pose all mannequins from (count, J, 3, 3) and (count, J, 3) transforms in the world."""
        hips = self._joints[0]
        base_rotations = TO_Z_UP @ orientations[:, [hips]]
        inverse_parents = invert_rotation(orientations[:, self._parents])
        local_rotations = inverse_parents @ orientations[:, self._joints[1:]]
        quaternions = to_quaternions(np.concatenate([base_rotations, local_rotations], 1))
        for body, position, (base_quaternion, *link_quaternions) in zip(
            self._bodies, positions[:, hips], quaternions.tolist(), strict=True
        ):
            self._client.place_body(body, position, base_quaternion)
            self._client.resetJointStatesMultiDof(body, self._link_indices, link_quaternions)

    def compute_bounding_points(self, orientations: Array, positions: Array) -> Array:
        """Return the (count, N, 3) corners of each part's box, in a pose as `apply_pose` takes."""
        corners = self._part_corners @ invert_rotation(orientations[:, self._part_joints])
        return (corners + positions[:, self._part_joints, None]).reshape(len(positions), -1, 3)


def _compute_box_corners(points: Array) -> Array:
    """Return the (8, 3) corners of the axis-aligned box around (N, 3) `points`."""
    return np.array([*product(*zip(points.min(0), points.max(0), strict=True))])
