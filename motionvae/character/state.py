"""The state of a batch of characters, and the frames in which it is expressed."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from motionvae.geometry import rotate_2d

# Exclusive bound on a position, angle or speed that a caller supplies. At this magnitude float32
# cannot resolve one frame's change, and not far above it squares overflow.
MAX_INPUT_MAGNITUDE = 1e9


class State(NamedTuple):
    """A batch of B characters at one frame, each with a history of C poses of D features.

    Only `position` and `heading` are in world space; the rest is in the root's frame. So both may
    be overwritten, after a collision for instance, without disturbing the gait. Heights are
    relative to the ground. Velocities are the gait's; a slope or a wall may reduce actual travel.
    """

    position: Tensor  # (B, 2) x and z of the hips' centre, metres
    heading: Tensor  # (B,) radians; 0 is +Z and positive turns toward +X
    history: Tensor  # (B, C * D) normalised poses, newest first
    height: Tensor  # (B,) of the hips' centre, metres
    velocity: Tensor  # (B, 3) of the hips' centre, m/s
    acceleration: Tensor  # (B, 3) m/s^2
    toes: Tensor  # (B, legs, 3) toe positions after foot locking, metres
    toe_steps: Tensor  # (B, legs, 3) toe displacements in the last frame, metres
    lock: Tensor  # (B, legs, 3) offsets from the decoded to the locked toe positions, metres
    contacts: Tensor  # (B, legs) from 0 in the air to 1 planted
    clock: Tensor  # (B,) frames; the input of a controller's `IdleNoise`
    style: Tensor  # (B, 3, styles) weights: requested, after one smoothing stage, and active
    action: Tensor  # (B, N) a packed `ActionState`: the queued actions and the running one
    footing: Tensor  # (B, N) a packed `TerrainState`; on flat terrain, (B, 1) and unused

    def to_local(self, vectors: Tensor) -> Tensor:
        """Convert (B, 2) or (B, N, 2) world (x, z) vectors to (leftward, forward)."""
        return rotate_2d(vectors, -self.heading)

    @property
    def ground_velocity(self) -> Tensor:
        """Return the (B, 2) velocity along world x and z, in m/s."""
        return rotate_2d(self.velocity[:, ::2], self.heading)

    def select_rows(self, index: Tensor | slice) -> State:
        """Return the characters at `index` of the batch."""
        return State(*(field[index] for field in self))

    def to(self, device: torch.device | str) -> State:
        """Move every field to `device`."""
        return State(*(field.to(device) for field in self))

    @staticmethod
    def join(states: Sequence[State]) -> State:
        """Concatenate `states` along the batch dimension."""
        return State(*(torch.cat(fields) for fields in zip(*states, strict=True)))
