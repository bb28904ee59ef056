"""Adapt a pose that was made for a level floor to uneven ground, on any rig."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from mocap.geometry import ik
from mocap.geometry.rotations import UP, Array
from mocap.geometry.vectors import ArrayModule, Batch, compute_length, transpose_frames
from mocap.motion import Motion
from mocap.retargeting.retargeter import HEEL_PADDING, apply_position_matrix, retarget
from mocap.retargeting.retiming import retime_motion
from mocap.rigging.mannequin.feet import HEEL_LENGTH
from mocap.rigging.rig import Rig

MAX_HEEL_LIFT = 0.9  # foot lengths by which a heel may be raised over its toe
MAX_HEEL_PENETRATION = 0.004  # m for an adult, that a heel keeps from the level pose


class TerrainPlacement(NamedTuple):
    """Where a body meets the ground, in the world."""

    toes: Batch  # (B, legs, 3)
    heel_floors: Batch  # (B, legs, 1) the height below which each heel may not go
    normals: Batch  # (B, legs, 3) of the ground that each foot is tilted to
    shift: Batch  # (B, 1, 3) of the hips
    lean: Batch  # (B, 1, 3) where the trunk's vertical points

    def scale_lengths(self, scale: float) -> TerrainPlacement:
        """Return the placement for a rig that is `scale` times as large."""
        return self._replace(
            toes=self.toes * scale, heel_floors=self.heel_floors * scale, shift=self.shift * scale
        )


class _Segment(IntEnum):
    """The parts of a body that `TerrainIK` rotates rigidly. The first four are `Limb.joints`."""

    THIGH = 0
    SHIN = 1
    FOOT = 2
    TOES = 3
    TRUNK = 4
    FIXED = 5


def compute_heel_offsets(rig: Rig) -> Array:
    """Return (legs, 3) vectors from each contact point to its heel, in the frame of its ankle."""
    (orientations,), (positions,) = rig.reference_pose.world
    ankles = [leg.end for leg in rig.legs]
    if rig.feet:
        offsets = rig.feet.heels + UP * rig.feet.toe_height
    else:  # the mannequin's shoe
        ankle_offsets = positions[ankles] - rig.get_toe_positions(rig.reference_pose)[0]
        offsets = ankle_offsets * (1 - UP) - [0, 0, HEEL_LENGTH * rig.size]
    return np.einsum("lij,li->lj", orientations[ankles], offsets - HEEL_PADDING)


class TerrainIK(ArrayModule):
    """A function that moves the hips, trunk and feet of a level pose to a `TerrainPlacement`.

    It runs in NumPy or in torch, and is traced. Frames and rotations have their axes as rows here,
    so that `vector @ rotation` rotates a vector.
    """

    def __init__(self, rig: Rig) -> None:
        self.leg_joints = np.array([leg.joints for leg in rig.legs]).T  # (4, legs)
        self.hip_joints = self.leg_joints[_Segment.THIGH, :2]
        self.soles = np.array([leg.sole for leg in rig.legs])[:, None]
        self.heel_offsets = compute_heel_offsets(rig)[:, None]
        self.max_heel_penetration = MAX_HEEL_PENETRATION * rig.size
        self.up = UP.copy()
        self.horizontal_mask = 1 - UP
        self.identity = np.eye(3)
        self.joint_legs, segments = _assign_segments(rig)
        is_in_segment = segments == np.arange(len(_Segment))[:, None]
        self.segment_masks = is_in_segment[..., None, None].astype(float)
        self.joint_position_matrix = _create_position_matrix(rig)

    def __call__(
        self, orientations: Batch, positions: Batch, placement: TerrainPlacement
    ) -> tuple[Batch, Batch]:
        """Return the (B, J, 3, 3) `orientations` and (B, J, 3) `positions` at `placement`."""
        frames = transpose_frames(orientations)
        leg_rotations = self._solve_legs(frames, positions, placement)
        trunk_rotation = self._compute_swing(self.up, placement.lean)
        rotations = trunk_rotation * self.segment_masks[_Segment.TRUNK]
        rotations = rotations + self.identity * self.segment_masks[_Segment.FIXED]
        for segment, rotation in enumerate(leg_rotations):
            rotations = rotations + rotation[:, self.joint_legs] * self.segment_masks[segment]
        frames = frames @ rotations
        hip_centre = positions[:, self.hip_joints].sum(1)[:, None] / 2 + placement.shift
        positions = apply_position_matrix(self.joint_position_matrix, frames) + hip_centre
        return transpose_frames(frames), positions

    def _solve_legs(
        self, frames: Batch, positions: Batch, placement: TerrainPlacement
    ) -> tuple[Batch, ...]:
        """Return the (B, legs, 3, 3) rotations of the thighs, shins, feet and toes."""
        hip, knee, ankle, toe = (positions[:, self.leg_joints[index]] for index in range(4))
        toe = toe + (self.soles @ frames[:, self.leg_joints[_Segment.TOES]])[:, :, 0]
        heel = (self.heel_offsets @ frames[:, self.leg_joints[_Segment.FOOT]])[:, :, 0]
        heel_margin = (toe + heel)[..., 1:2].clip(min=-self.max_heel_penetration, max=0.0)

        tilt = self._compute_swing(self.up, placement.normals)
        heel = _rotate_vectors(heel, tilt)
        raised_heel = self._raise_heel(heel, placement.heel_floors + heel_margin, placement.toes)
        foot_rotation = tilt @ self._compute_swing(heel, raised_heel)

        thigh = knee - hip
        shin = ankle - knee
        foot = _rotate_vectors(toe - ankle, foot_rotation)
        toe_error = placement.toes - (ankle + placement.shift + foot)
        new_thigh, new_shin, new_foot = ik.solve_leg(thigh, shin, foot, toe_error, level=True)
        thigh_rotation = self._compute_swing(thigh, new_thigh)
        shin_rotation = self._compute_swing(shin, new_shin)
        pitch = self._compute_swing(foot, new_foot)
        return thigh_rotation, shin_rotation, foot_rotation @ pitch, tilt @ pitch

    def _compute_swing(self, old: Batch, new: Batch) -> Batch:
        """Return the (..., 3, 3) shortest rotations from the (..., 3) directions `old` to `new`."""
        return ik.rotate_by_swing(self.identity, old[..., None, :], new[..., None, :])

    def _raise_heel(self, heel: Batch, floor_height: Batch, toe: Batch) -> Batch:
        """Pitch the vector `heel`, which starts at `toe`, up until it clears `floor_height`."""
        length = compute_length(heel)
        height = heel[..., 1:2]
        min_height = (floor_height - toe[..., 1:2]).clip(max=MAX_HEEL_LIFT * length)
        height = height + (min_height - height).clip(min=0)
        horizontal = heel * self.horizontal_mask
        horizontal_length = (length * length - height * height).clip(min=1e-12) ** 0.5
        return horizontal * (horizontal_length / compute_length(horizontal)) + height * self.up


def _assign_segments(rig: Rig) -> tuple[Array, Array]:
    """Return each joint's leg index, which is 0 outside the legs, and its `_Segment`."""
    skeleton = rig.skeleton
    leg_indices = np.zeros(len(skeleton), int)
    segments = np.full(len(skeleton), _Segment.FIXED)
    pelvis = {joint for leg in rig.legs for joint in skeleton.get_ancestors(leg.upper)}
    spine = [joint for joint in skeleton.get_ancestors(rig.anatomy.head) if joint not in pelvis]
    if spine and len(rig.legs) == 2:
        segments[list(skeleton.get_subtree(spine[0]))] = _Segment.TRUNK
    for leg_index, leg in enumerate(rig.legs):
        joints = leg.joints if leg.has_toe_joint else leg.joints[: _Segment.TOES]
        for segment, joint in enumerate(joints):  # from the hip down, so lower segments overwrite
            subtree = list(skeleton.get_subtree(joint))
            leg_indices[subtree] = leg_index
            segments[subtree] = segment
    return leg_indices, segments


def _create_position_matrix(rig: Rig) -> Array:
    """Return the (J, 3 J) linear map from the joints' frames to their offsets from the hips."""
    skeleton = rig.skeleton
    offsets = np.zeros((len(skeleton), len(skeleton), 3))
    for joint, parent in enumerate(skeleton.parents[1:], 1):
        offsets[joint] = offsets[parent]
        offsets[joint, parent] += skeleton.offsets[joint]
    offsets -= offsets[[leg.upper for leg in rig.legs[:2]]].mean(0)
    return offsets.reshape(len(skeleton), -1)


def _rotate_vectors(vectors: Batch, rotations: Batch) -> Batch:
    return (vectors[:, :, None] @ rotations)[:, :, 0]


@dataclass(frozen=True, eq=False)
class PlacedSequence:
    """A level motion and its placement in each frame, from which any rig can be put on terrain."""

    level_motion: Motion
    placement: TerrainPlacement

    def __getitem__(self, frames: slice | Array) -> PlacedSequence:
        placement = TerrainPlacement(*(field[frames] for field in self.placement))
        return PlacedSequence(self.level_motion[frames], placement)

    @staticmethod
    def join(sequences: list[PlacedSequence]) -> PlacedSequence:
        """Concatenate the frames of `sequences`."""
        level_motion = Motion.join([sequence.level_motion for sequence in sequences])
        fields = zip(*(sequence.placement for sequence in sequences), strict=True)
        return PlacedSequence(level_motion, TerrainPlacement(*map(np.concatenate, fields)))

    def retime(self, rig: Rig, frames: Array, fps: float) -> PlacedSequence:
        """Interpolate at the fractional indices `frames`, as `retime_motion` does."""
        from scipy.interpolate import PchipInterpolator

        knots = np.arange(len(self.level_motion))
        fields = (PchipInterpolator(knots, field)(frames) for field in self.placement)
        level_motion = retime_motion(rig, self.level_motion, frames, fps)
        return PlacedSequence(level_motion, TerrainPlacement(*fields))

    def retarget(self, source: Rig, target: Rig) -> PlacedSequence:
        """Transfer the level motion from `source` to `target`, and scale the placement alike."""
        placement = self.placement.scale_lengths(target.leg_length / source.leg_length)
        return PlacedSequence(retarget(self.level_motion, source, target), placement)

    def to_motion(self, rig: Rig) -> PlacedMotion:
        """Apply `TerrainIK` to every frame of the level motion, which is on `rig`."""
        terrain_ik = TerrainIK(rig)
        chunks = []
        start = 0
        for chunk in self.level_motion.iterate_chunks():
            placement = self[start : start + len(chunk)].placement
            orientations, positions = terrain_ik(*chunk.world, placement)
            hip_centre = positions[:, terrain_ik.hip_joints].mean(1)
            chunks.append(rig.create_motion(orientations, hip_centre, chunk.fps))
            start += len(chunk)
        motion = Motion.join(chunks)
        return PlacedMotion(
            motion.skeleton, motion.rotations, motion.root, motion.fps, sequence=self
        )


@dataclass(frozen=True, eq=False)
class PlacedMotion(Motion):
    """A motion on uneven ground, with the sequence that it was computed from."""

    sequence: PlacedSequence | None = None

    @property
    def floor(self) -> Array:
        return self.sequence.placement.shift * UP if self.sequence else super().floor

    def __getitem__(self, frames: slice | Array) -> PlacedMotion:
        sequence = self.sequence[frames] if self.sequence else None
        return PlacedMotion(
            self.skeleton, self.rotations[frames], self.root[frames], self.fps, sequence=sequence
        )


def get_placed_sequence(motion: Motion) -> PlacedSequence | None:
    """Return the sequence that `motion` was computed from, or None if it is on a level floor."""
    return motion.sequence if isinstance(motion, PlacedMotion) else None


def retime_on_ground(rig: Rig, motion: Motion, frames: Array, fps: float) -> Motion:
    """Apply `retime_motion` to a `motion` on level or uneven ground."""
    if sequence := get_placed_sequence(motion):
        return sequence.retime(rig, frames, fps).to_motion(rig)
    return retime_motion(rig, motion, frames, fps)


def retarget_on_ground(motion: Motion, source: Rig, target: Rig) -> Motion:
    """Apply `retarget` to a `motion` on level or uneven ground."""
    if sequence := get_placed_sequence(motion):
        return sequence.retarget(source, target).to_motion(target)
    return retarget(motion, source, target)
