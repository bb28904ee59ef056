"""Selection of the agent for a task: a user's policy, a controller, the prior or the planner."""

from collections.abc import Callable
from typing import Any, cast

from torch import Tensor

from mocap.errors import require
from mocap.geometry.rotations import Array

from ..core.world import Agent, World
from ..task import Task, find_overriding_class
from .controller_validation import check_controller
from .planner import CEMPlanner
from .random_walk import RandomWalkPolicy
from .target_velocity import has_target_velocity

Policy = Callable[[Array], Any] | str | None


def make_agent(task: Task, policy: Policy = None) -> Agent:
    """Create the agent that runs `policy` on `task`.

    `policy` is a function from (B, N) observations to (B, action_size) actions, "planner", "prior",
    or None for the best that the character has.
    """
    if callable(policy):
        return lambda world: world.validate_actions(policy(world.observe().cpu().numpy()))
    require(
        policy in (None, "planner", "prior"),
        f'policy must be a callable, "planner", "prior" or None, not {policy!r}',
    )
    if policy == "planner":
        return CEMPlanner()
    if policy == "prior":
        return _make_prior_agent(task)
    agent = _make_default_agent(task)
    return _add_joystick_fallback(task, agent) if _can_use_joystick(task) else agent


def has_own_policy(task_class: type[Task]) -> bool:
    """Return whether `task_class` has a scripted policy."""
    return find_overriding_class(task_class, "own_policy") is not None


def _make_default_agent(task: Task) -> Agent:
    character = task.character
    if task.name in character.controllers:
        controller = character.controllers[task.name]
        check_controller(controller, task)
        return lambda world: controller(world.observe(), world.body.clock)
    if has_own_policy(type(task)):
        return lambda world: cast(Tensor, task.own_policy(world.body, world.goal))
    if task.follows_prior:
        return RandomWalkPolicy() if character.joystick.is_trained else _make_prior_agent(task)
    return CEMPlanner()


def _make_prior_agent(task: Task) -> Agent:
    character = task.character
    require(
        task.action_size == character.recipe.latent,
        f"the {task.name} task's actions are not latents, so it cannot use the prior",
    )
    return lambda world: character.model.sample_actions(world.count, world.draws)


def _can_use_joystick(task: Task) -> bool:
    """Return whether the joystick controller can perform `task` by following `task.command`."""
    character = task.character
    has_latent_actions = task.action_size == character.recipe.latent and not task.steers
    return has_latent_actions and has_target_velocity(task) and character.joystick.is_trained


def _add_joystick_fallback(task: Task, agent: Agent) -> Agent:
    """Wrap `agent`, which handles only the plain style on a level floor.

    On terrain, in a style or during an action, the joystick controller acts instead.
    """
    character = task.character

    def choose_action(world: World) -> Tensor:
        if character.ground or character.skills.is_active(world.body):
            return character.steer(world.body, task.command(world.body, world.goal))
        return agent(world)

    return choose_action
