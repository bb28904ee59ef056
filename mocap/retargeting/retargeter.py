"""Transfer motion from one rig to another, with the feet kept planted.

`Retargeter`'s methods are traced to ONNX and C. So they select by masks and stack by sums, with
no branch on a value and no library call.
"""

from dataclasses import replace

import numpy as np

from mocap.geometry import ik
from mocap.geometry.rotations import UP, Array, invert_rotation
from mocap.geometry.vectors import (
    ArrayModule,
    Batch,
    compute_length,
    cross,
    dot,
    normalize,
    transpose_frames,
)
from mocap.motion import Motion
from mocap.rigging.bone_matching import BoneMatching, is_same_layout, is_same_rig, match_bones
from mocap.rigging.rig import Feet, Rig

STANCE_BLEND_DISTANCE = 0.25  # leg lengths that a foot travels to reach its target stance
GRIP_HEIGHT_RANGE = (0.025, 0.033)  # leg lengths over which grip fades; a swinging toe is higher
GRIP_STEP_RANGE = (0.03, 0.06)  # leg lengths per frame, likewise; a swinging toe is faster
MAX_STANCE_ERROR = 0.08  # leg lengths by which a foot is held back before it is dragged
MAX_SWIVEL = np.radians(20)  # by which a planted foot is held against the source's roll and yaw
LEVEL_FOOT_HEIGHT = 0.04  # leg lengths; a foot whose toe is lower is level, and twice as high free
DEFAULT_TOE_LENGTH = 0.07  # leg lengths, where no mesh gives it
TOE_DROOP_FRACTION = 0.4  # of its joint's height, by which the tip of a toe may be lower
HEEL_PADDING = (0, 0, 1e-3)  # m, subtracted from heel offsets so that none has zero length

THIGH = 0  # indices of a leg's segments
SHIN = 1
FOOT = 2
LEG_SEGMENTS = (THIGH, SHIN, FOOT)
LEG_POINT_COUNT = 4  # hip, knee, ankle and contact point


class Retargeter(ArrayModule):
    """Retargeting of one frame, for a batch of frames or of characters, in NumPy or in torch.

    A *bone* is a target joint that follows the source, and its *delta* is its rotation from the
    reference pose, with axes as rows. Each bone takes the delta of its source joints, the hips go
    where the source's do, times `scale`, and IK then puts the toes where the source's are.

    The only state between frames is the source's toes and the *stance*: each foot's offset from
    the source's, for wider hips or longer feet, and its lateral axis.
    """

    def __init__(self, source: Rig, target: Rig) -> None:
        if target.feet is None and is_same_layout(source, target):
            source = replace(source, reference=target.reference)
            identity_blends = {joint: {joint: 1.0} for joint in range(len(target.skeleton))}
            matching = BoneMatching(identity_blends, twists={}, toes=[])
        else:
            matching = match_bones(source, target)
        bones = sorted(matching.blends)
        self.scale = target.leg_length / source.leg_length
        self.source_leg_length = source.leg_length
        self.up = UP.copy()
        self.horizontal_mask = 1 - UP
        self.row_masks = np.eye(3)[:, :, None]  # stack three vectors
        self.stance_masks = np.eye(2)[:, :, None]  # stack a foot's offset and lateral axis
        self._set_up_blending(source, matching, bones)
        self._set_up_twist_bones(target, matching, bones)
        self._set_up_kinematics(target, bones)
        self._set_up_source_legs(source)
        self._set_up_stance(source, target)
        self._set_up_leg_masks(target, bones)
        self._set_up_feet(target, matching, bones)

    def _set_up_blending(self, source: Rig, matching: BoneMatching, bones: list[int]) -> None:
        """Store the (bones, source joints) weights of the source's deltas."""
        joints = sorted({joint for blend in matching.blends.values() for joint in blend})
        self.source_joints = np.array(joints)
        self.source_reference = source.reference_pose.world[0][0, joints]
        self.blend_weights = np.array(
            [[matching.blends[bone].get(joint, 0.0) for joint in joints] for bone in bones]
        )

    def _set_up_twist_bones(self, target: Rig, matching: BoneMatching, bones: list[int]) -> None:
        """Store each twist bone's forearm axis and elbow. Any other bone is its own parent here."""
        positions = target.reference_pose.positions[0]
        self.twist_parents = np.arange(len(bones))
        self.twist_axes = np.tile(UP, (len(bones), 1, 1))
        for bone, (elbow, wrist) in matching.twists.items():
            self.twist_parents[bones.index(bone)] = bones.index(elbow)
            self.twist_axes[bones.index(bone)] = positions[wrist] - positions[elbow]

    def _set_up_kinematics(self, target: Rig, bones: list[int]) -> None:
        """Store every position as a linear map of the deltas, so no step loops over the tree."""
        skeleton = target.skeleton
        (orientations,), (positions,) = target.reference_pose.world
        joint_bones = [0]
        offsets = np.zeros((len(skeleton), len(bones), 3))  # from the root, by rotating bone
        for joint, parent in enumerate(skeleton.parents[1:], 1):
            joint_bones.append(bones.index(joint) if joint in bones else joint_bones[parent])
            offsets[joint] = offsets[parent]
            offsets[joint, joint_bones[parent]] += positions[joint] - positions[parent]
        offsets -= offsets[[leg.upper for leg in target.legs[:2]]].mean(0)
        self.joint_bones = np.array(
            joint_bones
        )  # the index of the bone that each joint is rigid on
        self.target_reference_frames = invert_rotation(orientations)
        self.joint_position_matrix = offsets.reshape(len(skeleton), -1)

        leg_offsets = offsets[[leg.joints for leg in target.legs]]
        for index, leg in enumerate(target.legs):
            leg_offsets[index, -1, joint_bones[leg.toe]] += orientations[leg.toe] @ leg.sole
        self.leg_position_matrix = leg_offsets.reshape(LEG_POINT_COUNT * len(target.legs), -1)

    def _set_up_source_legs(self, source: Rig) -> None:
        hip_joints = [leg.upper for leg in source.legs[:2]]
        self.source_hip_joints = np.array(hip_joints)
        self.source_toe_joints = np.array([leg.toe for leg in source.legs])
        self.source_soles = np.array([leg.sole for leg in source.legs])[:, :, None]
        pelvis = source.skeleton.find_common_ancestor(*hip_joints)
        self.stance_joints = np.array([pelvis, *(leg.end for leg in source.legs)])
        self.stance_reference = source.reference_pose.world[0][0, self.stance_joints]

    def _set_up_stance(self, source: Rig, target: Rig) -> None:
        """Store how the target's toes differ from the scaled source's in the reference pose."""
        source_toes = source.get_toe_positions(source.reference_pose)[0]
        target_toes = target.get_toe_positions(target.reference_pose)[0]
        offsets = target_toes - self.scale * source_toes
        widening = offsets[:, 0] * target_toes[:, 0]  # positive where the target's stance is wider
        if target.feet:  # a narrower stance would put one shoe inside the other
            offsets[:, 0] *= widening > 0
        elif source.feet:  # and what was not narrowed is not widened by the inverse retargeting
            offsets[:, 0] *= widening < 0
        self.hip_offset = -UP * offsets[:, 1].mean()
        self.toe_offsets = offsets * self.horizontal_mask
        max_offset_error = MAX_STANCE_ERROR * target.leg_length + np.abs(self.toe_offsets).max()
        self.max_stance_errors = np.array([[max_offset_error], [MAX_SWIVEL]])

    def _set_up_leg_masks(self, target: Rig, bones: list[int]) -> None:
        """Store each bone's leg, and whether it rotates with the thigh, the shin or the foot."""
        self.bone_legs = np.zeros(len(bones), int)
        self.segment_masks = np.zeros((len(LEG_SEGMENTS), len(bones), 1))
        for index, leg in enumerate(target.legs):
            for segment in LEG_SEGMENTS:  # from the hip down, so that lower segments overwrite
                is_below = np.isin(bones, target.skeleton.get_subtree(leg.joints[segment]))
                self.bone_legs[is_below] = index
                self.segment_masks[:, is_below] = 0
                self.segment_masks[segment, is_below] = 1

    def _set_up_feet(self, target: Rig, matching: BoneMatching, bones: list[int]) -> None:
        feet = target.feet or Feet(0, 0, np.zeros((len(target.legs), 3)))
        self.foot_bones = np.array([bones.index(leg.end) for leg in target.legs])
        self.heel_offsets = feet.heels - HEEL_PADDING
        self.toe_height = feet.toe_height
        self.toe_length = feet.toe_length or DEFAULT_TOE_LENGTH * target.leg_length
        self.level_foot_height = LEVEL_FOOT_HEIGHT * target.leg_length
        self.mesh_weight = 1.0 if target.feet else 0.0  # on corrections that only a mesh needs
        self.toe_mask = np.isin(bones, matching.toes)[:, None].astype(float)

    def compute_source_toes(self, orientations: Batch, positions: Batch) -> Batch:
        """Return the source's (B, legs, 3) contact points, from its pose in the world."""
        toe_positions = positions[:, self.source_toe_joints]
        return toe_positions + (orientations[:, self.source_toe_joints] @ self.source_soles)[..., 0]

    def compute_target_stance(self, orientations: Batch) -> Batch:
        """Return each foot's horizontal offset and lateral axis in the world: (B, legs, 2, 3)."""
        deltas = self.stance_reference @ transpose_frames(orientations[:, self.stance_joints])
        offsets = self.toe_offsets @ deltas[:, 0]
        lateral_axes = deltas[:, 1:, :1]
        stance = self.stance_masks[0] * offsets[:, :, None] + self.stance_masks[1] * lateral_axes
        return stance * self.horizontal_mask

    def compute_grip(self, toes: Batch, toe_steps: Batch) -> Batch:
        """Return how firmly a mesh's foot is held where the source's creeps: (B, legs, 1), 0 to 1.

        `toes` are the source's (B, legs, 3) contact points, and `toe_steps` their last changes.
        """
        max_heights = toes[..., 1:2] + (-toe_steps[..., 1:2]).clip(min=0)  # of both frames
        height_weights = _ramp_down(max_heights / self.source_leg_length, *GRIP_HEIGHT_RANGE)
        return height_weights * self._compute_stillness(toe_steps) * self.mesh_weight

    def _compute_stillness(self, toe_steps: Batch) -> Batch:
        """Return (B, legs, 1) weights: 1 for a toe that is horizontally still, 0 for a swing."""
        distances = compute_length(toe_steps * self.horizontal_mask)
        return _ramp_down(distances / self.source_leg_length, *GRIP_STEP_RANGE)

    def advance_stance(
        self, stance: Batch, target_stance: Batch, toe_steps: Batch, grip: Batch
    ) -> Batch:
        """Move `stance` toward `target_stance` as each foot travels, so a planted one stays.

        Beyond a maximum error, a planted foot is dragged, or pivots.
        """
        steps = toe_steps * self.horizontal_mask
        travel = compute_length(steps) * (1 - grip) / self.source_leg_length
        retention = _ramp_down(travel, 0, STANCE_BLEND_DISTANCE)[..., None]
        error = (stance - target_stance) * retention
        error = error - self.stance_masks[0] * (steps * grip * self.scale)[:, :, None]
        return target_stance + _clamp_length(error, self.max_stance_errors)

    def __call__(
        self, orientations: Batch, positions: Batch, stance: Batch, toe_steps: Batch
    ) -> tuple[Batch, Batch]:
        """Return the target's (B, J, 3, 3) orientations and (B, J, 3) positions for the source's.

        Both are in the world, in metres, with planted toes at height 0.
        """
        hip_sum = positions[:, self.source_hip_joints].sum(1)[:, None]
        hip_centre = hip_sum * (self.scale / 2) + self.hip_offset
        toes = self.compute_source_toes(orientations, positions) * self.scale + stance[:, :, 0]
        deltas = self._blend_source_deltas(orientations)
        deltas = self._hold_planted_feet(deltas, toes, stance[:, :, 1])
        deltas = self._raise_heels(deltas, toes, toe_steps)
        deltas = self._solve_legs(deltas, hip_centre, toes)
        deltas = self._bend_toes(deltas, toes)
        positions = apply_position_matrix(self.joint_position_matrix, deltas) + hip_centre
        return transpose_frames(
            self.target_reference_frames @ deltas[:, self.joint_bones]
        ), positions

    def _blend_source_deltas(self, orientations: Batch) -> Batch:
        """Return the (B, bones, 3, 3) deltas: weighted sums of the source's, made orthonormal."""
        bone_count, joint_count = self.blend_weights.shape
        source_deltas = self.source_reference @ transpose_frames(
            orientations[:, self.source_joints]
        )
        blended = self.blend_weights @ source_deltas.reshape(-1, joint_count, 9)
        blended = blended.reshape(-1, bone_count, 3, 3)
        x = normalize(blended[:, :, :1])
        y = blended[:, :, 1:2]
        y = normalize(y - x * dot(x, y))
        deltas = self.row_masks[0] * x + self.row_masks[1] * y + self.row_masks[2] * cross(x, y)
        # Of the hand's delta, a twist bone keeps only the twist about its forearm.
        own_axes = self.twist_axes @ deltas
        return ik.rotate_by_swing(deltas, own_axes, self.twist_axes @ deltas[:, self.twist_parents])

    def _hold_planted_feet(self, deltas: Batch, toes: Batch, held_axes: Batch) -> Batch:
        """Align each foot near the floor with its held lateral axis, against roll and yaw."""
        lateral_axes = deltas[:, self.foot_bones, 0]
        corrections = _clamp_length(held_axes - lateral_axes, MAX_SWIVEL)
        weights = _ramp_down(toes[..., 1:2], self.level_foot_height, 2 * self.level_foot_height)
        return self._swing_feet(deltas, lateral_axes, corrections * weights)

    def _raise_heels(self, deltas: Batch, toes: Batch, toe_steps: Batch) -> Batch:
        """Pitch each foot forward as far as it takes to keep its heel out of the floor.

        In swing it must clear the floor, or a longer foot than the source's would scuff it.
        """
        toe_heights = toes[..., 1:2].clip(min=0)
        swing_weights = 1 - self._compute_stillness(toe_steps)
        heels = (self.heel_offsets[:, None] @ deltas[:, self.foot_bones])[:, :, 0]
        clearances = swing_weights * toe_heights.clip(max=self.level_foot_height)
        penetrations = (clearances - toe_heights - heels[..., 1:2] - self.toe_height).clip(min=0)
        return self._swing_feet(deltas, heels, penetrations * self.up)

    def _swing_feet(self, deltas: Batch, vectors: Batch, changes: Batch) -> Batch:
        """Swing a mesh's feet so that the (B, legs, 3) `vectors` on them move by `changes`."""
        old_vectors = vectors[:, self.bone_legs, None]
        changes = changes[:, self.bone_legs] * (self.segment_masks[FOOT] * self.mesh_weight)
        return ik.rotate_by_swing(deltas, old_vectors, old_vectors + changes[:, :, None])

    def _solve_legs(self, deltas: Batch, hip_centre: Batch, toes: Batch) -> Batch:
        """Swing the legs' segments so that their contact points are at (B, legs, 3) `toes`."""
        points = apply_position_matrix(self.leg_position_matrix, deltas) + hip_centre
        points = points.reshape(-1, len(self.foot_bones), LEG_POINT_COUNT, 3)
        old = [points[:, :, segment + 1] - points[:, :, segment] for segment in LEG_SEGMENTS]
        new = ik.solve_leg(old[THIGH], old[SHIN], old[FOOT], toes - points[:, :, FOOT + 1])
        # Bones outside the legs get one vector before and after, and so do not rotate.
        default_vectors = (1 - self.segment_masks.sum(0)) * self.up
        old_vectors = self._expand_to_bones(old) + default_vectors
        new_vectors = self._expand_to_bones(new) + default_vectors
        return ik.rotate_by_swing(deltas, old_vectors[:, :, None], new_vectors[:, :, None])

    def _expand_to_bones(self, segment_vectors: Batch) -> Batch:
        """Expand (B, legs, 3) vectors for each segment to (B, bones, 3); zero outside the legs."""
        return sum(
            segment_vectors[segment][:, self.bone_legs] * self.segment_masks[segment]
            for segment in LEG_SEGMENTS
        )

    def _bend_toes(self, deltas: Batch, toes: Batch) -> Batch:
        """Bend toes up from their foot as far as it takes to keep them out of the floor."""
        forward = deltas[:, :, 2]
        level_forward = cross(deltas[:, :, 0], self.up)
        heights = (toes[:, self.bone_legs, 1:2] - self.level_foot_height / 2).clip(min=0)
        max_slopes = heights * TOE_DROOP_FRACTION / self.toe_length
        excess_slopes = (-forward[..., 1:2] - max_slopes).clip(min=0) * self.toe_mask
        old_vectors = forward[:, :, None]
        new_vectors = (forward + excess_slopes * (level_forward + self.up))[:, :, None]
        return ik.rotate_by_swing(deltas, old_vectors, new_vectors)


def apply_position_matrix(matrix: Batch, frames: Batch) -> Batch:
    """Return (B, P, 3) points: the (P, 3 N) `matrix` times the rows of (B, N, 3, 3) `frames`."""
    return matrix @ frames.reshape(-1, matrix.shape[1], 3)


def _ramp_down(values: Batch, start: float, end: float) -> Batch:
    """Return 1 for `values` up to `start` and 0 from `end` on, and interpolate linearly between."""
    return ((end - values) / (end - start)).clip(min=0, max=1)


def _clamp_length(vectors: Batch, max_length: Batch) -> Batch:
    return vectors / (compute_length(vectors) / max_length).clip(min=1)


def retarget(motion: Motion, source: Rig, target: Rig) -> Motion:
    """Transfer `motion`, whose planted toes are at height 0, from `source` to `target`.

    Strides and heights scale with the length of the legs.
    """
    if is_same_rig(source, target):
        return target.create_motion(motion.world[0], source.get_hip_centre(motion), motion.fps)
    retargeter = Retargeter(source, target)
    stances = retargeter.compute_target_stance(motion[:1].world[0])
    toes = retargeter.compute_source_toes(*motion[:1].world)
    chunks = []
    for chunk in motion.iterate_chunks():
        orientations, positions = chunk.world
        previous_toes = toes[-1:]
        toes = retargeter.compute_source_toes(orientations, positions)
        toe_steps = np.diff(toes, axis=0, prepend=previous_toes)
        stances = _track_stance(retargeter, stances[-1:], orientations, toes, toe_steps)
        orientations, positions = retargeter(orientations, positions, stances, toe_steps)
        hip_centre = positions[:, [leg.upper for leg in target.legs[:2]]].mean(1)
        chunks.append(target.create_motion(orientations, hip_centre, motion.fps))
    return Motion.join(chunks)


def _track_stance(
    retargeter: Retargeter, stance: Array, orientations: Array, toes: Array, toe_steps: Array
) -> Array:
    """Advance the (1, legs, 2, 3) `stance` through T frames of the source, and return all T."""
    stances = retargeter.compute_target_stance(orientations)
    grips = retargeter.compute_grip(toes, toe_steps)
    for index in range(len(stances)):
        frame = slice(index, index + 1)
        stance = retargeter.advance_stance(stance, stances[frame], toe_steps[frame], grips[frame])
        stances[frame] = stance
    return stances
