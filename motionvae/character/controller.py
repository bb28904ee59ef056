"""A trained controller, and its observation of a joystick command."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from mocap.analysis.coverage import DIRECTION_COUNT, SECTOR_ANGLE
from mocap.errors import require
from motionvae.character.idle_noise import IDLE_NOISE_SIGNS, IdleNoise
from motionvae.character.metadata import ControllerMetadata
from motionvae.character.state import State
from motionvae.geometry import wrap_angle
from motionvae.models.symmetry import MirrorMap, create_mlp
from motionvae.storage.tensor_files import hash_weights

COMMAND_OBSERVATION_SIGNS = (
    1,
    -1,
    -1,
    1,
    1,
    -1,
)  # of `compute_command_observation`'s columns when mirrored
OBSERVED_TOP_SPEED = 3.0  # length of the observed velocity vector at the top speed
OBSERVED_FACING_LENGTH = 2.0  # length of the observed facing vector

# A slow walk and standing are close in an observation that spans a sprint, but need very different
# actions. So the first columns are also observed through a tanh that is steep at zero.
MAGNIFIED_COLUMN_COUNT = 4
MAGNIFIED_GAIN = 4.0  # before the tanh
MAGNIFIED_RANGE = 2.0  # after the tanh
# The number of columns that `Controller.extend_observation` adds to the joystick's observation.
EXTENSION_SIZE = len(IDLE_NOISE_SIGNS) + MAGNIFIED_COLUMN_COUNT


class Controller(nn.Module):
    """A mirror-symmetric network from observations to actions in [-1, 1]."""

    def __init__(
        self,
        observation_mirror: MirrorMap,
        hidden_size: int,
        action_mirror: MirrorMap,
        extended: bool = False,
    ) -> None:
        """Create the network. If `extended`, its input is the result of `extend_observation`."""
        super().__init__()
        input_mirror = _extend_mirror(observation_mirror) if extended else observation_mirror
        self.network = create_mlp(input_mirror, hidden_size, action_mirror)
        self.sway = IdleNoise()
        self.sizes = [len(observation_mirror), hidden_size, len(action_mirror)]
        self.extended = extended
        self.metadata: ControllerMetadata = {}

    @property
    def layers(self) -> list[nn.Linear]:
        """Return the linear layers, from input to output."""
        return [layer for layer in self.network if isinstance(layer, nn.Linear)]

    def forward(self, observation: Tensor, clock: Tensor) -> Tensor:
        """Return the (B, actions) action for a (B, N) `observation` and the state's `clock`."""
        if self.extended:
            observation = self.extend_observation(observation, clock)
        return self.network(observation).clamp(-1, 1)

    def extend_observation(self, observation: Tensor, clock: Tensor) -> Tensor:
        """Append the idle noise at `clock`, and the magnified first columns, to `observation`."""
        leading_columns = observation[:, :MAGNIFIED_COLUMN_COUNT]
        magnified = (leading_columns * MAGNIFIED_GAIN).tanh() * MAGNIFIED_RANGE
        return torch.cat([observation, self.sway(clock), magnified], 1)


def _extend_mirror(mirror: MirrorMap) -> MirrorMap:
    """Return the mirror map of an extended observation, from that of the observation."""
    magnified = MirrorMap(
        mirror.sources[:MAGNIFIED_COLUMN_COUNT], mirror.signs[:MAGNIFIED_COLUMN_COUNT]
    )
    return mirror + MirrorMap.from_signs(IDLE_NOISE_SIGNS) + magnified


def get_built_in_class_name(task: str) -> str:
    """Return the stored name of the built-in `task`'s class, which survives renaming the class."""
    return f"built-in {task}"


def check_steered_controllers(controller: Controller, controllers: dict[str, Controller]) -> None:
    """Raise `InputError` unless `controllers` has each one that `controller` was trained to run."""
    for name, expected_hash in controller.metadata["steers"].items():
        is_unchanged = name in controllers and hash_weights(controllers[name]) == expected_hash
        require(is_unchanged, f"steers a {name} controller that is no longer there")


def compute_command_observation(state: State, command: Tensor, top_speed: float) -> Tensor:
    """Return the (B, 6) observation of clamped (B, 3) commands, in the root's frame.

    Its columns are the speed, the leftward parts of the velocity and of the facing, their forward
    parts, and the angle to the facing.
    """
    angles = wrap_angle(command[:, ::2] - state.heading[:, None])
    speed = command[:, 1:2] * (OBSERVED_TOP_SPEED / top_speed)
    lengths = nn.functional.pad(speed, (0, 1), value=OBSERVED_FACING_LENGTH)
    return torch.cat([speed, lengths * angles.sin(), lengths * angles.cos(), angles[:, 1:]], 1)


def clamp_command(command: Tensor, speed_limits: Tensor | Sequence[float]) -> Tensor:
    """Clamp the speed of (B, 3) commands to the limit for their heading relative to their facing.

    `speed_limits` are (B, directions) or (directions,) in m/s, and are interpolated linearly.
    """
    if not isinstance(speed_limits, Tensor):
        speed_limits = command.new_tensor([speed_limits])
    sectors = wrap_angle(command[:, :1] - command[:, 2:]).abs() * (1 / SECTOR_ANGLE)
    weights = (1 - (sectors - command.new_tensor(range(DIRECTION_COUNT))).abs()).relu()
    max_speed = (weights * speed_limits).sum(1, keepdim=True)
    return torch.cat([command[:, :1], command[:, 1:2].relu().minimum(max_speed), command[:, 2:]], 1)
