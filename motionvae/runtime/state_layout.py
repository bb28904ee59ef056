"""The flat state vector that every runtime carries from step to step."""

import math

import torch
from torch import Tensor

from motionvae.character.actions import ACTION_STATE_WIDTHS
from motionvae.character.character import Character
from motionvae.character.state import State
from motionvae.character.terrain.state import TerrainState

StateFields = dict[str, Tensor]
# The fields of `State` that are stored in this order. Exports and saved states depend on it.
_GAIT_FIELDS = (
    "history",
    "height",
    "velocity",
    "toes",
    "toe_steps",
    "lock",
    "clock",
    "style",
    "action",
)


class StateLayout:
    """The columns of each field. The root is not among them, so that a host can move it.

    `shapes` lists the top-level fields. Indexing by name also gives the columns of the fields of
    `TerrainState` and `ActionState`, and of "style_weights", "floor" and "skills".
    """

    def __init__(self, character: Character) -> None:
        leg_count = len(character.rig.legs)
        start = character.start()
        self.shapes: dict[str, tuple[int, ...]] = {
            "half_life": (1,),
            "smoothed_command": (3,),  # with its angles relative to the root's heading
            **{name: tuple(getattr(start, name).shape[1:]) for name in _GAIT_FIELDS},
            "terrain_active": (1,),  # nonzero while terrain adaptation has any effect
            "footing": (TerrainState.get_size(leg_count),),
            "stance": (leg_count, 2, 3),  # of an avatar; see `Retargeter.compute_target_stance`
            "acceleration": (3,),
            "contacts": (leg_count,),
        }
        widths = {name: math.prod(shape) for name, shape in self.shapes.items()}
        self.size = sum(widths.values())
        self.columns = _assign_columns(widths, offset=0)
        self._add_nested_columns(leg_count)

    def _add_nested_columns(self, leg_count: int) -> None:
        offset = self["footing"].start
        for name, columns in TerrainState.get_columns(leg_count).items():
            self.columns[name] = slice(offset + columns.start, offset + columns.stop)
        self.columns |= _assign_columns(ACTION_STATE_WIDTHS, self["action"].start)

        style_start = self["style"].start
        style_count = self.shapes["style"][1]
        self.columns["style_weights"] = slice(style_start, style_start + style_count)  # requested
        self.columns["floor"] = slice(self["pelvis"].stop - 1, self["pelvis"].stop)
        # While these columns are all 0, `use_skills` does not change the result of a step.
        self.columns["skills"] = slice(style_start, self["action"].stop)

    def __getitem__(self, name: str) -> slice:
        return self.columns[name]

    def split(self, state: Tensor) -> StateFields:
        """Split the (B, size) `state` into its top-level fields, each (B, *shape)."""
        fields = state.split([math.prod(shape) for shape in self.shapes.values()], 1)
        return {
            name: field.reshape(-1, *shape)
            for (name, shape), field in zip(self.shapes.items(), fields, strict=True)
        }

    def join(self, fields: StateFields) -> Tensor:
        """Concatenate `fields` into a (B, size) state. Keys not in `shapes` are ignored."""
        return torch.cat(
            [fields[name].reshape(-1, math.prod(shape)) for name, shape in self.shapes.items()], 1
        )


def _assign_columns(widths: dict[str, int], offset: int) -> dict[str, slice]:
    """Return consecutive slices of these `widths`, starting at column `offset`."""
    columns = {}
    for name, width in widths.items():
        columns[name] = slice(offset, offset + width)
        offset += width
    return columns


def assemble_body(fields: StateFields, root: Tensor) -> State:
    """Return the `State` of `fields`, with the position and heading of the (B, 3) `root`."""
    return State(root[:, :2], root[:, 2], *(fields[name] for name in State._fields[2:]))


def extract_root(body: State) -> Tensor:
    """Return the (B, 3) x, z and heading of `body`."""
    return torch.cat([body.position, body.heading[:, None]], 1)
