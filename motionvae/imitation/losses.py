"""Losses that make a rollout resemble the reference motion.

With a reward alone, a controller finds the cheapest gait that keeps up, which at a run is a
shuffle. Nor is it enough to be near some reference pose, since a braking pose can be held for
ever. So the rollout has to continue as the reference motion does from where it is.

A rollout's `poses` are (T, B, D) normalised features, and its `states` have T * B rows, time-major.
"""

import torch
from torch import Tensor

from mocap.analysis.gait import VELOCITY_SMOOTHING_FRAMES, YAW_SMOOTHING_FRAMES
from mocap.geometry.vectors import compute_safe_norm
from mocap.motion import FPS
from motionvae.character.character import Character
from motionvae.character.state import State
from motionvae.geometry import wrap_angle

from .idle_modes import compute_idle_modes
from .motion_database import CONTINUATION_FRAMES, MotionDatabase

MATCHING_WEIGHT = 6.0  # on the distance to the poses that follow a motion-matching result
TRACKING_WEIGHT = 8.0  # on the distance to the clip in which a character was initialised
SEARCH_INTERVAL_FRAMES = 3  # ten searches a second, as is usual in motion matching
TRACKING_FRAMES = 24  # after the initial frame; later ones may have had another command
# Other features weigh 1. A shuffle shows in the feet and the hips' height.
FEATURE_WEIGHTS = {"turn": 0.5, "height": 4, "toes": 6, "toe_steps": 2, "contacts": 0.5}
DISTANCE_SMOOTHING = 0.03  # normalised units below which a distance is rounded, to be smooth at 0

# The penalties begin at these fractions of the data's extremes, since a controller overshoots them.
ACCELERATION_THRESHOLD = 0.6  # lower, as an actor reaches the extreme only briefly, in a sharp turn
YAW_RATE_THRESHOLD = 0.8
ACCELERATION_WEIGHT = 4.0  # per m/s² above its threshold
YAW_RATE_WEIGHT = 2.0  # per rad/s above its threshold


class ImitationLoss:
    """The motion-matching loss, the reference-tracking loss and the acceleration penalty."""

    def __init__(self, database: MotionDatabase) -> None:
        self.database = database
        self.feature_weights = _create_feature_weights(database.character)
        self.idle_modes = compute_idle_modes(database)

    def remove_idle_offset(self, states: State, noise: Tensor, batch_size: int) -> Tensor:
        """Subtract the idle-noise offset from `states`, and return (T, B, D) normalised poses.

        `noise` is (T * B, channels). To match the reference, a character must then add that offset.
        """
        pose_size = len(self.feature_weights)
        poses = states.history[:, :pose_size] - noise @ self.idle_modes
        return poses.view(-1, batch_size, pose_size)

    def compute_pose_distance(self, poses: Tensor, targets: Tensor) -> Tensor:
        """Return the weighted root mean square difference over the last dimension."""
        return compute_safe_norm((poses - targets) * self.feature_weights, DISTANCE_SMOOTHING)

    def compute_matching_loss(self, poses: Tensor, targets: Tensor) -> Tensor:
        """Return the (B,) loss against the continuations of motion-matching results.

        `targets` is (CONTINUATION_FRAMES, searches * B, D), with one search for every
        SEARCH_INTERVAL_FRAMES of `poses`.
        """
        offsets = torch.arange(CONTINUATION_FRAMES, device=poses.device)
        searches = torch.arange(targets.shape[1] // poses.shape[1], device=poses.device)
        frames = (offsets[:, None] + SEARCH_INTERVAL_FRAMES * searches).flatten()
        in_rollout = frames < len(poses)
        targets = targets.view(len(frames), *poses.shape[1:])[in_rollout]
        distances = self.compute_pose_distance(poses[frames[in_rollout]], targets)
        return MATCHING_WEIGHT * distances.mean(0)

    def compute_tracking_loss(self, poses: Tensor, start_frames: Tensor) -> Tensor:
        """Return the (B,) loss of characters initialised in the database's (B,) `start_frames`."""
        frame_count = min(TRACKING_FRAMES, len(poses))
        targets, is_valid = self.database.get_next_poses(start_frames, frame_count)
        distances = self.compute_pose_distance(poses[:frame_count], targets)
        return TRACKING_WEIGHT * (distances * is_valid).mean(0)

    def compute_acceleration_penalty(self, states: State, batch_size: int) -> Tensor:
        """Return the mean penalty for accelerating or turning faster than the actor does."""
        velocity = states.ground_velocity.view(-1, batch_size, 2)
        yaw_steps = wrap_angle(states.heading.view(-1, batch_size).diff(dim=0))
        lag = min(VELOCITY_SMOOTHING_FRAMES, len(yaw_steps))
        acceleration = compute_safe_norm(velocity[lag:] - velocity[:-lag]) * (FPS / lag)
        yaw_window = min(YAW_SMOOTHING_FRAMES, len(yaw_steps))
        yaw_rate = yaw_steps.unfold(0, yaw_window, 1).mean(2).abs() * FPS

        acceleration_limit = ACCELERATION_THRESHOLD * self.database.max_acceleration
        yaw_rate_limit = YAW_RATE_THRESHOLD * self.database.max_yaw_rate
        excess_acceleration = (acceleration - acceleration_limit).relu().mean()
        excess_yaw_rate = (yaw_rate - yaw_rate_limit).relu().mean()
        return (
            ACCELERATION_WEIGHT * excess_acceleration / self.database.rig_size
            + YAW_RATE_WEIGHT * excess_yaw_rate
        )


def _create_feature_weights(character: Character) -> Tensor:
    """Return (D,) weights of unit norm, from FEATURE_WEIGHTS."""
    weights = torch.ones_like(character.centre)
    for name, weight in FEATURE_WEIGHTS.items():
        weights[character.layout.slices[name]] = weight
    return weights / weights.norm()
