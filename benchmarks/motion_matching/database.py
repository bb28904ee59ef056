"""Clips and their mirror images at 60 Hz, concatenated, on a smoothed root."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.signal import savgol_filter

from mocap.analysis.gait_statistics import compute_swing_clearance
from mocap.dataset import Dataset, Span
from mocap.errors import require
from mocap.geometry.rotations import (
    Array,
    invert_rotation,
    rotate,
    to_quaternions,
    to_unit_vectors,
    yaw_to_matrix,
)
from mocap.motion import FPS, Motion
from mocap.retargeting.retiming import retime_motion
from mocap.rigging.rig import Rig

from .features import (
    FUTURE_OFFSETS,
    TICK_RATE,
    TRAJECTORY_SIZE,
    FeatureNormalizer,
    extract_features,
)
from .geometry import yaw_to_direction
from .search import FeatureIndex

TICKS_PER_FRAME = TICK_RATE // FPS  # database frames for each frame of the data set
CLIP_END_FRAMES = 20  # at a clip's end, never searched, since too little of the clip would play
MIN_REMAINING_FRAMES = 3  # a clip ends with this many to go, so that a fast step stays inside it
TRANSITION_COST = 0.5  # squared distance that a transition must gain; near ties would oscillate
NEIGHBOUR_FRAMES = 20  # excluded on each side of the current frame, since they would stall playback

# The root is smoothed by Savitzky-Golay filters, wide enough to leave a step's sway in the hips.
PATH_FILTER_FRAMES = 31
FACING_FILTER_FRAMES = 61
FILTER_ORDER = 3


class _FrameTable(NamedTuple):
    rotations: Array  # (T, J, 4) relative to each parent; the first joint's is relative to the root
    hip_positions: Array  # (T, 3) of the first joint, in the root's frame
    root_velocities: Array  # (T, 3) x and z in its own frame, and yaw; per second, forward
    contacts: Array  # (T, legs)
    remaining_frames: Array  # (T,) until the clip's last, up to CLIP_END_FRAMES
    features: Array  # (T, features)


class Database:
    """The poses and features of the `spans` of a data set. `_FrameTable` describes the arrays.

    Joint velocities are not stored: only a transition needs them, and it takes a difference.
    """

    def __init__(self, dataset: Dataset, spans: Iterable[Span]) -> None:
        self.rig = dataset.rig
        usable_spans = [
            (start, stop)
            for start, stop in spans
            if (stop - start - 1) * TICKS_PER_FRAME > CLIP_END_FRAMES
        ]
        require(
            usable_spans,
            f"motion matching needs a clip longer than {CLIP_END_FRAMES / TICK_RATE:.2f} s",
        )
        motions = [motion for motion, _ in dataset.read_spans(usable_spans)]
        self.swing_clearance = compute_swing_clearance(self.rig, motions)
        clip_tables = [
            _create_frame_table(self.rig, motion, contacts)
            for motion, contacts in _iterate_clips_and_mirrors(dataset, usable_spans)
        ]
        table = _FrameTable(*map(np.concatenate, zip(*clip_tables, strict=True)))
        self.rotations = table.rotations
        self.hip_positions = table.hip_positions
        self.root_velocities = table.root_velocities
        self.contacts = table.contacts
        self.remaining_frames = table.remaining_frames
        self.normalizer = FeatureNormalizer.from_features(table.features, len(self.rig.legs))
        self.index = FeatureIndex(
            self.normalizer.normalize(table.features), table.remaining_frames >= CLIP_END_FRAMES
        )
        self.standing_frame = self._find_standing_frame()

    def __len__(self) -> int:
        return len(self.hip_positions)

    @property
    def nbytes(self) -> int:
        """The size of all that playback reads: poses, root motion, contacts and the index."""
        arrays = (
            self.rotations,
            self.hip_positions,
            self.root_velocities,
            self.contacts,
            self.remaining_frames,
        )
        return sum(array.nbytes for array in arrays) + self.index.nbytes

    def interpolate_poses(self, fractional_frames: Array) -> tuple[Array, Array]:
        """Return the rotations and the hip positions at `fractional_frames`."""
        frames = fractional_frames.astype(int)
        weights = fractional_frames[..., None] % 1
        hips = self.hip_positions[frames] * (1 - weights) + self.hip_positions[frames + 1] * weights
        weights = weights[..., None]
        rotations = self.rotations[frames] * (1 - weights) + self.rotations[frames + 1] * weights
        return to_unit_vectors(rotations), hips

    def is_clip_end(self, frame: int) -> bool:
        """Return whether playback must leave its clip at `frame`."""
        return bool(self.remaining_frames[frame] <= MIN_REMAINING_FRAMES)

    def get_trajectory(self, frame: int) -> Array:
        """Return the trajectory features of `frame`, with positions in metres."""
        return self.normalizer.denormalize(self.index.features[frame, -TRAJECTORY_SIZE:])

    def find_best_frame(
        self, current_frame: int, trajectory: Array, recent_frames: Iterable[int] = ()
    ) -> int:
        """Return the frame that best matches the pose of `current_frame` and the `trajectory`.

        That is `current_frame` if no other is better, unless its clip has ended. The neighbours of
        `current_frame` and of `recent_frames` are excluded.
        """
        pose_features = self.index.features[current_frame, :-TRAJECTORY_SIZE]
        query = np.concatenate([pose_features, self.normalizer.normalize(trajectory)])
        must_leave = self.is_clip_end(current_frame)
        current_cost = np.inf if must_leave else self.index.compute_distance(query, current_frame)
        excluded_spans = [
            self._get_neighbour_span(frame) for frame in (current_frame, *recent_frames)
        ]
        best_frame = self.index.find_nearest(query, current_cost - TRANSITION_COST, excluded_spans)
        if best_frame is None and must_leave:  # every searchable frame is a neighbour
            best_frame = self.index.find_nearest(query)
        return current_frame if best_frame is None else best_frame

    def _get_neighbour_span(self, frame: int) -> Span:
        """Return the span around `frame`. It may include the previous clip's unsearched end."""
        frames_ahead = min(NEIGHBOUR_FRAMES, int(self.remaining_frames[frame]) + 1)
        return frame - NEIGHBOUR_FRAMES + 1, frame + frames_ahead

    def _find_standing_frame(self) -> int:
        """Return the frame nearest to no present or future motion, with the feet at their mean."""
        query = np.zeros_like(self.normalizer.mean)
        ankle_columns = slice(3 * len(self.rig.legs))
        query[ankle_columns] = self.normalizer.mean[ankle_columns]
        query[-2 * len(FUTURE_OFFSETS) :] = np.tile(yaw_to_direction(0.0), len(FUTURE_OFFSETS))
        return self.index.find_nearest(self.normalizer.normalize(query)) or 0


def _iterate_clips_and_mirrors(
    dataset: Dataset, spans: list[Span]
) -> Iterator[tuple[Motion, Array]]:
    """Yield each clip's motion and contacts at TICK_RATE, and then those of its mirror image."""
    rig = dataset.rig
    hip_joints = [leg.upper for leg in rig.legs]
    opposite_legs = [hip_joints.index(rig.anatomy.mirror[joint]) for joint in hip_joints]
    for motion, contacts in dataset.read_spans(spans):
        source_frames = np.arange((len(motion) - 1) * TICKS_PER_FRAME + 1) / TICKS_PER_FRAME
        resampled = retime_motion(rig, motion, source_frames, TICK_RATE)
        # A contact label covers the time up to its frame.
        resampled_contacts = contacts[np.ceil(source_frames).astype(int)]
        yield resampled, resampled_contacts
        yield rig.mirror_motion(resampled), resampled_contacts[:, opposite_legs]


def _create_frame_table(rig: Rig, motion: Motion, contacts: Array) -> _FrameTable:
    path = _smooth_series(rig.get_hip_centre(motion) * [1, 0, 1], PATH_FILTER_FRAMES)
    facing = _smooth_series(rig.compute_heading(motion), FACING_FILTER_FRAMES)
    world_to_root = invert_rotation(yaw_to_matrix(facing))
    rotations = motion.rotations.copy()
    rotations[:, 0] = world_to_root @ rotations[:, 0]
    local_steps = rotate(world_to_root[:-1], np.diff(path, axis=0))[:, ::2]
    root_steps = np.column_stack([local_steps, np.diff(facing)])
    return _FrameTable(
        rotations=to_quaternions(rotations).astype(np.float32),
        hip_positions=rotate(world_to_root, motion.root - path).astype(np.float32),
        root_velocities=np.concatenate([root_steps, root_steps[-1:]], dtype=np.float32) * TICK_RATE,
        contacts=contacts,
        remaining_frames=np.arange(len(motion))[::-1].clip(max=CLIP_END_FRAMES).astype(np.uint8),
        features=extract_features(rig, motion, path, facing).astype(np.float32),
    )


def _smooth_series(values: Array, window_frames: int) -> Array:
    max_odd_length = len(values) - 1 + len(values) % 2
    return savgol_filter(values, min(window_frames, max_odd_length), FILTER_ORDER, axis=0)
