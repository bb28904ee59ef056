import pytest
import torch

from envs import Task
from envs.policies.target_velocity import infer_target_velocity
from envs.tasks.joystick import Joystick


def create_task(character, compute_reward):
    members = {"reward": lambda self, body, goal: compute_reward(body)}
    return type("UserTask", (Task,), members)(character)


def test_standing_character_gets_velocity_that_maximises_reward(bundled_character, body):
    def compute_reward(state):
        return -(state.velocity[:, 2] - 1).abs() - (state.heading + 0.6).abs()

    task = create_task(bundled_character, compute_reward)
    velocity, turn = infer_target_velocity(task, body(), {})
    assert velocity[0].tolist() == pytest.approx([0, 1], abs=0.15)
    assert turn.item() == pytest.approx(-0.6, abs=0.15)


@pytest.mark.parametrize(
    "compute_reward",
    [lambda state: state.height, lambda state: state.height + 0 * state.heading],
    ids=["no gradient", "zero gradient"],
)
def test_reward_independent_of_root_keeps_current_velocity(bundled_character, body, compute_reward):
    task = create_task(bundled_character, compute_reward)
    velocity, turn = infer_target_velocity(task, body(velocity=[0.1, 0, 2]), {})
    assert velocity[0].tolist() == pytest.approx([0.1, 2])
    assert turn.item() == pytest.approx(0)


def test_overridden_pace_is_used_unchanged(bundled_character, body):
    goal = {"command": torch.tensor([[1.0, 2, 1]])}
    velocity, turn = infer_target_velocity(Joystick(bundled_character), body(), goal)
    assert velocity[0].tolist() == pytest.approx([0, 2])
    assert turn.item() == pytest.approx(1)
