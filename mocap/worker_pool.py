"""Running many small jobs in worker processes, with the results in submission order."""

import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from multiprocessing import current_process
from typing import Any

from mocap.errors import USES_FLAG_NAMES, use_flag_names

STARTUP_DELAY_SECONDS = (
    1.0  # of in-process work before the workers start, which takes about as long
)
IDLE_TIMEOUT_SECONDS = 20  # after which a worker exits, as it must if its parent was killed
PENDING_JOBS_PER_WORKER = 2  # bounds the results that are held in memory
_SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"
)


class WorkerPool:
    """A process pool that starts only once the jobs have run long enough to repay its startup.

    It uses loky, whose workers, unlike the standard library's, do not rerun the user's script.
    """

    def __init__(self, max_workers: int = sys.maxsize, at_once: bool = False) -> None:
        """Create the pool. `at_once` skips the startup delay, for jobs known to be long."""
        self._executor: Any = None
        self._worker_count = 0
        self._max_workers = max_workers
        self._start_time = time.monotonic() + (0 if at_once else STARTUP_DELAY_SECONDS)

    def submit[T, R](self, function: Callable[[T], R], job: T) -> Callable[[], R]:
        """Return a callable that returns the result of `function(job)`, or raises its exception."""
        if time.monotonic() >= self._start_time:
            self._start_workers()
        if self._executor is None:
            return partial(function, job)
        return self._executor.submit(_run_in_worker, function, job, USES_FLAG_NAMES.get()).result

    def map_jobs[T, R](
        self, function: Callable[[T], R], jobs: Iterable[T], is_portable: Callable[[T], bool]
    ) -> Iterator[tuple[T, Callable[[], R]]]:
        """Yield each job with a callable like that of `submit`.

        A job for which `is_portable` is false runs in this process, when its callable is called.
        """
        pending: deque[tuple[T, Callable[[], R]]] = deque()
        for job in jobs:
            get_result = self.submit(function, job) if is_portable(job) else partial(function, job)
            pending.append((job, get_result))
            if len(pending) > PENDING_JOBS_PER_WORKER * self._worker_count:
                yield pending.popleft()
        while pending:
            yield pending.popleft()

    def _start_workers(self) -> None:
        """Start the worker processes if this process can use any. This is attempted only once."""
        from loky import ProcessPoolExecutor, cpu_count

        self._start_time = float("inf")
        if cpu_count() <= 1 or current_process().daemon:  # a daemon may have no children
            return
        self._worker_count = min(cpu_count(), self._max_workers)
        self._executor = ProcessPoolExecutor(
            self._worker_count,
            timeout=IDLE_TIMEOUT_SECONDS,
            initializer=signal.signal,
            initargs=(signal.SIGINT, signal.SIG_IGN),
            env=_SINGLE_THREAD_ENVIRONMENT,
        )
        with _ignore_sigint():
            self._executor.submit(int)  # the first job starts every worker

    def close(self) -> None:
        """Stop the workers, dropping any jobs that remain after an error or an interruption."""
        if self._executor:
            self._executor.shutdown(kill_workers=True)


@contextmanager
def _ignore_sigint() -> Iterator[None]:
    """Ignore Ctrl-C in the block. New processes inherit this, and so print no traceback."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous_handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous_handler)


def _run_in_worker[T, R](function: Callable[[T], R], job: T, uses_flag_names: bool) -> R:
    """Run `function`, with messages that spell parameters as the parent process does."""
    with use_flag_names(uses_flag_names):
        return function(job)
