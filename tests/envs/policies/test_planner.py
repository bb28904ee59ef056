import numpy as np
import pytest
import torch

from envs import Task, generate, score
from envs.core.world import World
from envs.evaluation.evaluate import create_evaluator
from envs.policies import planner
from envs.tasks import TASKS, make_task
from envs.tasks.joystick import Joystick
from envs.tasks.target import Target
from motionvae.draws import Draws


class FrameCounter(Task):
    """Each frame's reward is its number. The two episodes terminate after 5 and 100 frames."""

    name = "counter"
    penalises_motion = False
    seconds = 0.1

    def reset(self, body, draws):
        return {"frame": torch.ones(2), "last": torch.tensor([5, 100])}

    def advance(self, body, goal, draws):
        return goal | {"frame": goal["frame"] + 1}

    def reward(self, body, goal):
        return goal["frame"]

    def ended(self, body, goal):
        return goal["frame"] == goal["last"] + 1  # true for one frame only, like a wall contact


def simulate_counter_returns(character, frames_per_action, sample_count):
    task = FrameCounter(character)
    task.frames_per_action = frames_per_action
    plans = torch.zeros(2, sample_count, planner.HORIZON_SEGMENTS, 16)
    return planner.simulate_returns(World(task, 2, Draws(0)), plans)


@pytest.mark.parametrize(("frames_per_action", "frame_count"), [(1, 21), (2, 42)])
def test_return_includes_every_frame_until_termination(
    bundled_character, frames_per_action, frame_count, monkeypatch
):
    monkeypatch.setattr(planner, "REWARD_HALF_LIFE", np.inf)
    returns = simulate_counter_returns(bundled_character, frames_per_action, sample_count=3)
    assert returns.tolist() == [[15] * 3, [frame_count * (frame_count + 1) / 2] * 3]


def test_later_rewards_are_discounted(bundled_character, monkeypatch):
    monkeypatch.setattr(planner, "REWARD_HALF_LIFE", 2 / 30)
    returns = simulate_counter_returns(bundled_character, frames_per_action=2, sample_count=1)
    assert returns[0].item() == pytest.approx((1 + 2) + (3 + 4) / 2 + 5 / 4)


def test_planner_avoids_termination(bundled_character):
    class Bounded(Task):
        name = "bounded"
        penalises_motion = False
        seconds = 1.5

        def observe(self, body, goal):
            return body.position

        def reward(self, body, goal):
            return 1 + 0.1 * body.position.norm(dim=1)  # increases toward the boundary

        def ended(self, body, goal):
            return body.position.norm(dim=1) > 0.5

    world = World(Bounded(bundled_character), 1, Draws(0), standing=True)
    agent = planner.CEMPlanner()
    for _ in range(60):
        _, terminated, _ = world.step(agent(world))
        assert not terminated


def test_planner_reaches_target_behind_character(bundled_character):
    class TargetBehind(Target):
        def reset(self, body, draws):
            return {"target": torch.tensor([[1.0, -3.0]]).expand(len(body.heading), 2)}

    motion = generate(TargetBehind, bundled_character, seconds=6, policy="planner")
    assert np.linalg.norm(motion.root[:, ::2] - [1, -3], axis=1).min() < 0.7


@pytest.mark.parametrize("name", [name for name in TASKS if not TASKS[name].together])
def test_planner_scores_above_zero_actions(bundled_character, name, monkeypatch):
    monkeypatch.setattr(planner, "SAMPLE_COUNT", 32)
    task = make_task(name, bundled_character)
    task.seconds = 1 if task.frames_per_action == 1 else 4

    def choose_zero_actions(observations):
        return np.zeros((len(observations), task.action_size))

    baseline = score(task, policy=choose_zero_actions, episodes=3)
    assert score(task, policy="planner", episodes=3) > baseline


def test_planner_follows_separate_script_for_each_character(bundled_character):
    task = Joystick(bundled_character, commands=[[[1, 1, 1], [-1, 1, -1]]])
    rollout = create_evaluator(bundled_character, policy="planner").collect_rollout(task, 2, 60)
    assert rollout.body.heading[-2:].tolist() == pytest.approx([1, -1], abs=0.4)
