"""Sampling-based model predictive control: a policy that needs no training."""

import torch
from torch import Tensor

from mocap.motion import FPS

from ..core.world import World

SAMPLE_COUNT = 128  # candidate plans per character
ELITE_COUNT = 8  # best candidates that are averaged, which is smoother than taking the best one
SEGMENT_ACTIONS = 3  # actions for which a plan holds one value, and after which it is improved
HORIZON_SEGMENTS = 7  # at one action per frame, long enough for a step and the start of a turn

# Weights of the noise that is drawn for each segment, and once for the whole plan. Their squares
# sum to 1. A turn needs the same offset for many frames, which independent noise seldom gives.
INDEPENDENT_NOISE_WEIGHT = 0.8
CORRELATED_NOISE_WEIGHT = 0.6

# Seconds ahead at which a reward counts for half. In a maze nearly every open-loop plan hits a wall
# in the end, and only a discount prefers the one that does so late, when there is time to replan.
REWARD_HALF_LIFE = 1.3


class CEMPlanner:
    """The cross-entropy method, with one iteration per segment, warm-started from the last plan.

    The warm start makes it commit to a turn; planning from scratch each frame circles a target.
    """

    def __init__(self) -> None:
        self.plan = torch.zeros(0)  # (B, HORIZON_SEGMENTS, action_size) after the first call
        self.action_count = 0

    @torch.no_grad()
    def __call__(self, world: World) -> Tensor:
        """Return the next (B, action_size) actions."""
        shape = (world.count, HORIZON_SEGMENTS, world.task.action_size)
        if self.plan.shape != shape:
            self.plan = world.body.heading.new_zeros(shape)
            self.action_count = 0
        if self.action_count % SEGMENT_ACTIONS == 0:
            shifted_plan = torch.cat([self.plan[:, 1:], torch.zeros_like(self.plan[:, :1])], 1)
            self.plan = improve_plan(world, shifted_plan)
        self.action_count += 1
        return self.plan[:, 0]


def improve_plan(world: World, plan: Tensor) -> Tensor:
    """Sample candidates around the (B, segments, action_size) `plan`, and average the best."""
    count, segment_count, action_size = plan.shape
    normal = world.draws.normal
    noise = INDEPENDENT_NOISE_WEIGHT * normal(count, SAMPLE_COUNT, segment_count, action_size)
    noise += CORRELATED_NOISE_WEIGHT * normal(count, SAMPLE_COUNT, 1, action_size)
    noise[:, 0] = 0  # the plan itself is a candidate
    candidates = (plan[:, None] + world.task.planner_noise * noise).clamp(-1, 1)
    elite_indices = simulate_returns(world, candidates).topk(ELITE_COUNT).indices
    return candidates.take_along_dim(elite_indices[..., None, None], 1).mean(1)


def simulate_returns(world: World, plans: Tensor) -> Tensor:
    """Return the (B, samples) discounted returns of (B, samples, segments, action_size) `plans`.

    Rewards stop when an episode terminates. Truncation is ignored: it says nothing about the plan,
    and the viewer and `generate` run past the time limit.
    """
    simulation = world.repeat_characters(plans.shape[1])
    discount = 0.5 ** (world.task.frames_per_action / (REWARD_HALF_LIFE * FPS))
    returns = plans.new_zeros(simulation.count)
    weights = plans.new_ones(simulation.count)
    for action in plans.flatten(0, 1).unbind(1):
        for _ in range(SEGMENT_ACTIONS):
            reward, terminated, _ = simulation.step(action)
            returns += weights * reward
            weights *= discount * ~terminated
    return returns.view(plans.shape[:2])
