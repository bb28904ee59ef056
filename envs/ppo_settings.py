"""PPO settings that differ from Stable-Baselines3's defaults. `Task.ppo` selects a set."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PPOSettings:
    """PPO's hyperparameters for one task.

    A `ControllerRecipe` overrides the number of characters, the learning rate and the step limit.
    """

    discount: float
    log_noise: float  # log of the actions' initial standard deviation
    learning_rate: float
    characters: int  # parallel environments
    scale_rewards: bool  # whether to divide by the running standard deviation of the return
    most_steps: int = 450  # caps `Task.training_steps`: a PPO step costs more than a gradient step
    passes: int = 4  # epochs over each rollout; simulating more is cheaper than SB3's ten
    minibatches: int = 8  # per epoch
    gae_lambda: float = 0.9  # assigns credit over about ten actions, well inside one rollout


# One action per frame, with a dense reward that starts far below zero. The discount's horizon is
# about a second. A policy that observes the whole body is sensitive to small weight updates.
FOR_LATENTS = PPOSettings(
    discount=0.96, log_noise=-0.7, learning_rate=3e-4, characters=128, scale_rewards=True
)
# Commands to another controller, with sparse rewards of about 1 that lie some fifty actions ahead.
FOR_COMMANDS = PPOSettings(
    discount=0.98, log_noise=-0.9, learning_rate=1e-3, characters=256, scale_rewards=False
)
