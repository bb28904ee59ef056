from dataclasses import replace
from typing import NamedTuple

import pytest
import torch

from motionvae import Recipe, RunOptions
from motionvae.draws import Draws
from motionvae.models import make_model
from motionvae.models.symmetry import MirrorMap
from motionvae.trainer.context import TrainingContext
from motionvae.training.scheduled_sampling import ScheduledSampling, compute_student_probability

POSE_SIZE = 4
POSE_MIRROR = MirrorMap((1, 0, 2, 3), (1, 1, -1, 1))
SMALL_RECIPE = Recipe(latent=4, hidden=8, encoder_hidden=8, codes=8)


class RecordedRollout(NamedTuple):
    windows: torch.Tensor
    histories: list  # that the model was given, for each frame
    predicted_poses: list


class NoiseWindows:
    def sample(self, count, draws):
        return draws.normal(count, 3, POSE_SIZE)


def create_module(recipe, windows=None):
    model = make_model(POSE_MIRROR, recipe)
    return ScheduledSampling(model, recipe, windows, torch.ones(POSE_SIZE))


def record_rollout(coin, student_probability):
    recipe = replace(
        SMALL_RECIPE, condition_frames=2, future_weights=(1, 0.5), rollout=4, coin=coin
    )
    module = create_module(recipe)
    histories = []
    compute_losses = module.model.compute_losses

    def record_history(history, *arguments):
        histories.append(history)
        return compute_losses(history, *arguments)

    module.model.compute_losses = record_history
    windows = torch.randn(400, 7, POSE_SIZE)
    outputs = module.roll_out(windows, student_probability, 0, Draws(0))
    predicted_poses = [output.prediction[:, :POSE_SIZE] for output in outputs]
    return RecordedRollout(windows, histories, predicted_poses)


@pytest.mark.parametrize(
    ("epoch", "expected"), [(0, 0), (19, 0), (25, 0.25), (30, 0.5), (40, 1), (139, 1)]
)
def test_student_probability_follows_published_schedule(epoch, expected):
    assert compute_student_probability(epoch / 140, (20, 20, 100)) == pytest.approx(expected)


def test_history_starts_as_ground_truth():
    windows, histories, _ = record_rollout("sample", 1.0)
    assert torch.equal(histories[0], torch.cat([windows[:, 1], windows[:, 0]], 1))


def test_history_fills_with_detached_predictions():
    _, histories, predicted_poses = record_rollout("sample", 1.0)
    assert torch.equal(histories[2], torch.cat([predicted_poses[1], predicted_poses[0]], 1))
    assert not histories[2].requires_grad


@pytest.mark.parametrize(("coin", "valid_fractions"), [("sample", [0.3]), ("batch", [0, 1])])
def test_student_is_chosen_per_sample_or_per_batch(coin, valid_fractions):
    windows, histories, _ = record_rollout(coin, 0.3)
    student_fraction = (histories[1][:, :POSE_SIZE] != windows[:, 2]).any(1).float().mean()
    assert any(abs(student_fraction - fraction) < 0.07 for fraction in valid_fractions)


def test_kl_weight_adapts_to_hold_target_rate():
    recipe = replace(SMALL_RECIPE, kl_rate=1.5, rollout=2, batch=64, first_rate=0.01)
    context = TrainingContext(RunOptions())
    module = create_module(recipe, NoiseWindows())
    optimizers = module.configure_optimizers()
    kl_values = [module.training_step(context, *optimizers)["kl"] for _ in range(400)]
    assert torch.stack(kl_values[-100:]).mean() == pytest.approx(1.5, rel=0.2)
