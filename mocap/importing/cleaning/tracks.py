"""The trajectories of the few body points from which cleaning estimates its repairs.

Tracks take a few hundred bytes per frame, so those of an hour-long take fit in memory.
"""

from dataclasses import dataclass, fields
from functools import cached_property, partial

import numpy as np
from scipy.ndimage import grey_closing

from mocap.analysis.contacts import compute_contact_speed, compute_velocities
from mocap.geometry.rotations import Array
from mocap.importing.cleaning.changes import Change
from mocap.importing.cleaning.lazy_motion import LazyMotion
from mocap.importing.cleaning.root_transform import RootTransform
from mocap.motion import Motion
from mocap.rigging.rig import Rig

type Repair = tuple[RootTransform, Change]  # a correction and its record

# Lengths are for an adult, and scale with the rig's size.
MAX_SUPPORT_FOOT_HEIGHT = 0.08  # m above the lowest joint, for a foot that supports the body
MIN_LEG_SLOPE = 0.7  # rise over run from toe to hips; squatting and sitting exceed it, crawling not
MAX_FLIGHT_FRAMES = 15  # for which a runner's feet may both be out from under the body
# An adult's mass, lumped at pairs of joints. Each bone's mass is divided between its ends.
LEG_MASS_FRACTIONS = (0.38, 0.17, 0.07)  # hips with the lower trunk, knees, ankles
ARM_MASS_FRACTIONS = (0.23, 0.045, 0.025)  # shoulders with the upper trunk, elbows, wrists
HEAD_MASS_FRACTION = 0.08


@dataclass(frozen=True, eq=False)
class Tracks:
    """World positions of key points of a clip at 30 Hz, in metres with Y up."""

    rig: Rig
    toes: Array  # (T, legs, 3)
    ankles: Array  # (T, legs, 3)
    centre: Array  # (T, 3), between the hip joints
    left_hip: Array  # (T, 3)
    lowest_point: Array  # (T, 3), the lowest of the body's joints and toes in each frame
    hips: Array  # (T, 3), the joint that carries the root translation
    head: Array  # (T, 3)
    mass_centre: Array  # (T, 3), valid for a biped

    @staticmethod
    def from_motion(rig: Rig, clip: LazyMotion) -> Tracks:
        """Compute the tracks of `clip` by forward kinematics."""
        return Tracks(rig, *clip.compute_per_frame(partial(_extract_points, rig)))

    def __len__(self) -> int:
        return len(self.toes)

    def __getitem__(self, frames: slice) -> Tracks:
        return Tracks(self.rig, *(points[frames] for points in self._point_arrays))

    def apply_transform(self, transform: RootTransform) -> Tracks:
        """Return the tracks with every point transformed."""
        return Tracks(self.rig, *map(transform.apply_to_points, self._point_arrays))

    @property
    def _point_arrays(self) -> tuple[Array, ...]:
        return tuple(getattr(self, field.name) for field in fields(self) if field.name != "rig")

    @cached_property
    def heading(self) -> Array:
        """Return the (T,) unwrapped facing angle of the hips in radians."""
        leftward = self.left_hip - self.centre
        return np.unwrap(np.arctan2(-leftward[:, 2], leftward[:, 0]))

    @cached_property
    def toe_speeds(self) -> Array:
        """Return the (T, legs) speeds of the toes in m/s."""
        return np.linalg.norm(compute_velocities(self.toes), axis=-1)

    @property
    def contact_speed(self) -> Array:
        """Return the (T, 1) speed in m/s below which a toe is planted."""
        return compute_contact_speed(self.rig, self.centre)

    @cached_property
    def is_on_feet(self) -> Array:
        """Flag the (T,) frames with the feet under the body, unlike in a crawl or a handstand."""
        foot_height = np.minimum(self.toes[..., 1], self.ankles[..., 1]).min(1)
        max_foot_height = self.lowest_point[:, 1] + MAX_SUPPORT_FOOT_HEIGHT * self.rig.size
        legs = self.centre[:, None] - self.toes
        is_steep = legs[..., 1] > MIN_LEG_SLOPE * np.linalg.norm(legs[..., ::2], axis=-1)
        return (foot_height < max_foot_height) & is_steep.any(1)

    @cached_property
    def is_upright(self) -> Array:
        """Flag the (T,) frames that are on the feet, or in a brief flight between such frames."""
        return grey_closing(self.is_on_feet, MAX_FLIGHT_FRAMES)


def _extract_points(rig: Rig, motion: Motion) -> tuple[Array, ...]:
    """Return the point arrays of `Tracks`, in the order of its fields."""
    toes = rig.get_toe_positions(motion)
    positions = motion.positions
    body_points = np.concatenate([positions[:, rig.body], toes], axis=1)
    lowest_point = body_points[np.arange(len(body_points)), body_points[..., 1].argmin(1)]
    return (
        toes,
        positions[:, [leg.end for leg in rig.legs]],
        rig.get_hip_centre(motion),
        positions[:, rig.legs[0].upper],
        lowest_point,
        positions[:, rig.anatomy.hips],
        positions[:, rig.anatomy.head],
        _compute_mass_centre(rig, positions),
    )


def _compute_mass_centre(rig: Rig, positions: Array) -> Array:
    """Estimate the (T, 3) centre of mass from (T, J, 3) joint positions."""
    masses = np.zeros(len(rig.skeleton))
    masses[rig.anatomy.head] = HEAD_MASS_FRACTION
    for leg in rig.legs:
        masses[[leg.upper, leg.middle, leg.end]] += np.divide(LEG_MASS_FRACTIONS, 2)
    for arm in rig.anatomy.arms:
        masses[[arm.upper, arm.middle, arm.end]] += np.divide(ARM_MASS_FRACTIONS, 2)
    if not rig.anatomy.arms:
        masses[rig.anatomy.head] += sum(ARM_MASS_FRACTIONS)
    return np.einsum("j,tjd->td", masses / masses.sum(), positions)


def compute_horizontal_extent(points: Array) -> float:
    """Return the diagonal of the horizontal bounding box of (N, 2) xz or (N, 3) xyz `points`."""
    return float(np.linalg.norm(np.ptp(points[:, [0, -1]], axis=0)))
