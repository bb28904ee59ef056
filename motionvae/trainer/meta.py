"""MAML, first-order MAML and Reptile: initial weights from which a few steps learn a new task."""

from collections.abc import Iterable
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.optim import Adam, Optimizer

from motionvae.draws import Draws
from motionvae.options import MetaSettings
from motionvae.trainer.context import TrainingContext
from motionvae.trainer.loop import TrainingModule

type NamedTensors = dict[str, Tensor]

RMS_EPSILON = 1e-12  # added to the mean squared gradient, so that a zero gradient is not 0 / 0
TASK_SEED_LIMIT = 2**31
# The parameter that holds, for each of the model's tensors, the log of a factor on its inner rate.
LOG_RATE_FACTORS_KEY = "boosts"


class Learner(nn.Module):
    """A model whose child modules are updated in turn, each with its own loss and optimiser."""

    betas: ClassVar[tuple[float, float]] = (0.9, 0.999)  # of Adam

    def get_update_order(self) -> list[str]:
        """Return the names of the child modules to update on each batch, in order."""
        return [name for name, _ in self.named_children()]

    def forward(self, component: str, batch: Any, draws: Draws) -> Tensor:
        """Return the loss that the child module named `component` minimises."""
        raise NotImplementedError

    def augment_support(self, support: Any, recipe: Any, draws: Draws) -> Any:
        """Return the batch for one inner-loop step on `support`."""
        return support

    def create_optimizer(self, parameters: Iterable[Tensor], learning_rate: float) -> Optimizer:
        """Create the optimiser for `parameters`."""
        return Adam(parameters, learning_rate, self.betas, fused=True)


def run_inner_loop(
    model: Learner,
    support: Any,
    recipe: MetaSettings,
    log_rate_factors: Tensor,
    draws: Draws,
    second_order: bool = False,
) -> NamedTensors:
    """Return the parameters after gradient descent on `support`, as a function of the model's.

    `log_rate_factors` has one element for each parameter tensor: the log of a factor on
    `recipe.inner_rate`. With `second_order`, the gradients are differentiable too.
    """
    parameters: NamedTensors = dict(model.named_parameters())
    learning_rates = dict(zip(parameters, recipe.inner_rate * log_rate_factors.exp(), strict=True))
    squared_sums: dict[str, Any] = dict.fromkeys(parameters, 0)
    for step in range(1, recipe.inner_steps + 1):
        batch = model.augment_support(support, recipe, draws)
        decay = 1 - (step - 1) / recipe.inner_steps if recipe.falling else 1.0
        for component in model.get_update_order():
            # New views, or the gradient would also flow through the other components' updates.
            views = {
                name: parameter.view_as(parameter)
                for name, parameter in _select_component(parameters, component).items()
            }
            loss = functional_call(model, parameters | views, (component, batch, draws))
            gradients = torch.autograd.grad(loss, list(views.values()), create_graph=second_order)
            for name, gradient in zip(views, gradients, strict=True):
                if recipe.inner == "rms":
                    squared_sums[name] = squared_sums[name] + gradient.detach().square()
                    gradient = gradient * (squared_sums[name] / step + RMS_EPSILON).rsqrt()
                parameters[name] = torch.addcmul(
                    views[name], gradient, learning_rates[name], value=-decay
                )
    return parameters


def compute_meta_gradients(
    model: Learner,
    support: Any,
    query: Any,
    recipe: MetaSettings,
    log_rate_factors: Tensor,
    draws: Draws,
) -> tuple[NamedTensors, NamedTensors]:
    """Return one task's meta-gradients, and each component's loss on `query` after adaptation.

    The gradients are keyed by parameter name, and by LOG_RATE_FACTORS_KEY for `log_rate_factors`.
    """
    initial: NamedTensors = dict(model.named_parameters())
    adapted = run_inner_loop(
        model, support, recipe, log_rate_factors, draws, second_order=recipe.algorithm == "maml"
    )
    meta_gradients = {LOG_RATE_FACTORS_KEY: torch.zeros_like(log_rate_factors)}
    losses = {}
    for component in dict.fromkeys(model.get_update_order()):
        parameters = _select_component(initial, component)
        loss = functional_call(model, adapted, (component, query, draws))
        losses[f"{component}_loss"] = loss
        if recipe.algorithm == "reptile":
            gradients = [
                (parameter - adapted[name]).detach() / recipe.inner_rate
                for name, parameter in parameters.items()
            ]
        else:
            *gradients, rate_gradient = torch.autograd.grad(
                loss, [*parameters.values(), log_rate_factors], retain_graph=True
            )
            component_mask = rate_gradient.new_tensor([name in parameters for name in initial])
            meta_gradients[LOG_RATE_FACTORS_KEY] += rate_gradient * component_mask
        meta_gradients |= dict(zip(parameters, gradients, strict=True))
    return meta_gradients, losses


def _select_component(parameters: NamedTensors, component: str) -> NamedTensors:
    return {name: value for name, value in parameters.items() if name.startswith(f"{component}.")}


class MetaTrainingModule(TrainingModule):
    """The outer loop of meta-learning. A subclass implements `sample_task`."""

    def __init__(self, model: Learner, recipe: MetaSettings) -> None:
        super().__init__()
        self.model = model
        self.recipe = recipe
        # The log rate factors. The attribute's name is a checkpoint key.
        self.boosts = nn.Parameter(torch.zeros(len(list(model.parameters()))))

    def sample_task(self, draws: Draws) -> tuple[Any, Any]:
        """Return a task's support batch, to adapt to, and its query batch, to evaluate on."""
        raise NotImplementedError

    def configure_optimizers(self) -> list[Optimizer]:
        return [
            self.model.create_optimizer(self.model.parameters(), self.recipe.outer_rate),
            Adam([self.boosts], self.recipe.boost_rate),
        ]

    def training_step(self, context: TrainingContext, *optimizers: Optimizer) -> dict[str, Tensor]:
        task_count = context.get_local_batch_size(self.recipe.tasks)
        means: NamedTensors = {}
        for seed in context.draws.below(TASK_SEED_LIMIT, task_count).tolist():
            support, query = self.sample_task(Draws(seed))
            draws = Draws(seed, 1, device=context.device)
            gradients, losses = compute_meta_gradients(
                self.model, support, query, self.recipe, self.boosts, draws
            )
            for name, value in (gradients | losses).items():
                means[name] = means.get(name, 0) + value.detach() / task_count
        parameters = dict(self.model.named_parameters()) | {LOG_RATE_FACTORS_KEY: self.boosts}
        for name, parameter in parameters.items():
            parameter.grad = means.pop(name).contiguous()
        context.update(None, *optimizers)
        return means  # only the losses remain
