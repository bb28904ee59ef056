"""The random walk task, which has no goal. The action is the latent."""

from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from mocap.analysis import motion_metrics
from mocap.analysis.coverage import compute_gait_fractions, compute_root_velocity
from mocap.analysis.motion_metrics import Metrics
from mocap.geometry.rotations import Array
from mocap.motion import FPS
from motionvae.character.state import State

from ..core.measured_task import Label, Labels, MeasuredTask
from ..core.rollouts import Evaluator
from ..task import Goal, Task

GAITS = ("standing", "walking", "running", "turning")
GAIT_WALK_COUNT = 256  # enough for the fraction of each gait; divergence is counted in all walks

# Posing whole skeletons is expensive, so the foot metrics have a separate, smaller rollout.
FOOT_WALK_COUNT = 8
FOOT_WALK_SECONDS = 20


class RandomWalk(MeasuredTask):
    """Observe only the body, and receive a reward of 1 per frame."""

    name = "random"
    signs = ()
    training_steps = 200
    starts_standing = False  # from rest, the prior often stays at rest
    follows_prior = True
    figure_labels: ClassVar[Labels] = {
        "walks": Label("Walks"),
        "seconds": Label("Length of each", "s"),
        "diverged": Label("Diverged"),
        **{gait: Label(gait.title(), "%") for gait in GAITS},
    }

    def observe(self, body: State, goal: Goal) -> Tensor:
        return body.position[:, :0]  # (B, 0); a slice keeps B dynamic in a traced graph

    def reward(self, body: State, goal: Goal) -> Tensor:
        return body.heading.new_ones(body.heading.shape)

    @classmethod
    def measure(cls, evaluator: Evaluator) -> Metrics:
        task = cls(evaluator.character)
        walk_count = evaluator.choose_sample_size(256, thorough=1000)
        seconds = evaluator.choose_sample_size(60, thorough=600)
        roots = _record_roots(evaluator, task, walk_count, seconds * FPS)
        standing_height = float(task.character.start().height)
        diverged = motion_metrics.find_diverged_rollouts(roots[..., 1], standing_height)
        velocities = np.concatenate(
            [compute_root_velocity(root[:, :3], root[:, 3]) for root in roots[:GAIT_WALK_COUNT]]
        )
        gait_fractions = compute_gait_fractions(velocities)
        rollout = evaluator.collect_rollout(task, FOOT_WALK_COUNT, FOOT_WALK_SECONDS * FPS)
        return {
            "walks": walk_count,
            "seconds": seconds,
            "diverged": int(diverged.sum()),
            **{gait: 100 * fraction for gait, fraction in gait_fractions.items()},
            **rollout.compute_foot_metrics(),
        }


def _record_roots(evaluator: Evaluator, task: Task, walk_count: int, frame_count: int) -> Array:
    """Return the hips' (walks, frames, 4) x, y, z and heading. y is NaN if the pose is not finite.

    Only these are kept, since the whole states of long walks would exhaust the memory.
    """
    roots = torch.empty(frame_count, walk_count, 4)
    for row, world in zip(roots, evaluator.iterate_world(task, walk_count), strict=False):
        body = world.body
        height = body.height.where(body.history.sum(1).isfinite(), torch.nan)
        row[:] = torch.stack([body.position[:, 0], height, body.position[:, 1], body.heading], 1)
    return roots.transpose(0, 1).numpy()
