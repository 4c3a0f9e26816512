"""`python -m benchmarks.sweep`: times each family through every way in, and ranks what costs more than it must.

A gap is a time over its baseline. The baseline of `transcribe` on an array is its encoder and search alone, or a peer;
that of every other way in is `transcribe` on the same audio.
"""

import os
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

import stapes
from benchmarks.data import (
    FAMILIES,
    MissingDataError,
    converted_whisper,
    meeting,
    miniature_speech,
    small_model,
    standin,
    write_audio,
)
from benchmarks.servers import STAPES, serving
from stapes.bench.display import duration, figure
from stapes.bench.peers import open_engine
from stapes.bench.setups import PEERS_OF_FAMILY, UNTOUCHED, Setup, peer_setup
from stapes.bench.speed import median_seconds, pieces_of
from stapes.nn.timing import record_steps
from stapes.protocols import SAMPLE_RATE, Samples
from stapes.writers.display import table

PARTS = ("loads", "second", "minute", "hour")
TRAINED = {"whisper": "whisper-base", "parakeet": "parakeet-tdt-0.6b-v3"}

Job = Callable[[], object]


@dataclass(frozen=True, slots=True)
class Gap:
    family: str
    what: str
    seconds: float
    baseline: str
    baseline_seconds: float

    @property
    def ratio(self) -> float:
        return self.seconds / self.baseline_seconds

    def row(self) -> list[str]:
        against = f"{duration(self.baseline_seconds)} {self.baseline}"
        return [f"{figure(self.ratio)}x", self.family, self.what, duration(self.seconds), against]


class CpuClock:
    """The CPU time of this process, of its finished children and of a running server, on Linux."""

    server: int | None = None

    def __call__(self) -> float:
        times = os.times()
        served = time.clock_gettime(~self.server << 3 | 2) if self.server else 0  # As clock_getcpuclockid does.
        return time.process_time() + times.children_user + times.children_system + served


class Sweep:
    """The measurements of one model."""

    def __init__(self, family: str, model: str, rounds: int, cpu: CpuClock | None) -> None:
        self._family, self._model, self._rounds, self._cpu = family, model, rounds, cpu
        self._clock = cpu or time.perf_counter
        self._diarizing = family == "sortformer"
        self._decoding: dict[str, Any] = {} if self._diarizing else {"language": "en"}
        self._options = ["--model", model, "--threads", "1", *([] if self._diarizing else ["--language", "en"])]

    def loads(self) -> Iterator[Gap]:
        """Each in a new process."""

        def load(*options: str) -> None:
            command = [*STAPES, "prepare", "--model", self._model, "--threads", "1", *options]
            subprocess.run(command, check=True, capture_output=True, env=os.environ | {"STAPES_CACHE": cache})

        with TemporaryDirectory() as cache:
            started = self._clock()
            load()
            first = self._clock() - started
            later, baseline = median_seconds([load, partial(load, "--no-accelerate")], self._rounds, self._clock)
        yield Gap(self._family, "first load", first, "with --no-accelerate", baseline)
        yield Gap(self._family, "later load", later, "with --no-accelerate", baseline)

    def ways_in(self, length: str, samples: Samples, *, with_peer: bool, warm_up: bool = True) -> Iterator[Gap]:
        model = self._load(threads=1)
        plain = partial(self._run, model, samples, sample_rate=SAMPLE_RATE)
        with ExitStack() as stack:
            jobs = self._jobs(model, samples, stack)
            if with_peer:
                jobs["peer"] = self._peer(model, samples)
            baseline, *seconds = median_seconds([plain, *jobs.values()], self._rounds, self._clock, warm_up=warm_up)
        times = dict(zip(jobs, seconds, strict=True))
        yield Gap(self._family, f"{length}, array", baseline, "encoder and search", baseline * _model_share(plain))
        if with_peer:
            yield Gap(self._family, f"{length}, array", baseline, "peer", times.pop("peer"))
        if "two threads" in times:
            yield Gap(self._family, f"{length}, two threads", times.pop("two threads"), "half of one", baseline / 2)
        for name, own in times.items():
            yield Gap(self._family, f"{length}, {name}", own, "array", baseline)

    def _load(self, threads: int) -> Any:
        return (stapes.load_diarizer if self._diarizing else stapes.load)(self._model, threads=threads)

    def _run(self, model: Any, audio: Samples | Path, **arguments: Any) -> None:
        (model.diarize if self._diarizing else model.transcribe)(audio, **self._decoding, **arguments)

    def _jobs(self, model: Any, samples: Samples, stack: ExitStack) -> dict[str, Job]:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        wav = write_audio(folder / "mono.wav", samples)
        command = [*STAPES, "diarize" if self._diarizing else "transcribe", str(wav), *self._options]
        jobs: dict[str, Job] = {
            "stream of 10 ms": partial(self._stream, model, pieces_of(samples, 0.01)),
            "stream of 1 s": partial(self._stream, model, pieces_of(samples, 1)),
            "WAV": partial(self._run, model, wav),
            "MP3": partial(self._run, model, write_audio(folder / "mono.mp3", samples)),
            "48 kHz stereo": partial(self._run, model, write_audio(folder / "stereo.wav", samples, 48_000, "stereo")),
            "command line": partial(subprocess.check_output, command),
        }
        if not self._cpu:
            jobs["two threads"] = partial(self._run, self._load(threads=2), samples, sample_rate=SAMPLE_RATE)
        if not self._diarizing:
            server = stack.enter_context(serving(*self._options, "--max-minutes", "61", "--max-megabytes", "200"))
            if self._cpu:
                self._cpu.server = server.pid
                stack.callback(setattr, self._cpu, "server", None)
            jobs["beam 4"] = partial(self._run, model, samples, sample_rate=SAMPLE_RATE, beam_size=4)
            jobs["HTTP"] = partial(server.upload, wav)
            jobs["Wyoming"] = partial(server.speak, pieces_of(samples, 0.064))
            jobs["Realtime"] = partial(server.dictate, pieces_of(samples, 0.064))
        return jobs

    def _stream(self, model: Any, pieces: list[Samples]) -> None:
        stream = model.stream(
            **self._decoding, **({"latency": "30s"} if self._diarizing else {"partial_interval": None})
        )
        for piece in pieces:
            stream.feed(piece)
        stream.finish()

    def _peer(self, model: Any, samples: Samples) -> Job:
        family, ours = model.info.family, Setup(model=self._model, **self._decoding)
        weights = converted_whisper() if family == "whisper" else None
        peer = open_engine(peer_setup(PEERS_OF_FAMILY.get(family, [UNTOUCHED])[0], ours, model.info, weights))
        return partial(peer.run, samples, None)


def _model_share(job: Job) -> float:
    with record_steps() as steps:
        started = time.perf_counter()
        job()
        return sum(steps["encoder"] + steps["search"]) / (time.perf_counter() - started)


def _gaps(family: str, part: str, rounds: int, cpu: CpuClock | None) -> Iterator[Gap]:
    if part == "hour":
        sweep = Sweep(family, small_model(family), 1, cpu)
        yield from sweep.ways_in("1 h, small model", miniature_speech(3600), with_peer=False, warm_up=False)
        return
    sweep = Sweep(family, TRAINED.get(family) or standin(family), rounds, cpu)
    # Parakeet's peers need other files, and have cases of their own.
    if part == "loads":
        yield from sweep.loads()
    elif part == "second":
        yield from sweep.ways_in(
            "1 s", meeting("dev00")[7 * SAMPLE_RATE : 8 * SAMPLE_RATE], with_peer=family != "parakeet"
        )
    else:  # onnx-asr does not cut long audio.
        yield from sweep.ways_in("1 min", meeting("dev00", "dev01"), with_peer=family not in ("canary", "parakeet"))


@click.command()
@click.argument("families", nargs=-1, type=click.Choice(FAMILIES))
@click.option("--part", "parts", type=click.Choice(PARTS), multiple=True, default=PARTS, help="May be repeated.")
@click.option("--rounds", type=click.IntRange(1), default=3, show_default=True)
@click.option("--cpu-time", is_flag=True, help="For a busy Linux machine: count CPU time, and leave out two threads.")
def main(families: tuple[str, ...], parts: tuple[str, ...], rounds: int, cpu_time: bool) -> None:
    """Sweep the named families, or all, and print the gaps, worst first."""
    gaps: list[Gap] = []
    for family in families or FAMILIES:
        for part in parts:
            click.echo(f"{family}: {part}", err=True)
            try:
                gaps += _gaps(family, part, rounds, CpuClock() if cpu_time else None)
            except MissingDataError as error:
                click.echo(f"skipped: {error}", err=True)
    print(table([gap.row() for gap in sorted(gaps, key=lambda gap: -gap.ratio)]), end="")


if __name__ == "__main__":
    main()
