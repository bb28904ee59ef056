"""The reference motion that a controller imitates, indexed for motion matching.

Distances and speeds are for an adult, and scale with `Rig.size`.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from mocap.analysis.coverage import MAX_STANDING_SPEED, MIN_TURNING_RATE
from mocap.analysis.gait import compute_acceleration_envelope
from mocap.geometry.vectors import compute_safe_norm
from mocap.motion import FPS
from motionvae.character.character import Character
from motionvae.character.state import State
from motionvae.draws import Draws
from motionvae.geometry import vector_to_yaw, yaw_to_vector
from motionvae.trainer.precision import use_full_matmul_precision

from .trajectories import (
    ROOT_FEATURE_COUNT,
    extract_trajectory,
    integrate_root_path,
    predict_trajectory,
)

CONTINUATION_FRAMES = 8  # after a match, which the character must then resemble
MAX_KEY_COUNT = 24_000  # a larger database is searched at every second or third frame
CPU_QUERY_BATCH_SIZE = 64  # so that their distances stay in the CPU's cache

# Weights of a key's feature groups, after each is scaled to unit deviation. The feet's positions
# determine what can come next.
POSE_KEY_WEIGHTS = {"toes": 2.0, "toe_steps": 1.0, "travel": 0.5, "height": 0.3}
POSITION_KEY_WEIGHT = 2.0  # of the future trajectory's positions
FACING_KEY_WEIGHT = 1.0  # of its facings
VELOCITY_KEY_WEIGHT = 2.0  # of the target velocity; without it a walk is stretched rather than left
MIN_KEY_DEVIATION = 1e-3  # so that a constant group is not amplified
MIRROR_TEMPERATURE = 0.6  # squared distance, of the softmax between recorded and mirrored matches
IDLE_MATCH_COST = 3.0  # squared distance added to idle frames for any command to move, however slow
POSITION_SMOOTHING = 0.02  # m of sway that the square root on positions does not magnify

MAX_REST_SPEED = 0.12  # m/s; a slower command is one to stand
MIN_STEPPING_SPEED = 0.5  # m/s of the toes
MAX_IDLE_DISTANCE = 0.1  # m that the root may sway after an idle frame
MAX_IDLE_TURN = 0.3  # radians that it may turn
# An actor prepares for a second before setting off, and a player will not wait for that. So a frame
# of a start is used only if its next half second covers this many seconds of the later travel.
MIN_START_PROGRESS_SECONDS = 0.17
# Only this fraction of the idle frames is used: those nearest to their median pose. The rest are
# gestures and preparation, either of which the character would otherwise hold for ever.
TYPICAL_IDLE_FRACTION = 0.3
# These are added to a frame's sampling weight of 1. Transitions are brief, and no gradient finds
# them unaided.
START_SAMPLING_WEIGHT = 9.0
STOP_SAMPLING_WEIGHT = 12.0
TURN_SAMPLING_WEIGHT = 4.0


class MotionDatabase:
    """Concatenated clips of normalised poses, followed by their mirror images.

    These attributes have one row for each of the N frames:

    - `poses`: (N, D) normalised features.
    - `elapsed_frames`, `remaining_frames`: (N,) frames before and after it in its clip.
    - `commands`: (N, 3) the velocity (leftward, forward) and the turn that the actor went on to.
    - `is_idle`: (N,) whether the actor stands, and goes on standing.
    """

    side_count = 2  # recorded and mirrored; 1 leaves out the mirror images
    key_weights: tuple[float, ...] = (
        *POSE_KEY_WEIGHTS.values(),
        POSITION_KEY_WEIGHT,
        FACING_KEY_WEIGHT,
        VELOCITY_KEY_WEIGHT,
    )

    def __init__(
        self,
        character: Character,
        real_clips: Sequence[Tensor],
        augmented_clips: Sequence[Tensor] = (),
    ) -> None:
        """Index (T, D) clips. Only `real_clips` determine `max_acceleration` and `max_yaw_rate`."""
        self.character = character
        self.rig_size = character.rig.size
        clips = [*real_clips, *augmented_clips]
        if self.side_count == 2:
            clips += [character.layout.mirror(clip) for clip in clips]
        self.poses = torch.cat(clips)
        frame_indices = [torch.arange(len(clip), device=self.poses.device) for clip in clips]
        self.elapsed_frames = torch.cat(frame_indices)
        self.remaining_frames = torch.cat([indices.flip(0) for indices in frame_indices])

        root_features = [character.denormalize_features(clip, ROOT_FEATURE_COUNT) for clip in clips]
        paths = [integrate_root_path(features.numpy(force=True)) for features in root_features]
        self.max_acceleration, self.max_yaw_rate = compute_acceleration_envelope(
            paths[: len(real_clips)]
        )
        trajectories = [extract_trajectory(*path) for path in paths]
        positions, facings, self.commands = (
            self.poses.new_tensor(np.concatenate(arrays))
            for arrays in zip(*trajectories, strict=True)
        )
        self.commands[:, :2] *= self._is_moving(self.commands[:, :2])

        groups = self._extract_key_groups(self.poses, positions, facings, self.commands[:, :2])
        self._key_scales = [
            weight / group.var(0).sum().sqrt().clamp(min=MIN_KEY_DEVIATION)
            for weight, group in zip(self.key_weights, groups, strict=True)
        ]
        keys = self._build_keys(groups)

        self.is_idle, weights = self._classify_frames(positions)
        weights = self._filter_sampling_weights(
            weights * (self.remaining_frames >= CONTINUATION_FRAMES), keys
        )
        if weights.sum() == 0:  # every clip is too short to continue, so use their first frames
            weights += self.elapsed_frames == 0
        cumulative_weights = weights.cpu().double().cumsum(0)  # on the CPU, as MPS has no float64
        self._sampling_cdf = (cumulative_weights / weights.sum().cpu()).float().to(weights.device)
        self._key_frames, self._search_matrix = self._build_search_index(keys, weights)

    def _is_moving(self, velocity: Tensor) -> Tensor:
        """Return the (B, 1) mask of the (B, 2) target velocities that are commands to move."""
        return compute_safe_norm(velocity)[:, None] > MAX_REST_SPEED * self.rig_size

    def _classify_frames(self, positions: Tensor) -> tuple[Tensor, Tensor]:
        """Return the (N,) mask of idle frames and the (N,) sampling weights.

        `positions` is (N, samples, 2), of each frame's future trajectory.
        """
        features = self.character.denormalize_features(self.poses)
        slices = self.character.layout.slices
        speeds = compute_safe_norm(features[:, slices["travel"]][:, ::2]) * FPS / self.rig_size
        toe_speeds = compute_safe_norm(features[:, slices["toe_steps"]]) * FPS
        is_stepping = toe_speeds > MIN_STEPPING_SPEED * self.rig_size
        target_velocities = self.commands[:, :2]
        will_move = target_velocities.any(1)
        turn_angles = self.commands[:, 2].abs()

        stays_in_place = (compute_safe_norm(positions) < MAX_IDLE_DISTANCE * self.rig_size).all(1)
        is_idle = stays_in_place & (turn_angles < MAX_IDLE_TURN) & ~is_stepping & ~will_move

        is_starting = will_move & (speeds < MAX_STANDING_SPEED)
        is_stopping = is_stepping & ~will_move
        weights = 1 + TURN_SAMPLING_WEIGHT * (turn_angles > MIN_TURNING_RATE)
        weights += START_SAMPLING_WEIGHT * is_starting + STOP_SAMPLING_WEIGHT * is_stopping
        half_second_distances = compute_safe_norm(positions[:, 1])
        progress_seconds = half_second_distances / compute_safe_norm(target_velocities)
        is_preparing = is_starting & (progress_seconds < MIN_START_PROGRESS_SECONDS)
        return is_idle, weights * ~is_preparing

    def _filter_sampling_weights(self, weights: Tensor, keys: Tensor) -> Tensor:
        """Return `weights` with 0 for each frame that is neither to be sampled nor matched."""
        return weights * ~self._find_atypical_idle_frames(self.is_idle)

    def _find_atypical_idle_frames(self, is_idle: Tensor) -> Tensor:
        """Return the (N,) mask of the frames of `is_idle` outside TYPICAL_IDLE_FRACTION."""
        if not is_idle.any():
            return is_idle
        distances = compute_safe_norm(self.poses - self.poses[is_idle].median(0).values)
        return is_idle & (distances > distances[is_idle].quantile(TYPICAL_IDLE_FRACTION))

    def _extract_key_groups(
        self, poses: Tensor, positions: Tensor, facings: Tensor, velocity: Tensor
    ) -> list[Tensor]:
        """Return the unscaled feature groups of a key, in the order of `key_weights`."""
        # Without a square root on their distance, all slow speeds would seem alike.
        distances = compute_safe_norm(positions, POSITION_SMOOTHING * self.rig_size)
        positions = positions / distances.sqrt()[..., None]
        pose_groups = [poses[:, self.character.layout.slices[name]] for name in POSE_KEY_WEIGHTS]
        return [*pose_groups, positions.flatten(1), yaw_to_vector(facings).flatten(1), velocity]

    def _build_keys(self, groups: list[Tensor]) -> Tensor:
        scaled = [group * scale for group, scale in zip(groups, self._key_scales, strict=True)]
        return torch.cat(scaled, 1)

    def _build_search_index(self, keys: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Return the (K, sides) searchable frames, and the (key size + 2, sides * K) search matrix.

        A row `[query, idle cost, 1]` times the matrix gives the squared distance to each key, plus
        the idle cost for an idle frame, less the query's squared norm, which all keys share.
        """
        usable_frames = weights.view(self.side_count, -1).any(0).nonzero()
        usable_frames = usable_frames[:: 1 + self.side_count * len(usable_frames) // MAX_KEY_COUNT]
        side_offsets = torch.arange(0, len(keys), len(keys) // self.side_count).to(usable_frames)
        key_frames = usable_frames + side_offsets
        rows = key_frames.T.flatten()
        keys = keys[rows]
        squared_norms = keys.square().sum(1, keepdim=True)
        search_matrix = torch.cat([-2 * keys, self.is_idle[rows, None], squared_norms], 1)
        return key_frames, search_matrix.T.contiguous()

    @torch.no_grad()
    def find_matches(self, body: State, velocity: Tensor, turn: Tensor) -> tuple[Tensor, Tensor]:
        """Find the frames most like `body` that go on to the (B, 2) `velocity` and (B,) `turn`.

        Returns (B, sides) frames, recorded and mirrored, and their blend weights. Every actor is
        slightly asymmetric, and a character that followed one side alone would limp.
        """
        positions, facings = predict_trajectory(body.velocity[:, ::2], velocity, turn)
        keys = self._build_keys(
            self._extract_key_groups(body.history, positions, facings, velocity)
        )
        idle_costs = self._is_moving(velocity) * IDLE_MATCH_COST
        queries = torch.cat([keys, idle_costs, torch.ones_like(keys[:, :1])], 1)
        with use_full_matmul_precision():
            batches = queries.split(CPU_QUERY_BATCH_SIZE) if queries.is_cpu else [queries]
            results = [self._find_nearest_keys(batch) for batch in batches]
        key_indices, distances = map(torch.cat, zip(*results, strict=True))
        blend_weights = (distances / -MIRROR_TEMPERATURE).softmax(1)
        return self._key_frames.gather(0, key_indices), blend_weights

    def _find_nearest_keys(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        """Return the (B, sides) indices of the nearest keys, and their distances."""
        distances = (queries @ self._search_matrix).view(len(queries), self.side_count, -1)
        if distances.is_cpu:  # NumPy's argmin is several times faster there
            indices = torch.from_numpy(distances.numpy().argmin(2))
        else:
            indices = distances.argmin(2)
        return indices, distances.gather(2, indices[..., None])[..., 0]

    def blend_continuations(self, frames: Tensor, blend_weights: Tensor) -> Tensor:
        """Return the (CONTINUATION_FRAMES, B, D) poses that follow a result of `find_matches`."""
        recorded, *mirrored = (
            self.get_next_poses(side_frames, CONTINUATION_FRAMES)[0] for side_frames in frames.T
        )
        return recorded.lerp(mirrored[0], blend_weights[:, 1:]) if mirrored else recorded

    def sample_frames(self, count: int, draws: Draws) -> Tensor:
        """Draw (count,) frames for reference state initialisation, by their sampling weights."""
        return torch.searchsorted(self._sampling_cdf[:-1], draws.uniform(count), right=True)

    def create_state(self, frames: Tensor) -> State:
        """Create the character's state at (B,) `frames`. A clip's first frame pads its history."""
        lags = torch.arange(self.character.recipe.condition_frames, device=frames.device)
        history = self.poses[frames[:, None] - lags.minimum(self.elapsed_frames[frames, None])]
        return self.character.create_state(history.flatten(1))

    def get_command(self, frames: Tensor) -> Tensor:
        """Return the (B, 3) heading, speed and facing that request what follows `frames`."""
        velocity = self.commands[frames, :2]
        facing = self.commands[frames, 2]
        return torch.stack([vector_to_yaw(velocity), compute_safe_norm(velocity), facing], 1)

    def get_next_poses(self, frames: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """Return the (count, B, D) poses after (B,) `frames`, and a (count, B) validity mask.

        Beyond a clip's end, its last pose repeats and the mask is False.
        """
        offsets = torch.arange(1, count + 1, device=frames.device)[:, None]
        remaining = self.remaining_frames[frames]
        return self.poses[frames + offsets.minimum(remaining)], offsets <= remaining
