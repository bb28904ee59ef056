"""Stable-Baselines3's VecEnv interface to a task."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv, VecMonitor
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from mocap.errors import require
from mocap.geometry.rotations import Array
from motionvae.character.character import Character

from .gymnasium_api.environments import MotionVectorEnv
from .task import Task

_BATCHED_ATTRIBUTES = ("joint_positions", "running")  # these have a row for each character
_FIXED_KEYWORDS = ("autoreset_mode", "tensors")  # SB3 needs same-step resets and NumPy arrays
_OUTCOME_KEYS = ("ending", "is_success")  # the entries of `info` that are passed on


class MotionVecEnv(VecMonitor):
    """A batch of characters, whose episodes are reported as SB3's logger expects.

    `task` may be a Gymnasium id, and `settings` are the keywords of `gym.make_vec`.
    """

    def __init__(
        self,
        task: str | type[Task] | Task,
        num_envs: int,
        character: Character | str | Path | None = None,
        **settings: Any,
    ) -> None:
        for key in _FIXED_KEYWORDS:
            require(
                key not in settings,
                f"Stable-Baselines3 allows no choice of {key}, got {settings.get(key)!r}",
            )
        env = MotionVectorEnv(task, num_envs, character, "same_step", **settings)
        super().__init__(_VecEnvAdapter(env))


class _VecEnvAdapter(VecEnv):
    """A Gymnasium vector environment behind SB3's interface."""

    def __init__(self, env: MotionVectorEnv) -> None:
        self.env = env
        self.world = env.world
        super().__init__(env.num_envs, env.single_observation_space, env.single_action_space)
        self.metadata = env.metadata

    def reset(self) -> Array:
        observations, _ = self.env.reset(seed=self._seeds[0])
        self._reset_seeds()
        return observations

    def step_async(self, actions: Array) -> None:
        self.actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        """Step the batch. Only final steps get `info` entries: filling every dict is slow."""
        observations, rewards, terminated, truncated, info = self.env.step(self.actions)
        done = terminated | truncated
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        for index in np.flatnonzero(done):
            infos[index] = {key: info[key][index] for key in _OUTCOME_KEYS if key in info}
            infos[index]["terminal_observation"] = info["final_obs"][index]
            infos[index]["TimeLimit.truncated"] = not terminated[index]
        return observations, rewards, done, infos

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        value = getattr(self.env, attr_name)
        is_batched = attr_name in _BATCHED_ATTRIBUTES
        return [value[index] if is_batched else value for index in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        self._check_whole_batch(attr_name, indices)
        setattr(self.env, attr_name, value)

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        """Call a method as on separate environments, and return a result for each of `indices`.

        A method that has no form for one character is called once, on the whole batch.
        """
        rows = list(self._get_indices(indices))
        match method_name:
            case "get_wrapper_attr":
                return self.get_attr(args[0] if args else kwargs["name"], rows)
            case "render":
                images = self.get_images()
                return [images[row] for row in rows]
            case "reset":
                return self._reset_rows(rows, kwargs.get("seed"))
            case "ask":
                kwargs["who"] = rows
            case _:
                self._check_whole_batch(method_name, rows)
        return [getattr(self.env, method_name)(*args, **kwargs)] * len(rows)

    def _reset_rows(self, rows: list[int], seed: int | None) -> list[tuple[Array, dict[str, Any]]]:
        mask = np.zeros(self.num_envs, bool)
        mask[rows] = True
        observations, _ = self.env.reset(seed=seed, options={"reset_mask": mask})
        return [(observations[row], {}) for row in rows]

    def _check_whole_batch(self, name: str, indices: VecEnvIndices) -> None:
        require(
            set(self._get_indices(indices)) == set(range(self.num_envs)),
            f"{name} applies to all {self.num_envs} characters at once, not to indices {indices}",
        )

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def get_images(self) -> Sequence[Array | None]:
        return self.env.render() or [None] * self.num_envs

    def close(self) -> None:
        self.env.close()
