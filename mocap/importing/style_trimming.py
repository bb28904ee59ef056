"""Detection of the frames of an untrimmed take that are performed in its style."""

import numpy as np
from scipy.ndimage import binary_closing, maximum_filter1d, uniform_filter1d

from mocap.analysis.coverage import MAX_STANDING_SPEED
from mocap.analysis.runs import find_interior_runs, find_runs
from mocap.analysis.t_poses import T_POSE_TRANSITION_FRAMES
from mocap.dataset import Span
from mocap.geometry.rotations import Array
from mocap.importing.trimming_features import TrimmingFeatures
from mocap.motion import FPS

# A T-pose that starts within both of these limits of a take's start or end closes a lead-in.
MAX_LEAD_IN_FRAMES = 12 * FPS
MAX_LEAD_IN_FRACTION = 0.35  # of the take
MAX_T_POSE_FRAMES = 2 * FPS  # spread arms that last longer are part of the style
POSTURE_WINDOW_FRAMES = 3 * FPS // 2  # about a stride, over which the arm swing averages out
TRAVEL_WINDOW_FRAMES = FPS // 2  # a frame counts as moving if any frame in this window is
# A frame is out of style if its distance from the median posture exceeds both a multiple of the
# median distance and a minimum. Standing has stricter limits, since actors drop the style there.
TRAVEL_DISTANCE_MULTIPLE = 3.0
MIN_TRAVEL_DISTANCE = 0.1  # m, for an adult
STANDING_DISTANCE_MULTIPLE = 1.4
MIN_STANDING_DISTANCE = 0.06  # m, for an adult
MIN_STYLE_FRAMES = FPS  # a shorter span in the style is discarded
MIN_GAP_FRAMES = FPS  # a shorter span out of the style is ignored


def find_style_spans(features: TrimmingFeatures) -> list[Span]:
    """Return the frame spans of a clip without its lead-in, lead-out and gaps in the style."""
    first_frame = _count_lead_in_frames(features.is_t_pose)
    end_frame = len(features) - _count_lead_in_frames(features.is_t_pose[::-1])
    if end_frame - first_frame < MIN_STYLE_FRAMES:
        return [(0, len(features))]
    is_in_style = _detect_style_frames(features.slice_frames(first_frame, end_frame))
    for start, stop in find_interior_runs(~is_in_style):
        if stop - start < MIN_GAP_FRAMES:
            is_in_style[start:stop] = True
    spans = [
        (first_frame + start, first_frame + stop)
        for start, stop in find_runs(is_in_style)
        if stop - start >= MIN_STYLE_FRAMES
    ]
    return spans or [(first_frame, end_frame)]


def _count_lead_in_frames(is_t_pose: Array) -> int:
    """Count the frames up to the end of an opening T-pose. Return 0 if there is none."""
    t_poses = find_runs(binary_closing(is_t_pose, np.ones(FPS)) | is_t_pose)
    if not t_poses:
        return 0
    start, stop = t_poses[0]
    if start > min(MAX_LEAD_IN_FRAMES, MAX_LEAD_IN_FRACTION * len(is_t_pose)):
        return 0
    return min(stop, start + MAX_T_POSE_FRAMES) + T_POSE_TRANSITION_FRAMES


def _detect_style_frames(features: TrimmingFeatures) -> Array:
    """Flag the (T,) frames whose posture is near the median posture of the clip's middle half."""
    postures = _compute_postures(features)
    is_moving = maximum_filter1d(features.speed, TRAVEL_WINDOW_FRAMES) > MAX_STANDING_SPEED
    is_reference = np.abs(np.linspace(-1, 1, len(features))) <= 0.5
    is_locomotion = (is_moving & is_reference).sum() > is_reference.sum() / 2
    if is_locomotion:
        is_reference &= is_moving
    distances = np.sqrt(np.square(postures - np.median(postures[is_reference], 0)).sum(2).mean(1))
    median_distance = np.median(distances[is_reference])
    travel_limit = max(TRAVEL_DISTANCE_MULTIPLE * median_distance, MIN_TRAVEL_DISTANCE)
    standing_limit = max(STANDING_DISTANCE_MULTIPLE * median_distance, MIN_STANDING_DISTANCE)
    return distances < np.where(is_moving | ~is_locomotion, travel_limit, standing_limit)


def _compute_postures(features: TrimmingFeatures) -> Array:
    """Return (T, points, 6): the moving mean and standard deviation of the head and arm points."""
    points = np.concatenate([features.head, features.elbows, features.hands], 1)
    means = uniform_filter1d(points, POSTURE_WINDOW_FRAMES, axis=0)
    mean_squares = uniform_filter1d(points**2, POSTURE_WINDOW_FRAMES, axis=0)
    return np.concatenate([means, np.sqrt((mean_squares - means**2).clip(min=0))], 2)
