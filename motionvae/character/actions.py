"""Actions: motions that are performed once, on request.

An action is a network from a take and a time in it to a pose. A request waits until the body moves
like the start of one of the takes, and enters at the frame that matches best. The action is blended
over the decoder's poses, and the decoder continues from the blend, so the gait resumes from
wherever the action leaves the body. `action_bank.py` does the matching and the playback.

Lengths and speeds are for an adult, and are multiplied by the rig's size.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from mocap.errors import require
from mocap.geometry.vectors import compute_safe_norm
from mocap.motion import FPS
from motionvae.character.features import FeatureLayout
from motionvae.character.metadata import ActionMetadata
from motionvae.character.state import State

HIDDEN_SIZE = 128  # width of an action's network
KNOT_SPACING = 2  # frames between the centres of the Gaussian basis functions of time
EXTRA_KNOT_COUNT = 4  # beyond the two ends of a take, where the fit would otherwise sag
FIRST_KNOT = -1.5  # knot spacings from a take's first frame

QUEUE_LENGTH = 8  # requests; ten seconds or more of actions, beyond which a request is an error
REPEAT_FRAMES = 2  # the frame of a request and the next, which no two key presses fit into
TIMEOUT_FRAMES = 2 * FPS  # of waiting, after which an action starts even if the style is too slow
BLEND_IN_FRAMES = 8  # over which an action's weight rises from 0 to 1
TAKE_OFF_FRAMES = 5  # before a jump leaves the ground, which an entry never skips

MIN_TRAVEL_SPEED = 0.8  # m/s; the hips come near this during the wind-up for a standing kick
AIRBORNE_HEIGHT = 0.12  # m of the lower toe, which no run reaches


class Action(nn.Module):
    """One action, as it is trained and stored: a network that reproduces its takes."""

    def __init__(
        self, name: str, lengths: Sequence[int], mirrored: Sequence[bool], pose_size: int
    ) -> None:
        """Create an action with takes of `lengths` frames. Those `mirrored` also play mirrored."""
        super().__init__()
        self.name = name
        self.lengths = list(lengths)
        self.mirrored = list(mirrored)
        self.pose_size = pose_size
        knot_count = sum(_count_knots(frame_count) for frame_count in lengths)
        self.network = nn.Sequential(
            nn.Linear(knot_count, HIDDEN_SIZE), nn.ELU(), nn.Linear(HIDDEN_SIZE, pose_size)
        )
        self.metadata: ActionMetadata = {}

    def compute_time_basis(self) -> Tensor:
        """Return the network's (frames of all takes, knots) input, Gaussian functions of time."""
        blocks = []
        for frame_count in self.lengths:
            knots = torch.arange(_count_knots(frame_count)) + FIRST_KNOT
            distances = torch.arange(frame_count)[:, None] / KNOT_SPACING - knots
            blocks.append((-distances.square()).exp())
        return torch.block_diag(*blocks).to(next(self.parameters()).device)

    def decode_takes(self, layout: FeatureLayout) -> list[tuple[int, Tensor]]:
        """Return the index and (T, D) normalised poses of each take, then of each mirrored take."""
        takes = list(enumerate(self.network(self.compute_time_basis()).split(self.lengths)))
        mirrored = [(index, layout.mirror(take)) for index, take in takes if self.mirrored[index]]
        return takes + mirrored


def _count_knots(frame_count: int) -> int:
    return frame_count // KNOT_SPACING + EXTRA_KNOT_COUNT


class ActionState(NamedTuple):
    """The parts of `State.action`. Their order is the layout of saved and exported states.

    Each is (B, 1), except `asked`. Actions are numbered from 1, and 0 stands for none.
    """

    asked: Tensor  # (B, QUEUE_LENGTH) the queue: numbers of the waiting actions in order, then 0s
    wait_frames: Tensor  # for which the first of them has been waiting for its entry speed
    entry_speed: Tensor  # m/s at which that action should start
    frame: Tensor  # index into the frames of the `ActionBank`, or 0
    elapsed_frames: Tensor  # since the running action started
    running: Tensor  # number of the running action
    repeat_frames: Tensor  # remaining frames in which a request may be a repeat of the last one

    @staticmethod
    def from_state(state: State) -> ActionState:
        """Split `state.action` into fields."""
        return ActionState.unpack(state.action)

    @staticmethod
    def unpack(packed: Tensor) -> ActionState:
        """Split a (B, ACTION_STATE_SIZE) tensor into fields, which are views of it."""
        return ActionState(*packed.split([*ACTION_STATE_WIDTHS.values()], 1))

    def pack(self) -> Tensor:
        """Concatenate the fields into a (B, ACTION_STATE_SIZE) tensor."""
        return torch.cat(self, 1)

    @property
    def active_number(self) -> Tensor:
        """Return the (B,) number of the running action, or else of the first in the queue."""
        return torch.where(self.running > 0, self.running, self.asked[:, :1])[:, 0]

    def enqueue(self, numbers: Tensor) -> ActionState:
        """Append the (B,) or (1,) action `numbers` to the queues. A number of 0 appends nothing."""
        is_occupied = (self.asked > 0).float()
        follows_occupied = torch.cat([torch.ones_like(self.wait_frames), is_occupied[:, :-1]], 1)
        is_first_free = follows_occupied * (1 - is_occupied)
        return self._replace(asked=self.asked + is_first_free * numbers[:, None])

    def check_capacity(self, numbers: Tensor) -> None:
        """Raise `InputError` if `enqueue` would drop any of `numbers`, because a queue is full."""
        require(
            not ((self.asked[:, -1] > 0) & (numbers > 0)).any(),
            f"{QUEUE_LENGTH} actions are already waiting; request the next one later",
        )

    def request(self, numbers: Tensor) -> ActionState:
        """Enqueue interactive requests, counting one that is repeated in every frame once.

        A repeat is for the newest action that waits or runs. If the queue is full, as when two
        keys are held, it is for any action that waits.
        """
        is_last = torch.cat([self.asked[:, 1:], torch.zeros_like(self.wait_frames)], 1) == 0
        last_waiting = (self.asked * is_last).sum(1)
        newest = torch.where(last_waiting > 0, last_waiting, self.running[:, 0])
        waits_in_full_queue = (self.asked[:, -1] > 0) & (self.asked == numbers[:, None]).any(1)
        is_repeat = (self.repeat_frames[:, 0] > 0) & ((newest == numbers) | waits_in_full_queue)
        new_numbers = numbers * ~is_repeat
        self.check_capacity(new_numbers)
        repeat_frames = torch.where(numbers[:, None] > 0, REPEAT_FRAMES, self.repeat_frames)
        return self.enqueue(new_numbers)._replace(repeat_frames=repeat_frames)


ACTION_STATE_WIDTHS = dict.fromkeys(ActionState._fields, 1) | {"asked": QUEUE_LENGTH}
ACTION_STATE_SIZE = sum(ACTION_STATE_WIDTHS.values())


def is_travelling(layout: FeatureLayout, features: Tensor) -> bool:
    """Return whether every frame of the (T, D) `features`, in metres, exceeds the travel speed."""
    speeds = compute_safe_norm(features[:, layout.slices["travel"]][:, ::2]) * FPS
    return bool(speeds.min() > MIN_TRAVEL_SPEED * layout.rig.size)


def find_take_off_frame(layout: FeatureLayout, features: Tensor) -> int | None:
    """Return the first airborne frame of the (T, D) `features`, in metres, or None."""
    toe_heights = features[:, layout.slices["toes"]][:, 1::3]
    is_airborne = toe_heights.amin(1) > AIRBORNE_HEIGHT * layout.rig.size
    return int(is_airborne.int().argmax()) if is_airborne.any() else None


def smoothstep(ramp: Tensor) -> Tensor:
    """Map a `ramp` from 0 to 1 onto a cubic curve with zero slope at both ends."""
    return ramp * ramp * (3 - 2 * ramp)
