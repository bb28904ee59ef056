"""The step as it is exported, and its JSON description.

A graph cannot raise an error, so it replaces invalid input.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import torch
from onnxruntime import InferenceSession
from torch import Tensor

from mocap.analysis.coverage import Coverage
from mocap.errors import InputError
from mocap.io.files import escape_invalid_unicode
from mocap.motion import FPS
from motionvae.character.actions import ACTION_STATE_WIDTHS, QUEUE_LENGTH, ActionState
from motionvae.character.state import MAX_INPUT_MAGNITUDE, State
from motionvae.ground.surface import RAY_ORIGIN_HEIGHT
from motionvae.runtime.graph_variant import FULL_VARIANT, GraphVariant
from motionvae.runtime.state_layout import assemble_body, extract_root
from motionvae.runtime.step import ADVANCE_OUTPUT_NAMES, INPUT_NAMES, Step
from motionvae.runtime.tracing import create_session, trace_to_onnx
from motionvae.storage.migrations import EXPORT

# The host reads or writes these state fields, so they are stored in metres at the avatar's size.
_HOST_LENGTH_FIELDS = ("heights", "probes", "pelvis")
# The JSON keys that give a column of the state, and the field that starts there.
_INDEX_KEYS = {
    "half_life_index": "half_life",
    "clock_index": "clock",
    "style_index": "style_weights",
    "action_index": "asked",
    "running_index": "running",
    "probe_index": "probes",
    "height_index": "heights",
    "floor_index": "floor",
}


class ExportedStep:
    """A `Step` that replaces each input that is NaN or beyond `MAX_INPUT_MAGNITUDE`.

    An invalid root becomes the last root, an invalid heading or facing the current heading, an
    invalid speed 0, and an invalid number of the state its value in the (1, S) `initial_state`.
    """

    def __init__(self, step: Step, half_life: float = 0.0, seed: int = 0) -> None:
        self.step = step
        self.layout = step.layout
        self._state_scale = torch.ones(step.layout.size)  # the exported state over the step's
        for name in _HOST_LENGTH_FIELDS:
            self._state_scale[self.layout[name]] = step.scale
        self._state_scale[self.layout["root"]] = step.root_scale
        self.initial_state = step.create_state(1, half_life, seed) * self._state_scale

        character = step.character
        frame_count = len(character.skills.action_bank.frames) if character.actions else 1
        action_width = sum(ACTION_STATE_WIDTHS.values())
        self._max_action_state = torch.full((1, action_width), MAX_INPUT_MAGNITUDE)
        ActionState.unpack(self._max_action_state).frame.fill_(frame_count - 1)

    def trace_graph(self, variant: GraphVariant = FULL_VARIANT) -> bytes:
        """Trace `variant` to a serialized ONNX model, and check it against any export policy.

        Traced code must reshape with -1 for the batch: the exporter takes `unflatten`'s as fixed.
        """
        policy = self.step.export_policy
        if policy:  # it may request a style or an action in any step
            variant = replace(variant, use_skills=True)
        batch_size = variant.example_batch_size
        root = torch.zeros(batch_size, 3)
        command = (
            policy.example_command.repeat(batch_size, 1) if policy else torch.ones(batch_size, 3)
        )
        model = trace_to_onnx(
            partial(self._run_guarded, variant=variant),
            (self.initial_state.repeat(batch_size, 1), root, command),
            INPUT_NAMES,
            [*ADVANCE_OUTPUT_NAMES, *self.step.pose_output_names],
            variant.batched,
        )
        if policy:
            policy.check_export(partial(self._run_session, create_session(model)), variant.batched)
        return model

    def _run_guarded(
        self, state: Tensor, root: Tensor, command: Tensor, variant: GraphVariant
    ) -> tuple[Tensor, ...]:
        """Replace invalid inputs and run the step. This is the function that is traced."""
        step = self.step
        if variant.use_terrain:
            state = self._replace_missed_rays(state)
        state = _replace_invalid(state, self.initial_state)
        root = _replace_invalid(root, state[:, self.layout["root"]])
        if step.export_policy:
            command = _replace_invalid(command, step.export_policy.example_command)
            # Tracing needs this no-op: it drops an input that nothing reads, as with an empty goal.
            root = root + 0 * command[:, :1]
        else:
            command = _replace_invalid(command, root[:, 2:] * step.angle_mask)
        if variant.use_skills:
            state = self._clamp_skill_state(state)
        if not step.avatar:
            return step(state, root, command, variant)
        state, *other_outputs = step(state / self._state_scale, root, command, variant)
        return state * self._state_scale, *other_outputs

    def _replace_missed_rays(self, state: Tensor) -> Tensor:
        """Replace the height of each ray that hit nothing with the current floor height."""
        columns = self.layout["heights"]
        floor_height = state[:, self.layout["floor"]]
        heights = _replace_invalid(state[:, columns], floor_height)
        return torch.cat([state[:, : columns.start], heights, state[:, columns.stop :]], 1)

    def _clamp_skill_state(self, state: Tensor) -> Tensor:
        """Limit the style weights to a sum of 1, and zero any action state that is out of range."""
        fields = self.layout.split(state)
        weights = fields["style"].clamp(0, 1)
        fields["style"] = weights / weights.sum(2, keepdim=True).clamp(min=1)
        action = fields["action"]
        fields["action"] = action * ((action >= 0) & (action <= self._max_action_state))
        return self.layout.join(fields)

    def _run_session(self, session: InferenceSession, body: State, command: Tensor) -> State:
        """Return `body` after one step of the exported graph in `session`, on a flat floor."""
        fields = self.layout.split((self.initial_state / self._state_scale).repeat(len(command), 1))
        state = self.layout.join(fields | body._asdict() | {"footing": fields["footing"]})
        inputs = (state * self._state_scale, extract_root(body) * self.step.root_scale, command)
        feed = {name: tensor.numpy() for name, tensor in zip(INPUT_NAMES, inputs, strict=True)}
        try:
            outputs = session.run(ADVANCE_OUTPUT_NAMES[:2], feed)
        except Exception as error:  # ONNX Runtime's exceptions share no narrower base class
            raise InputError(
                f"the exported graph fails for a batch of {len(command)}; in the task, use "
                ".shape[0] in place of len(), which a trace freezes"
            ) from error
        next_state, next_root = map(torch.from_numpy, outputs)
        next_fields = self.layout.split(next_state / self._state_scale)
        return assemble_body(next_fields, next_root / self.step.root_scale)

    def describe(self) -> dict[str, Any]:
        """Return the JSON description of the graph, whose keys docs/export.md lists."""
        step = self.step
        character = step.character
        height_columns = self.layout["heights"]
        description = {
            **EXPORT.create_header(),
            "fps": FPS,
            **self._describe_skeleton(),
            "start_state": self.initial_state[0].tolist(),
            **{key: self.layout[field].start for key, field in _INDEX_KEYS.items()},
            "probes": height_columns.stop - height_columns.start,
            "probe_above": RAY_ORIGIN_HEIGHT * step.rig.size,
            "styles": [
                {"name": style.name, **self._describe_speeds(style.coverage)}
                for style in character.skills.styles
            ],
            "actions": character.actions,
            "queue_length": QUEUE_LENGTH,
            **self._describe_speeds(character.coverage),
            "credit": character.credit,
        }
        if step.export_policy:
            description |= step.export_policy.describe() | {"scale": step.scale}
        return description

    def _describe_skeleton(self) -> dict[str, Any]:
        step = self.step
        joint_names = [escape_invalid_unicode(name) for name in step.skeleton.names]
        toes = [leg.toe for leg in step.rig.legs]
        if step.avatar:  # its nodes are numbered differently from its rig's joints
            toe_names = [escape_invalid_unicode(step.rig.skeleton.names[toe]) for toe in toes]
            toes = [joint_names.index(name) for name in toe_names]
        return {
            "joints": joint_names,
            "parents": step.skeleton.parents,
            "offsets": step.skeleton.offsets.tolist(),
            "toes": toes,
            "nodes": step.node_pose.nodes if step.avatar else [],
            "metres_per_unit": step.rig.metres_per_unit if step.avatar else 1,
        }

    def _describe_speeds(self, coverage: Coverage) -> dict[str, Any]:
        scaled = coverage.scale_speeds(self.step.scale)
        return {
            "cruising_speed": scaled.cruising_speed,
            "top_speed": scaled.top_speed,
            "fastest_by_direction": scaled.fastest_by_direction,
        }


def _replace_invalid(values: Tensor, fallback: Tensor) -> Tensor:
    """Replace values that are out of range with `fallback`. NaN fails the comparison too."""
    return torch.where(values.abs() < MAX_INPUT_MAGNITUDE, values, fallback)
