"""A user's task works wherever a built-in one does."""

import json
import shutil
import sys
from contextlib import contextmanager

import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch

import envs
from envs.tasks import REGISTERED_TASKS, resolve_task_class
from mocap.errors import InputError
from mocap.formats import read_motion
from motionvae.character.io.manifest import BUNDLED_DIRECTORY
from scripts.main import main

TASK_MODULE_SOURCE = """
import torch
import envs

class Reach(envs.Task):
    name, seconds = "reach", 1.0

    def reset(self, body, draws):
        return {"spot": draws.uniform(len(body.heading), 2, low=-4.0, high=4.0)}

    def observe(self, body, goal):
        return body.to_local(goal["spot"] - body.position) / 3

    def reward(self, body, goal):
        return -self.observe(body, goal).norm(dim=1)

class Branching(Reach):
    name = "branching"

    def observe(self, body, goal):
        observation = super().observe(body, goal)
        return observation if observation.sum() > 0 else 30 * observation
"""
TINY_PPO_FLAGS = ["--algorithm=ppo", "--steps=2", "--characters=4", "--horizon=4", "--quiet"]


@contextmanager
def enter_project(directory):
    """Work in `directory`, with the user's tasks in mine.py, and unregister them afterwards."""
    (directory / "mine.py").write_text(TASK_MODULE_SOURCE)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.chdir(directory)
        monkeypatch.setattr(sys, "path", list(sys.path))
        try:
            yield
        finally:
            sys.modules.pop("mine", None)
            REGISTERED_TASKS.clear()


@pytest.fixture(scope="module")
def trained_project(tmp_path_factory):
    """A directory whose `hero` is the bundled character with a controller for mine:Reach."""
    directory = tmp_path_factory.mktemp("project")
    with enter_project(directory):
        main(["copy", "-o", "hero"])
        main(
            ["train-controller", "hero", "--task=mine:Reach", "--tensorboard=logs", *TINY_PPO_FLAGS]
        )
    return directory


@pytest.fixture
def project(trained_project, tmp_path):
    """A copy of the trained `hero`, in the working directory."""
    shutil.copytree(trained_project / "hero", tmp_path / "hero")
    with enter_project(tmp_path):
        yield tmp_path


@pytest.fixture
def project_without_built_in_controllers(project, monkeypatch):
    """A project whose evaluation is quick."""
    for path in (BUNDLED_DIRECTORY / "controllers").iterdir():
        (project / "hero/controllers" / path.name).unlink()
    monkeypatch.setattr("envs.core.rollouts.Evaluator.choose_sample_size", lambda *_, **__: 2)


def test_training_logs_under_task_name(trained_project):
    assert list(trained_project.glob("logs/reach/events*"))


def test_task_is_generated_by_file_name(run_cli, project):
    run_cli("generate", "hero", "--task", "mine.py:Reach", "--seconds", 1, "-o", "out.bvh")
    assert len(read_motion(project / "out.bvh")) == 30


def test_c_export_takes_goal_as_command(run_cli, project):
    run_cli("export", "hero", "--task", "mine:Reach", "-o", "reach.c")
    assert "const float command[2]" in (project / "reach.h").read_text()


def test_onnx_export_matches_python(run_cli, project):
    run_cli("export", "hero", "--task", "mine:Reach", "-o", "reach.onnx")
    description = json.loads((project / "reach.json").read_text())
    assert description["goal"] == {"spot": {"index": 0, "shape": [2]}}

    class FixedReach(resolve_task_class("reach")):
        def reset(self, body, draws):
            return {"spot": torch.tensor([[3.0, 1.0]]).expand(len(body.heading), 2)}

    session = onnxruntime.InferenceSession(project / "reach.onnx")
    state = np.array([description["start_state"]], "f4")
    root = np.zeros((1, 3), "f4")
    for _ in range(29):
        inputs = {"state": state, "root": root, "command": np.array([[3, 1]], "f4")}
        state, root, _, position, _ = session.run(None, inputs)
    expected_position = envs.generate(FixedReach, "hero", seconds=1).root[-1]
    np.testing.assert_allclose(position[0], expected_position, atol=0.01)


@pytest.mark.usefixtures("project_without_built_in_controllers")
def test_evaluate_warns_of_controller_for_unknown_task():
    with pytest.warns(UserWarning, match="reach controller is left out.*`tasks`"):
        envs.evaluate("hero")


@pytest.mark.usefixtures("project_without_built_in_controllers")
def test_named_task_is_evaluated(run_cli):
    results = json.loads(run_cli("evaluate", "hero", "--task", "mine:Reach", "--json"))
    assert results["reach"]["mean_return"]


def test_export_of_task_that_requests_styles_applies_them(run_cli, project):
    run_cli("train-controller", "hero", "--task", "perform", *TINY_PPO_FLAGS)
    run_cli("export", "hero", "--task", "perform", "-o", "perform.onnx")
    description = json.loads((project / "perform.json").read_text())
    inputs = {
        "state": np.array([description["start_state"]], "f4"),
        "root": np.zeros((1, 3), "f4"),
        "command": np.array([description["start_command"]], "f4"),
    }
    state, *_ = onnxruntime.InferenceSession(project / "perform.onnx").run(None, inputs)
    assert state[0, description["style_index"] :][:6].any()


def test_registered_task_is_resolved_by_name_and_id(project, bundled_character):
    task_class = resolve_task_class("mine:Reach")
    REGISTERED_TASKS.clear()
    envs.register("Reach-v0", task_class)
    try:
        assert resolve_task_class("reach") is task_class
        assert resolve_task_class("Reach-v0") is task_class
        assert len(envs.generate("reach", bundled_character, seconds=0.2, policy="prior")) == 6
    finally:
        del gymnasium.registry["Reach-v0"]


@pytest.mark.parametrize(
    ("task", "message"), [("yours:Reach", "no module 'yours'"), ("mine:Rech", "no such class")]
)
def test_unknown_task_is_refused(run_cli, project, task, message):
    assert message in run_cli("generate", "--task", task, "-o", "out.bvh", fails=True)


def test_copy_refuses_existing_character(run_cli, project):
    assert "already exists" in run_cli("copy", "-o", "hero", fails=True)


def test_export_of_task_that_branches_on_tensor_is_refused(run_cli, project):
    run_cli("train-controller", "hero", "--task", "mine:Branching", *TINY_PPO_FLAGS)
    error = run_cli("export", "hero", "--task", "mine:Branching", "-o", "out.onnx", fails=True)
    assert "torch.where" in error


@pytest.mark.parametrize(
    ("method_name", "method", "message"),
    [
        ("reward", lambda _, body, goal: body.heading[:, None], r"reward\(\) .* shaped \(3, 1\)"),
        ("observe", lambda _, body, goal: body.heading, r"observe\(\) .* \(B, N\)"),
        ("reward", lambda _, body, goal: body.heading * np.nan, "not finite"),
        ("ended", lambda _, body, goal: body.heading, "booleans"),
        ("reset", lambda *_: {"spot": np.zeros((3, 2))}, "'spot'.* ndarray"),
    ],
)
def test_invalid_method_result_is_named(project, bundled_character, method_name, method, message):
    task_class = type("Invalid", (resolve_task_class("mine:Reach"),), {method_name: method})
    with pytest.raises(InputError, match=message):
        envs.score(task_class, bundled_character)
