"""Training a controller by backpropagation through time, through the frozen character."""

import warnings
from typing import NamedTuple

import torch
from torch import Tensor
from torch.optim import AdamW, Optimizer

from mocap.geometry.vectors import compute_safe_norm
from motionvae.character.controller import Controller
from motionvae.character.idle_noise import CLOCK_PERIOD, IdleNoise, start_clock
from motionvae.character.state import State
from motionvae.draws import Draws
from motionvae.geometry import rotate_2d
from motionvae.imitation.losses import SEARCH_INTERVAL_FRAMES, ImitationLoss
from motionvae.imitation.motion_database import MAX_REST_SPEED, MotionDatabase
from motionvae.models.symmetry import MirrorMap, symmetrise
from motionvae.options import ControllerRecipe
from motionvae.trainer.context import TrainingContext
from motionvae.trainer.loop import TrainingModule
from motionvae.trainer.muon import Muon

from ..core.motion_penalty import compute_effort_penalty, compute_lock_penalty
from ..core.world import World
from ..policies.target_velocity import has_target_velocity, infer_target_velocity
from ..task import Goal, Task, join_goals, select_goal_rows

DEFAULT_LEARNING_RATE = 0.05  # of Muon
# Adam's rate is Muon's over this: Adam moves each weight by about its rate, and Muon by a fraction.
ADAM_RATE_DIVISOR = 10
# Both optimisers average over few steps, since a whole run has only a few hundred.
MUON_MOMENTUM = 0.9
ADAM_BETAS = (0.8, 0.95)
CLIP_NORM = 1.0  # a gradient through many frames occasionally explodes
MAX_SINGLE_THREAD_CHARACTERS = 96  # up to which a second thread only slows a step
INITIAL_OUTPUT_SCALE = 0.01  # of the last layer, since the prior's mean already moves like the data

TRACKING_FRACTION = 0.35  # of the characters, which start each rollout in a reference frame
# Per rollout, of drawing a character's role again. The others then run on for about 15 seconds.
ROLE_RESAMPLE_PROBABILITY = 0.2
INFERRED_VELOCITY_WEIGHT = 0.5  # on the imitation loss, where only the reward implies a velocity
LOCK_PENALTY_WEIGHT = 5.0  # times the motion penalty's; a lock shows as a leg pulled out of pose

VELOCITY_WEIGHT = 5.0  # per m/s between the mean velocity and the task's target
STRAFING_VELOCITY_WEIGHT = 12.0  # added sideways and backward, whose few clips bias the speed more
VELOCITY_WINDOW_FRAMES = 16  # of that mean: about a step, within which a real gait's speed varies
VELOCITY_ERROR_SMOOTHING = 0.03  # m/s below which the loss is rounded, to be smooth at 0
# The loss is logarithmic above this, since a change of speed takes as long as the reference's does.
VELOCITY_ERROR_SCALE = 0.4  # m/s


class Rollout(NamedTuple):
    """T frames of B characters. Rows are time-major."""

    states: State  # (T + 1) * B rows: the initial state, and that after each frame
    previous_states: State  # T * B rows: before each frame
    next_states: State  # T * B rows: after each frame
    goals: Goal  # T * B rows
    actions: Tensor  # (T * B, action size)


class RolloutTraining(TrainingModule):
    """Gradient ascent on the reward less the losses, over rollouts of `recipe.horizon` actions.

    A subclass holds the trainable parameters, and implements `compute_actions`.
    """

    def __init__(self, task: Task, recipe: ControllerRecipe, database: MotionDatabase) -> None:
        super().__init__()
        self.task = task
        self.horizon = recipe.horizon
        self.character_count = recipe.characters or task.training_characters
        self.learning_rate = recipe.rate or DEFAULT_LEARNING_RATE
        self.database = database
        self.imitation = ImitationLoss(database)
        self.sway = IdleNoise()
        self.single_threaded = self.character_count <= MAX_SINGLE_THREAD_CHARACTERS

    def compute_actions(self) -> Tensor:
        """Return the (B, action size) actions for the current state of `self.world`."""
        raise NotImplementedError

    def configure_optimizers(self) -> list[Optimizer]:
        """Use Muon for the hidden matrices: it needs fewer of the expensive rollouts than Adam."""
        *hidden_matrices, output_matrix = [
            parameter for parameter in self.parameters() if parameter.ndim == 2
        ]
        biases = [parameter for parameter in self.parameters() if parameter.ndim == 1]
        adam_rate = self.learning_rate / ADAM_RATE_DIVISOR
        return [
            Muon(hidden_matrices, self.learning_rate, MUON_MOMENTUM),
            AdamW([output_matrix, *biases], adam_rate, ADAM_BETAS, weight_decay=0, fused=True),
        ]

    def on_epoch_start(self, context: TrainingContext) -> None:
        batch_size = context.get_local_batch_size(self.character_count)
        self.world = World(self.task, batch_size, context.draws)
        self.is_tracking = context.draws.uniform(batch_size) < TRACKING_FRACTION

    def training_step(self, context: TrainingContext, *optimizers: Optimizer) -> dict[str, Tensor]:
        batch_size = self.world.count
        start_frames = self.apply_reference_state_initialization(context.draws)
        rollout = self.roll_out()
        # No loss feeds back into the rollout, so each is computed for all frames as one batch.
        reward = self.task.practice_reward(rollout.next_states, rollout.goals).mean()
        if context.progress == 0:
            self._warn_if_no_gradient(reward)
        losses = {
            "imitation_loss": self.compute_imitation_loss(rollout, start_frames),
            "acceleration_penalty": self.imitation.compute_acceleration_penalty(
                rollout.states, batch_size
            ),
            "velocity_tracking_loss": compute_velocity_tracking_loss(
                self.task, rollout.next_states, rollout.goals, batch_size
            ),
            "regularization_loss": self.compute_regularization_loss(rollout),
        }
        context.update(sum(losses.values(), -reward), *optimizers, clip_norm=CLIP_NORM)
        self._prepare_next_rollout()
        return {"reward": reward, **losses}

    def apply_reference_state_initialization(self, draws: Draws) -> Tensor:
        """Put the tracking characters in reference frames, with goals that request what follows.

        Without this, standing is a local optimum that no gradient leaves. Returns (B,) frames of
        the database, of which only the tracking characters' are used.
        """
        world = self.world
        resample_draw, role_draw = draws.uniform(world.count, 2).unbind(1)
        start_frames = self.database.sample_frames(world.count, draws)
        clock = start_clock(draws.below(CLOCK_PERIOD, world.count))
        body = self.database.create_state(start_frames)
        goal = self.task.in_hindsight(body, self.database.get_command(start_frames))
        self.is_tracking = torch.where(
            resample_draw < ROLE_RESAMPLE_PROBABILITY,
            role_draw < TRACKING_FRACTION,
            self.is_tracking,
        )
        if goal is None or goal.keys() != world.goal.keys():
            self.is_tracking[:] = False
        else:
            world.reset_to_state(self.is_tracking, body._replace(clock=clock), goal)
        return start_frames

    def roll_out(self) -> Rollout:
        """Advance the world by `horizon` actions, keeping the computation graph."""
        world = self.world
        bodies = [world.body]
        goals = []
        actions = []
        for _ in range(self.horizon):
            action = self.compute_actions()
            for _ in range(self.task.frames_per_action):
                goals.append(world.advance_frame(action))
                bodies.append(world.body)
                actions.append(action)
        states = State.join(bodies)
        return Rollout(
            states,
            goals=join_goals(goals),
            actions=torch.cat(actions),
            previous_states=states.select_rows(slice(None, -world.count)),
            next_states=states.select_rows(slice(world.count, None)),
        )

    def compute_imitation_loss(self, rollout: Rollout, start_frames: Tensor) -> Tensor:
        """Return the batch's mean loss: tracking where `is_tracking`, and matching elsewhere."""
        batch_size = self.world.count
        is_tracking = self.is_tracking
        noise = self.sway(rollout.next_states.clock)
        poses = self.imitation.remove_idle_offset(rollout.next_states, noise, batch_size)
        total = self.imitation.compute_tracking_loss(
            poses[:, is_tracking], start_frames[is_tracking]
        ).sum()

        rows = torch.arange(len(poses) * batch_size, device=poses.device).view(-1, batch_size)
        search_rows = rows[::SEARCH_INTERVAL_FRAMES, ~is_tracking].flatten()
        if len(search_rows):
            targets = self._find_matching_targets(rollout, search_rows)
            matching_loss = self.imitation.compute_matching_loss(poses[:, ~is_tracking], targets)
            total = total + matching_loss.sum()
        weight = 1 if has_target_velocity(self.task) else INFERRED_VELOCITY_WEIGHT
        return total / batch_size * weight

    def _find_matching_targets(self, rollout: Rollout, rows: Tensor) -> Tensor:
        """Search the database from `rows` of the rollout, and return the matches' continuations."""
        body = rollout.previous_states.select_rows(rows)
        velocity, turn = infer_target_velocity(
            self.task, body, select_goal_rows(rollout.goals, rows)
        )
        frames, blend_weights = self.database.find_matches(body, rotate_2d(velocity, turn), turn)
        return self.database.blend_continuations(frames, blend_weights)

    def compute_regularization_loss(self, rollout: Rollout) -> Tensor:
        """Penalise latents far from the prior, and toes that the foot lock has to hold back."""
        task = self.task
        lock_penalty = compute_lock_penalty(rollout.next_states.lock).sum(1)
        lock_penalty = LOCK_PENALTY_WEIGHT * lock_penalty / task.size
        effort_penalty = compute_effort_penalty(rollout.actions[:, : task.action_size])
        # A weight of 0 keeps the graph, so that every parameter has a gradient.
        weight = 1 if task.penalises_motion else 0
        return (lock_penalty + effort_penalty).mean() * weight

    def _warn_if_no_gradient(self, reward: Tensor) -> None:
        if not reward.requires_grad and not self.task.follows_prior:
            warnings.warn(
                f"the {self.task.name} task's reward has no gradient, so nothing is learnt from "
                "it; set `differentiable = False`, and PPO trains it",
                stacklevel=3,
            )

    def _prepare_next_rollout(self) -> None:
        """Detach the world from the graph, and reset the episodes that have ended."""
        world = self.world
        world.body = State(*(field.detach() for field in world.body))
        world.goal = {key: value.detach() for key, value in world.goal.items()}
        world.reset_masked(self.task.ended(world.body, world.goal) | world.is_truncated())


class GradientTraining(RolloutTraining):
    """Training of a new controller by the gradient of its reward."""

    def __init__(self, task: Task, recipe: ControllerRecipe, database: MotionDatabase) -> None:
        super().__init__(task, recipe, database)
        character = task.character
        self.is_symmetric = (
            task.signs is not None and character.recipe.symmetric and character.model.gaussian
        )
        action_mirror = MirrorMap.from_pairs(task.action_size)
        self.controller = Controller(
            _create_observation_mirror(task), recipe.hidden, action_mirror, extended=True
        )
        with torch.no_grad():
            for parameter in self.controller.network[-1].parameters():
                parameter.mul_(INITIAL_OUTPUT_SCALE)

    def compute_actions(self) -> Tensor:
        return self.controller(self.world.observe(), self.world.body.clock)

    def training_step(self, context: TrainingContext, *optimizers: Optimizer) -> dict[str, Tensor]:
        metrics = super().training_step(context, *optimizers)
        if self.is_symmetric:
            symmetrise(self.controller)
        return metrics


def compute_velocity_tracking_loss(
    task: Task, states: State, goals: Goal, batch_size: int
) -> Tensor:
    """Penalise the error of the mean velocity, for T * B time-major `states` and `goals`.

    This keeps the character from snapping to the reference's own speeds. A command to stand is
    exempt, so that a stop may take its time.
    """
    if not has_target_velocity(task):
        return states.heading.new_zeros(())
    local_target = task.pace(states, goals).detach()
    target_facing = (states.heading + task.turn(states, goals)).detach()
    world_target = rotate_2d(local_target, target_facing)
    errors = ((states.ground_velocity - world_target) / task.size).view(-1, batch_size, 2)
    mean_errors = errors.unfold(0, min(VELOCITY_WINDOW_FRAMES, len(errors)), 1).mean(3)

    target_speed = compute_safe_norm(local_target)
    strafing_fraction = 1 - (local_target[:, 1] / target_speed).relu()
    is_moving = target_speed > MAX_REST_SPEED * task.size
    weights = (VELOCITY_WEIGHT + STRAFING_VELOCITY_WEIGHT * strafing_fraction) * is_moving
    error_norms = compute_safe_norm(mean_errors, VELOCITY_ERROR_SMOOTHING)
    losses = VELOCITY_ERROR_SCALE * (error_norms / VELOCITY_ERROR_SCALE).log1p()
    return (losses * weights.view(-1, batch_size)[: len(mean_errors)]).mean()


def _create_observation_mirror(task: Task) -> MirrorMap:
    """Return the observation's mirror map. If the task declares none, only its size is valid."""
    if task.signs is not None and task.sees_body:
        return MirrorMap.from_signs(task.signs) + task.character.body_mirror
    world = World(task, 1, Draws(0, device=task.character.device))
    return MirrorMap.from_pairs(world.observe().shape[1])
