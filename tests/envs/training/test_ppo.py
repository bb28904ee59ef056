import pytest

from envs.ppo_settings import PPOSettings
from envs.tasks import make_task
from envs.training.ppo import PPOTraining
from motionvae import RunOptions
from motionvae.options import ControllerRecipe
from motionvae.trainer.context import TrainingContext

SETTINGS = PPOSettings(
    discount=0.5,
    log_noise=-2.0,
    learning_rate=0.125,
    characters=6,
    scale_rewards=True,
    passes=3,
    minibatches=2,
    gae_lambda=0.25,
)


@pytest.fixture(scope="module")
def module(trained_directory):
    task = make_task("target", trained_directory)
    task.ppo = SETTINGS
    return PPOTraining(task, ControllerRecipe(horizon=4), TrainingContext(RunOptions(quiet=True)))


def test_task_sets_ppo_hyperparameters(module):
    ppo = module.ppo
    assert (ppo.gamma, ppo.gae_lambda, ppo.n_epochs, ppo.batch_size) == (0.5, 0.25, 3, 12)
    assert module.learning_rate == 0.125


def test_task_sets_reward_scaling(module):
    assert module.normalized_env.norm_reward


def test_task_sets_exploration_noise(module):
    assert (module.policy.log_std == -2).all()
