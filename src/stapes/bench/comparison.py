"""Puts several engines through the same measurements, in turns."""

import gc
import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from statistics import median

from stapes.bench.agreement import differing_frames, differing_words
from stapes.bench.clips import Clip, spread_over
from stapes.bench.engines import Engine, open_stapes
from stapes.bench.peers import open_engine
from stapes.bench.report import Delay, Machine, Mode, Report, Result, Startup
from stapes.bench.setups import Setup, model_files, peer_setup
from stapes.bench.speed import Stopwatch, measure_delay, taking_turns
from stapes.bench.startup import start_afresh
from stapes.errors import ArgumentError
from stapes.protocols import SAMPLE_RATE
from stapes.results import ModelInfo

_MEMORY_SECONDS = 60  # More audio than this would count its own samples as the engine's memory.
_IDLE_SHARE = 0.9  # One thread that got less of a core than this had to wait for it.


@dataclass(frozen=True, slots=True)
class Progress:
    """Tells `show` what is being measured and the fraction that is done, for one stretch of the whole work."""

    show: Callable[[str, float], object] | None = None
    start: float = 0.0
    share: float = 1.0

    def tell(self, what: str, done: float) -> None:
        if self.show:
            self.show(what, self.start + self.share * done)


_UNSEEN = Progress()


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan:
    """What to measure, and how often."""

    rounds: int = 3
    modes: tuple[Mode, ...] = ("file",)
    """Steps are those of the last mode, and texts those of the first."""
    delay: bool = False
    startup: bool = False


def benchmark(
    ours: Setup,
    clips: Sequence[Clip],
    *,
    threads: Sequence[int],
    peers: Sequence[str] = (),
    peer_model: str | None = None,
    rounds: int = 3,
    show_progress: Callable[[str, float], object] | None = None,
) -> Report:
    """Measure everything that applies to a model, with each number of threads."""
    scored = any(clip.text is not None for clip in clips)
    if scored:
        import stapes.bench.scoring  # noqa: F401 (A missing extra should not show only after the long part.)
    info = describe(replace(ours, threads=threads[0]))
    if scored and info.family == "sortformer":
        raise ArgumentError("references are texts, and a diarizer gives none; leave them out")
    setups = [ours, *(peer_setup(peer, ours, info, peer_model) for peer in peers)]
    plan = Plan(rounds=rounds, modes=("file", "live") if info.streaming else ("file",), delay=True, startup=True)
    comparisons = []
    for index, count in enumerate(threads):
        progress = Progress(show_progress, index / len(threads), 1 / len(threads))
        results = compare([replace(setup, threads=count) for setup in setups], clips, plan, progress)
        _add_disagreement(results, info)
        comparisons.append(results)
    speeds = [speed for results in comparisons for result in results for speed in result.speed.values()]
    return Report(
        date=datetime.now().astimezone().isoformat(timespec="seconds"),
        machine=Machine.current(),
        busy=any(speed.cpu_seconds < _IDLE_SHARE * speed.seconds for speed in speeds),
        model=ours.model,
        model_sha256=_sha256(model_files(ours, info.family)),
        family=info.family,
        beam_size=ours.beam_size or 1,
        clips=[clip.name for clip in clips],
        audio_seconds=speeds[0].seconds / speeds[0].real_time_factor,
        rounds=rounds,
        comparisons=comparisons,
    )


def _sha256(files: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in sorted(files):
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
    return digest.hexdigest()


def describe(ours: Setup) -> ModelInfo:
    """Load a model once, which also downloads and prepares it."""
    return open_stapes(ours).info


def compare(setups: Sequence[Setup], clips: Sequence[Clip], plan: Plan, progress: Progress = _UNSEEN) -> list[Result]:
    """A result for each setup. Accuracy is measured if every clip has a text, and compared with the first setup's."""
    engines = [open_engine(setup) for setup in setups]
    results = [
        Result(setup.label, engine.version, engine.precision, engine.method, setup.threads)
        for setup, engine in zip(setups, engines, strict=True)
    ]
    longest = _add_speed(results, engines, clips, plan, progress)
    if plan.delay:
        progress.tell("delay", 0.8)
        _add_delay(results, engines, spread_over(clips, plan.rounds))
    del engines
    gc.collect()  # A small device has no room for these beside a fresh process.
    if plan.startup:
        progress.tell("fresh processes", 0.9)
        _add_startup(results, setups, clips[0], longest, plan.rounds)
    if all(clip.text is not None for clip in clips):
        _add_accuracy(results, clips, setups[0].language)
    return results


def _add_speed(
    results: Sequence[Result],
    engines: Sequence[Engine],
    clips: Sequence[Clip],
    plan: Plan,
    progress: Progress,
) -> Clip:
    """Return the longest clip."""
    opening = clips[0].utterance()
    for engine in engines:
        engine.run(opening, clips[0].language)  # The first run allocates, and reads the weights from the disk.
    watches = [[Stopwatch(engine, mode) for mode in plan.modes] for engine in engines]
    everyone = [watch for by_mode in zip(*watches, strict=True) for watch in by_mode]
    lengths = []
    for index, clip in enumerate(clips):
        samples = clip.read()
        lengths.append(len(samples))
        for watch in everyone:
            watch.next_clip()
        for turn, watch in enumerate(taking_turns(everyone, plan.rounds, start=index * plan.rounds)):
            progress.tell("speed", 0.8 * (index + turn / (plan.rounds * len(everyone))) / len(clips))
            watch.run(samples, clip.language)
    for result, own in zip(results, watches, strict=True):
        result.speed = {watch.mode: watch.speed(sum(lengths) / SAMPLE_RATE) for watch in own}
        result.texts, result.steps = own[0].texts, own[-1].latencies()
    return clips[lengths.index(max(lengths))]


def _add_delay(results: Sequence[Result], engines: Sequence[Engine], clips: Sequence[Clip]) -> None:
    delays: list[list[Delay]] = [[] for _ in engines]
    for start, clip in enumerate(clips):
        speech = clip.utterance()
        for index in taking_turns(range(len(engines)), 1, start):
            delays[index].append(measure_delay(engines[index], speech, clip.language))
    for result, own in zip(results, delays, strict=True):
        result.delay = Delay(median(delay.told for delay in own), _median_known(delay.by_pause for delay in own))


def _add_startup(results: Sequence[Result], setups: Sequence[Setup], first: Clip, longest: Clip, rounds: int) -> None:
    opening, heaviest = first.utterance(), longest.read()[: _MEMORY_SECONDS * SAMPLE_RATE]
    runs: list[list[list[float | None]]] = [[] for _ in setups]
    for index in taking_turns(range(len(setups)), rounds):
        runs[index].append(start_afresh(setups[index], opening, heaviest, first.language))
    for result, own in zip(results, runs, strict=True):
        load, first_result, peak = map(_median_known, zip(*own, strict=True))
        assert load is not None
        assert first_result is not None
        result.startup = Startup(load, first_result, peak)


def _add_accuracy(results: Sequence[Result], clips: Sequence[Clip], language: str | None) -> None:
    from stapes.bench.scoring import Reference, score

    references = [Reference(clip.text or "", clip.language or language) for clip in clips]
    for result, accuracy in zip(results, score(references, [result.texts for result in results]), strict=True):
        result.accuracy = accuracy


def _add_disagreement(results: Sequence[Result], info: ModelInfo) -> None:
    differing = differing_frames if info.family == "sortformer" else differing_words
    for result in results[1:]:
        result.disagreement = differing(results[0].texts, result.texts)


def _median_known(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return median(known) if known else None
