"""A case is a named measurement, which yields figures."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from stapes.bench.comparison import describe
from stapes.bench.display import verdict
from stapes.bench.report import Mode, Result
from stapes.bench.setups import Setup, peer_setup


@dataclass(frozen=True, slots=True)
class Figure:
    name: str
    value: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None
    detail: str = ""
    """What it was worked out from."""

    @property
    def missed(self) -> bool:
        too_low = self.at_least is not None and self.value < self.at_least
        return too_low or (self.at_most is not None and self.value > self.at_most)


Figures = Iterator[Figure]
CASES: dict[str, Callable[[], Figures]] = {}
ONLY_BY_NAME: set[str] = set()


def case(function: Callable[[], Figures]) -> Callable[[], Figures]:
    CASES[function.__name__.replace("_", "-")] = function
    return function


def slow_case(function: Callable[[], Figures]) -> Callable[[], Figures]:
    ONLY_BY_NAME.add(function.__name__.replace("_", "-"))
    return case(function)


def beside(ours: Setup, peer: str, peer_model: str | None = None) -> list[Setup]:
    info = describe(ours)
    if info.fallback_reason:
        raise RuntimeError(f"{ours.model} is not on its fastest engine: {info.fallback_reason}")
    return [ours, peer_setup(peer, ours, info, peer_model)]


def speedup(name: str, ours: float, theirs: float, peer: str, at_least: float | None = None) -> Figure:
    return Figure(name, theirs / ours, "x", at_least, detail=f"{ours * 1e3:.1f} ms; {peer} {theirs * 1e3:.1f} ms")


def lead(name: str, ours: Result, peer: Result, mode: Mode = "file", at_least: float | None = None) -> Figure:
    return speedup(name, ours.speed[mode].seconds, peer.speed[mode].seconds, _named(peer), at_least)


def peak_memory(name: str, ours: Result, peer: Result, at_most: float) -> Figure:
    own, theirs = ours.startup.peak_megabytes, peer.startup.peak_megabytes
    return Figure(
        name, 100 * own / theirs, "%", at_most=at_most, detail=f"{own:.0f} MB; {_named(peer)} {theirs:.0f} MB"
    )


def error_rates(results: Sequence[Result], prefix: str = "") -> Figures:
    """Each engine's rate, and how the first one's differs."""
    for result in results:
        for errors in result.accuracy:
            comparison = "" if result is results[0] else f"; stapes less this: {verdict(errors)}"
            detail = f"deletions {errors.deletions:.2%} of {errors.n_units}{comparison}"
            yield Figure(f"{prefix}{errors.metric} of {result.label}", 100 * errors.rate, "%", detail=detail)


def speeds(results: Sequence[Result], prefix: str = "") -> Figures:
    for result in results:
        yield Figure(f"{prefix}speed of {result.label}", 1 / result.speed["file"].real_time_factor, "x real time")


def _named(peer: Result) -> str:
    return f"{'published graph' if peer.label == 'untouched' else f'{peer.label} {peer.version}'} {peer.precision}"
