"""A character's styles and actions, and their part in each step.

`State.style` holds three sets of weights, with one weight for each style: the requested ones, and
two stages of smoothing toward them, so that a change starts and ends gradually. The plain style's
weight is 1 minus their sum.
"""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace

import numpy as np
import torch
from torch import Tensor

from mocap.analysis.coverage import Coverage
from mocap.tags import PLAIN, find_name_index
from motionvae.character.action_bank import ActionBank
from motionvae.character.actions import Action, ActionState
from motionvae.character.features import FeatureLayout
from motionvae.character.graph_mode import get_graph_uses_skills
from motionvae.character.state import State
from motionvae.character.style_choice import check_style_weight, parse_style_choice
from motionvae.character.styles import Style, StyleBank

# A name, a blend as in "zombie:0.3+sneak:0.7", or weights by name. None is the plain style.
StyleChoice = str | Mapping[str, float] | None

STYLE_STAGE_COUNT = 3  # sets of weights in `State.style`: requested, intermediate and active
STYLE_SMOOTHING_RATE = 0.22  # fraction per frame, for each stage: 95% of a change takes 0.6 s
STYLE_SNAP_TOLERANCE = 1e-3  # a weight this close to its target is set to it


class SkillLibrary:
    """The styles and actions of one character, prepared for batched stepping."""

    def __init__(
        self,
        layout: FeatureLayout,
        coverage: Coverage,
        centre: Tensor,
        scale: Tensor,
        styles: Sequence[Style] = (),
        actions: Sequence[Action] = (),
    ) -> None:
        """Build the banks. `coverage` is the plain style's; `centre` and `scale` the features'."""
        self.styles = list(styles)
        self.actions = list(actions)
        self.pose_size = layout.size
        self._coverages = [coverage, *(style.coverage for style in styles)]
        self._weight_count = max(1, len(styles))  # not every runtime supports an empty tensor
        speed_limits = centre.new_tensor([entry.fastest_by_direction for entry in self._coverages])
        self._plain_speed_limits = speed_limits[0]
        self._speed_limit_offsets = speed_limits[-self._weight_count :] - speed_limits[0]
        if styles:
            self.style_bank = StyleBank(styles)
        if actions:
            self.action_bank = ActionBank(actions, layout, centre, scale)

    @property
    def style_names(self) -> list[str]:
        """Return the names of the styles, in the order of their weights."""
        return [style.name for style in self.styles]

    @property
    def action_names(self) -> list[str]:
        """Return the names of the actions, in the order of their numbers."""
        return [action.name for action in self.actions]

    def get_style_weights(self, choice: StyleChoice) -> list[float]:
        """Return one weight for each style.

        If the weights in `choice` sum to less than 1, the plain style has the remainder. If they
        sum to more, they are normalised.
        """
        names = [PLAIN.kind, *self.style_names]
        weights = np.zeros(1 + self._weight_count)
        for name, weight in parse_style_choice(choice or PLAIN.kind, names).items():
            check_style_weight(name, weight)
            weights[find_name_index(name, names, "style")] += weight
        return list(weights[1:] / max(1, weights.sum()))

    def get_action_number(self, action: str) -> int:
        """Return the number, from 1, that identifies the named `action` in an `ActionState`."""
        return 1 + find_name_index(action, self.action_names, "action")

    def blend_coverage(self, weights: Sequence[float]) -> Coverage:
        """Return the speeds of a blend with one of `weights` for each style."""
        if not any(weights):
            return self._coverages[0]
        all_weights = np.array([1 - sum(weights), *weights])
        speeds = {}
        for field in fields(Coverage):
            if field.name != "shares":
                values = [getattr(coverage, field.name) for coverage in self._coverages]
                speeds[field.name] = (all_weights @ values).tolist()
        return replace(self._coverages[all_weights.argmax()], **speeds)

    def uses_styles(self, state: State) -> bool:
        """Return whether a step from `state` must evaluate the styles."""
        return bool(self.styles) and _is_in_use(state.style)

    def uses_actions(self, state: State) -> bool:
        """Return whether a step from `state` must evaluate the actions."""
        return bool(self.actions) and _is_in_use(state.action)

    def is_active(self, state: State) -> bool:
        """Return whether a step from `state` must evaluate styles or actions."""
        return self.uses_styles(state) or self.uses_actions(state)

    def get_active_weights(self, state: State) -> Tensor:
        """Return the (B, styles) weights that apply in this frame, after smoothing."""
        return state.style[:, 2]

    def get_speed_limits(self, weights: Tensor) -> Tensor:
        """Return (B, directions) m/s for (B, stages, styles) `weights`: the slowest stage's."""
        return (weights @ self._speed_limit_offsets).amin(1) + self._plain_speed_limits

    def remove_posture(self, state: State) -> Tensor:
        """Return `state.history` without the style's posture, for the decoder and controllers."""
        if not self.uses_styles(state):
            return state.history
        posture = self.get_active_weights(state) @ self.style_bank.postures
        frame_count = state.history.shape[1] // self.pose_size
        return state.history - (posture if frame_count == 1 else posture.repeat(1, frame_count))

    def apply_entry_speed(self, state: State, command: Tensor) -> Tensor:
        """Override the (B, 3) commands of characters that must change speed to start an action."""
        action_state = ActionState.from_state(state)
        facing = command[:, 2:]
        entry_command = torch.cat([facing, action_state.entry_speed, facing], 1)
        return torch.where(action_state.wait_frames > 0, entry_command, command)

    def apply_style(
        self, state: State, pose: Tensor, previous_pose: Tensor, correction: Tensor | None
    ) -> tuple[State, Tensor]:
        """Return `state` with its style weights advanced, and the decoded `pose` in that style.

        `previous_pose` is the decoder's newest input, and `correction` is from `StyleBank.act`.
        All three are (B, D). Actions play as they were recorded, so the style fades during one.
        """
        requested, intermediate, active = state.style.unbind(1)
        if correction is not None:
            retention = active @ self.style_bank.retentions
            pose = pose + retention * (previous_pose - pose) + correction
        target = requested
        if self.uses_actions(state):
            target = requested * self.action_bank.is_idle_or_ending(state)
        intermediate = intermediate + STYLE_SMOOTHING_RATE * (target - intermediate)
        active = active + STYLE_SMOOTHING_RATE * (intermediate - active)
        stages = torch.stack([requested, intermediate, active], 1)
        targets = torch.stack([requested, target, target], 1)
        stages = torch.where((stages - targets).abs() < STYLE_SNAP_TOLERANCE, targets, stages)
        return state._replace(style=stages), pose + stages[:, 2] @ self.style_bank.postures

    def apply_action(self, state: State, pose: Tensor) -> tuple[State, Tensor, Tensor]:
        """Advance the actions of `state`, and blend any running one over the (B, D) `pose`.

        Return the new state, the blended pose and the (B, 1) blend weights.
        """
        action_state, action_poses, weights = self.action_bank.advance(state)
        return state._replace(action=action_state), pose + weights * (action_poses - pose), weights


def _is_in_use(values: Tensor) -> bool:
    """Return whether any of `values` is nonzero, so that a step can skip unused skills.

    A traced graph cannot branch on values, so in graph mode the answer is fixed beforehand.
    """
    graph_uses_skills = get_graph_uses_skills()
    if graph_uses_skills is not None:
        return graph_uses_skills
    if values.is_cpu and not values.requires_grad:
        return bool(np.count_nonzero(values.numpy()))  # faster than torch, and called often
    return bool(values.any())


def request_style(state: State, weights: Tensor) -> State:
    """Set the requested style `weights`, which are (B, styles), or (1, styles) for all."""
    requested = weights[:, None].expand_as(state.style[:, :1])
    return state._replace(style=torch.cat([requested, state.style[:, 1:]], 1))


def request_action(state: State, numbers: Tensor) -> State:
    """Enqueue the actions with these (B,) or (1,) `numbers`. A number of 0 requests none."""
    return state._replace(action=ActionState.from_state(state).enqueue(numbers).pack())
