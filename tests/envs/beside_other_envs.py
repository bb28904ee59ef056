"""A user's program, for a working directory that has envs/cartpole.py."""

import pickle

import gymnasium
import motionvae_envs
from envs.cartpole import NAME
from motionvae_envs.sb3 import MotionVecEnv
from motionvae_envs.tasks.target import Target


class UserTask(Target):
    pass


assert NAME == "theirs"
assert issubclass(UserTask, motionvae_envs.Task)
motionvae_envs.register("UserTask-v0", UserTask)
for env_id in ("MotionVAE/Maze-v0", "UserTask-v0"):
    env = gymnasium.make(env_id)
    assert env.reset(seed=0)[0].shape == env.observation_space.shape
assert pickle.loads(pickle.dumps(Target)) is Target
assert len(gymnasium.make_vec("MotionVAE/Joystick-v0", 3).reset()[0]) == 3
assert len(MotionVecEnv("joystick", 2).reset()) == 2
assert len(motionvae_envs.generate("joystick", seconds=0.2)) == 6
assert callable(motionvae_envs.train_controller)
assert callable(motionvae_envs.evaluate)
