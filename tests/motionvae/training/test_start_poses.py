from dataclasses import replace

import pytest
import torch

from motionvae import RunOptions, train


@pytest.mark.parametrize("condition_frames", [1, 3])
def test_start_poses_contain_no_mocap_frame(dataset, tiny_recipe, tmp_path, condition_frames):
    recipe = replace(tiny_recipe, condition_frames=condition_frames, rollout=1)
    character = train(dataset.path, tmp_path, recipe, RunOptions(quiet=True))
    motions = [dataset.clip(name).motion for name in dataset.names]
    real_poses = torch.cat([character.extract_normalized_features(motion) for motion in motions])
    real_poses = torch.cat([real_poses, character.layout.mirror(real_poses)])
    stored_poses = character.starts.view(-1, character.layout.size)
    # A barely trained decoder's reconstructions are far from every real pose.
    assert torch.cdist(stored_poses, real_poses).min() > 1
