"""The table of built-in tasks."""

import pkgutil
import shutil
from pathlib import Path

import pytest

import envs
from envs import tasks
from envs.core.measured_task import MeasuredTask
from envs.tasks import BUILT_IN_TASKS, TASKS

SPRINT_MODULE = """
from envs.core.measured_task import Label, MeasuredTask

class SprintRace(MeasuredTask):
    name = "sprint"
    seconds = 0.5
    figure_labels = {"furthest": Label("Furthest run", "m")}

    def observe(self, body, goal):
        return body.heading[:, None]

    def reward(self, body, goal):
        return body.ground_velocity[:, 1]

    @classmethod
    def measure(cls, evaluator):
        metrics = super().measure(evaluator)
        return metrics | {"furthest": float(evaluator.first_rollout.body.position.max())}
"""
SPRINT_ROW = '"sprint": TaskEntry("sprint_race", "SprintRace", "MotionVAE/SprintRace-v0"),'
HELP_SCRIPT = """
import contextlib, sys
import envs  # the copy; the command line would otherwise import the installed package
from scripts.main import main

for command in ("play", "generate", "evaluate", "train-controller"):
    with contextlib.suppress(SystemExit):
        main([command, "--help"])
assert "torch" not in sys.modules
"""
COMMANDS_SCRIPT = """
import shutil
import gymnasium
from envs.core.rollouts import Evaluator
from motionvae.character.io.manifest import BUNDLED_DIRECTORY
from scripts.main import main

print(type(gymnasium.make("MotionVAE/SprintRace-v0").unwrapped.world).__name__)
shutil.copytree(BUNDLED_DIRECTORY, "hero", ignore=shutil.ignore_patterns("controllers"))
main("train-controller hero --task sprint --steps 1 --characters 2 --quiet".split())
main("generate hero --task sprint --seconds 0.2 -o sprint.bvh".split())
Evaluator.choose_sample_size = lambda *_, **__: 2
main("evaluate hero".split())
"""


def test_gymnasium_ids_map_to_task_names():
    assert envs.IDS == {
        "MotionVAE/Crowd-v0": "crowd",
        "MotionVAE/Joystick-v0": "joystick",
        "MotionVAE/Maze-v0": "maze",
        "MotionVAE/PathFollow-v0": "path",
        "MotionVAE/Perform-v0": "perform",
        "MotionVAE/RandomWalk-v0": "random",
        "MotionVAE/RoughGround-v0": "rough",
        "MotionVAE/Target-v0": "target",
    }


@pytest.mark.parametrize("name", BUILT_IN_TASKS)
def test_row_names_measured_task_with_its_key_as_name(name):
    assert issubclass(TASKS[name], MeasuredTask)
    assert vars(TASKS[name])["name"] == name


def test_every_task_module_has_row():
    module_names = [module.name for module in pkgutil.iter_modules(tasks.__path__)]
    public_names = {name for name in module_names if not name.startswith("_")}
    assert public_names == {entry.module for entry in BUILT_IN_TASKS.values()}


@pytest.fixture
def project_directory(tmp_path, monkeypatch):
    """A directory with a copy of `envs` that has one more built-in task."""
    package = Path(envs.__file__).parent
    monkeypatch.setenv("PYTHONPATH", str(package.parent))
    tasks_directory = shutil.copytree(package, tmp_path / "envs") / "tasks"
    (tasks_directory / "sprint_race.py").write_text(SPRINT_MODULE)
    table_path = tasks_directory / "__init__.py"
    last_row = '"target": TaskEntry('
    table_path.write_text(table_path.read_text().replace(last_row, f"{SPRINT_ROW} {last_row}"))
    return tmp_path


def test_added_task_is_listed_in_help_without_torch(project_directory, run_python):
    output = run_python("-c", HELP_SCRIPT, cwd=project_directory)
    assert " ".join(output.split()).count("sprint, target") >= 3


def test_added_task_is_traced_trained_generated_and_evaluated(project_directory, run_python):
    output = run_python("-c", COMMANDS_SCRIPT, cwd=project_directory)
    for expected in ("TracedWorld", "Wrote sprint.bvh", "Furthest run", "Mean return"):
        assert expected in output
