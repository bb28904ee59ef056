"""Detection of each performance of an action in an untrimmed take.

The reach of a frame is the largest displacement of the head, a hand or a toe from the first frame.
"""

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from mocap.analysis.contacts import compute_velocities
from mocap.analysis.coverage import MAX_STANDING_SPEED
from mocap.analysis.runs import find_runs
from mocap.dataset import Span
from mocap.geometry.rotations import Array
from mocap.importing.trimming_features import MIN_TRAVEL_SPEED, TrimmingFeatures
from mocap.motion import FPS

# Lengths and speeds are for an adult.
MIN_ACTION_FRAMES = 10  # a shorter movement is discarded
MIN_REACH_FRACTION = 0.35  # of the largest reach; a smaller movement is not the action
SPEED_WINDOW_FRAMES = FPS // 3  # over which the hips must travel, or stand

# An action during travel has a pose that walking and running do not reach.
MIN_JUMP_HEIGHT = 0.12  # m of the lower toe
MIN_KICK_HEIGHT = 0.8  # m of the higher toe
MIN_DUCK_DEPTH = 0.25  # m of the head below its first height
APPROACH_FRAMES = FPS // 2  # kept before such a pose
RECOVERY_FRAMES = 2 * FPS // 5  # kept after it

# An action from standing is a period of movement between pauses.
MAX_PAUSE_SPEED = 0.35  # m/s of the fastest end effector
MAX_PAUSE_SPEED_DIVISOR = 3  # in a slow clip, that limit is its top speed divided by this
MIN_PAUSE_FRAMES = 2 * FPS // 5  # of stillness that separate two actions, unless a pose is held
HELD_POSE_FRACTION = 0.4  # of the take's largest reach, above which a pose counts as held
ONSET_FRACTION = 0.15  # of an action's reach, at which it starts
ONSET_MARGIN_FRAMES = 3  # kept before that
END_MARGIN_FRAMES = 4  # kept after its last movement
RETURN_FRACTION = 0.5  # of its initial reach, below which a movement has returned to the first pose


def find_action_spans(features: TrimmingFeatures) -> list[tuple[Span, float]]:
    """Return the frame span of each performance of the action, with its largest reach in metres.

    If none is detected, the whole clip counts as one.
    """
    frame_count = len(features)
    if frame_count < MIN_ACTION_FRAMES:
        return []
    first_standing_frame = 0
    if features.speed[:SPEED_WINDOW_FRAMES].min() > MIN_TRAVEL_SPEED:
        first_standing_frame = _find_first_standing_frame(features)
        travelling_actions = [
            ((start, stop), _compute_reach(features.slice_frames(start, stop)).max())
            for start, stop in _find_non_locomotion_spans(features)
            if start + APPROACH_FRAMES < first_standing_frame
        ]
        if travelling_actions:
            return travelling_actions
    standing = features.slice_frames(first_standing_frame, frame_count)
    standing_actions = [
        ((first_standing_frame + start, first_standing_frame + stop), reach)
        for (start, stop), reach in _find_standing_actions(standing)
    ]
    return standing_actions or [((0, frame_count), _compute_reach(features).max())]


def _find_first_standing_frame(features: TrimmingFeatures) -> int:
    """Return the index of the first standing frame, or the frame count if there is none."""
    speed = uniform_filter1d(features.speed, SPEED_WINDOW_FRAMES)
    standing_frames = np.flatnonzero(speed < MAX_STANDING_SPEED)
    return int(standing_frames[0]) if len(standing_frames) else len(features)


def _find_non_locomotion_spans(features: TrimmingFeatures) -> list[Span]:
    """Return the spans around each jump, kick, duck or hand raised above the head."""
    head_heights = features.head[:, 0, 1]
    toe_heights = features.toes[..., 1]
    is_jump = toe_heights.min(1) > MIN_JUMP_HEIGHT
    is_kick = toe_heights.max(1) > MIN_KICK_HEIGHT
    is_duck = head_heights < head_heights[0] - MIN_DUCK_DEPTH
    is_wave = (features.hands[..., 1] > head_heights[:, None]).any(1)
    is_action = np.zeros(len(features), bool)
    for start, stop in find_runs(is_jump | is_kick | is_duck | is_wave):
        is_action[max(0, start - APPROACH_FRAMES) : stop + RECOVERY_FRAMES] = True
    return find_runs(is_action)


def _find_standing_actions(features: TrimmingFeatures) -> list[tuple[Span, float]]:
    """Return the span and largest reach of each movement in a clip that starts standing."""
    if len(features) < MIN_ACTION_FRAMES:
        return []
    reach = _compute_reach(features)
    is_moving = _detect_movement(features)
    is_held = reach > HELD_POSE_FRACTION * reach.max()
    actions = []
    for start, stop in find_runs(maximum_filter1d(is_moving | is_held, MIN_PAUSE_FRAMES)):
        moving_frames = np.flatnonzero(is_moving[start:stop])
        if not len(moving_frames) or _is_return_to_rest(reach[start:stop]):
            continue
        local_reach = _compute_reach(features.slice_frames(start, stop))
        onset = start + int(np.argmax(local_reach > ONSET_FRACTION * local_reach.max()))
        action_start = max(0, onset - ONSET_MARGIN_FRAMES)
        action_stop = min(len(features), start + int(moving_frames[-1]) + 1 + END_MARGIN_FRAMES)
        if action_stop - action_start >= MIN_ACTION_FRAMES:
            actions.append(((action_start, action_stop), float(local_reach.max())))
    return actions


def _detect_movement(features: TrimmingFeatures) -> Array:
    """Flag the (T,) frames in which the hips or an end effector move."""
    effector_speeds = np.linalg.norm(compute_velocities(_get_end_effectors(features)), axis=2)
    speed = np.maximum(effector_speeds.max(1), features.speed)
    return speed > min(MAX_PAUSE_SPEED, speed.max() / MAX_PAUSE_SPEED_DIVISOR)


def _get_end_effectors(features: TrimmingFeatures) -> Array:
    return np.concatenate([features.head, features.hands, features.toes], 1)


def _compute_reach(features: TrimmingFeatures) -> Array:
    """Return the (T,) reach in metres."""
    effectors = _get_end_effectors(features)
    return np.linalg.norm(effectors - effectors[0], axis=2).max(1)


def _is_return_to_rest(reach: Array) -> bool:
    """Return whether a movement only returns to the first pose, as from a guard after a kick."""
    ends_near_rest = reach[-1] < RETURN_FRACTION * reach[0]
    return bool(ends_near_rest and reach.max() < (1 + MIN_REACH_FRACTION) * reach[0])
