"""The base class of tasks whose actions command the joystick controller."""

from typing import ClassVar, Self

import torch
from torch import Tensor

from mocap.errors import require
from motionvae.character.character import Character
from motionvae.character.state import State
from motionvae.geometry import wrap_angle

from .measured_task import MeasuredTask

MAX_TURN_ANGLE = torch.pi / 2  # radians that an action of 1 commands
STEERING_ACTION_SIZE = 2  # a turn and a speed


class HierarchicalTask(MeasuredTask):
    """A task whose actions start with a turn to the left and a speed, each in [-1, 1]."""

    differentiable = False
    sees_body = False
    signs: ClassVar[tuple[int, ...] | None] = None  # overrides that of a second base class
    steers = ("joystick",)
    frames_per_action = 6
    training_steps = 100

    def __init__(self, character: Character) -> None:
        super().__init__(character)
        require(
            character.joystick.is_trained,
            f"the {self.name} task steers a joystick controller; "
            "run `train-controller --task joystick` first",
        )
        self.action_size = STEERING_ACTION_SIZE
        self.max_speed = self.coverage.top_speed

    @classmethod
    def for_training(cls, character: Character) -> Self:
        """Create the plain task, even if a second base class has a training variant."""
        return cls(character)

    def decode_speed(self, speed_action: Tensor) -> Tensor:
        """Map (B,) actions in [-1, 1] to m/s, from standing to `max_speed`."""
        return self.max_speed * (speed_action + 1) / 2

    def encode_speed(self, speed: Tensor) -> Tensor:
        """Invert `decode_speed`."""
        return 2 * speed / self.max_speed - 1

    def motor(self, body: State, action: Tensor) -> Tensor:
        heading = body.heading + action[:, 0] * MAX_TURN_ANGLE
        speed = self.decode_speed(action[:, 1])
        return self.character.steer(body, torch.stack([heading, speed, heading], 1))

    def encode_action(self, body: State, heading: Tensor, speed: Tensor) -> Tensor:
        """Return the (B, 2) actions nearest to a (B,) world `heading` and a `speed` in m/s."""
        turn = wrap_angle(heading - body.heading) / MAX_TURN_ANGLE
        return torch.stack([turn, self.encode_speed(speed)], 1).clamp(-1, 1)
