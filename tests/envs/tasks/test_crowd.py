import numpy as np

from envs.core.rollouts import Evaluator
from envs.policies.agents import make_agent
from envs.tasks.crowd import Crowd, compute_crossing_metrics

CHARACTER_COUNT = 24


def test_scripted_crowd_crosses_without_collisions(bundled_character):
    rollout = Evaluator(bundled_character, make_agent).collect_rollout(
        Crowd(bundled_character), CHARACTER_COUNT, 30 * 30, standing=True
    )
    positions = rollout.to_time_series(rollout.body.position)
    targets = rollout.to_time_series(rollout.goal["target"])
    pair_distances = np.linalg.norm(positions[:, None] - positions, axis=3)
    pair_distances[np.eye(CHARACTER_COUNT, dtype=bool)] = np.inf
    target_distances = np.linalg.norm(positions - targets, axis=2)
    metrics = compute_crossing_metrics(target_distances, pair_distances.min(1))
    assert metrics == {"arrived": 100, "touching": 0}
    assert pair_distances.min() < 1.2  # the characters did have to avoid one another
