"""The T-pose by which two rigs are matched.

Limbs are straightened by their bone frames, so they are retargeted by direction. The pelvis, spine,
neck, collarbones and feet have no direction that two rigs share: one pelvis bone points up and
another backwards. They take the mesh's bind pose, or the actor's mean standing pose, and are
retargeted as rotations from that.
"""

from dataclasses import replace

import numpy as np

from mocap.geometry import ik
from mocap.geometry.rotations import (
    UP,
    Array,
    find_nearest_rotation,
    from_axes,
    from_euler,
    invert_rotation,
    rotate,
    to_unit_vectors,
    yaw_to_matrix,
)
from mocap.motion import Motion
from mocap.rigging.bone_names import FINGER_WORDS, parse_names
from mocap.rigging.rig import Rig

Orientations = dict[int, Array]  # joint to its (3, 3) orientation in the world

FORWARD = np.array([0.0, 0, 1])
LEFT = np.array([1.0, 0, 0])

TALLEST_FRACTION = 0.25  # of the frames, which are averaged into the standing pose
STRIDE_PENALTY = 0.3  # m of height that a frame loses for each metre between its ankles
MIN_STANDING_HEIGHT = 0.85  # leg lengths from the ankles up to the hips, when standing
MAX_KNEELING_HEIGHT = 0.3  # leg lengths; takes whose knees stay lower do not show how one stands
MIN_STANDING_FRAMES = 10  # with fewer, a valid rest pose is the better estimate
# A mocap skeleton's zero pose is exact for some suits, and for others far from how the actor
# stands. So it corrects the mean standing pose by at most this many radians.
MAX_REST_CORRECTION = np.radians(10)
MAX_TRUNK_LEAN = np.radians(2)  # any more is the actor's stoop, which is retargeted as motion

DEFAULT_FOOT_DIRECTION = np.array([0, -0.45, 0.9])  # from a flat foot's ankle to its ball
CONTACT_TOLERANCE = 0.02  # leg lengths; a toe within this height of the lowest one bears weight
FLAT_PITCH_PERCENTILES = (15, 50)  # a weight-bearing foot is flat between these of its pitch
SPLAY_DAMPING = 0.01  # leg lengths; a hoof, whose toe is under its ankle, gets the body's heading

FINGER_CURL = np.radians(16)  # at each joint of a relaxed finger
MIN_FINGER_COSINE = np.cos(np.radians(25))  # a digit further from the forearm's axis is a thumb
PALM_FRACTION = 0.3  # of the hand's length, within which joints belong to the palm


def fit_reference_pose(
    rig: Rig, poses: Motion, rest_pose: Motion | None = None, is_bind_pose: bool = False
) -> Rig:
    """Return `rig` with a reference pose fitted to `poses`, which are on that rig.

    `rest_pose` is a valid standing pose, if there is one. `is_bind_pose` says that a mesh is bound
    in it.
    """
    trunk = _list_trunk_joints(rig)
    if rest_pose is not None and (
        is_bind_pose or _count_standing_frames(rig, poses) < MIN_STANDING_FRAMES
    ):
        orientations = _fit_to_rest_pose(rig, rest_pose, trunk)
        local_rotations = rest_pose.rotations[0]
    else:
        orientations = _fit_to_motion(rig, poses, rest_pose, trunk)
        local_rotations = rig.neutral
    orientations |= _straighten_limbs(rig) | _orient_root_bones(rig, rest_pose)

    reference = np.empty((len(rig.skeleton), 3, 3))
    for joint, parent in enumerate(rig.skeleton.parents):
        if joint in orientations:
            reference[joint] = orientations[joint]
        else:
            reference[joint] = reference[parent] @ local_rotations[joint]
    rig = replace(rig, reference=reference)
    return _curl_fingers(rig) if is_bind_pose else rig


def is_always_crawling(rig: Rig, poses: Motion) -> bool:
    """Return whether a knee is near the floor in every frame of `poses`."""
    knee_heights = poses.positions[:, [leg.middle for leg in rig.legs], 1].min(1)
    floor_heights = rig.get_toe_positions(poses)[..., 1].min(1)
    return bool(np.all(knee_heights - floor_heights < MAX_KNEELING_HEIGHT * rig.leg_length))


def _fit_to_rest_pose(rig: Rig, rest_pose: Motion, trunk: list[int]) -> Orientations:
    """Return the orientations of `trunk` and the feet in `rest_pose`, facing +Z."""
    standing = _remove_heading(rig, rest_pose)[0]
    orientations = {joint: standing[joint] for joint in trunk}
    for leg_index, leg in enumerate(rig.legs):
        orientations[leg.end] = _remove_foot_heading(rig, rest_pose, leg_index)[0]
    return orientations


def _fit_to_motion(
    rig: Rig, poses: Motion, rest_pose: Motion | None, trunk: list[int]
) -> Orientations:
    """Return the mean standing orientations of `trunk` and the feet in `poses`, facing +Z."""
    # People look ahead, so the head's mean orientation is level, and needs no correction.
    below_head = [joint for joint in trunk if joint != rig.anatomy.head]
    standing = _compute_mean_standing_pose(rig, poses)
    if rig.anatomy.arms:
        standing = _remove_stoop(rig, poses, standing, below_head)
    if rest_pose is not None:
        rest = _remove_heading(rig, rest_pose)[0, below_head]
        standing[below_head] = _rotate_toward(standing[below_head], rest, MAX_REST_CORRECTION)
    orientations = {joint: standing[joint] for joint in trunk}
    for leg_index in range(len(rig.legs)):
        orientations |= _fit_flat_foot(rig, poses, leg_index)
    return orientations


def _list_trunk_joints(rig: Rig) -> list[int]:
    """List the joints from the root to the head, and out to the parent of each limb."""
    skeleton = rig.skeleton
    ends = [rig.anatomy.head, *(skeleton.parents[limb.upper] for limb in rig.anatomy.limbs)]
    return sorted({joint for end in ends for joint in skeleton.get_ancestors(end)})


def _remove_heading(rig: Rig, poses: Motion) -> Array:
    """Return the (T, J, 3, 3) world orientations, with each frame rotated to face +Z."""
    return yaw_to_matrix(-rig.compute_heading(poses))[:, None] @ poses.world[0]


def _count_standing_frames(rig: Rig, poses: Motion) -> int:
    """Count the frames that are upright with all feet down, which a run or a crawl never is."""
    ankle_heights = poses.positions[:, [leg.end for leg in rig.legs], 1]
    hip_heights = rig.get_hip_centre(poses)[:, 1] - ankle_heights.max(1)
    is_upright = hip_heights > MIN_STANDING_HEIGHT * rig.leg_length
    toe_heights = rig.get_toe_positions(poses)[..., 1]
    has_feet_down = np.ptp(toe_heights, axis=1) < CONTACT_TOLERANCE * rig.leg_length
    return int(np.sum(is_upright & has_feet_down))


def _compute_mean_standing_pose(rig: Rig, poses: Motion) -> Array:
    """Return the (J, 3, 3) mean world orientations of the tallest frames, facing +Z."""
    ankles = poses.positions[:, [leg.end for leg in rig.legs[:2]]]
    strides = np.linalg.norm(ankles[:, 0] - ankles[:, 1], axis=1)
    heights = poses.positions[:, rig.anatomy.head, 1] - ankles[..., 1].mean(1)
    scores = heights - STRIDE_PENALTY * strides
    tallest = poses[scores >= np.quantile(scores, 1 - TALLEST_FRACTION)]
    return find_nearest_rotation(_remove_heading(rig, tallest).mean(0))


def _remove_stoop(rig: Rig, poses: Motion, orientations: Array, joints: list[int]) -> Array:
    """Return (J, 3, 3) `orientations` with `joints` pitched so that a person's trunk is upright."""
    skeleton = rig.skeleton
    pose = skeleton.create_pose(skeleton.to_local_rotations(orientations[None])[0])
    shoulders = pose.positions[0, [arm.upper for arm in rig.anatomy.arms]].mean(0)
    _, height, forward = shoulders - rig.get_hip_centre(pose)[0]
    if height <= abs(forward) and not is_always_crawling(rig, poses):
        return orientations  # a bird's trunk is horizontal when it stands
    lean = np.arctan2(forward, height)
    stoop = lean - np.clip(lean, -MAX_TRUNK_LEAN, MAX_TRUNK_LEAN)
    upright = orientations.copy()
    upright[joints] = from_euler("X", np.array([-stoop])) @ orientations[joints]
    return upright


def _rotate_toward(start: Array, target: Array, max_angle: float) -> Array:
    """Rotate each of (J, 3, 3) `start` toward its `target` by at most `max_angle` radians."""
    from scipy.spatial.transform import Rotation

    rotation_vectors = Rotation.from_matrix(target @ invert_rotation(start)).as_rotvec()
    angles = np.linalg.norm(rotation_vectors, axis=1, keepdims=True)
    clamped = rotation_vectors * max_angle / np.maximum(angles, max_angle)
    return Rotation.from_rotvec(clamped).as_matrix() @ start


def _compute_foot_vectors(rig: Rig, poses: Motion, leg_index: int) -> Array:
    """Return the (T, 3) vectors from a leg's ankle to its contact point."""
    return rig.get_toe_positions(poses)[:, leg_index] - poses.positions[:, rig.legs[leg_index].end]


def _remove_foot_heading(rig: Rig, poses: Motion, leg_index: int) -> Array:
    """Return a foot's (T, 3, 3) world orientations, rotated so that it points along +Z."""
    inverse_heading = yaw_to_matrix(-rig.compute_heading(poses))
    lateral, _, forward = rotate(inverse_heading, _compute_foot_vectors(rig, poses, leg_index)).T
    splay = np.arctan2(lateral, np.abs(forward) + SPLAY_DAMPING * rig.leg_length)
    return yaw_to_matrix(-splay) @ inverse_heading @ poses.world[0][:, rig.legs[leg_index].end]


def _fit_flat_foot(rig: Rig, poses: Motion, leg_index: int) -> Orientations:
    """Return the mean orientations of a leg's ankle and toe when the foot is flat, facing +Z."""
    leg = rig.legs[leg_index]
    if is_always_crawling(rig, poses):
        return {leg.end: from_axes(DEFAULT_FOOT_DIRECTION, UP) @ rig.bone_frames[leg.end].T}
    flat_poses = poses[_find_flat_foot_frames(rig, poses, leg_index)]
    orientations = flat_poses.world[0]
    aligned_ankles = _remove_foot_heading(rig, flat_poses, leg_index)
    inverse_headings = aligned_ankles @ invert_rotation(orientations[:, leg.end])
    return {
        joint: find_nearest_rotation((inverse_headings @ orientations[:, joint]).mean(0))
        for joint in (leg.end, leg.toe)
    }


def _find_flat_foot_frames(rig: Rig, poses: Motion, leg_index: int) -> Array:
    """Return the (T,) mask of frames in which a foot bears weight under its hip, heel down."""
    leg = rig.legs[leg_index]
    toe_heights = rig.get_toe_positions(poses)[..., 1]
    clearance = toe_heights[:, leg_index] - toe_heights.min(1)
    is_flat = clearance <= max(CONTACT_TOLERANCE * rig.leg_length, clearance.min())
    tilt = 1 - to_unit_vectors(poses.positions[:, leg.upper] - poses.positions[:, leg.end])[:, 1]
    is_flat &= tilt <= np.median(tilt[is_flat])
    pitch = -to_unit_vectors(_compute_foot_vectors(rig, poses, leg_index))[:, 1]
    min_pitch, max_pitch = np.percentile(pitch[is_flat], FLAT_PITCH_PERCENTILES, method="nearest")
    return is_flat & (min_pitch <= pitch) & (pitch <= max_pitch)


def _straighten_limbs(rig: Rig) -> Orientations:
    """Point legs down and arms out, with knees and elbows set to bend forward or back."""
    directions = [-UP] * len(rig.legs) + [LEFT, -LEFT]
    return {
        joint: from_axes(direction, FORWARD) @ rig.bone_frames[joint].T
        for limb, direction in zip(rig.anatomy.limbs, directions, strict=False)
        for joint in (limb.upper, limb.middle)
    }


def _orient_root_bones(rig: Rig, rest_pose: Motion | None) -> Orientations:
    """Return the root bones' rest orientations.

    Their mean is meaningless, since the source takes need not rotate them with the body.
    """
    root_bone_count = rig.hierarchy.root_bones if rig.hierarchy else 0
    return {
        joint: rig.to_y_up if rest_pose is None else _remove_heading(rig, rest_pose)[0, joint]
        for joint in rig.skeleton.get_ancestors(rig.anatomy.hips)[:root_bone_count]
    }


def _curl_fingers(rig: Rig) -> Rig:
    """Curl each finger joint a little downward. Meshes are bound with flat hands, palms down."""
    reference = np.array(rig.reference_pose.world[0][0])
    for arm, direction in zip(rig.anatomy.arms, (LEFT, -LEFT), strict=False):
        curled_direction = direction * np.cos(FINGER_CURL) - UP * np.sin(FINGER_CURL)
        curl = ik.rotate_by_swing(np.eye(3), direction, curled_direction).T
        for joint in _find_finger_joints(rig, arm.end, direction):
            subtree = list(rig.skeleton.get_subtree(joint))
            reference[subtree] = curl @ reference[subtree]
    return replace(rig, reference=reference)


def _find_finger_joints(rig: Rig, wrist: int, arm_direction: Array) -> list[int]:
    """Return the joints below `wrist` that are named as digits, but for the thumb and the palm."""
    skeleton = rig.skeleton
    words = [name.word for name in parse_names(skeleton.names)]
    hand = [joint for joint in skeleton.get_subtree(wrist)[1:] if joint not in rig.twins]
    digits = [joint for joint in hand if any(word in words[joint] for word in FINGER_WORDS)]
    positions = rig.reference_pose.positions[0]
    offsets = positions - positions[wrist]
    hand_length = max((offsets[joint] @ arm_direction for joint in digits), default=0)

    def is_finger(joint: int) -> bool:
        tip = skeleton.find_longest_chain(joint)[-1]
        is_along_arm = to_unit_vectors(offsets[tip]) @ arm_direction > MIN_FINGER_COSINE
        is_beyond_palm = offsets[joint] @ arm_direction > PALM_FRACTION * hand_length
        return bool(is_along_arm and is_beyond_palm and "thumb" not in words[joint])

    return [joint for joint in digits if is_finger(joint)]
