"""Playing actions: matching the body to an entry frame, and blending the take in and out.

Speeds are for an adult, and are multiplied by the rig's size.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from mocap.geometry.vectors import compute_safe_norm
from mocap.motion import FPS
from motionvae.character.actions import (
    BLEND_IN_FRAMES,
    TAKE_OFF_FRAMES,
    TIMEOUT_FRAMES,
    Action,
    ActionState,
    find_take_off_frame,
    is_travelling,
    smoothstep,
)
from motionvae.character.features import FeatureLayout
from motionvae.character.state import State

MOVING_BLEND_OUT_FRAMES = 8  # short, because the gait has to take the next step
STANDING_BLEND_OUT_FRAMES = 14  # longer, because the pose may be far from the idle pose
MAX_ENTRY_FRAMES = 11  # at the start of a moving take: one step, so that one frame is in phase
VELOCITY_GROUPS = ("travel", "turn", "toe_steps", "steps")  # features that are 0 in a held pose

# The weights of features, in metres, in the distance to an entry frame. Travel is per frame.
MATCH_WEIGHTS = {"travel": 12.0, "toes": 1.0, "toe_steps": 3.0}
EARLY_ENTRY_COST = 0.004  # m^2 per frame before a take's last entry, so that the action is prompt
WRONG_ACTION_COST = 1e4  # of an entry into another action; more than any distance
ENTRY_SPEED_TOLERANCE = 1.6  # m/s from the entry's velocity, which the blend makes up in a step


class ActionBank:
    """The takes of several actions as tables of frames, so that a step only looks them up.

    Frame 0 stands for no action. An entry is a frame at which a take may start.
    """

    poses: Tensor  # (frames, D) normalised
    frames: Tensor  # (frames, 3) the next frame or 0, the blend-out weight, and the action's number
    entries: Tensor  # (entries, 3) the action's number, the frame, and the frames to the last entry
    take_indices: list[int]  # of each frame's take within its action

    @torch.no_grad()
    def __init__(
        self, actions: Sequence[Action], layout: FeatureLayout, centre: Tensor, scale: Tensor
    ) -> None:
        """Decode all takes of `actions`. The (D,) `centre` and `scale` normalise the features."""
        self._layout = layout
        self._size = layout.rig.size
        self._build_tables(actions, centre, scale)
        self._build_entry_index(centre, scale)

    def _build_tables(self, actions: Sequence[Action], centre: Tensor, scale: Tensor) -> None:
        poses = [centre[None]]
        frames = [(0, 0.0, 0)]
        entries = []
        self.take_indices = [0]
        for number, action in enumerate(actions, 1):
            for take_index, normalized_take in action.decode_takes(self._layout):
                take, blend_out_frames = self._prepare_blend_out(centre + scale * normalized_take)
                first_frame = len(frames)
                entry_count = self._count_entries(take)
                for row in range(entry_count):
                    entries.append((number, first_frame + row, entry_count - row))
                for row in range(len(take)):
                    remaining_frames = len(take) - 1 - row
                    next_frame = first_frame + row + 1 if remaining_frames else 0
                    frames.append((next_frame, min(1, remaining_frames / blend_out_frames), number))
                poses.append(take)
                self.take_indices += [take_index] * len(take)
        self.poses = (torch.cat(poses) - centre) / scale
        self.frames = centre.new_tensor(frames)
        self.entries = centre.new_tensor(entries)

    def _prepare_blend_out(self, take: Tensor) -> tuple[Tensor, int]:
        """Return `take` and its number of blend-out frames.

        A take that ends standing is extended: it holds its last pose for half of those frames.
        """
        if is_travelling(self._layout, take[-1:]):
            return take, min(MOVING_BLEND_OUT_FRAMES, len(take) // 3)
        held_pose = take[-1].clone()
        for name in VELOCITY_GROUPS:
            held_pose[self._layout.slices[name]] = 0
        held_frames = held_pose.expand(STANDING_BLEND_OUT_FRAMES // 2, -1)
        return torch.cat([take, held_frames]), STANDING_BLEND_OUT_FRAMES

    def _count_entries(self, take: Tensor) -> int:
        """Return how many of the first frames of `take` are entries."""
        if not is_travelling(self._layout, take[:TAKE_OFF_FRAMES]):
            return 1
        take_off_frame = find_take_off_frame(self._layout, take) or len(take) // 2
        return max(1, min(MAX_ENTRY_FRAMES, take_off_frame - TAKE_OFF_FRAMES))

    def _build_entry_index(self, centre: Tensor, scale: Tensor) -> None:
        """Precompute the matching cost as an affine function of the body's pose.

        The squared distance |q - k|^2 is -2 q.k + |k|^2, plus a term that all entries share.
        """
        slices = self._layout.slices
        weights = torch.zeros_like(centre)
        for name, weight in MATCH_WEIGHTS.items():
            weights[slices[name]] = weight / self._size
        self._match_size = max(slices[name].stop for name in MATCH_WEIGHTS)
        entry_poses = self.poses[self.entries[:, 1].long()]
        gains = (scale * weights)[: self._match_size]
        keys = entry_poses[:, : self._match_size] * gains
        self._cost_weights = -2 * (keys * gains).T
        self._cost_biases = keys.square().sum(1) + EARLY_ENTRY_COST * self.entries[:, 2]
        self._entry_velocities = (centre + scale * entry_poses)[:, slices["travel"]][:, ::2] * FPS

    def is_idle_or_ending(self, state: State) -> Tensor:
        """Return (B, 1) whether no action is running, or the running one is blending out."""
        frame = ActionState.from_state(state).frame
        return self.frames[frame[:, 0].long()][:, 1:2] < 1

    def _find_best_entry(self, state: State, number: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the action number, frame and (B, 2) velocity of the best entry for `number`."""
        costs = state.history[:, : self._match_size] @ self._cost_weights + self._cost_biases
        best = (costs + WRONG_ACTION_COST * (self.entries[:, 0] - number).abs()).argmin(1)
        entry_number, entry_frame, _ = self.entries[best].split(1, 1)
        return entry_number, entry_frame, self._entry_velocities[best]

    def advance(self, state: State) -> tuple[Tensor, Tensor, Tensor]:
        """Return the next `State.action`, the actions' (B, D) poses, and their (B, 1) weights."""
        previous = ActionState.from_state(state)
        queue = previous.asked
        requested = queue[:, :1]
        entry_number, entry_frame, entry_velocity = self._find_best_entry(state, requested)
        velocity_error = compute_safe_norm(state.velocity[:, ::2] - entry_velocity)[:, None]
        is_at_speed = velocity_error < ENTRY_SPEED_TOLERANCE * self._size
        requested = requested * (entry_number == requested)  # an unknown number requests nothing
        is_pending = (requested > 0) & (previous.frame == 0)
        starts = is_pending & (is_at_speed | (previous.wait_frames >= TIMEOUT_FRAMES))
        is_waiting = is_pending & ~starts

        elapsed_frames = (previous.elapsed_frames + 1) * (previous.frame > 0) + starts.float()
        next_frame = self.frames[previous.frame[:, 0].long()][:, :1]
        frame = torch.where(starts, entry_frame, next_frame)
        rows = frame[:, 0].long()
        _, blend_out_weight, running = self.frames[rows].split(1, 1)
        popped_queue = torch.cat([queue[:, 1:], torch.zeros_like(requested)], 1)
        action_state = ActionState(
            asked=torch.where(starts | (requested == 0), popped_queue, queue),
            wait_frames=(previous.wait_frames + 1) * is_waiting,
            entry_speed=compute_safe_norm(entry_velocity)[:, None] * is_waiting,
            frame=frame,
            elapsed_frames=elapsed_frames,
            running=running,
            repeat_frames=(previous.repeat_frames - 1).relu(),
        )
        weights = smoothstep(blend_out_weight.minimum(elapsed_frames * (1 / BLEND_IN_FRAMES)))
        return action_state.pack(), self.poses[rows], weights
