"""What a device that runs for months needs: room to prepare a model, flat memory and time, and no busy waiting."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np

import stapes
from benchmarks.data import MINIATURES, miniature_speech, read_speech, standin
from benchmarks.figures import Figure, Figures, case, slow_case
from stapes.protocols import SAMPLE_RATE, Samples

HOURS = 38  # Past 2**31 samples.
_PREPARE = """
import sys, stapes
from stapes.bench.startup import peak_megabytes
model, precision = sys.argv[1:]
(stapes.load_diarizer if "sortformer" in model else stapes.load)(model, precision=precision, threads=1)
print(peak_megabytes())
"""


@slow_case
def preparing() -> Figures:
    """The peak memory of a first load, with the CPU time that it takes and what it stores."""
    for size, at_most in {"tiny": None, "base": 400, "small": None, "large-v3-turbo": 1600}.items():
        yield _first_load(f"whisper-{size}", at_most=at_most)
    yield _first_load("parakeet-tdt-0.6b-v3", at_most=1000)
    for name in ("zipformer-streaming", "zipformer-streaming-float-only", "zipformer-offline"):
        yield _first_load(standin(name), at_most=1500)
    yield _first_load(standin("zipformer-streaming"), "float32", at_most=1500)
    for name in ("zipformer-xasr-160ms", "zipformer-xasr-160ms-float-only"):
        yield _first_load(standin(name))
    for name in ("canary", "sortformer"):
        yield from (_first_load(standin(name), precision) for precision in ("float32", "int8"))


@slow_case
def endurance() -> Figures:
    """38 hours of audio through one stream of each miniature, in pieces of a second."""
    minute = np.split(miniature_speech(60), 60)
    streams = {
        "transducer": stapes.load(MINIATURES / "zipformer-streaming", threads=1).stream(),
        "diarizer": stapes.load_diarizer(MINIATURES / "sortformer", threads=1).stream(),
    }
    for name, stream in streams.items():
        seconds, megabytes, ends = zip(*_hours(stream, minute), strict=True)
        detail = f"{megabytes[0]:.1f} MB after one hour, {megabytes[-1]:.1f} MB after {HOURS}"
        yield Figure(f"{name}: growth of memory", megabytes[-1] - megabytes[0], "MB", at_most=2, detail=detail)
        first, last = median(seconds[:3]), median(seconds[-3:])
        detail = f"{first:.2f} s and {last:.2f} s of CPU; {len(ends[0])} and {len(ends[-1])} results"
        yield Figure(f"{name}: last hours over first", last / first, "x", at_most=1.15, detail=detail)
        # The audio repeats, so each of the last results should end where one of the first hour's did.
        offsets = np.subtract.outer(ends[-1][-100:], ends[0]) - 3600 * (HOURS - 1)
        yield Figure(f"{name}: drift of the clock", float(np.median(np.abs(offsets).min(axis=1))), "s", at_most=0.1)


@case
def idle() -> Figures:
    """CPU time of a two-thread stream between chunks of real-time silence, as a share of the wait."""
    for engine, accelerate in {"fused": True, "onnxruntime": False}.items():
        stream = stapes.load(standin("zipformer-streaming"), accelerate=accelerate, threads=2).stream()
        stream.feed(read_speech(1))
        spent, pause, n_pauses = 0.0, 0.16, 20
        for _ in range(n_pauses):
            stream.feed(np.zeros(round(pause * SAMPLE_RATE), np.float32))
            before = time.process_time()
            time.sleep(pause)
            spent += time.process_time() - before
        yield Figure(engine, 100 * spent / (n_pauses * pause), "%", at_most=1)


def _first_load(model: str, precision: str = "auto", at_most: float | None = None) -> Figure:
    with tempfile.TemporaryDirectory() as cache:
        before = os.times()
        command = [sys.executable, "-c", _PREPARE, model, precision]
        printed = subprocess.check_output(command, env=os.environ | {"STAPES_CACHE": cache})
        after = os.times()
        stored = sum(file.stat().st_size for file in Path(cache).rglob("*"))
    seconds = after.children_user + after.children_system - before.children_user - before.children_system
    detail = f"{seconds:.1f} s; stores {stored / 1e6:.0f} MB"
    return Figure(f"{Path(model).name}, {precision}", float(printed), "MB", at_most=at_most, detail=detail)


def _hours(stream, minute: list[Samples]) -> Iterator[tuple[float, float, list[float]]]:
    """For each hour: CPU seconds, resident megabytes and, in the first and last, when each result ends."""
    for hour in range(HOURS):
        started = time.process_time()
        ends = [result.end for _ in range(60) for second in minute for result in stream.feed(second)]
        kept = ends if hour in (0, HOURS - 1) else []  # The others would count as growth.
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        yield time.process_time() - started, pages * os.sysconf("SC_PAGE_SIZE") / 1e6, kept
