"""Driving characters from your own loop."""

from copy import copy, deepcopy
from numbers import Integral, Real
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from mocap.analysis.coverage import Coverage
from mocap.errors import InputError, require
from mocap.geometry.rotations import Array
from mocap.tags import PLAIN
from motionvae.character.actions import ActionState
from motionvae.character.character import Character
from motionvae.character.command_smoothing import check_half_life
from motionvae.character.skills import StyleChoice
from motionvae.character.terrain.strategies import UnevenTerrain
from motionvae.ground.scenes import SceneChoice, load_ground
from motionvae.ground.surface import ScaledGround
from motionvae.runtime.bound_graphs import BoundGraphs
from motionvae.runtime.graph_variant import GraphVariant
from motionvae.runtime.input_validation import (
    create_command_error,
    create_root_error,
    is_valid_batch,
    is_valid_triple,
)
from motionvae.runtime.interpolation import FrameInterpolator
from motionvae.runtime.saved_state import DriverSnapshot, parse_snapshot, serialize_snapshot
from motionvae.runtime.step_graphs import StepGraphs

MAX_COUNT = 65_536  # characters in one driver
MAX_DT = 0.25  # s; the rest of a longer frame is dropped, not caught up
STYLE_WEIGHT_DECIMALS = 6  # hides float32 rounding in the weights that `style` returns
RowSelector = int | slice | list[int] | Array
_MUTABLE_ATTRIBUTES = ("_state", "_root", "_command", "_contacts", "_interpolator", "root")
_UNPICKLABLE_ATTRIBUTES = ("_graphs", "_bound_graphs")


class Frame(NamedTuple):
    """The result of a step, on the character's own skeleton."""

    contacts: Array  # (legs,) from 0 in the air to 1 planted
    position: Array | None = None  # (3,) of the skeleton's root joint, metres
    rotations: Array | None = None  # (J, 4) x, y, z, w, each relative to its parent


class AvatarFrame(NamedTuple):
    """The result of a step, in the axes and units of the avatar's own nodes."""

    contacts: Array
    position: Array
    rotations: Array
    translations: Array  # (J, 3)


class Driver:
    """Steps a character from joystick commands, one frame at a time.

    `root` holds x, z and heading, and may be changed between steps. `styles` and `actions` list the
    names that the character knows. With `posed=False` only the root and the contacts are computed.
    `seed` seeds the idle noise. With `count` it is a batch of that many characters, and every
    argument and result has a row for each.
    """

    def __init__(
        self,
        character: Character | str | Path | None = None,
        posed: bool = True,
        *,
        half_life: float = 0.0,
        seed: int = 0,
        style: StyleChoice = None,
        rig: str | Path | None = None,
        bone_map: str | Path | None = None,
        scene: SceneChoice | None = None,
        count: int | None = None,
    ) -> None:
        require(
            count is None or (isinstance(count, Integral) and 0 < count <= MAX_COUNT),
            f"count must be 1 to {MAX_COUNT}, not {count!r}",
        )
        if isinstance(character, Character):  # its own style and ground are the defaults
            if style is None:
                style = dict(zip(character.styles, character.initial_style, strict=False))
            scene = scene or character.ground
        self.count = count
        self.posed = posed
        self._sources = (character, rig, bone_map)
        self._graphs = StepGraphs.get_shared(*self._sources)

        # The shared step has no style or ground, so a copy of it creates the initial state.
        step = copy(self._graphs.step)
        step.character = step.character.with_style(style)
        self._ground = None if scene is None else ScaledGround(load_ground(scene), step.scale)
        if self._ground:
            step.character.terrain = UnevenTerrain(self._ground, step.terrain_adapter)
        self.skeleton = step.skeleton
        self.styles = step.character.styles
        self.actions = step.character.actions
        self._layout = step.layout

        row_count = count or 1
        self._state = step.create_state(row_count, half_life, seed).numpy()
        self._root = np.zeros((row_count, 3), "f4")  # as the last step left it
        self._command = np.zeros((row_count, 3), "f4")
        self._contacts = np.ones((row_count, len(step.rig.legs)), "f4")
        self._interpolator: FrameInterpolator | None = None
        self.root = self._copy_result(self._root)
        self._bind_arrays()

    def _bind_arrays(self) -> None:
        """Create all that refers to the arrays' memory, which must then be updated in place."""
        self._skill_columns = self._state[:, self._layout["skills"]]
        self._terrain_active = self._state[:, self._layout["terrain_active"]]
        variant = GraphVariant(batched=self.count is not None, use_terrain=self._ground is not None)
        inputs = (self._state, self._root, self._command)
        self._bound_graphs = BoundGraphs(self._graphs, inputs, variant)
        self._bound_graphs.get_steps(self.posed)  # trace now, not in the first step

    def _copy_result(self, rows: Array) -> Array:
        """Copy `rows` for the caller, without the batch axis if there is no `count`."""
        return (rows if self.count else rows[0]).copy()

    def _resolve_rows(self, who: RowSelector) -> Any:
        """Return the index, or the array of indices, that `who` selects."""
        row_count = len(self._state)
        try:
            return np.arange(row_count)[who]
        except IndexError, TypeError:
            raise InputError(f"who must index {row_count} characters, not {who!r}") from None

    @property
    def style(self) -> Any:
        """The name that was last set, or the weights of a blend. It may be set at any time."""
        rows = self._state[:, self._layout["style_weights"]].tolist()
        styles = [_describe_style(self.styles, weights) for weights in rows]
        return styles if self.count else styles[0]

    @style.setter
    def style(self, style: StyleChoice) -> None:
        self.set_style(style)

    def set_style(self, style: StyleChoice, who: RowSelector = slice(None)) -> None:
        """Request `style`, a name or weights by name, for the rows that `who` indexes."""
        weights = self._graphs.step.character.skills.get_style_weights(style)
        self._state[self._resolve_rows(who), self._layout["style_weights"]] = weights

    @property
    def coverage(self) -> Coverage:
        """The speeds of the first character's style."""
        step = self._graphs.step
        weights = self._state[0, self._layout["style_weights"]].tolist()
        return step.character.skills.blend_coverage(weights).scale_speeds(step.scale)

    def act(self, action: str, who: RowSelector = slice(None)) -> None:
        """Queue `action` for the rows that `who` indexes.

        It runs once, as soon as the body and the actions requested before it allow.
        """
        action_number = self._graphs.step.character.skills.get_action_number(action)
        requests = np.zeros(len(self._state), "f4")
        requests[self._resolve_rows(who)] = action_number
        packed = torch.from_numpy(self._state[:, self._layout["action"]])
        packed[:] = ActionState.unpack(packed).request(torch.from_numpy(requests)).pack()

    @property
    def action(self) -> Any:
        """The name of the action that is running, or else of the next in the queue; or None."""
        running = self._state[:, self._layout["running"].start]
        queued = self._state[:, self._layout["asked"].start]
        names = [None, *self.actions]
        actions = [names[int(number)] for number in np.where(running, running, queued)]
        return actions if self.count else actions[0]

    @property
    def half_life(self) -> float:
        """Seconds in which it takes up half of a change of command. It may be set at any time."""
        return float(self._state[0, self._layout["half_life"].start])

    @half_life.setter
    def half_life(self, seconds: float) -> None:
        self._state[:, self._layout["half_life"]] = check_half_life(seconds)

    def step(
        self, heading: Any, speed: Any, facing: Any = None, *, dt: float | None = None
    ) -> Frame | AvatarFrame:
        """Advance 1/30 s, or `dt` seconds. Speed is m/s, and angles are radians from +Z toward +X.

        A command or a `root` that is not finite, or is beyond 1e9, raises InputError, and
        nothing changes.
        """
        command = (heading, speed, heading if facing is None else facing)
        if self.count:
            if not is_valid_batch(command, self.count):
                raise create_command_error(command, self.count)
            if not is_valid_batch(np.transpose(self.root), self.count):
                raise create_root_error(self._root[0], self.count)
            self._command[:, 0], self._command[:, 1], self._command[:, 2] = command
        else:
            if not is_valid_triple(command):
                raise create_command_error(command, self.count)
            if not is_valid_triple(self.root):
                raise create_root_error(self._root[0], self.count)
            self._command[0] = command

        if dt is None:
            self._interpolator = None
            outputs = self._advance_frame(self.posed)[2:]  # those after the state and the root
        else:
            outputs = self._advance_time(dt)
        has_translations = len(outputs) > 3
        return (AvatarFrame if has_translations else Frame)(*map(self._copy_result, outputs))

    def _advance_frame(self, include_pose: bool) -> list[Array]:
        """Run the cheapest graph that suffices for one frame, and return its outputs."""
        last_root = self._root.tobytes()  # bytes compare faster than arrays do
        self._root[:] = self.root
        steps = self._bound_graphs.get_steps(include_pose)
        if self._ground:  # then every variant uses the terrain
            self._query_ground(self._ground)
            is_pushed = False
        else:
            is_pushed = self._root.tobytes() != last_root or bool(
                np.count_nonzero(self._terrain_active)
            )
        if is_pushed:
            outputs = steps.with_skills_and_terrain.run()
        elif np.count_nonzero(self._skill_columns):
            outputs = steps.with_skills.run()
        else:
            outputs = steps.basic.run()
        self._state[:], self._root[:], self._contacts = outputs[:3]
        self.root = self._copy_result(self._root)
        return outputs

    def _query_ground(self, ground: ScaledGround) -> None:
        """Write the answers to the state's ground queries into it, as a graph's host must."""
        step = self._graphs.step
        footing = self._state[:, self._layout["footing"]]
        position = torch.from_numpy(self._root[:, :2] / step.scale)
        footing[:] = step.terrain_adapter.query_ground(torch.from_numpy(footing), position, ground)

    def _advance_time(self, dt: float) -> list[Array]:
        """Advance `dt` seconds, and return the interpolated contacts and pose."""
        if not (isinstance(dt, Real) and dt >= 0):
            raise InputError(f"dt must be 0 or more seconds, not {dt!r}")
        interpolator = self._interpolator or self._start_interpolation()
        for _ in range(interpolator.advance_time(min(float(dt), MAX_DT))):
            interpolator.append_step(*self._advance_frame(include_pose=False))
        state, root, contacts = interpolator.interpolate()
        if not self.posed:
            return [contacts]
        use_terrain = self._ground is not None or state[:, self._layout["terrain_active"]].any()
        session = self._bound_graphs.get_pose_session(bool(use_terrain))
        pose: Any = session.run(None, {"state": state, "root": root})
        return [contacts, *pose]

    def _start_interpolation(self) -> FrameInterpolator:
        """Create the interpolator, and trace all that it may need, so that no later step stalls."""
        root = np.broadcast_to(np.array(self.root, "f4"), self._root.shape)
        rig_size = self._graphs.step.rig.size
        self._interpolator = FrameInterpolator(self._state, root, self._contacts, rig_size)
        self._bound_graphs.get_steps(include_pose=False)
        if self.posed:
            self._bound_graphs.get_pose_session(use_terrain=False)
            self._bound_graphs.get_pose_session(use_terrain=True)
        return self._interpolator

    def save(self) -> dict[str, Any]:
        """Return all that changes as the driver runs, in plain values that `json` can write."""
        return serialize_snapshot(self._create_snapshot(np.array(self.root)), self._graphs)

    def restore(self, saved: dict[str, Any]) -> None:
        """Continue from what a driver of the same character, rig and count saved."""
        template = self._create_snapshot(self._copy_result(self._root))
        snapshot = parse_snapshot(saved, self._graphs, template)
        self._state[:] = snapshot.state
        self._root[:] = snapshot.last_root
        self._contacts = snapshot.contacts
        self._interpolator = snapshot.interpolator
        self.root = snapshot.root

    def _create_snapshot(self, root: Array) -> DriverSnapshot:
        return DriverSnapshot(self._state, self._root, self._contacts, root, self._interpolator)

    def __copy__(self) -> Self:
        """Return a driver that continues independently from this one's state."""
        duplicate = object.__new__(type(self))
        copied = {name: deepcopy(getattr(self, name)) for name in _MUTABLE_ATTRIBUTES}
        vars(duplicate).update(vars(self) | copied)
        duplicate._bind_arrays()
        return duplicate

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return copy(self)

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value for name, value in vars(self).items() if name not in _UNPICKLABLE_ATTRIBUTES
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._graphs = StepGraphs.get_shared(*self._sources)
        self._bind_arrays()


def _describe_style(names: list[str], weights: list[float]) -> str | dict[str, float]:
    """Return the name of the only style in `weights`, or else the nonzero weights by name."""
    blend = {
        name: round(weight, STYLE_WEIGHT_DECIMALS)
        for name, weight in zip(names, weights, strict=False)
        if weight
    }
    if not blend:
        return PLAIN.kind
    return next(iter(blend)) if list(blend.values()) == [1] else blend
