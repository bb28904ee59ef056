"""A random walk that matches the data's fraction of each gait.

Sampled freely, the prior drifts toward the gaits that the clips end in, and many end at a run. So
latents are sampled around those of the joystick controller, under commands drawn from the data.
"""

import torch
from torch import Tensor

from mocap.analysis.coverage import MAX_STANDING_SPEED
from mocap.geometry.vectors import compute_safe_norm
from mocap.motion import FPS
from motionvae.geometry import vector_to_yaw

from ..core.world import World
from ..task import select_by_mask

MEAN_COMMAND_FRAMES = 4 * FPS  # duration of a command; shorter if the data turns more often
MEAN_TURN_FRAMES = FPS  # duration of a turn
TEMPERATURE = 0.25  # fraction of the prior's standard deviation; more makes the feet jitter


class RandomWalkPolicy:
    """Follows random joystick commands, with noise from the prior added to the latent."""

    def __init__(self) -> None:
        self.command = torch.zeros(0)  # (B, 3) after the first call

    def __call__(self, world: World) -> Tensor:
        """Return the next actions, which start with (B, latent) values in [-1, 1]."""
        character = world.character
        if len(self.command) != world.count:
            self.command = _velocity_to_command(world.body.velocity, world.body.heading)
        self._resample_commands(world)
        noise = character.model.sample_actions(world.count, world.draws)
        latent_size = noise.shape[1]
        action = character.steer(world.body, self.command)
        action[:, :latent_size] = (action[:, :latent_size] + TEMPERATURE * noise).clamp(-1, 1)
        return action

    def _resample_commands(self, world: World) -> None:
        """Replace some commands with the velocity of a random pose, and possibly a turn."""
        character = world.character
        change_sample, turn_sample, angle_sample = world.draws.uniform(world.count, 3).unbind(1)
        pose_indices = world.draws.below(len(character.starts), world.count)

        turning_fraction = character.coverage.shares["turning"]
        turns_per_command = turning_fraction * MEAN_COMMAND_FRAMES / MEAN_TURN_FRAMES
        is_turning = turn_sample < turns_per_command
        facing = self.command[:, 2] + is_turning * (2 * angle_sample - 1) * torch.pi
        velocity = character.denormalize_features(character.starts[pose_indices], 3) * FPS

        is_changing = change_sample < max(1, turns_per_command) / MEAN_COMMAND_FRAMES
        new_command = _velocity_to_command(velocity, facing)
        self.command = select_by_mask(is_changing, new_command, self.command)


def _velocity_to_command(velocity: Tensor, facing: Tensor) -> Tensor:
    """Return (B, 3) commands for a (B, 3) `velocity` in the frame of a root with that `facing`."""
    speed = compute_safe_norm(velocity[:, ::2])
    heading = facing + vector_to_yaw(velocity[:, ::2])
    return torch.stack([heading, speed * (speed > MAX_STANDING_SPEED), facing], 1)
