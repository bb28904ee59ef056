"""Scheduled sampling: training a Motion VAE on its own predictions."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.optim import AdamW, Optimizer

from motionvae.draws import Draws
from motionvae.models.base import MotionModel, VAEOutput
from motionvae.models.quantised import QuantisedVAE
from motionvae.models.symmetry import symmetrise
from motionvae.options import Recipe
from motionvae.trainer.context import TrainingContext
from motionvae.trainer.loop import TrainingModule

INITIAL_KL_WEIGHT = 0.003  # where the weight is adaptive
KL_WEIGHT_GAIN = 0.05  # the largest change of its logarithm per step
# From either limit, the weight can recover within a few hundred steps.
MIN_KL_WEIGHT = 1e-6
MAX_KL_WEIGHT = 10.0


class WindowSource(Protocol):
    """A source of (B, C + L + F - 1, D) windows of normalised poses, each from within one clip.

    C is the number of condition frames, L the rollout's length and F the predicted frames.
    """

    held_out: Tensor  # the validation windows; may be empty

    def refresh(self, context: TrainingContext, /) -> None:
        """Load the data for the epoch `context.epoch`."""

    def sample(self, count: int, draws: Draws) -> Tensor:
        """Draw `count` training windows."""


def compute_student_probability(progress: float, phases: tuple[float, float, float]) -> float:
    """Return the probability of continuing from the model's own prediction.

    It is 0 in the teacher phase, rises linearly in the ramp and is then 1. `progress` runs from 0
    to 1, and `phases` are the three phases' relative lengths.
    """
    teacher_fraction, ramp_fraction, _ = (length / sum(phases) for length in phases)
    if progress < teacher_fraction:
        return 0.0
    if not ramp_fraction:
        return 1.0
    return min(1.0, (progress - teacher_fraction) / ramp_fraction)


class ScheduledSampling(TrainingModule):
    """Training on autoregressive rollouts, with one optimiser update for each frame."""

    weights: Tensor  # (F * D,) of the reconstruction loss
    kl_weight: Tensor

    def __init__(
        self, model: MotionModel, recipe: Recipe, windows: WindowSource, feature_weights: Tensor
    ) -> None:
        super().__init__()
        self.model = model
        self.recipe = recipe
        self.windows = windows
        frame_weights = torch.tensor(recipe.future_weights, dtype=torch.float32)
        loss_weights = torch.outer(frame_weights / frame_weights.mean(), feature_weights)
        self.register_buffer("weights", loss_weights.flatten())
        kl_weight = INITIAL_KL_WEIGHT if recipe.kl_weight is None else float(recipe.kl_weight)
        self.register_buffer("kl_weight", torch.tensor(kl_weight if model.gaussian else 0.0))

    def configure_optimizers(self) -> list[Optimizer]:
        recipe = self.recipe
        return [
            AdamW(
                self.parameters(), recipe.first_rate, weight_decay=recipe.weight_decay, fused=True
            )
        ]

    def on_epoch_start(self, context: TrainingContext) -> None:
        self.windows.refresh(context)

    def roll_out(
        self, windows: Tensor, student_probability: float, max_noise: float, draws: Draws
    ) -> Iterator[VAEOutput]:
        """Yield the model's output for each of the L frames of `windows`.

        The history starts as ground truth, plus noise with a deviation of up to `max_noise`. Each
        frame then appends the detached prediction with `student_probability`, or else the truth.
        """
        recipe = self.recipe
        batch_size, _, pose_size = windows.shape
        condition_frames = recipe.condition_frames
        history = windows[:, :condition_frames].flip(1).flatten(1)
        if max_noise:
            noise = draws.normal(*history.shape) * draws.uniform(batch_size, 1, high=max_noise)
            history = history + noise
        for frame in range(condition_frames, condition_frames + recipe.rollout):
            future = windows[:, frame : frame + len(recipe.future_weights)].flatten(1)
            output = self.model.compute_losses(history, future, self.weights, draws)
            yield output
            if recipe.coin == "sample":
                use_prediction = draws.uniform(batch_size, 1) < student_probability
            else:
                use_prediction = draws.draw_shared_uniform() < student_probability
            predicted_pose = output.prediction[:, :pose_size].detach()
            pose = torch.where(use_prediction, predicted_pose, future[:, :pose_size])
            if condition_frames > 1:
                history = torch.cat([pose, history[:, :-pose_size]], 1)
            else:
                history = pose

    def training_step(self, context: TrainingContext, *optimizers: Optimizer) -> dict[str, Tensor]:
        recipe = self.recipe
        student_probability = compute_student_probability(context.progress, recipe.phases)
        windows = self.windows.sample(context.get_local_batch_size(recipe.batch), context.draws)
        metrics: dict[str, Any] = defaultdict(float)
        for output in self.roll_out(windows, student_probability, recipe.noise, context.draws):
            kl_loss = self.kl_weight * output.kl / recipe.latent
            loss = output.reconstruction + kl_loss + output.penalty
            context.update(loss, *optimizers, clip_norm=recipe.clip_norm)
            metrics["reconstruction"] += output.reconstruction.detach() / recipe.rollout
            metrics["kl"] += output.kl.detach() / recipe.rollout
            if isinstance(self.model, QuantisedVAE) and output.latent is not None:
                self.model.update_codebook(output.latent, context.all_reduce_mean)
        if not self.model.gaussian:
            return {**metrics, "perplexity": metrics["kl"].exp()}
        if recipe.symmetric:
            symmetrise(self.model)
        if recipe.kl_weight is None:
            self._adapt_kl_weight(context.all_reduce_mean(metrics["kl"]))
        return {**metrics, "kl_weight": self.kl_weight.clone()}

    def _adapt_kl_weight(self, kl: Tensor) -> None:
        """Raise the KL weight if `kl` is above `recipe.kl_rate`, and lower it if it is below."""
        relative_error = (kl / self.recipe.kl_rate - 1).clamp(-1, 1)
        self.kl_weight.mul_((KL_WEIGHT_GAIN * relative_error).exp())
        self.kl_weight.clamp_(MIN_KL_WEIGHT, MAX_KL_WEIGHT)

    def validate(self, draws: Draws) -> dict[str, Tensor]:
        if not len(self.windows.held_out):
            return {}
        windows = self.windows.held_out.to(draws.device)
        outputs = list(self.roll_out(windows, student_probability=1.0, max_noise=0.0, draws=draws))
        return {
            "reconstruction": torch.stack([output.reconstruction for output in outputs]).mean(),
            "kl": torch.stack([output.kl for output in outputs]).mean(),
        }
