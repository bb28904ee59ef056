"""The poses that a character starts in, and that its controllers use in place of the data's.

They are the decoder's reconstructions of real poses, so that no mocap is stored.
"""

import torch
from torch import Tensor

from mocap.analysis.t_poses import detect_spread_arms
from motionvae.character.character import Character
from motionvae.draws import Draws
from motionvae.training.windows import WindowSampler

START_POSE_COUNT = 2048
STANDING_POSE_DIVISOR = 10  # the mean of the stillest tenth of the poses is the standing pose
MOVEMENT_FEATURES = ("travel", "toe_steps", "steps")  # each in metres per frame
T_POSE_COST = 1.0  # m per frame; it is the stillest pose of many data sets, and the worst start
# Metres per frame for each normalised unit from the standing pose. It ranks the still poses.
STANDING_DISTANCE_COST = 0.01


def create_start_poses(character: Character, sampler: WindowSampler) -> Tensor:
    """Return (START_POSE_COUNT, C * D) normalised histories, the best one to stand in first."""
    sampler.load_pool(sampler.representative_spans)
    real_starts = sampler.real_starts.cpu()
    starts = real_starts[Draws(0).below(len(real_starts), START_POSE_COUNT), None]
    windows = sampler.poses.cpu()[starts + torch.arange(sampler.window_length)]
    histories = _reconstruct_histories(character, windows)

    costs = _compute_movement_costs(character, histories)
    stillest = costs.argsort()[: START_POSE_COUNT // STANDING_POSE_DIVISOR]
    standing_distances = (histories - histories[stillest].mean(0)).norm(dim=1)
    return histories[(costs + STANDING_DISTANCE_COST * standing_distances).argsort()]


def _compute_movement_costs(character: Character, histories: Tensor) -> Tensor:
    """Return how far each history moves in metres per frame, plus T_POSE_COST for a T-pose."""
    features = character.denormalize_features(histories)
    slices = character.layout.slices
    costs = torch.as_tensor(
        sum(features[:, slices[name]].norm(dim=1) for name in MOVEMENT_FEATURES)
    )
    poses = character.to_motion(character.create_state(histories), locked=False)
    costs += T_POSE_COST * torch.from_numpy(detect_spread_arms(character.rig, poses))
    return costs


def _reconstruct_histories(character: Character, windows: Tensor) -> Tensor:
    """Encode and decode along each window, until no real frame is left in its history."""
    model = character.model
    condition_frames = character.recipe.condition_frames
    future_frames = len(character.recipe.future_weights)
    pose_size = character.layout.size
    last_frame = windows.shape[1] - 1
    history = windows[:, :condition_frames].flip(1).flatten(1)
    for frame in range(condition_frames, 2 * condition_frames):
        future = windows[:, torch.arange(frame, frame + future_frames).clamp(max=last_frame)]
        pose = model.decode(model.encode(history, future.flatten(1)), history)[:, :pose_size]
        history = torch.cat([pose, history[:, :-pose_size]], 1)
    return history
