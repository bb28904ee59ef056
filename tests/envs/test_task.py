import pytest

import envs
from envs import ppo_settings
from envs.task import find_overriding_class
from envs.tasks import REGISTERED_TASKS
from mocap.errors import InputError


class Forward(envs.Task):
    seconds = 0.1

    def observe(self, body, goal):
        return body.velocity

    def reward(self, body, goal):
        return body.velocity[:, 2]


def test_default_method_has_no_overriding_class():
    assert find_overriding_class(Forward, "pace") is None


def test_overriding_class_is_nearest_definition():
    subclass = type("Subclass", (Forward,), {"observe": lambda self, body, goal: body.position})
    assert find_overriding_class(subclass, "observe") is subclass
    assert find_overriding_class(subclass, "reward") is Forward


def test_method_reassigned_to_default_is_not_overridden():
    subclass = type("Subclass", (Forward,), {"reward": envs.Task.reward})
    assert find_overriding_class(subclass, "reward") is None


def test_function_assigned_to_instance_is_override(bundled_character):
    task = Forward(bundled_character)
    assert find_overriding_class(task, "pace") is None
    task.pace = lambda body, goal: body.ground_velocity
    assert find_overriding_class(task, "pace") is Forward


def test_name_defaults_to_class_name(bundled_character):
    assert Forward(bundled_character).name == "Forward"
    assert type("Faster", (Forward,), {}).name == "Faster"


def test_task_without_name_generates_motion(bundled_character):
    assert len(envs.generate(Forward, bundled_character, seconds=0.1)) == 3


def test_task_without_name_is_evaluated(trained_directory, monkeypatch):
    monkeypatch.setattr("envs.core.rollouts.Evaluator.choose_sample_size", lambda *_, **__: 2)
    results = envs.evaluate(trained_directory, policies={Forward: "prior"})
    REGISTERED_TASKS.clear()
    assert "mean_return" in results["Forward"]


def test_training_refuses_task_without_name(trained_directory):
    with pytest.raises(InputError, match="Forward needs a name"):
        envs.train_controller(trained_directory, Forward)


@pytest.mark.parametrize(
    ("sees_body", "planner_noise", "settings"),
    [(True, 0.17, ppo_settings.FOR_LATENTS), (False, 0.5, ppo_settings.FOR_COMMANDS)],
)
def test_policy_defaults_follow_sees_body(bundled_character, sees_body, planner_noise, settings):
    task = Forward(bundled_character)
    task.sees_body = sees_body
    assert task.planner_noise == planner_noise
    assert task.ppo == settings
