import sys

import pytest

from envs.core import task_modules
from envs.tasks import REGISTERED_TASKS, resolve_task_class
from mocap.errors import InputError

TASK_SOURCE = """
import envs
import reach_settings

class Reach(envs.Task):
    name = "reach"
    version = {version}
    settings_version = reach_settings.VERSION
"""


@pytest.fixture(autouse=True)
def task_directories(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(task_modules, "_task_directories", [])
    for version in (1, 2):
        directory = tmp_path / f"v{version}"
        directory.mkdir()
        (directory / "reach_tasks.py").write_text(TASK_SOURCE.format(version=version))
        (directory / "reach_settings.py").write_text(f"VERSION = {version}")
    yield
    for name in ("reach_tasks", "reach_settings"):
        sys.modules.pop(name, None)
    REGISTERED_TASKS.clear()


@pytest.mark.parametrize("member", ["Reach", "reach"])
def test_files_with_one_name_give_their_own_classes(member):
    tasks = [resolve_task_class(f"v{version}/reach_tasks.py:{member}") for version in (1, 2, 1)]
    assert [task.version for task in tasks] == [1, 2, 1]


def test_task_file_imports_modules_beside_it():
    tasks = [resolve_task_class(f"v{version}/reach_tasks.py:Reach") for version in (1, 2)]
    assert [task.settings_version for task in tasks] == [1, 2]


def test_file_is_imported_once():
    resolve_task_class("v1/reach_tasks.py:Reach")
    assert resolve_task_class("v2/reach_tasks.py:Reach") is resolve_task_class(
        "v1/../v2/reach_tasks.py:Reach"
    )


def test_file_named_like_installed_module_is_imported(tmp_path):
    (tmp_path / "v2/json.py").write_text(TASK_SOURCE.format(version=3))
    assert resolve_task_class("v2/json.py:Reach").version == 3
    assert hasattr(sys.modules["json"], "loads")


def test_missing_file_is_refused_after_file_of_same_name_is_imported():
    resolve_task_class("v1/reach_tasks.py:Reach")
    with pytest.raises(InputError, match=r"v3/reach_tasks\.py: no such file"):
        resolve_task_class("v3/reach_tasks.py:Reach")
