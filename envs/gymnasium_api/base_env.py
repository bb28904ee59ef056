"""What the single and the vector environment share: a world, keywords, rendering and state."""

import inspect
import multiprocessing
from collections.abc import Sequence
from copy import copy, deepcopy
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor

from mocap.errors import require
from mocap.geometry.rotations import Array
from mocap.motion import FPS
from motionvae.character.character import Character
from motionvae.character.skills import StyleChoice
from motionvae.draws import Draws

from ..core import keywords
from ..core.traced_world import create_single_world
from ..core.world import OBSERVATION_LIMIT, World
from ..task import Task
from ..tasks import make_task

if TYPE_CHECKING:
    from ..viewer.scene import ViewerScene

Info = dict[str, Any]

RENDER_MODES = ["human", "rgb_array"]
MIN_IMAGE_SIDE = 16  # pixels
MAX_IMAGE_SIDE = 4096  # pixels
MAX_IMAGE_COUNT = 256  # characters that each get an image
NO_STEP_LIMIT = -1  # Gymnasium's value of `max_episode_steps` for unlimited episodes


def get_make_step_limit(env: object) -> int | None:
    """Return `max_episode_steps` of the `gymnasium.make` that is constructing `env` itself.

    `make` keeps that keyword for its wrapper, which can only shorten episodes. A limit in the
    registry cannot replace it, since a task's own limit depends on its keywords. The limit of an
    outer environment that holds `env` counts that environment's steps, and is not returned.
    """
    frame = inspect.currentframe()
    frame = frame.f_back if frame else None
    while frame and frame.f_locals.get("self") is env:  # skip the constructors of `env`
        frame = frame.f_back
    if frame is None or frame.f_code is not gymnasium.make.__code__:
        return None
    spec_limit = getattr(frame.f_locals.get("env_spec"), "max_episode_steps", None)
    return frame.f_locals.get("max_episode_steps") or spec_limit


def _apply_step_limit(task: Task, max_episode_steps: int | None) -> None:
    """Replace the time limit of `task`, unless `max_episode_steps` is None."""
    if max_episode_steps == NO_STEP_LIMIT:
        task.seconds = float("inf")
    elif max_episode_steps is not None:
        step_count = keywords.parse_integer("max_episode_steps", max_episode_steps, 1, 2**63)
        # Half a frame short, so that rounding cannot add a step.
        task.seconds = (step_count * task.frames_per_action - 0.5) / FPS


class BaseEnv:
    """The methods that `MotionEnv` and `MotionVectorEnv` add to Gymnasium's interfaces."""

    np_random: np.random.Generator
    render_mode: str | None
    metadata: dict[str, Any]
    _state_attributes: tuple[str, ...] = ("np_random",)  # saved beside the world's state

    def _initialize_world(
        self,
        task: str | type[Task] | Task,
        count: int,
        character: Character | str | Path | None,
        render_mode: str | None = None,
        width: int = 640,
        height: int = 368,
        max_episode_steps: int | None = None,
        tensors: bool = False,
        **settings: Any,
    ) -> tuple[Box, Box]:
        """Create a world of `count` characters, and return one's observation and action spaces."""
        require(
            render_mode in (None, *RENDER_MODES),
            f"render_mode must be None or one of {RENDER_MODES}, not {render_mode!r}",
        )
        if multiprocessing.parent_process():  # torch's threads hang after a fork
            torch.set_num_threads(1)
        task = copy(make_task(task, character, **settings))
        _apply_step_limit(task, max_episode_steps)
        self.image_size = (
            keywords.parse_integer("width", width, MIN_IMAGE_SIDE, MAX_IMAGE_SIDE),
            keywords.parse_integer("height", height, MIN_IMAGE_SIDE, MAX_IMAGE_SIDE),
        )
        self.render_mode = render_mode
        self.returns_tensors = tensors
        self.scenes: list[ViewerScene] = []
        self.metadata = self.metadata | {"render_fps": FPS // task.frames_per_action}
        draws = Draws(0, device=task.character.device)
        self.world = create_single_world(task, draws) if count == 1 else World(task, count, draws)
        observation_shape = tuple(self.world.observe().shape[1:])
        observation_space = Box(-OBSERVATION_LIMIT, OBSERVATION_LIMIT, observation_shape)
        return observation_space, Box(-1.0, 1.0, (task.action_size,))

    def _create_draws(self, generator: np.random.Generator) -> Draws:
        return Draws(int(generator.integers(2**63)), device=self.world.character.device)

    def _convert_output(self, values: Tensor) -> Any:
        """Return `values` as the caller chose: a NumPy array, or a tensor that autograd accepts."""
        return values.clone() if self.returns_tensors else values.cpu().numpy()

    def _emit_observation(self, observation: Tensor | None = None) -> Any:
        """Update any window, and return `observation`, by default that of the current frame."""
        if self.render_mode == "human":
            self._update_window()
        if observation is None:
            with torch.inference_mode():
                observation = self.world.observe()
        return self._convert_output(observation)

    def _compute_outcomes(self, terminated: Tensor) -> dict[str, Array]:
        """Return `ending` and any `is_success` for every character, as if its episode were done."""
        world = self.world
        term_sums = dict(zip(world.term_names, world.episode_reward_terms.unbind(1), strict=True))
        success = world.task.succeeded(world.body, world.goal, term_sums)
        is_success = np.zeros(world.count, bool) if success is None else success.cpu().numpy()
        endings = np.array([*world.task.endings, "time limit"], object)  # failure, success, limit
        ending = endings[np.where(terminated.cpu().numpy(), is_success, 2)]
        if success is None:
            return {"ending": ending}
        return {"ending": ending, "is_success": is_success}

    def ask(
        self, style: StyleChoice = None, action: str | None = None, who: Sequence[int] | None = None
    ) -> None:
        """Request a `style`, which holds until the episode ends, or an `action`.

        `who` holds the indices of the characters to change. The default is all of them.
        """
        world = self.world
        indices = torch.arange(world.count, device=world.character.device)
        rows = indices if who is None else indices[list(who)]
        requested = world.character.request_skills(world.body.select_rows(rows), style, action)
        world.body = world.body._replace(
            style=world.body.style.index_put((rows,), requested.style),
            action=world.body.action.index_put((rows,), requested.action),
        )

    @property
    def running(self) -> list[str | None]:
        """The action that each character is performing or about to start."""
        return self.world.character.get_active_actions(self.world.body)

    @property
    def joint_names(self) -> tuple[str, ...]:
        """The names of the joints, in the order of `joint_positions`."""
        return self.world.character.rig.skeleton.names

    @property
    def joint_positions(self) -> Array:
        """The (characters, joints, 3) world positions in metres."""
        with torch.no_grad():
            return self._convert_output(self.world.character.pose(self.world.body).positions)

    def get_state(self) -> dict[str, Any]:
        """Return a copy of everything that determines later steps, including the random state."""
        env_state = {name: getattr(self, name) for name in self._state_attributes}
        return deepcopy(self.world.get_state() | env_state)

    def set_state(self, state: dict[str, Any]) -> None:
        """Restore a result of `get_state`."""
        state = deepcopy(state)
        self.world.set_state(state)
        for name in self._state_attributes:
            setattr(self, name, state[name])

    def _render_world(self) -> tuple[Array, ...] | None:
        """Render by `render_mode`. Only "rgb_array" returns anything: an image per character."""
        if self.render_mode == "rgb_array":
            return self._render_images()
        if self.render_mode == "human":
            self._update_window()
        return None

    def _update_window(self) -> None:
        """Draw all characters in one window, and wait until the next step is due."""
        self._draw_scenes(1, self.world.count, has_window=True)
        self.scenes[0].wait_for_frame(self.world.task.frames_per_action / FPS)

    def _render_images(self) -> tuple[Array, ...]:
        """Render an image of each character, with any others that it can observe."""
        world = self.world
        require(
            world.count <= MAX_IMAGE_COUNT,
            f"render_mode 'rgb_array' allows at most {MAX_IMAGE_COUNT} characters, "
            f"not {world.count}",
        )
        self._draw_scenes(world.count, world.count if world.task.together else 1, has_window=False)
        return tuple(scene.render_image(*self.image_size) for scene in self.scenes)

    def _draw_scenes(self, scene_count: int, visible_count: int, has_window: bool) -> None:
        """Draw `visible_count` characters in each scene. Scene `i` follows character `i`."""
        from ..viewer.scene import ViewerScene

        world = self.world
        if not self.scenes:
            self.scenes = [
                ViewerScene(world.character.rig, visible_count, has_window)
                for _ in range(scene_count)
            ]
        for index, scene in enumerate(self.scenes):
            rows = (index + torch.arange(visible_count)) % world.count
            scene.draw_world(world.select_rows(rows))

    def _close_scenes(self) -> None:
        while getattr(self, "scenes", None):  # the attribute is missing if construction failed
            self.scenes.pop().close()

    def __getstate__(self) -> dict[str, Any]:
        """Omit the scenes, so that a copy opens its own connection to PyBullet."""
        return vars(self) | {"scenes": []}
