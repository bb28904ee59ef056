"""Training a controller with Stable-Baselines3's PPO, inside the shared training loop."""

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import VecNormalize
from torch import Tensor, nn
from torch.optim import Optimizer

from mocap.errors import require
from motionvae.character.controller import Controller
from motionvae.models.symmetry import MirrorMap
from motionvae.options import ControllerRecipe
from motionvae.trainer.context import TrainingContext
from motionvae.trainer.loop import TrainingModule

from ..sb3 import MotionVecEnv
from ..task import Task

MIN_MINIBATCH_SIZE = 2  # PPO normalises the advantages within each minibatch
SEED_LIMIT = 2**32  # of NumPy's global generator, which Stable-Baselines3 seeds


class PPOTraining(TrainingModule):
    """PPO, with one rollout and the updates that follow it as each training step."""

    def __init__(self, task: Task, recipe: ControllerRecipe, context: TrainingContext) -> None:
        super().__init__()
        require(context.world_size == 1, "PPO trains in one process; run it without torchrun")
        settings = task.ppo
        character_count = recipe.characters or settings.characters
        rollout_size = character_count * recipe.horizon
        self.hidden_size = recipe.hidden
        self.learning_rate = recipe.rate or settings.learning_rate
        self.env = MotionVecEnv(task, character_count)
        self.normalized_env = VecNormalize(
            self.env, norm_obs=False, norm_reward=settings.scale_rewards, gamma=settings.discount
        )
        self.ppo = PPO(
            "MlpPolicy",
            self.normalized_env,
            learning_rate=lambda _: self.learning_rate,
            n_steps=recipe.horizon,
            batch_size=max(MIN_MINIBATCH_SIZE, rollout_size // settings.minibatches),
            n_epochs=settings.passes,
            gamma=settings.discount,
            gae_lambda=settings.gae_lambda,
            policy_kwargs={
                "net_arch": [self.hidden_size, self.hidden_size],
                "activation_fn": nn.ELU,
                "log_std_init": settings.log_noise,
            },
            seed=context.options.seed % SEED_LIMIT,
            device=context.device,
        )
        self.ppo.set_logger(Logger(None, []))
        self.policy = self.ppo.policy  # registered as a submodule, so that checkpoints hold it

    def configure_optimizers(self) -> list[Optimizer]:
        return [self.policy.optimizer]

    def on_epoch_start(self, context: TrainingContext) -> None:
        self.env.world.draws = context.draws

    def training_step(self, context: TrainingContext, *optimizers: Optimizer) -> dict[str, Tensor]:
        # PPO resets the optimiser's learning rate from this, so pass on the scheduled one.
        self.learning_rate = optimizers[0].param_groups[0]["lr"]
        mean_rewards = []

        def record_reward(*_: object) -> bool:
            mean_rewards.append(float(self.normalized_env.get_original_reward().mean()))
            return True  # continue the rollout

        rollout_size = self.ppo.n_steps * self.env.num_envs
        self.ppo.learn(rollout_size, record_reward, reset_num_timesteps=False)
        return {
            "reward": torch.tensor(mean_rewards).mean(),
            "exploration": self.policy.log_std.exp().mean(),
        }

    @property
    def controller(self) -> Controller:
        """A new controller that computes the policy's mean action."""
        controller = Controller(
            MirrorMap.from_pairs(self.policy.features_dim),
            self.hidden_size,
            MirrorMap.from_pairs(self.env.world.task.action_size),
        )
        first_layer, _, second_layer, _ = self.policy.mlp_extractor.policy_net
        source_layers = (first_layer, second_layer, self.policy.action_net)
        target_layers = list(controller.network)[::2]  # without the activations
        for target, source in zip(target_layers, source_layers, strict=True):
            target.load_state_dict(source.state_dict())
        return controller
