"""The per-frame features from which styles and actions are located in an untrimmed take."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mocap.analysis.coverage import compute_root_velocity
from mocap.analysis.t_poses import detect_spread_arms
from mocap.geometry.rotations import Array, yaw_to_matrix
from mocap.motion import Motion
from mocap.rigging.rig import Rig

MIN_TRAVEL_SPEED = 0.5  # m/s of an adult's hips


@dataclass(frozen=True, eq=False)
class TrimmingFeatures:
    """Positions in the root's coordinate frame, and speeds, scaled to the size of an adult."""

    head: Array  # (T, 1, 3) m
    elbows: Array  # (T, arms, 3) m
    hands: Array  # (T, arms, 3) m
    toes: Array  # (T, legs, 3) m
    speed: Array  # (T,) m/s of the hips
    is_t_pose: Array  # (T,)

    @staticmethod
    def from_motion(rig: Rig, motion: Motion) -> TrimmingFeatures:
        """Extract the features of `motion`, which is at 30 Hz."""
        centre = rig.get_hip_centre(motion)
        heading = rig.compute_heading(motion)
        origins = (centre * [1, 0, 1])[:, None]
        rotations = yaw_to_matrix(heading)

        def normalize_points(points: Array) -> Array:
            return (points - origins) @ rotations / rig.size

        arms = rig.anatomy.arms
        speed = compute_root_velocity(centre, heading)[:, 0] / rig.size
        return TrimmingFeatures(
            head=normalize_points(motion.positions[:, [rig.anatomy.head]]),
            elbows=normalize_points(motion.positions[:, [arm.middle for arm in arms]]),
            hands=normalize_points(motion.positions[:, [arm.end for arm in arms]]),
            toes=normalize_points(rig.get_toe_positions(motion)),
            speed=speed,
            is_t_pose=detect_spread_arms(rig, motion) & (speed < MIN_TRAVEL_SPEED),
        )

    @staticmethod
    def concatenate(chunks: Sequence[TrimmingFeatures]) -> TrimmingFeatures:
        """Join the features of consecutive chunks of one clip."""
        arrays_by_field = zip(*(vars(chunk).values() for chunk in chunks), strict=True)
        return TrimmingFeatures(*map(np.concatenate, arrays_by_field))

    def __len__(self) -> int:
        return len(self.speed)

    def slice_frames(self, start: int, stop: int) -> TrimmingFeatures:
        """Return the features of the frames from `start` up to `stop`."""
        return TrimmingFeatures(*(array[start:stop] for array in vars(self).values()))
