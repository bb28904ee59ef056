"""Mixed devices, without a GPU: a tensor created without a device defaults to `meta`."""

import gymnasium
import numpy as np
import pytest
import torch

import envs


@pytest.mark.parametrize("scene", [None, "course"])
@pytest.mark.parametrize("env_id", envs.IDS)
def test_step_creates_every_tensor_on_character_device(bundled_character, env_id, scene):
    env = gymnasium.make_vec(
        env_id, 2, character=bundled_character, scene=scene, max_episode_steps=2
    )
    with torch.device("meta"):
        env.reset(seed=0)
        env.ask("zombie", "jump")
        steps = [env.step(np.zeros(env.action_space.shape)) for _ in range(4)]
        assert np.isfinite([step[0] for step in steps]).all()
        assert np.isfinite(env.joint_positions).all()
