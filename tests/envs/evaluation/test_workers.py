import os

import pytest
import torch

from envs.evaluation.evaluate import create_evaluator
from envs.evaluation.skills import create_skill_jobs
from envs.evaluation.workers import open_job_scheduler

pytestmark = pytest.mark.usefixtures("two_cores")
CPU = torch.device("cpu")


@torch.no_grad()
def test_portable_job_gives_same_metrics_in_worker_process(bundled_character):
    job = create_skill_jobs(create_evaluator(bundled_character), None, [])["actions/punch"]
    with open_job_scheduler(bundled_character.device) as scheduler:
        get_result = scheduler.submit(job)
        get_process_id = scheduler.submit(os.getpid)
        assert job().generated == get_result().generated
        assert get_process_id() != os.getpid()


def test_non_portable_job_runs_in_calling_process():
    with open_job_scheduler(CPU) as scheduler:
        assert scheduler.submit(os.getpid, portable=False)() == os.getpid()


def test_job_runs_in_calling_process_if_envs_package_is_shadowed(tmp_path, monkeypatch):
    (tmp_path / "envs").mkdir()
    (tmp_path / "envs" / "__init__.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    with open_job_scheduler(CPU) as scheduler:
        assert scheduler.submit(os.getpid)() == os.getpid()
