"""Latency per step, for benchmarks. It costs nothing when off, because nothing is wrapped."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from time import perf_counter
from typing import Literal, ParamSpec, TypeAlias, TypeVar

Stage: TypeAlias = Literal["features", "encoder", "search"]
StepTimes: TypeAlias = defaultdict[Stage, list[float]]
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_recording: ContextVar[StepTimes | None] = ContextVar("step_times", default=None)


@contextmanager
def record_steps() -> Iterator[StepTimes]:
    """Collect the seconds that each step takes in the streams opened inside this block."""
    times: StepTimes = defaultdict(list)
    token = _recording.set(times)
    try:
        yield times
    finally:
        _recording.reset(token)


def timed(stage: Stage, step: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Return `step` itself, or a timed version inside `record_steps`. Call this once, when a stream opens."""
    times = _recording.get()
    if times is None:
        return step

    def timed_step(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        started = perf_counter()
        result = step(*args, **kwargs)
        times[stage].append(perf_counter() - started)
        return result

    return timed_step
