"""Fitting an action's network to its takes."""

import warnings
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.optim import Adam, Optimizer

from mocap.analysis import action_metrics
from mocap.errors import require
from mocap.geometry.rotations import invert_rotation, wrap_radians
from mocap.motion import FPS, Motion
from mocap.retargeting.retiming import retime_motion
from mocap.rigging.rig import Rig
from motionvae.character.actions import (
    BLEND_IN_FRAMES,
    TAKE_OFF_FRAMES,
    Action,
    find_take_off_frame,
    is_travelling,
    smoothstep,
)
from motionvae.character.character import Character
from motionvae.trainer.context import TrainingContext
from motionvae.trainer.loop import Schedule, TrainingModule, fit

MAX_TAKE_FRAMES = 30 * FPS
MAX_ACTION_FRAMES = 60 * FPS  # of all of an action's takes together
STEP_COUNT = 300
EPOCH_COUNT = 3
WARM_UP_STEPS = 10
LEARNING_RATE = 0.02
ADAM_BETAS = (0.9, 0.95)
ROOT_AND_FEET_WEIGHT = 4.0  # in the loss, relative to other features
# A flight whose gravity is off by this factor or more is taken as deliberate, and is not retimed.
MAX_GRAVITY_RATIO = 2.0
MIN_GAZE_YAW = np.radians(15)  # between the head and the hips, above which a stance is side-on


class ActionTraining(TrainingModule):
    """Regression of an action's network, from its time basis onto (T, D) normalised poses."""

    def __init__(self, action: Action, target_poses: Tensor, loss_weights: Tensor) -> None:
        super().__init__()
        self.action = action
        self.time_basis = action.compute_time_basis()
        self.target_poses = target_poses
        self.loss_weights = loss_weights

    def configure_optimizers(self) -> list[Optimizer]:
        return [Adam(self.parameters(), LEARNING_RATE, ADAM_BETAS, fused=True)]

    def training_step(self, context: TrainingContext, *optimizers: Optimizer) -> dict[str, Tensor]:
        errors = self.action.network(self.time_basis) - self.target_poses
        loss = (errors.square() * self.loss_weights).mean()
        context.update(loss, *optimizers)
        return {"reconstruction": loss}


def fit_action(
    character: Character, name: str, motions: Sequence[Motion], context: TrainingContext
) -> Action:
    """Train the action `name` on `motions`, each of which is one take on the character's rig."""
    rig = character.rig
    motions = _limit_total_frames(name, motions)
    takes = []
    mirror_flags = []
    for motion in motions:
        poses, is_mirrored = _prepare_take(character, motion)
        takes.append(poses)
        mirror_flags.append(is_mirrored)

    context.reseed(0)
    take_lengths = [len(take) for take in takes]
    action = Action(name, take_lengths, mirror_flags, character.layout.size).to(context.device)
    loss_weights = character.layout.compute_loss_weights(ROOT_AND_FEET_WEIGHT).to(context.device)
    standing_height = float(character.start().height)
    module = ActionTraining(action, torch.cat(takes), loss_weights)
    schedule = Schedule(STEP_COUNT, EPOCH_COUNT, warm_up=WARM_UP_STEPS)
    action.metadata = {
        "log": fit(module, schedule, context, title=name),
        "peaks": [
            action_metrics.compute_peaks(rig, motion, standing_height).tolist()
            for motion in motions
        ],
        "gravity": [action_metrics.estimate_gravity(rig, motion) for motion in motions],
    }
    return action.requires_grad_(False)


def check_take_lengths(name: str, frame_counts: Sequence[int]) -> None:
    """Raise InputError if a take of the action `name` exceeds MAX_TAKE_FRAMES."""
    longest = max(frame_counts)
    require(
        longest <= MAX_TAKE_FRAMES,
        f"the action {name} goes on for {longest / FPS:.0f} s, and the limit is "
        f"{MAX_TAKE_FRAMES // FPS} s; mark each repetition in a tags.csv",
    )


def _limit_total_frames(name: str, motions: Sequence[Motion]) -> Sequence[Motion]:
    """Return the first takes that fit in MAX_ACTION_FRAMES, and warn if any is dropped."""
    total_frames = np.cumsum([len(motion) for motion in motions])
    take_count = int((total_frames <= MAX_ACTION_FRAMES).sum())
    if take_count < len(motions):
        warnings.warn(
            f"the action {name} uses the first {take_count} of its {len(motions)} takes",
            stacklevel=2,
        )
    return motions[:take_count]


def _prepare_take(character: Character, motion: Motion) -> tuple[Tensor, bool]:
    """Return a take's (T, D) normalised poses, and whether it may also be played mirrored.

    Only a travelling jump is mirrored, because it may take off from either foot.
    """
    poses = character.extract_normalized_features(_retime_to_gravity(character.rig, motion))
    features = character.denormalize_features(poses)
    if is_travelling(character.layout, features[:TAKE_OFF_FRAMES]):
        return poses, find_take_off_frame(character.layout, features) is not None
    _align_gaze_with_facing(character, poses, _compute_gaze_yaw(character.rig, motion))
    return poses, False


def _retime_to_gravity(rig: Rig, motion: Motion) -> Motion:
    """Retime a jump so that it falls at true gravity.

    A jump that was retargeted to longer legs rises higher in the same time, and so is slowed.
    """
    gravity = action_metrics.estimate_gravity(rig, motion)
    if gravity is None:
        return motion
    if not 1 / MAX_GRAVITY_RATIO < gravity / action_metrics.GRAVITY < MAX_GRAVITY_RATIO:
        return motion
    playback_rate = (action_metrics.GRAVITY / gravity) ** 0.5
    return retime_motion(rig, motion, np.arange(0, len(motion) - 1, playback_rate), FPS)


def _compute_gaze_yaw(rig: Rig, motion: Motion) -> float:
    """Return the head's yaw to the left of the hips' in the first frame, in radians."""
    head = rig.anatomy.head
    reference_orientation = rig.reference_pose.world[0][0, head]
    forward = (motion.world[0][0, head] @ invert_rotation(reference_orientation))[:, 2]
    return float(wrap_radians(np.arctan2(forward[0], forward[2]) - rig.compute_heading(motion)[0]))


def _align_gaze_with_facing(character: Character, poses: Tensor, gaze_yaw: float) -> None:
    """Turn the hips by `-gaze_yaw` over the blend-in frames of `poses`, in place.

    A fighter stands side-on and strikes along the gaze, which should be the character's facing.
    """
    if abs(gaze_yaw) <= MIN_GAZE_YAW:
        return
    column = character.layout.slices["turn"].start
    blend_weights = smoothstep(
        torch.arange(BLEND_IN_FRAMES + 1, device=poses.device) / BLEND_IN_FRAMES
    )
    # The division cancels the blend weight by which playback scales each frame.
    yaw_steps = -gaze_yaw * blend_weights.diff() / blend_weights[1:]
    poses[:BLEND_IN_FRAMES, column] += yaw_steps / character.scale[column]
