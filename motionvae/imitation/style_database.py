"""A style's reference motion: its own mocap, and for what that lacks, the plain gait.

Borrowed frames of the plain gait take the style's posture. A style's clips are never mirrored, so
a limp stays on its side.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from mocap.analysis.coverage import MAX_STANDING_SPEED, Coverage, compute_velocity_table
from mocap.motion import FPS, Motion
from mocap.rigging.rig import Rig
from motionvae.character.character import Character

from .motion_database import POSE_KEY_WEIGHTS, MotionDatabase

TOP_SPEED_PERCENTILE = 90  # of the speed over a stride, so that one lurch is not the top speed
STRAFING_SPEED_FRACTION = 0.7  # of the cruising speed, in directions that the clips lack
MAX_POSTURE_SAMPLES = 1000  # of the style's poses, from which its posture is estimated
POSTURE_NEIGHBOUR_COUNT = FPS  # plain poses of the nearest velocity, for each of those
ROTATION_FEATURE_COUNT = 6  # for each bone
POSE_COMPONENT_COUNT = 8  # principal components of the bones' rotations in a key
POSE_COMPONENT_KEY_WEIGHT = 1.5
# A borrowed frame is dropped if this many of the style's own have a trajectory near to its.
MIN_COVERING_FRAMES = 20
MAX_COVERING_DISTANCE = 1.2  # squared distance between the keys' trajectory features
MAX_BORROWED_FRACTION = 0.35  # of the total sampling weight
MIN_ENVELOPE_FRACTION = (
    0.6  # of the plain gait's acceleration and yaw rate, which any style may use
)


def compute_style_coverage(
    rig: Rig, motions: Sequence[Motion], plain_coverage: Coverage
) -> Coverage:
    """Return the speeds of a style. One whose clips never travel takes `plain_coverage`."""
    velocity_table = compute_velocity_table(rig, motions)
    velocity_table[:, :2] = velocity_table[:, 3:]  # use the speed and bearing over a stride
    is_moving = velocity_table[:, 0] > MAX_STANDING_SPEED * rig.size
    if is_moving.sum() < FPS:
        return plain_coverage
    coverage = Coverage.from_velocity_table(velocity_table[is_moving])
    top_speed = float(np.percentile(velocity_table[is_moving, 0], TOP_SPEED_PERCENTILE))
    borrowed_speeds = np.minimum(
        plain_coverage.fastest_by_direction, STRAFING_SPEED_FRACTION * coverage.cruising_speed
    )
    max_speeds = np.maximum([top_speed, *coverage.fastest_by_direction[1:]], borrowed_speeds)
    max_speeds = max_speeds.clip(max=top_speed)
    typical_speeds = np.maximum([top_speed, *coverage.speeds_by_direction[1:]], borrowed_speeds)
    return replace(
        coverage,
        top_speed=top_speed,
        slowest_speed=plain_coverage.slowest_speed,
        speeds_by_direction=typical_speeds.clip(max=max_speeds).tolist(),
        fastest_by_direction=max_speeds.tolist(),
    )


def compute_posture_offset(
    character: Character, style_poses: Tensor, plain_poses: Tensor
) -> Tensor:
    """Return the (D,) mean offset of `style_poses` from the `plain_poses` at the same velocities.

    Both are (N, D) normalised poses.
    """
    style_poses = style_poses[:: 1 + len(style_poses) // MAX_POSTURE_SAMPLES]
    travel = character.layout.slices["travel"]
    distances = torch.cdist(style_poses[:, travel], plain_poses[:, travel])
    neighbours = distances.topk(min(POSTURE_NEIGHBOUR_COUNT, len(plain_poses)), largest=False)
    offset = style_poses.mean(0) - plain_poses[neighbours.indices.flatten()].mean(0)
    return offset * _create_posture_mask(character)


def _create_posture_mask(character: Character) -> Tensor:
    """Return the (D,) mask of posture features.

    It leaves out the feet, whose mean over a stride is not a pose to stand in.
    """
    slices = character.layout.slices
    rig = character.rig
    mask = torch.zeros_like(character.centre)
    for name in ("height", "bones", "places"):
        mask[slices[name]] = 1
    mask[slices["toes"]][::3] = 1  # the width of the stance
    foot_bones = [
        index
        for index, joint in enumerate(rig.body)
        for leg in rig.legs
        if joint in rig.skeleton.get_subtree(leg.end)
    ]
    mask[slices["bones"]].view(-1, ROTATION_FEATURE_COUNT)[foot_bones] = 0
    return mask


class StyleDatabase(MotionDatabase):
    """A database of a style's clips and of borrowed plain ones, without mirror images."""

    side_count = 1
    key_weights = (*MotionDatabase.key_weights, POSE_COMPONENT_KEY_WEIGHT)

    def __init__(
        self,
        character: Character,
        real_clips: Sequence[Tensor],
        augmented_clips: Sequence[Tensor],
        borrowed_clips: Sequence[Tensor],
    ) -> None:
        self._style_frame_count = sum(map(len, [*real_clips, *augmented_clips]))  # these come first
        bones = torch.cat(list(real_clips))[:, character.layout.slices["bones"]]
        _, eigenvectors = torch.linalg.eigh(bones.T.cov().cpu())
        self._pose_components = eigenvectors[:, -POSE_COMPONENT_COUNT:].to(bones)
        super().__init__(character, real_clips, [*augmented_clips, *borrowed_clips])
        if plain_gait := character.metadata.get("gait"):
            min_acceleration = MIN_ENVELOPE_FRACTION * plain_gait["acceleration"]
            min_yaw_rate = MIN_ENVELOPE_FRACTION * plain_gait["yaw_rate"]
            self.max_acceleration = max(self.max_acceleration, min_acceleration)
            self.max_yaw_rate = max(self.max_yaw_rate, min_yaw_rate)

    def _extract_key_groups(
        self, poses: Tensor, positions: Tensor, facings: Tensor, velocity: Tensor
    ) -> list[Tensor]:
        """Add the whole pose, so that arms out of phase with the legs are not averaged away."""
        components = poses[:, self.character.layout.slices["bones"]] @ self._pose_components
        return [*super()._extract_key_groups(poses, positions, facings, velocity), components]

    def _filter_sampling_weights(self, weights: Tensor, keys: Tensor) -> Tensor:
        """Drop the borrowed frames that the style covers itself, and cap the rest's weight."""
        is_style = torch.arange(len(keys), device=keys.device) < self._style_frame_count
        is_borrowed = ~is_style
        weights = weights * ~self._find_atypical_idle_frames(self.is_idle & is_style)

        slices = self.character.layout.slices
        pose_key_size = sum(slices[name].stop - slices[name].start for name in POSE_KEY_WEIGHTS)
        trajectory_keys = keys[:, pose_key_size:-POSE_COMPONENT_COUNT]
        style_keys = trajectory_keys[is_style & (weights > 0)]
        squared_distances = torch.cdist(trajectory_keys[is_borrowed], style_keys).square()
        covering_counts = (squared_distances < MAX_COVERING_DISTANCE).sum(1)
        weights[is_borrowed] *= covering_counts < MIN_COVERING_FRAMES

        max_total = weights[is_style].sum() * MAX_BORROWED_FRACTION / (1 - MAX_BORROWED_FRACTION)
        total = weights[is_borrowed].sum()
        weights[is_borrowed] *= (max_total.clamp(min=1) / total.clamp(min=1)).clamp(max=1)
        return weights
