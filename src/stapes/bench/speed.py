"""Timing engines that are loaded: their speed, their steps and their delay."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from time import perf_counter, process_time
from typing import Final, TypeVar

import numpy as np

from stapes.bench.engines import Engine, Heard
from stapes.bench.report import Delay, Latency, Mode, Speed
from stapes.nn.timing import record_steps
from stapes.protocols import SAMPLE_RATE, Samples

PIECE_SECONDS: Final = 0.02
"""What a live stream is fed at a time, as a sound card would."""
_SILENCE_SECONDS = 3  # Longer than any default endpoint.

Entrant = TypeVar("Entrant")


def taking_turns(entrants: Sequence[Entrant], rounds: int, start: int = 0) -> Iterator[Entrant]:
    """Each once a round, with a different one first each time, so that heat and other programs slow all alike."""
    for first in range(start, start + rounds):
        for offset in range(len(entrants)):
            yield entrants[(first + offset) % len(entrants)]


def median_seconds(
    jobs: Sequence[Callable[[], object]],
    rounds: int,
    clock: Callable[[], float] = perf_counter,
    *,
    warm_up: bool = True,
) -> list[float]:
    """Time any jobs side by side, by default after a round that warms them up."""
    seconds: list[list[float]] = [[] for _ in jobs]
    for index in taking_turns(range(len(jobs)), rounds + warm_up):
        started = clock()
        jobs[index]()
        seconds[index].append(clock() - started)
    return [float(np.median(times[-rounds:])) for times in seconds]


def pieces_of(samples: Samples, seconds: float = PIECE_SECONDS) -> list[Samples]:
    size = round(seconds * SAMPLE_RATE)
    return [samples[start : start + size] for start in range(0, len(samples), size)]


@dataclass(slots=True)
class Stopwatch:
    """The runs of one engine in one mode."""

    engine: Engine
    mode: Mode
    texts: list[str] = field(default_factory=list)
    _times: list[list[tuple[float, float]]] = field(default_factory=list)
    """By clip and round: the clock's and the CPU's."""
    _steps: defaultdict[str, list[float]] = field(default_factory=lambda: defaultdict(list))

    def next_clip(self) -> None:
        self._times.append([])
        self.texts.append("")

    def run(self, samples: Samples, language: str | None) -> None:
        pieces = pieces_of(samples) if self.mode == "live" else None
        with record_steps() as steps:
            started, cpu_started = perf_counter(), process_time()
            if pieces is None:
                self.texts[-1] = self.engine.run(samples, language)
            else:
                self.texts[-1] = self._run_live(pieces, language, steps["encoder"])
            self._times[-1].append((perf_counter() - started, process_time() - cpu_started))
        for stage, seconds in steps.items():
            self._steps[stage] += seconds

    def _run_live(self, pieces: list[Samples], language: str | None, encoder_steps: list[float]) -> str:
        live, chunks = self.engine.open(language), self._steps["whole chunk"]
        for piece in pieces:
            n_steps, started = len(encoder_steps), perf_counter()
            live.feed(piece)
            if len(encoder_steps) > n_steps:
                chunks.append(perf_counter() - started)
        return live.finish()

    def speed(self, audio_seconds: float) -> Speed:
        times = np.array(self._times)
        seconds, cpu_seconds = np.median(times, axis=1).sum(axis=0).tolist()
        spread = float(np.ptp(times[..., 0].sum(axis=0))) / seconds
        return Speed(seconds, cpu_seconds, seconds / audio_seconds, spread)

    def latencies(self) -> dict[str, Latency]:
        total = float(np.sum(self._times, axis=(0, 1))[0])
        stages = [stage for stage in ("features", "encoder", "search", "whole chunk") if self._steps[stage]]
        return {stage: latency_of(self._steps[stage], total) for stage in stages}


def latency_of(seconds: Sequence[float], total: float) -> Latency:
    median, p95, p99, worst = np.percentile(seconds, [50, 95, 99, 100]).tolist()
    count = len(seconds)
    return Latency(
        count, median, p95 if count >= 20 else None, p99 if count >= 100 else None, worst, sum(seconds) / total
    )


def measure_delay(engine: Engine, speech: Samples, language: str | None) -> Delay:
    """`speech` ends with its last word."""
    end = len(speech) / SAMPLE_RATE
    listener = _PacedListener(engine, language)
    listener.hear(speech)
    told = listener.finish() - end
    if not engine.finds_pauses:
        return Delay(told, None)
    listener = _PacedListener(engine, language)
    listener.hear(speech)
    finals = listener.hear(np.zeros(_SILENCE_SECONDS * SAMPLE_RATE, np.float32))
    return Delay(told, finals[-1] - end if finals else None)


class _PacedListener:
    """A stream on a clock that skips the waits for audio. An engine that falls behind real time stays behind."""

    def __init__(self, engine: Engine, language: str | None) -> None:
        self._live = engine.open(language)
        self._arrived = self._now = 0.0

    def hear(self, samples: Samples) -> list[float]:
        """Return the times at which text became final."""
        finals = []
        for piece in pieces_of(samples):
            self._arrived += len(piece) / SAMPLE_RATE
            started = perf_counter()
            heard = self._live.feed(piece)
            self._now = max(self._now, self._arrived) + perf_counter() - started
            if heard is Heard.FINAL:
                finals.append(self._now)
        return finals

    def finish(self) -> float:
        started = perf_counter()
        self._live.finish()
        return self._now + perf_counter() - started
