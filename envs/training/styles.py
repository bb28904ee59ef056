"""Training a style's network, over the frozen decoder.

Behaviour cloning, a frame at a time, is cheap and gives it the look. Fine-tuning in rollouts, as
for any controller, then makes it follow commands.
"""

import math
from collections.abc import Iterator, Sequence
from copy import copy
from typing import Any

import torch
from torch import Tensor
from torch.optim import AdamW, Optimizer

from mocap.motion import FPS, Motion
from motionvae.character.character import Character
from motionvae.character.idle_noise import CLOCK_PERIOD, start_clock
from motionvae.character.state import State
from motionvae.character.styles import Style
from motionvae.draws import Draws
from motionvae.imitation.losses import TRACKING_WEIGHT, ImitationLoss
from motionvae.imitation.style_database import (
    StyleDatabase,
    compute_posture_offset,
    compute_style_coverage,
)
from motionvae.options import ControllerRecipe
from motionvae.trainer.context import TrainingContext
from motionvae.trainer.loop import Schedule, TrainingModule, fit
from motionvae.trainer.muon import Muon
from motionvae.training.augmentation import fill_gaps

from ..core.motion_penalty import compute_effort_penalty
from ..tasks.joystick import Joystick
from .bptt import ADAM_BETAS, ADAM_RATE_DIVISOR, CLIP_NORM, MUON_MOMENTUM, RolloutTraining
from .database_sources import generate_joystick_clips

BORROWED_CLIP_COUNT = 40  # four minutes in all of the plain gait, at the style's speeds
BORROWED_CLIP_FRAMES = 6 * FPS
CLONING_BATCH_SIZE = 128  # start frames in each step
CLONING_FRAMES = 6  # for which each continues from its own output
MAX_CLONING_NOISE = 0.3  # normalised units on a start pose: about the distance between two styles
CLONING_LEARNING_RATE = 0.02
# Half the work of a new controller's rollout, since a style starts from one that follows commands.
FINE_TUNING_RECIPE = ControllerRecipe(characters=64, horizon=24, rate=0.025)
WARM_UP_STEPS = 5
FINAL_RATE_FRACTION = 0.03  # of the initial learning rate
STEPS_PER_EPOCH = 50  # each epoch resets the characters


def with_trainable_style(character: Character, style: Style) -> Character:
    """Return a shallow copy of `character` with only `style`, differentiable in its weights."""
    styled_character = copy(character)
    styled_character.set_skills([style], (), [1.0])
    return styled_character


@torch.no_grad()
def create_style(
    character: Character, name: str, motions: Sequence[Motion]
) -> tuple[Style, StyleDatabase]:
    """Return an untrained style for `motions`, and its reference database.

    The style moves as the plain gait does, in the posture of `motions`.
    """
    plain = copy(character)
    plain.set_skills()
    coverage = compute_style_coverage(plain.rig, motions, plain.coverage)
    task = Joystick.for_training(plain)
    task.coverage = coverage
    plain_clips = generate_joystick_clips(task, BORROWED_CLIP_COUNT, BORROWED_CLIP_FRAMES)
    real_clips = [plain.extract_normalized_features(motion) for motion in motions]
    augmented_clips = [
        plain.extract_normalized_features(motion)
        for motion in fill_gaps(plain.rig, motions, coverage)
    ]

    style = Style.from_controller(plain.joystick.controller, name, coverage, plain.layout.size)
    style.posture = compute_posture_offset(plain, torch.cat(real_clips), torch.cat(plain_clips))
    borrowed_clips = [clip + style.posture for clip in plain_clips]
    styled_character = with_trainable_style(plain, style)
    return style, StyleDatabase(styled_character, real_clips, augmented_clips, borrowed_clips)


def train_style(
    style: Style, database: StyleDatabase, steps: int, context: TrainingContext
) -> None:
    """Train `style` in place, with `steps` of behaviour cloning and `steps` of fine-tuning."""
    epochs = math.ceil(steps / STEPS_PER_EPOCH)
    schedule = Schedule(steps, epochs, FINAL_RATE_FRACTION, WARM_UP_STEPS)
    fit(BehaviorCloning(style, database), schedule, context, title=f"{style.name}: cloning")
    style.metadata["log"] = fit(
        StyleFineTuning(style, database), schedule, context, title=f"{style.name}: practice"
    )
    style.requires_grad_(False)


def iterate_cloning_losses(
    style: Style, imitation: ImitationLoss, batch_size: int, draws: Draws
) -> Iterator[Tensor]:
    """Yield the behaviour-cloning loss of each of CLONING_FRAMES frames, from noisy start poses.

    Each frame continues from the last one's detached prediction, and uses the current weights, so
    the caller may update them in between.
    """
    database = imitation.database
    start_frames = database.sample_frames(batch_size, draws)
    body = database.create_state(start_frames)
    noise = draws.normal(*body.history.shape) * draws.uniform(batch_size, 1, high=MAX_CLONING_NOISE)
    clock = start_clock(draws.below(CLOCK_PERIOD, batch_size))
    body = body._replace(history=body.history + noise, clock=clock)
    for offset in range(CLONING_FRAMES):
        frames = start_frames + offset
        character = with_trainable_style(database.character, style)
        action = _compute_style_action(character, body, database.get_command(frames))
        _, pose = character.decode_next_pose(body, action)
        next_poses, _ = database.get_next_poses(frames, 1)
        tracking_loss = TRACKING_WEIGHT * imitation.compute_pose_distance(pose, next_poses[0])
        effort_penalty = compute_effort_penalty(action[:, : character.recipe.latent])
        yield (tracking_loss + effort_penalty).mean()
        body = body._replace(history=character.append_history(body.history, pose.detach()))


def _compute_style_action(character: Character, body: State, command: Tensor) -> Tensor:
    """Compute `Character.steer` without the plain controller, whose weight is 0 here."""
    observation = character.joystick.controller.extend_observation(
        character.observe_with_command(body, command), body.clock
    )
    return character.skills.style_bank.compute_action(
        observation, character.skills.get_active_weights(body)
    )


def _create_optimizers(style: Style, learning_rate: float) -> list[Optimizer]:
    hidden_matrices = [style.first.weight, style.second.weight]
    other_parameters = [style.first.bias, style.second.bias, *style.last.parameters()]
    adam_groups: list[dict[str, Any]] = [
        {"params": other_parameters, "lr": learning_rate / ADAM_RATE_DIVISOR},
        {"params": [style.kept]},
    ]
    return [
        Muon(hidden_matrices, learning_rate, MUON_MOMENTUM),
        AdamW(adam_groups, learning_rate, ADAM_BETAS, weight_decay=0, fused=True),
    ]


class BehaviorCloning(TrainingModule):
    """Supervised training of a style to predict the next frame of its reference motion."""

    def __init__(self, style: Style, database: StyleDatabase) -> None:
        super().__init__()
        self.style = style
        self.imitation = ImitationLoss(database)

    def configure_optimizers(self) -> list[Optimizer]:
        return _create_optimizers(self.style, CLONING_LEARNING_RATE)

    def training_step(self, context: TrainingContext, *optimizers: Optimizer) -> dict[str, Tensor]:
        batch_size = context.get_local_batch_size(CLONING_BATCH_SIZE)
        for loss in iterate_cloning_losses(self.style, self.imitation, batch_size, context.draws):
            context.update(loss, *optimizers, clip_norm=CLIP_NORM)
        return {"imitation_loss": loss}


class StyleFineTuning(RolloutTraining):
    """Training of a style in rollouts of the joystick task."""

    def __init__(self, style: Style, database: StyleDatabase) -> None:
        task = Joystick.for_training(copy(database.character))
        super().__init__(task, FINE_TUNING_RECIPE, database)
        self.style = style

    def configure_optimizers(self) -> list[Optimizer]:
        return _create_optimizers(self.style, self.learning_rate)

    def compute_actions(self) -> Tensor:
        world = self.world
        return _compute_style_action(self.task.character, world.body, world.goal["command"])

    def training_step(self, context: TrainingContext, *optimizers: Optimizer) -> dict[str, Tensor]:
        self.task.character.set_skills([self.style], (), [1.0])  # picks up the updated weights
        return super().training_step(context, *optimizers)
