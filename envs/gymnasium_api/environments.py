"""Gymnasium's single and vector interfaces to a task."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium.utils.seeding import np_random
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from torch import Tensor

from mocap.errors import InputError, require
from mocap.geometry.rotations import Array
from mocap.motion import FPS
from motionvae.draws import Draws, DrawsByRow

from ..task import Task
from .base_env import RENDER_MODES, BaseEnv, Info, get_make_step_limit

# Each mode under all its spellings: the member, "NextStep" and "next_step".
AUTORESET_MODES: dict[AutoresetMode | str, AutoresetMode] = {
    name: mode for mode in AutoresetMode for name in (mode, mode.value, mode.name.lower())
}


class MotionEnv(BaseEnv, gymnasium.Env[Array, Array]):
    """One character. `task` is a name or a `Task` subclass; `BaseEnv` defines the keywords."""

    metadata = {"render_modes": RENDER_MODES, "render_fps": FPS}  # noqa: RUF012

    def __init__(self, task: str | type[Task], character: Any = None, **settings: Any) -> None:
        require(
            "autoreset_mode" not in settings,
            "a single environment has no autoreset_mode; sync and async take it in vector_kwargs",
        )
        settings.setdefault("max_episode_steps", get_make_step_limit(self))
        spaces = self._initialize_world(task, 1, character, **settings)
        self.observation_space, self.action_space = spaces

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, Info]:
        super().reset(seed=seed)
        self.world.reset(self._create_draws(self.np_random))
        return self._emit_observation()[0], {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, Info]:
        world = self.world
        with torch.inference_mode():
            actions = world.validate_actions(action, (world.task.action_size,))
            rewards, terminations, truncations = world.step(actions)
            observations = world.observe()
        terms = world.last_reward_terms.tolist()[0]
        info: Info = {"reward_terms": dict(zip(world.term_names, terms, strict=True))}
        terminated = bool(terminations)
        truncated = bool(truncations)
        if terminated or truncated:
            outcomes = self._compute_outcomes(terminations)
            info |= {key: values.tolist()[0] for key, values in outcomes.items()}
        return self._emit_observation(observations)[0], rewards.item(), terminated, truncated, info

    def render(self) -> Any:
        images = self._render_world()
        return None if images is None else images[0]

    @property
    def joint_positions(self) -> Array:
        """The (joints, 3) world positions in metres."""
        return super().joint_positions[0]

    def close(self) -> None:
        self._close_scenes()


class MotionVectorEnv(BaseEnv, VectorEnv[Array, Array, Array]):
    """`num_envs` characters, simulated as one batch."""

    metadata = MotionEnv.metadata | {"autoreset_mode": AutoresetMode.NEXT_STEP}
    _state_attributes = (*BaseEnv._state_attributes, "done")

    def __init__(
        self,
        task: str | type[Task] | Task,
        num_envs: int = 1,
        character: Any = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **settings: Any,
    ) -> None:
        require(
            autoreset_mode in AUTORESET_MODES,
            f"autoreset_mode must be next_step, same_step or disabled, not {autoreset_mode!r}",
        )
        spaces = self._initialize_world(task, num_envs, character, **settings)
        self.single_observation_space, self.single_action_space = spaces
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.num_envs = num_envs
        self.autoreset_mode = AUTORESET_MODES[autoreset_mode]
        self.metadata["autoreset_mode"] = self.autoreset_mode
        # (B,) whether each episode has ended and has not been reset yet.
        self.done = torch.zeros_like(self.world.episode_frames, dtype=torch.bool)

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Array, Info]:
        """Reset all characters, or those in `options["reset_mask"]`.

        Given a list of seeds, each character starts as a single environment with its seed does.
        """
        world = self.world
        mask = self._parse_reset_mask((options or {}).get("reset_mask"))
        if isinstance(seed, Sequence | np.ndarray):
            self._seed_each_character(seed)
        else:
            super().reset(seed=seed)
            if seed is not None or mask is None:
                world.draws = self._create_draws(self.np_random)
        if mask is None:
            world.reset(world.draws)
            self.done = torch.zeros_like(self.done)
        else:
            world.reset_masked(mask)
            self.done = self.done & ~mask
        if isinstance(world.draws, DrawsByRow):  # for the later steps, one stream is much faster
            world.draws = Draws(*world.draws.seed, device=world.draws.device)
        return self._emit_observation(), {}

    def _seed_each_character(self, seeds: Sequence[int | None] | Array) -> None:
        require(
            len(seeds) == self.num_envs,
            f"a list in seed needs {self.num_envs} seeds, not {len(seeds)}",
        )
        generators = [self.np_random if seed is None else np_random(int(seed))[0] for seed in seeds]
        self.world.draws = DrawsByRow([self._create_draws(generator) for generator in generators])
        self.np_random = generators[0]

    def _parse_reset_mask(self, value: Any) -> Tensor | None:
        if value is None:
            return None
        mask = torch.as_tensor(value if isinstance(value, Tensor) else np.array(value))
        if mask.shape != (self.num_envs,) or mask.dtype != torch.bool:
            raise InputError(
                f"reset_mask must be {self.num_envs} booleans, "
                f"not {mask.dtype} shaped {tuple(mask.shape)}"
            )
        return mask.to(self.done.device)

    @torch.no_grad()
    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, Info]:
        world = self.world
        rewards, terminated, truncated = world.step(world.validate_actions(actions))
        terms = world.last_reward_terms
        has_stepped = np.ones(self.num_envs, bool)
        if self.autoreset_mode == AutoresetMode.NEXT_STEP and self.done.any():
            # For episodes that ended in the previous step, this step is only the reset.
            active = ~self.done
            rewards = rewards * active
            terminated = terminated * active
            truncated = truncated * active
            terms = terms * active[:, None]
            has_stepped = active.cpu().numpy()
            world.reset_masked(self.done)
        columns = dict(zip(world.term_names, self._convert_output(terms).T, strict=True))
        info = _add_masks({"reward_terms": _add_masks(columns, has_stepped)}, has_stepped)

        self.done = terminated | truncated
        done = self.done.cpu().numpy()
        if done.any():
            info |= _add_masks(self._compute_outcomes(terminated), done)
            if self.autoreset_mode == AutoresetMode.SAME_STEP:
                info |= self._reset_done_episodes(done, info)
        return (
            self._emit_observation(),
            self._convert_output(rewards),
            self._convert_output(terminated),
            self._convert_output(truncated),
            info,
        )

    def _reset_done_episodes(self, done: Array, info: Info) -> Info:
        """Reset the episodes in `done`, and return their `final_obs` and `final_info`."""
        observations = self._convert_output(self.world.observe())
        final_observations = np.full(self.num_envs, None)
        for index in np.flatnonzero(done):
            final_observations[index] = observations[index]
        self.world.reset_masked(self.done)
        self.done = torch.zeros_like(self.done)
        return _add_masks({"final_obs": final_observations, "final_info": dict(info)}, done)

    def render(self) -> Any:
        return self._render_world()

    def close_extras(self, **_: Any) -> None:
        self._close_scenes()


def _add_masks(entries: Info, mask: Array) -> Info:
    """Follow Gymnasium's layout of a vector `info`: `_key` marks the rows where `key` is valid."""
    return entries | {f"_{key}": mask for key in entries}
