"""Training, decoding and stepping against the paper's baseline.

The paper's size is 267 features, a latent of 32 and 6 experts of 256. Training and decoding are
timed at that size, and stepping with the bundled character.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import gymnasium
import torch
from torch import Tensor, nn

import envs  # noqa: F401  (it registers the Gymnasium ids)
from benchmarks.baseline import BlendedWeightsVAE
from benchmarks.common import Row, measure_median_time, print_table
from motionvae import PRESETS, Driver, RunOptions
from motionvae.draws import Draws
from motionvae.models.experts import ExpertsVAE
from motionvae.models.symmetry import MirrorMap
from motionvae.trainer.context import TrainingContext
from motionvae.trainer.precision import use_reduced_matmul_precision
from motionvae.training.scheduled_sampling import ScheduledSampling

ENV_ID = "MotionVAE/Joystick-v0"
FEATURE_COUNT = 267
MIRROR_MAP = MirrorMap.from_pairs(FEATURE_COUNT)
PAPER_RECIPE = PRESETS["paper"]
PAPER_BATCH_SIZE = 64
BATCH_SIZES = (PAPER_BATCH_SIZE, 256, 1024)
CROWD_SIZE = 1024  # characters
RANDOM_WINDOW_COUNT = 4096
PEAK_MATRIX_SIZE = 2048  # rows and columns of the product that measures the peak
TRAINING_FLOP_FACTOR = 3  # a forward and a backward pass cost about three forward passes
ACTION_SCALE = 1 / 4  # of a random sample from the action space


class RandomWindows:
    """A source of training windows that holds Gaussian noise."""

    held_out = torch.zeros(0)

    def __init__(self) -> None:
        self.windows = torch.randn(RANDOM_WINDOW_COUNT, PAPER_RECIPE.rollout + 1, FEATURE_COUNT)

    def refresh(self, run: TrainingContext) -> None:
        """Do nothing, since every window is in memory."""

    def sample(self, count: int, draws: Draws) -> Tensor:
        """Return `count` random windows."""
        return self.windows[draws.below(len(self.windows), count)]


def count_flops(model: nn.Module) -> int:
    """Return the floating-point operations of the matrix products in one forward pass."""
    return 2 * sum(weight.numel() for weight in model.parameters() if weight.ndim == 2)


def measure_peak_flops() -> float:
    """Return the floating-point operations a second of one large matrix product."""
    matrix = torch.randn(PEAK_MATRIX_SIZE, PEAK_MATRIX_SIZE)
    return 2 * PEAK_MATRIX_SIZE**3 / measure_median_time(lambda: matrix @ matrix)


def measure_training(model_class: type[ExpertsVAE], batch_size: int) -> float:
    """Return the seconds of training for one frame of one sample."""
    recipe = replace(PAPER_RECIPE, batch=batch_size)
    context = TrainingContext(RunOptions(device="cpu"))
    model = model_class(MIRROR_MAP, recipe)
    module = ScheduledSampling(model, recipe, RandomWindows(), torch.ones(FEATURE_COUNT))
    if model_class is BlendedWeightsVAE:
        unfused_adam = torch.optim.Adam(module.parameters(), recipe.first_rate)
        seconds = measure_median_time(lambda: module.training_step(context, unfused_adam))
    else:
        optimizers = module.configure_optimizers()
        with use_reduced_matmul_precision():
            seconds = measure_median_time(lambda: module.training_step(context, *optimizers))
    return seconds / batch_size / recipe.rollout


@torch.inference_mode()
def measure_decoding(model_class: type[ExpertsVAE], character_count: int) -> float:
    """Return the seconds to decode one frame for `character_count` characters."""
    model = model_class(MIRROR_MAP, PAPER_RECIPE)
    latents = torch.randn(character_count, PAPER_RECIPE.latent)
    poses = torch.randn(character_count, FEATURE_COUNT)
    return measure_median_time(lambda: model.decode(latents, poses))


def format_row(
    name: str,
    seconds: float,
    baseline_seconds: float,
    target_speedup: float,
    peak_fraction: float | None = None,
) -> Row:
    """Return the row of one workload. `peak_fraction` is its FLOP/s over the machine's peak."""
    speedup = baseline_seconds / seconds
    peak_text = None if peak_fraction is None else f"{peak_fraction:.0%}"
    return name, seconds * 1e6, baseline_seconds * 1e6, speedup, target_speedup, peak_text


def compare_training(peak_flops: float) -> Iterator[Row]:
    """Yield the rows of training at the paper's batch size, and at the fastest one."""
    flops = TRAINING_FLOP_FACTOR * count_flops(ExpertsVAE(MIRROR_MAP, PAPER_RECIPE))
    baseline_seconds = measure_training(BlendedWeightsVAE, PAPER_BATCH_SIZE)
    seconds_by_batch_size = {size: measure_training(ExpertsVAE, size) for size in BATCH_SIZES}
    fastest_batch_size = min(BATCH_SIZES, key=lambda size: seconds_by_batch_size[size])
    for batch_size in (PAPER_BATCH_SIZE, fastest_batch_size):
        seconds = seconds_by_batch_size[batch_size]
        name = f"Training, batch {batch_size}, a frame"
        yield format_row(name, seconds, baseline_seconds, 9, flops / seconds / peak_flops)


def compare_crowd(peak_flops: float) -> Iterator[Row]:
    """Yield the rows of the decoder and of the vector environment, for CROWD_SIZE characters."""
    model = ExpertsVAE(MIRROR_MAP, PAPER_RECIPE)
    flops = CROWD_SIZE * (count_flops(model) - count_flops(model.encoder))
    baseline_seconds = measure_decoding(BlendedWeightsVAE, CROWD_SIZE)
    seconds = measure_decoding(ExpertsVAE, CROWD_SIZE)
    name = f"Decoder, {CROWD_SIZE:,} characters"
    yield format_row(name, seconds, baseline_seconds, 20, flops / seconds / peak_flops)

    env = gymnasium.make_vec(ENV_ID, CROWD_SIZE)
    env.reset(seed=0)
    actions = env.action_space.sample() * ACTION_SCALE
    seconds = measure_median_time(lambda: env.step(actions))
    yield format_row(f"Vector env step, {CROWD_SIZE:,} characters", seconds, baseline_seconds, 30)


def compare_single_character() -> Iterator[Row]:
    """Yield the rows of `Driver` and of the single environment."""
    baseline_seconds = measure_decoding(BlendedWeightsVAE, 1)
    unposed_driver = Driver(posed=False)
    seconds = measure_median_time(lambda: unposed_driver.step(1, 1))
    yield format_row("One character: controller, decoder, root", seconds, baseline_seconds, 2)

    driver = Driver()
    seconds = measure_median_time(lambda: driver.step(1, 1))
    yield format_row("One character: the finished pose", seconds, baseline_seconds, 0.5)

    env = gymnasium.make(ENV_ID, max_episode_steps=-1)
    env.reset(seed=0)
    action = env.action_space.sample() * ACTION_SCALE
    seconds = measure_median_time(lambda: env.step(action))
    yield format_row("One character: `gym.make` step", seconds, baseline_seconds, 1.5)


def main(scratch_directory: Path) -> None:
    """Print the machine's peak, and the table of workloads."""
    peak_flops = measure_peak_flops()
    with use_reduced_matmul_precision():
        training_peak_flops = measure_peak_flops()
    print(
        f"Peak GFLOP/s: {peak_flops / 1e9:.0f}, "
        f"or {training_peak_flops / 1e9:.0f} at training's precision.\n"
    )
    rows = [
        *compare_training(training_peak_flops),
        *compare_crowd(peak_flops),
        *compare_single_character(),
    ]
    header = ["Work", "Ours, µs", "Baseline, µs", "Times as fast", "Target", "Share of peak"]
    print_table(header, rows)
