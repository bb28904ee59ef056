"""What is installed, and that a project's own `envs` folder and ours do not hide each other."""

import re
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SETUP = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]


def test_all_packages_are_installed():
    packages = {
        ".".join([name, *file.parent.relative_to(ROOT / directory).parts])
        for name, directory in SETUP["package-dir"].items()
        for file in (ROOT / directory).rglob("*.py")
    }
    assert packages - set(SETUP["packages"]) == set()


def test_envs_imports_itself_only_by_relative_names():
    absolute = re.compile(r"^\s*(from|import) envs\b", re.M)
    assert [
        file for file in (ROOT / "envs").rglob("*.py") if absolute.search(file.read_text())
    ] == []


@pytest.mark.parametrize("files", [["cartpole.py"], ["cartpole.py", "__init__.py", "task.py"]])
def test_works_beside_another_envs_package(run_python, tmp_path, monkeypatch, files):
    site, project = tmp_path / "site", tmp_path / "project"
    site.mkdir()
    for name, directory in SETUP["package-dir"].items():  # as a wheel lays them out
        (site / name).symlink_to(ROOT / directory)
    (project / "envs").mkdir(parents=True)
    for file in files:
        (project / "envs" / file).write_text("NAME = 'theirs'")
    monkeypatch.setenv("PYTHONPATH", str(site))
    run_python("-c", (ROOT / "tests/envs/beside_other_envs.py").read_text(), cwd=project)
    run_python("-m", "motionvae_cli", "generate", "--seconds", 0.2, "-o", "a.bvh", cwd=project)
    assert (project / "a.bvh").exists()
