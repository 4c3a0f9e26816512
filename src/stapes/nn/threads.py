"""Spreading the steps of one recording over threads."""

import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Generic, TypeVar

_MOST_DEFAULT_THREADS = 4

Result = TypeVar("Result")

_JOBS_PER_THREAD = 2  # Enough waiting that no thread idles behind one long job.


class OrderedWork(Generic[Result]):
    """Starts jobs in order and returns their results in order. With one thread, the caller runs each at once."""

    def __init__(self, threads: int) -> None:
        self._pool = ThreadPoolExecutor(threads, "stapes-worker") if threads > 1 else None
        self._most_pending = threads * _JOBS_PER_THREAD
        self._pending: deque[Future[Result]] = deque()

    def add(self, job: Callable[[], Result]) -> list[Result]:
        """Return the results that fall due. It never peeks at the rest, so nothing depends on the threads' timing."""
        if not self._pool:
            return [job()]
        self._pending.append(self._pool.submit(job))
        return self._collect(leave=self._most_pending)

    def finish(self) -> list[Result]:
        results = self._collect(leave=0)
        self.abandon()
        return results

    def abandon(self) -> None:
        """Drop the jobs that have not started, and let the threads end."""
        if self._pool:
            self._pool.shutdown(wait=False, cancel_futures=True)

    def _collect(self, leave: int) -> list[Result]:
        return [self._pending.popleft().result() for _ in range(len(self._pending) - leave)]


def usable_cores() -> int:
    """The cores that this process may run on, or fewer if its container has a quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_bytes().split())
        cores = min(cores, max(quota // period, 1))
    return cores


def default_threads(jobs: int = 1) -> int:
    """The threads for each of `jobs` recordings that are decoded at once."""
    return max(min(usable_cores() // jobs, _MOST_DEFAULT_THREADS), 1)
