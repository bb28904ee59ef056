"""Turning joystick commands into a character's actions.

A command is a row of heading, speed and facing, in radians and m/s.
"""

from torch import Tensor, nn

from mocap.analysis.coverage import Coverage
from mocap.errors import require
from motionvae.character.controller import (
    COMMAND_OBSERVATION_SIGNS,
    Controller,
    clamp_command,
    compute_command_observation,
    get_built_in_class_name,
)
from motionvae.character.skills import SkillLibrary
from motionvae.character.state import State


class JoystickPolicy:
    """The joystick controller of a character, blended with those of its styles."""

    def __init__(
        self,
        controller: Controller | None,
        skills: SkillLibrary,
        coverage: Coverage,
        body_observation_size: int,
    ) -> None:
        """Wrap the `controller` named "joystick". `coverage` is the plain style's."""
        self._controller = controller
        self._skills = skills
        self._coverage = coverage
        self._input_size = len(COMMAND_OBSERVATION_SIGNS) + body_observation_size

    @property
    def is_trained(self) -> bool:
        """Return whether there is a controller for the built-in joystick task."""
        if self._controller is None or self._controller.sizes[0] != self._input_size:
            return False
        task = self._controller.metadata.get("task")
        return not task or task["class"] == get_built_in_class_name("joystick")

    @property
    def controller(self) -> Controller:
        """Return the plain style's controller, which must be trained."""
        require(self._controller is not None, "the character has no joystick controller yet")
        require(
            self.is_trained,
            "the character's joystick controller is for another task of that name; train it again",
        )
        assert self._controller is not None
        return self._controller

    def clamp_command(self, state: State, command: Tensor) -> Tensor:
        """Limit (B, 3) commands to the speed of the state's style in their direction."""
        if self._skills.uses_styles(state):
            return clamp_command(command, self._skills.get_speed_limits(state.style))
        return clamp_command(command, self._coverage.fastest_by_direction)

    def observe_command(self, state: State, command: Tensor) -> Tensor:
        """Return the (B, 6) observation of (B, 3) commands, in the root's frame."""
        clamped = self.clamp_command(state, command)
        return compute_command_observation(state, clamped, self._coverage.top_speed)

    def compute_action(self, state: State, observation: Tensor) -> Tensor:
        """Return the (B, latent) action, followed in a style by a correction to the pose."""
        controller = self.controller
        action = controller(observation, state.clock)
        if not self._skills.uses_styles(state):
            return action
        weights = self._skills.get_active_weights(state)
        plain_weight = 1 - weights.sum(1, keepdim=True)
        plain_action = nn.functional.pad(action * plain_weight, (0, self._skills.pose_size))
        inputs = controller.extend_observation(observation, state.clock)
        return self._skills.style_bank.compute_action(inputs, weights, plain_action)
