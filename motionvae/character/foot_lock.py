"""Foot locking, ground contact, and anchoring the root to the planted feet.

A planted toe is held where it landed, however the decoder moves it. The offset from the decoded to
the held position is the lock. The root is pulled along the lock, so the body travels only as far as
the legs push it, and a controller gains nothing by gliding. After lift-off the lock decays.

Vectors are in metres in the new frame's root: x to the left, y up from the floor, z ahead. Toes
and locks are (B, legs, 3). Every step is smooth or piecewise linear, so gradients pass through.
Each tensor operation is a node of the traced graph, which is why constants are folded in Python.
"""

import torch
from torch import Tensor, nn

from mocap.geometry.vectors import compute_safe_norm
from mocap.motion import FPS
from motionvae.character.idle_noise import advance_clock
from motionvae.character.state import State
from motionvae.geometry import wrap_angle, yaw_to_matrix
from motionvae.options import FootOptions

# The decoder's contacts approach 0 and 1 without reaching them, and a toe that is held with a
# weight of 0.9 still slides. So contacts are rescaled to saturate at these thresholds.
AIRBORNE_THRESHOLD = 0.3  # a lower contact becomes 0
PLANTED_THRESHOLD = 0.7  # a higher contact becomes 1
# m/s above the flight speed over which the forced contact fades; a switch would jerk the foot.
FLIGHT_FADE_SPEED = 0.25


class FootLock(nn.Module):
    """Moves the root by a decoded pose, and holds the planted toes still."""

    level: Tensor  # (3,) factors that keep the horizontal part of a vector
    settle: Tensor  # (3,) factors that lower a toe toward the floor
    up: Tensor  # (3,) unit vector

    def __init__(self, options: FootOptions, size: float) -> None:
        """Scale the lengths in `options` by `size`, the leg length relative to an adult's."""
        super().__init__()
        self.options = options
        self.size = size
        buffers = {"level": [1.0, 0, 1], "up": [0.0, 1, 0], "settle": [1, options.settling, 1]}
        for name, values in buffers.items():
            self.register_buffer(name, torch.tensor(values), persistent=False)

    def forward(
        self, state: State, history: Tensor, features: Tensor, action_weight: Tensor | None = None
    ) -> State:
        """Return the state that follows `state`, with the new pose `history`.

        `features` are the new pose's in metres and radians, up to and including its contacts.
        `action_weight` is the (B, 1) weight of an action, which may leave the ground at any speed.
        """
        leg_count = state.toes.shape[1]
        travel, yaw, height, decoded_toes, contacts = features.split(
            [3, 1, 1, 3 * leg_count, leg_count], 1
        )
        # Indexed, because squeezing a batch of unknown size exports an `If`, which Unity refuses.
        yaw = yaw[:, 0]
        height = height[:, 0]
        decoded_toes = decoded_toes.reshape(-1, leg_count, 3)

        old_toes, old_lock, old_velocity = rotate_into_new_root(state, yaw)
        travel = self.anchor_root(travel, old_lock, old_velocity)
        contacts = self.update_contacts(contacts, travel, action_weight)
        old_toes = old_toes - travel.unsqueeze(1)  # a fixed point recedes in the root's frame
        held_toes = self.hold_toes(decoded_toes, old_toes, old_lock, contacts)
        lift = self.compute_toe_lift(held_toes, old_toes)
        lock = self.clamp_lock(torch.addcmul(held_toes - decoded_toes, lift.unsqueeze(2), self.up))
        toes = decoded_toes + lock

        position, heading = move_root(state, travel, yaw)
        velocity = torch.addcmul(travel, (height - state.height).unsqueeze(1), self.up) * FPS
        return state._replace(
            position=position,
            heading=heading,
            history=history,
            height=height,
            velocity=velocity,
            acceleration=(velocity - old_velocity) * FPS,
            toes=toes,
            toe_steps=toes - old_toes,
            lock=lock,
            contacts=contacts,
            clock=advance_clock(state.clock),
        )

    def anchor_root(self, travel: Tensor, old_lock: Tensor, old_velocity: Tensor) -> Tensor:
        """Return the root's (B, 3) horizontal travel in this frame, from the decoded `travel`.

        If the decoder glides the body ahead, its planted toe slides ahead too, and the lock points
        back to where the toe landed. Moving the root along the lock cancels the glide. That
        correction varies within each step, so some of `old_velocity` is blended in.
        """
        smoothing = self.options.smoothing
        travel = travel.add(old_lock.sum(1), alpha=self.options.anchoring)
        travel = travel * (1 - smoothing) + old_velocity * (smoothing / FPS)
        return travel * self.level

    def update_contacts(
        self, contacts: Tensor, travel: Tensor, action_weight: Tensor | None = None
    ) -> Tensor:
        """Convert the decoded (B, legs) `contacts` to the weights, from 0 to 1, that hold toes.

        A walk has no flight, so all contacts are raised together until the highest is planted.
        """
        # `walk_weight` is 1 up to the flight speed, and falls to 0 over FLIGHT_FADE_SPEED.
        intercept = self.options.flight_speed / FLIGHT_FADE_SPEED + 1
        slope = FPS / FLIGHT_FADE_SPEED / self.size
        walk_weight = (intercept - compute_safe_norm(travel) * slope).clamp(0, 1)
        shortfall = (PLANTED_THRESHOLD - contacts.amax(1, keepdim=True)).relu()
        if action_weight is not None:
            shortfall = shortfall * (1 - action_weight)
        contacts = contacts + walk_weight.unsqueeze(1) * shortfall
        gain = 1 / (PLANTED_THRESHOLD - AIRBORNE_THRESHOLD)
        return (contacts * gain - AIRBORNE_THRESHOLD * gain).clamp(0, 1)

    def hold_toes(
        self, decoded_toes: Tensor, old_toes: Tensor, old_lock: Tensor, contacts: Tensor
    ) -> Tensor:
        """Blend each toe between its free and its planted position, by `contacts`.

        A free toe follows the decoder, offset by its decaying lock so that it does not jump at
        lift-off. A planted toe keeps its horizontal position, and sinks if it is above the floor.
        """
        free = decoded_toes.add(old_lock, alpha=self.options.release)
        planted = old_toes * self.settle
        return torch.addcmul(free, planted - free, contacts.unsqueeze(2))

    def compute_toe_lift(self, toes: Tensor, old_toes: Tensor) -> Tensor:
        """Return the (B, legs) metres that each toe must rise, to neither penetrate nor scrape.

        A stationary toe may touch the floor. A moving one stays above a ramp that rises from its
        last position and levels off at the clearance.
        """
        distance = compute_safe_norm((toes - old_toes) * self.level)
        clearance = (self.options.clearance or 0) * self.size
        min_height = (distance * self.options.lift).clamp(max=clearance)
        return (min_height - toes[..., 1]).relu()

    def clamp_lock(self, lock: Tensor) -> Tensor:
        """Shorten a `lock` that the leg could not reach, which drags the toe along its line."""
        length_ratio = compute_safe_norm(lock) / (self.options.longest_lock * self.size)
        return lock / length_ratio.clamp(min=1).unsqueeze(2)


def rotate_into_new_root(state: State, yaw: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the toes, locks and (B, 3) velocity of `state`, after the root turns left by `yaw`.

    They are stacked as rows, so that one matrix product rotates them all.
    """
    leg_count = state.toes.shape[1]
    rows = torch.cat([state.toes, state.lock, state.velocity.unsqueeze(1)], 1)
    toes, lock, velocity = (rows @ yaw_to_matrix(yaw)).split([leg_count, leg_count, 1], 1)
    return toes, lock, velocity[:, 0]


def move_root(state: State, travel: Tensor, yaw: Tensor) -> tuple[Tensor, Tensor]:
    """Return the world position and heading after turning by `yaw` and then moving by `travel`."""
    heading = wrap_angle(state.heading + yaw)
    to_ground = yaw_to_matrix(heading)[:, ::2]  # the rows that give world x and z
    return state.position + (to_ground * travel.unsqueeze(1)).sum(2), heading
