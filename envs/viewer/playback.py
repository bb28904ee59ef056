"""What the viewer can play: a task with its characters, or recorded clips."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from mocap.analysis.contacts import label_contacts
from mocap.errors import InputError
from mocap.geometry.rotations import Array
from mocap.motion import Motion
from mocap.rigging.rig import Rig
from motionvae.character.state import State
from motionvae.draws import Draws
from motionvae.geometry import yaw_to_vector

from ..core.world import World
from ..policies.agents import Policy, make_agent
from ..task import Task
from .controls import Controls
from .legend import STYLE_CYCLING_KEYS, KeyBinding, find_active_bindings, list_key_bindings
from .scene import ViewerScene

CROWD_SPACING = 0.9  # m for adults, between the first two characters of a crowd
GOLDEN_ANGLE = 2.39996  # radians


class Playback(Protocol):
    """A source of frames for the viewer."""

    rig: Rig
    count: int  # of characters
    key_help: str  # for keys beyond the player's own

    def reset(self) -> None:
        """Return to the first frame."""

    def advance(self, controls: Controls | None) -> None:
        """Advance one frame. `controls` is None while recording."""

    def draw(self, scene: ViewerScene) -> None:
        """Draw the current frame in `scene`."""


class TaskPlayback:
    """Runs a task. The camera follows the first character, so all reset when its episode ends."""

    def __init__(self, task: Task, count: int, seed: int, policy: Policy) -> None:
        self.task = task
        self.count = count
        self.rig = task.character.rig
        self._policy = policy
        self._draws = Draws(seed, device=task.character.device)
        self._bindings = list_key_bindings(task.character)
        binding_help = "   ".join(map(str, self._bindings))
        self.key_help = "\n".join(filter(None, [task.key_help, binding_help]))
        self.reset()

    def reset(self) -> None:
        """Start a new episode, in which every character has the first one's scenery."""
        world = World(self.task, self.count, self._draws, self.task.starts_standing)
        self._scenery = {key: world.goal[key][:1].expand(self.count) for key in self.task.scenery}
        world.goal |= self._scenery
        # Scenery is laid out around the origin, so where there is any, all start at the origin.
        if not (self._scenery or self.task.together):
            positions = _compute_spiral_positions(self.count, world.episode_frames.device)
            world.body = world.body._replace(position=positions * CROWD_SPACING * self.rig.size)
        self.world = world
        self._frames = world.iterate_frames(make_agent(self.task, self._policy))
        next(self._frames)

    def advance(self, controls: Controls | None) -> None:
        """Apply any input in `controls`, advance one frame, and reset the episodes that end."""
        world = self.world
        if controls:
            world.body = self._request_skills(world.body, controls)
            world.goal = self.task.user_goal(world.body, world.goal, controls)
        next(self._frames)
        has_ended = self.task.ended(world.body, world.goal)
        if has_ended[0]:
            self.reset()
        elif has_ended.any():
            world.reset_masked(has_ended)
            world.goal |= self._scenery

    def _request_skills(self, body: State, controls: Controls) -> State:
        """Return `body` with the style or the action of each tapped key requested."""
        for binding in self._find_tapped_bindings(body, controls):
            with suppress(InputError):  # a full queue of actions must not close the window
                body = self.task.character.request_skills(body, **{binding.kind: binding.name})
        return body

    def _find_tapped_bindings(self, body: State, controls: Controls) -> list[KeyBinding]:
        tapped = [
            binding
            for binding in self._bindings
            if binding.key and controls.was_tapped(binding.key)
        ]
        styles = [binding for binding in self._bindings if binding.kind == "style"]
        for key, offset in STYLE_CYCLING_KEYS.items():
            if styles and controls.was_tapped(key):
                current_style = find_active_bindings(self.task.character, body)[0]
                tapped.append(styles[(styles.index(current_style) + offset) % len(styles)])
        return tapped

    def draw(self, scene: ViewerScene) -> None:
        """Draw the characters and the task's markers in `scene`."""
        scene.draw_world(self.world)


def _compute_spiral_positions(count: int, device: torch.device) -> Tensor:
    """Return (count, 2) points of Vogel's spiral, which fill a disc evenly from its centre."""
    indices = torch.arange(count, device=device)
    return yaw_to_vector(indices * GOLDEN_ANGLE) * indices.sqrt()[:, None]


class ClipPlayback:
    """Plays clips in a loop, one after another. They must be at 30 Hz, on `rig` and in metres."""

    count = 1
    key_help = ""

    def __init__(self, rig: Rig, read_clips: Callable[[], Iterator[Motion]]) -> None:
        self.rig = rig
        self._read_clips = read_clips
        self.reset()

    def reset(self) -> None:
        """Return to the first frame of the first clip."""
        self._frames = chain.from_iterable(map(self._iterate_frames, self._read_clips()))
        self._frame = next(self._frames)

    def _iterate_frames(self, clip: Motion) -> Iterator[tuple[Array, Array, Array]]:
        """Yield the arguments of `ViewerScene.draw_pose` for each frame of `clip`."""
        orientations, positions = clip.world
        toes = self.rig.get_toe_positions(clip)[..., ::2]
        if len(clip) > 1:
            is_planted = label_contacts(self.rig, clip)
        else:  # labelling needs velocities
            is_planted = np.zeros(toes.shape[:2], bool)
        for frame in range(len(clip)):
            yield orientations[frame, None], positions[frame, None], toes[frame, is_planted[frame]]

    def advance(self, controls: Controls | None) -> None:
        """Advance one frame. Clips take no input."""
        try:
            self._frame = next(self._frames)
        except StopIteration:
            self.reset()

    def draw(self, scene: ViewerScene) -> None:
        """Draw the current frame in `scene`."""
        scene.draw_pose(*self._frame)
