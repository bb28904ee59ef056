"""The perform task: reach targets by choosing a course, a style and actions, as a player does."""

import torch
from torch import Tensor

from motionvae.character.actions import ActionState
from motionvae.character.character import Character
from motionvae.character.skills import request_action, request_style
from motionvae.character.state import State

from ..core.hierarchical_task import STEERING_ACTION_SIZE, HierarchicalTask
from ..task import Goal
from .target import Target

BUTTON_THRESHOLD = 0.5  # value of a button above which its action is requested


class Perform(HierarchicalTask, Target):
    """The target task with a gamepad's controls. Subclasses define their game's reward.

    An action is a turn to the left, a speed, a weight for each style, and a button for each of the
    character's actions.
    """

    name = "perform"

    def __init__(self, character: Character) -> None:
        super().__init__(character)
        self.style_count = len(character.styles)
        self.button_count = len(character.actions)
        self.action_size = STEERING_ACTION_SIZE + self.style_count + self.button_count
        # Action numbers start at 1, since 0 means no action.
        self.action_numbers = torch.arange(1, self.button_count + 1, device=character.device)

    def cue(self, body: State, goal: Goal, action: Tensor) -> State:
        """Request the styles and the highest button. Buttons are ignored during an action."""
        sizes = [STEERING_ACTION_SIZE, self.style_count, self.button_count]
        _, weights, buttons = action.split(sizes, 1)
        if self.style_count:
            weights = weights.relu()
            body = request_style(body, weights / weights.sum(1, keepdim=True).clamp(min=1))
        if self.button_count:
            max_value, button_index = buttons.max(1)
            is_idle = ActionState.from_state(body).active_number == 0
            is_triggered = is_idle & (max_value > BUTTON_THRESHOLD)
            body = request_action(body, (button_index + 1) * is_triggered.float())
        return body

    def observe(self, body: State, goal: Goal) -> Tensor:
        weights = self.character.skills.get_active_weights(body)[:, : self.style_count]
        active_number = ActionState.from_state(body).active_number
        action_one_hot = (active_number[:, None] == self.action_numbers).float()
        velocity = body.velocity[:, ::2] / self.size
        return torch.cat([super().observe(body, goal), velocity, weights, action_one_hot], 1)
