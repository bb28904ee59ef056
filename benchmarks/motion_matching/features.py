"""The features by which frames are matched: 27 for a biped, all in the root's frame.

| Columns  | Feature                                          | Weight |
| -------- | ------------------------------------------------ | ------ |
| 0 to 5   | Each ankle's position                            | 0.75   |
| 6 to 11  | Each ankle's velocity                            | 1      |
| 12 to 14 | The hips' velocity                               | 1      |
| 15 to 20 | The root's x and z, 1/3, 2/3 and 1 s later       | 2      |
| 21 to 26 | The x and z of its facing at those times         | 1.5    |
"""

from dataclasses import dataclass

import numpy as np

from mocap.geometry.rotations import Array, yaw_to_matrix
from mocap.motion import Motion
from mocap.rigging.rig import Rig

from .geometry import yaw_to_direction

TICK_RATE = 60  # Hz, of the database and of playback
FUTURE_OFFSETS = np.array([20, 40, 60])  # frames ahead at which the trajectory is sampled
TRAJECTORY_SIZE = 4 * len(FUTURE_OFFSETS)  # columns, which come last

# These four weights are the demo's.
ANKLE_POSITION_WEIGHT = 0.75
ANKLE_VELOCITY_WEIGHT = 1.0
HIP_VELOCITY_WEIGHT = 1.0
FUTURE_DIRECTION_WEIGHT = 1.5
# This is twice the demo's. Sprints widen the group's deviation until a slow strafe is too near to
# standing, and the character glides instead of stepping.
FUTURE_POSITION_WEIGHT = 2.0

FINAL_VELOCITY_FRAMES = 20  # about one step, over which a clip's final velocity is measured
MIN_DEVIATION = 1e-3  # keeps the scale of a constant feature finite


def extract_features(rig: Rig, motion: Motion, root_path: Array, root_facing: Array) -> Array:
    """Return the (T, features) of a clip with the (T, 3) `root_path` and (T,) `root_facing`."""
    frame_count = len(root_path)
    axes = yaw_to_matrix(root_facing)
    ankles = motion.positions[:, [leg.end for leg in rig.legs]]
    ankles_and_hips = np.concatenate([ankles, rig.get_hip_centre(motion)[:, None]], axis=1)
    future_frames = np.arange(frame_count)[:, None] + FUTURE_OFFSETS
    future_positions = _extrapolate_path(root_path)[future_frames]
    future_facings = root_facing[future_frames.clip(max=frame_count - 1)]
    groups = [
        (ankles - root_path[:, None]) @ axes,
        np.gradient(ankles_and_hips, axis=0) * TICK_RATE @ axes,
        ((future_positions - root_path[:, None]) @ axes)[..., ::2],
        yaw_to_direction((future_facings - root_facing[:, None]).ravel()),
    ]
    return np.concatenate([group.reshape(frame_count, -1) for group in groups], axis=1)


def _extrapolate_path(path: Array) -> Array:
    """Extend `path` at its final velocity, so that a clip's end does not look like a stop."""
    frame_count = min(FINAL_VELOCITY_FRAMES, len(path) - 1)
    step = (path[-1] - path[-1 - frame_count]) / frame_count
    return np.concatenate([path, path[-1] + step * np.arange(1, FUTURE_OFFSETS[-1] + 1)[:, None]])


@dataclass(frozen=True, eq=False)
class FeatureNormalizer:
    """Centres the features, and gives each group a mean deviation equal to its weight."""

    mean: Array
    scale: Array

    @staticmethod
    def from_features(features: Array, leg_count: int) -> FeatureNormalizer:
        """Fit a normalizer to (N, features) rows of a rig with `leg_count` legs."""
        groups = [
            *[(3, ANKLE_POSITION_WEIGHT)] * leg_count,
            *[(3, ANKLE_VELOCITY_WEIGHT)] * leg_count,
            (3, HIP_VELOCITY_WEIGHT),
            (2 * len(FUTURE_OFFSETS), FUTURE_POSITION_WEIGHT),
            (2 * len(FUTURE_OFFSETS), FUTURE_DIRECTION_WEIGHT),
        ]
        widths, weights = zip(*groups, strict=True)
        deviations = np.split(features.std(0, dtype=float), np.cumsum(widths)[:-1])
        group_deviations = np.array([group.mean() for group in deviations]).clip(min=MIN_DEVIATION)
        scale = np.repeat(np.array(weights) / group_deviations, widths)
        return FeatureNormalizer(features.mean(0, dtype=float), scale)

    def normalize(self, features: Array) -> Array:
        """Normalise whole rows, or only their last columns."""
        columns = slice(-features.shape[-1], None)
        return ((features - self.mean[columns]) * self.scale[columns]).astype(np.float32)

    def denormalize(self, features: Array) -> Array:
        """Invert `normalize`."""
        columns = slice(-features.shape[-1], None)
        return features / self.scale[columns] + self.mean[columns]
