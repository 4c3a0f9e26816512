"""The one pool of threads, and the ways to use it. Its size follows the cores, however many callers there are.

A `Share` runs whole jobs, such as a server's steps. `OrderedWork` runs those of one recording, and the helpers in
`_team` split a single pass. The last two make their caller work too, so they finish even if no thread is free.
"""

import os
from collections import deque
from collections.abc import Callable, Sized
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from threading import Condition
from typing import Any, Final, Generic, TypeVar

from stapes.nn._team import Team, add_demand
from stapes.nn.cores import usable_cores

Result = TypeVar("Result")

_CORES = usable_cores()
POOL_SIZE: Final = max(_CORES, 2)
"""With only one thread, a server's clients would wait for the whole of each other's steps."""
_MOST_DEFAULT_THREADS = 4
_JOBS_PER_THREAD = 2  # Enough waiting that no thread idles behind one long job.

_pool: ThreadPoolExecutor
_jobs_of_recording: ContextVar[Sized] = ContextVar("unfinished_jobs", default=())


def _open_pool() -> None:
    """Its threads start on first use. A forked child has none of its parent's."""
    global _pool
    _pool = ThreadPoolExecutor(POOL_SIZE, "stapes-worker")
    add_demand(-add_demand(0))


_open_pool()
os.register_at_fork(after_in_child=_open_pool)


def default_threads(jobs: int = 1) -> int:
    """The threads for each of `jobs` recordings that are decoded at once."""
    return max(min(usable_cores() // jobs, _MOST_DEFAULT_THREADS), 1)


def threads_for_pass(threads: int) -> int:
    """A recording's `threads` go to its unfinished jobs first, and only those left over help with a pass."""
    return max(min(threads, _CORES) // max(len(_jobs_of_recording.get()), 1), 1)


def start_helper(assist: Callable[[Team], None], team: Team) -> None:
    with suppress(RuntimeError):  # No thread can be started, or the interpreter is closing. The pass manages alone.
        _pool.submit(assist, team)


class Share(Executor):
    """Starts jobs in order, on at most `threads` of the pool's threads."""

    def __init__(self, threads: int) -> None:
        self._threads, self._n_running = threads, 0
        self._waiting: deque[tuple[Future[Any], Callable[[], Any]]] = deque()
        self._changed = Condition()

    def submit(self, job: Callable[..., Result], /, *arguments: Any, **keywords: Any) -> Future[Result]:
        future: Future[Result] = Future()
        with self._changed:
            self._waiting.append((future, partial(job, *arguments, **keywords)))
            if self._n_running < self._threads:
                _pool.submit(self._run_all)
                add_demand(1)
                self._n_running += 1
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        with self._changed:
            while cancel_futures and self._waiting:
                self._waiting.pop()[0].cancel()
            self._changed.wait_for(lambda: not wait or self._n_running <= 0)

    def run_next(self) -> bool:
        """Run a job on this thread, if one is waiting."""
        with self._changed:
            if not self._waiting:
                return False
            future, job = self._waiting.popleft()
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(job())
            except BaseException as error:
                future.set_exception(error)
                if isinstance(error, KeyboardInterrupt):  # It is meant for this thread, not for the job.
                    raise
        return True

    def _run_all(self) -> None:
        while True:
            with suppress(KeyboardInterrupt):  # Only a job can have raised it here, and its future holds it.
                self.run_next()
            with self._changed:
                if not self._waiting:
                    add_demand(-1)
                    self._n_running -= 1
                    self._changed.notify_all()
                    return


class OrderedWork(Generic[Result]):
    """Starts jobs in order and returns their results in order. The caller is one of the `threads`."""

    def __init__(self, threads: int) -> None:
        self._others = Share(threads - 1) if threads > 1 else None
        self._most_pending = threads * _JOBS_PER_THREAD
        self._pending: deque[Future[Result]] = deque()
        self._unfinished: set[Callable[[], Result]] = set()

    def add(self, job: Callable[[], Result]) -> list[Result]:
        """Return the results that fall due. It never peeks at the rest, so nothing depends on the threads' timing."""
        if not self._others:
            return [job()]
        self._unfinished.add(job)
        self._pending.append(self._others.submit(self._run, job))
        return self._collect(leave=self._most_pending)

    def finish(self) -> list[Result]:
        return self._collect(leave=0)

    def abandon(self) -> None:
        """Drop the jobs that have not started."""
        if self._others:
            self._others.shutdown(wait=False, cancel_futures=True)

    def _run(self, job: Callable[[], Result]) -> Result:
        token = _jobs_of_recording.set(self._unfinished)
        try:
            return job()
        finally:
            self._unfinished.discard(job)
            _jobs_of_recording.reset(token)

    def _collect(self, leave: int) -> list[Result]:
        return [self._await(self._pending.popleft()) for _ in range(len(self._pending) - leave)]

    def _await(self, future: Future[Result]) -> Result:
        while not future.done() and self._others and self._others.run_next():
            pass
        return future.result()
