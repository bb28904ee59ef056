"""Parallel evaluation jobs. A rollout is too small for threads, so each job gets a process."""

import sys
from collections.abc import Callable, Generator
from contextlib import closing, contextmanager
from importlib.machinery import PathFinder

import torch

from mocap.worker_pool import WorkerPool

MAX_WORKERS = 6  # each holds torch, about 400 MB, and more would only wait for the longest job


class JobScheduler:
    """Runs jobs in worker processes where it can, and otherwise in this process."""

    def __init__(self, pool: WorkerPool, uses_workers: bool) -> None:
        self.pool = pool
        self.uses_workers = uses_workers

    def submit[R](self, job: Callable[[], R], portable: bool = True) -> Callable[[], R]:
        """Schedule `job`, and return a function that waits for its result.

        A job that is not `portable` runs in this process, when that function is called.
        """
        if portable and self.uses_workers:
            return self.pool.submit(_run_in_inference_mode, job)
        return job


@contextmanager
def open_job_scheduler(device: torch.device) -> Generator[JobScheduler]:
    """Yield a scheduler for jobs on `device`. Only CPU jobs go to worker processes."""
    with closing(WorkerPool(MAX_WORKERS, at_once=True)) as pool:
        yield JobScheduler(pool, uses_workers=device.type == "cpu" and not _is_package_shadowed())


def _run_in_inference_mode[R](job: Callable[[], R]) -> R:
    with torch.inference_mode():
        return job()


def _is_package_shadowed() -> bool:
    """Return whether a new process would import a project's own `envs` instead of this package."""
    package = sys.modules[__name__.partition(".")[0]]
    first_on_path = PathFinder.find_spec(package.__name__)
    return first_on_path is not None and first_on_path.origin != package.__file__
