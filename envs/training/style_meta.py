"""Meta-training the initial weights of a new style. Each task is behaviour cloning of one style."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from motionvae.character.styles import Style
from motionvae.draws import Draws
from motionvae.imitation.losses import ImitationLoss
from motionvae.imitation.style_database import StyleDatabase
from motionvae.options import MetaAlgorithm, MetaSettings
from motionvae.trainer.context import TrainingContext
from motionvae.trainer.loop import Schedule, fit
from motionvae.trainer.meta import Learner, MetaTrainingModule

from .styles import FINAL_RATE_FRACTION, iterate_cloning_losses

INNER_BATCH_SIZE = 48  # start frames in each inner step
# The inner rates are not learnt, since `learn` adapts with its own optimisers.
_BASE_RECIPE = MetaSettings(tasks=2, inner="rms", inner_rate=1e-3, outer_rate=1e-3, boost_rate=0)
# The step counts give each algorithm about the same time.
META_RECIPES = {
    "maml": replace(_BASE_RECIPE, algorithm="maml", steps=70, inner_steps=3),
    "first-order": replace(_BASE_RECIPE, algorithm="first-order", steps=130, inner_steps=3),
    "reptile": replace(_BASE_RECIPE, algorithm="reptile", steps=70, inner_steps=8),
}


class _CloningTask(NamedTuple):
    style: Style  # supplies only its posture and its coverage
    imitation: ImitationLoss


class _CloningLearner(Learner):
    def __init__(self, style: Style) -> None:
        super().__init__()
        self.style = style

    def forward(self, component: str, batch: _CloningTask, draws: Draws) -> Tensor:
        self.style.posture = batch.style.posture
        self.style.coverage = batch.style.coverage
        losses = iterate_cloning_losses(self.style, batch.imitation, INNER_BATCH_SIZE, draws)
        return torch.stack(list(losses)).mean()


class _StyleMetaTraining(MetaTrainingModule):
    def __init__(self, style: Style, tasks: list[_CloningTask], recipe: MetaSettings) -> None:
        super().__init__(_CloningLearner(style), recipe)
        self.tasks = tasks

    def sample_task(self, draws: Draws) -> tuple[_CloningTask, _CloningTask]:
        """Return one task twice: each loss samples new frames, so the query is still unseen."""
        task = self.tasks[int(draws.below(len(self.tasks), 1))]
        return task, task


def meta_train(
    untrained_styles: Sequence[tuple[Style, StyleDatabase]],
    algorithm: MetaAlgorithm,
    context: TrainingContext,
    steps: int | None = None,
) -> Style:
    """Return a style that holds meta-trained initial weights.

    `untrained_styles` are results of `create_style`. `steps` overrides META_RECIPES.
    """
    recipe = META_RECIPES[algorithm]
    first_style, _ = untrained_styles[0]
    initial_style = deepcopy(first_style).requires_grad_()
    tasks = [_CloningTask(style, ImitationLoss(database)) for style, database in untrained_styles]
    module = _StyleMetaTraining(initial_style, tasks, recipe)
    schedule = Schedule(steps or recipe.steps, recipe.epochs, FINAL_RATE_FRACTION)
    log = fit(module, schedule, context, title=algorithm)
    initial_style.metadata = {"algorithm": algorithm, "log": log}
    initial_style.name = "start"
    initial_style.posture = torch.zeros_like(initial_style.posture)
    return initial_style.requires_grad_(False)
