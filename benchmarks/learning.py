"""Gradient, PPO and SAC controllers on the bundled character's joystick task.

Draws build/learning.png.
"""

import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

import gymnasium
import numpy as np
from matplotlib.figure import Figure
from stable_baselines3 import PPO, SAC

from benchmarks.common import Row, print_table, time_call
from envs import score, train_controller
from envs.ppo_settings import FOR_LATENTS
from envs.tasks.joystick import Joystick
from mocap.geometry.rotations import Array
from motionvae import RunOptions
from motionvae.character.io.manifest import BUNDLED_DIRECTORY
from motionvae.options import ControllerRecipe

ENV_ID = "MotionVAE/Joystick-v0"
PLOT_PATH = Path("build/learning.png")
MAX_SB3_ROUNDS = 6
# For each algorithm: the environment steps in a round, and the normalised return to stop at.
SB3_SCHEDULES: list[tuple[type[PPO] | type[SAC], int, float]] = [
    (PPO, 51_200, 0.6),
    (SAC, 5000, 0.3),
]


class ReturnScale(NamedTuple):
    """The mean returns that normalise to 0 and to 1."""

    random_return: float
    bundled_return: float

    def normalize(self, mean_return: float) -> float:
        """Return the fraction of the gap from random actions to the bundled controller."""
        return (mean_return - self.random_return) / (self.bundled_return - self.random_return)

    def format_row(
        self, name: str, mean_return: float, steps: int | None = None, seconds: float | None = None
    ) -> Row:
        """Return the row of a policy, with the environment steps and seconds of its training."""
        steps_text = None if steps is None else f"{steps:,}"
        return name, steps_text, seconds, mean_return, f"{self.normalize(mean_return):.0%}"


def measure_policies(scratch_directory: Path) -> Iterator[Row]:
    """Yield a row for each fixed policy, and then for each trained one."""
    action_shape = gymnasium.make(ENV_ID).action_space.shape
    assert action_shape is not None
    rng = np.random.default_rng(0)

    def sample_random_actions(observations: Array) -> Array:
        return rng.uniform(-1, 1, (len(observations), *action_shape))

    def get_zero_actions(observations: Array) -> Array:
        return np.zeros((len(observations), *action_shape))

    scale = ReturnScale(score("joystick", policy=sample_random_actions), score("joystick"))
    yield scale.format_row("Uniformly random actions", scale.random_return)
    yield scale.format_row("The latent held at zero", score("joystick", policy=get_zero_actions))
    yield scale.format_row("The bundled gradient controller", scale.bundled_return)
    yield from measure_built_in_algorithms(scale, scratch_directory)
    for algorithm, round_steps, target in SB3_SCHEDULES:
        yield from measure_sb3_algorithm(scale, algorithm, round_steps, target)


def measure_built_in_algorithms(scale: ReturnScale, scratch_directory: Path) -> Iterator[Row]:
    """Yield a row for each algorithm of `train-controller`, and plot their training rewards."""
    figure = Figure((8, 3.2), layout="constrained")
    character_counts: dict[Literal["gradient", "ppo"], int] = {
        "gradient": Joystick.training_characters,
        "ppo": FOR_LATENTS.characters,
    }
    options = RunOptions(overwrite=True, quiet=True)
    for column, (algorithm, character_count) in enumerate(character_counts.items(), 1):
        directory = shutil.copytree(BUNDLED_DIRECTORY, scratch_directory / algorithm)
        recipe = ControllerRecipe(algorithm)
        log = train_controller(directory, "joystick", recipe, options).metadata["log"]
        axes = figure.add_subplot(1, 2, column, title=algorithm)
        axes.plot([epoch["seconds"] for epoch in log], [epoch["reward"] for epoch in log])
        axes.set(xlabel="wall time, s", ylabel="its own training reward a frame")
        yield scale.format_row(
            f"`--algorithm {algorithm}`",
            score("joystick", directory),
            steps=int(log[-1]["step"]) * character_count * recipe.horizon,
            seconds=log[-1]["seconds"],
        )
    PLOT_PATH.parent.mkdir(exist_ok=True)
    figure.savefig(PLOT_PATH)


def measure_sb3_algorithm(
    scale: ReturnScale, algorithm: type[PPO] | type[SAC], round_steps: int, target: float
) -> Iterator[Row]:
    """Yield a row after each `round_steps` steps, until the normalised return exceeds `target`."""
    model = algorithm("MlpPolicy", gymnasium.make(ENV_ID), seed=0, device="cpu")

    def predict_actions(observations: Array) -> Array:
        actions, _ = model.predict(observations, deterministic=True)
        return actions

    total_seconds = 0.0
    for _ in range(MAX_SB3_ROUNDS):
        total_seconds += time_call(partial(model.learn, round_steps, reset_num_timesteps=False))[0]
        mean_return = score("joystick", policy=predict_actions)
        name = f"Unmodified SB3 {algorithm.__name__}"
        yield scale.format_row(name, mean_return, model.num_timesteps, total_seconds)
        if scale.normalize(mean_return) > target:
            break


def main(scratch_directory: Path) -> None:
    """Print the table of policies."""
    header = ["Policy", "Steps", "Seconds", "Return", "Gap closed"]
    print_table(header, measure_policies(scratch_directory))
