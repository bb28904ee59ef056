"""The velocity that a task calls for, inferred from its reward unless it overrides `pace`.

Imitation examples are matched on this velocity. If they were matched on the current one, a standing
character would only ever be shown more standing.
"""

import torch
from torch import Tensor

from mocap.geometry.vectors import compute_safe_norm
from motionvae.character.state import State
from motionvae.geometry import rotate_2d

from ..task import Goal, Task, find_overriding_class

LOOK_AHEAD_SECONDS = 0.5  # for which a candidate velocity is extrapolated
ASCENT_STEP_SIZES = (0.5, 0.35, 0.25, 0.15)  # m/s for the velocity, and radians for the turn


def has_target_velocity(task: Task) -> bool:
    """Return whether `task` states its target velocity, by overriding `pace`."""
    return find_overriding_class(task, "pace") is not None


def infer_target_velocity(task: Task, body: State, goal: Goal) -> tuple[Tensor, Tensor]:
    """Return a (B, 2) velocity and the (B,) turn before it, as `Task.pace` and `Task.turn` do.

    Both are detached from the autograd graph.
    """
    body = State(*(field.detach() for field in body))
    goal = {key: value.detach() for key, value in goal.items()}
    velocity = task.pace(body, goal)
    turn = task.turn(body, goal)
    if not has_target_velocity(task):
        for step_size in ASCENT_STEP_SIZES:
            velocity, turn = _ascend_reward(task, body, goal, velocity, turn, step_size)
    return velocity.detach(), turn.detach()


def _ascend_reward(
    task: Task, body: State, goal: Goal, velocity: Tensor, turn: Tensor, step_size: float
) -> tuple[Tensor, Tensor]:
    """Move `velocity` and `turn` by `step_size` along the reward's normalised gradient."""
    velocity = velocity.detach().requires_grad_()
    turn = turn.detach().requires_grad_()
    reward = task.reward(_extrapolate_root(body, velocity, turn), goal).sum()
    if not reward.requires_grad:
        return velocity, turn
    gradients = torch.autograd.grad(reward, (velocity, turn), materialize_grads=True)
    velocity_gradient, turn_gradient = gradients
    velocity_norm = compute_safe_norm(velocity_gradient)[:, None]
    turn_norm = compute_safe_norm(turn_gradient[:, None])
    return (
        velocity + step_size * task.size * velocity_gradient / velocity_norm,
        turn + step_size * turn_gradient / turn_norm,
    )


def _extrapolate_root(body: State, velocity: Tensor, turn: Tensor) -> State:
    """Return `body` in the same pose, after it has made `turn` and travelled at `velocity`."""
    return body._replace(
        position=body.position + rotate_2d(velocity, body.heading + turn / 2) * LOOK_AHEAD_SECONDS,
        heading=body.heading + turn,
        velocity=torch.stack([velocity[:, 0], body.velocity[:, 1], velocity[:, 1]], 1),
    )
