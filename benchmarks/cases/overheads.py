"""What should cost next to nothing: a small piece of audio, and the length of a recording."""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

import soxr

import stapes
from benchmarks.data import FAMILIES, miniature_speech, pcm_bytes, small_model, write_audio
from benchmarks.figures import Figure, Figures, case
from stapes.bench.speed import median_seconds
from stapes.nn.timing import record_steps
from stapes.protocols import SAMPLE_RATE

_LONG_RUN = """
import json, pickle, sys, tracemalloc
import stapes
from stapes.bench.startup import peak_megabytes
model, file = sys.argv[1:]
if "sortformer" in model:
    result = stapes.load_diarizer(model, threads=1).diarize(file)
else:
    result = stapes.load(model, threads=1).transcribe(file, language="en")
peak, saved = peak_megabytes(), pickle.dumps(result)
tracemalloc.start()
copy = pickle.loads(saved)
print(json.dumps([peak, tracemalloc.get_traced_memory()[0] / 1e6]))
"""


@case
def small_feeds() -> Figures:
    """The mean `feed` of 10 ms that runs no model, which takes the same time whatever the model's size."""
    speech = miniature_speech(20)
    sources = {
        "float32": (SAMPLE_RATE, speech, 160),
        "PCM bytes": (SAMPLE_RATE, pcm_bytes(speech), 320),
        "48 kHz": (48_000, soxr.resample(speech, SAMPLE_RATE, 48_000), 480),
    }
    for family in FAMILIES:
        diarizing = family == "sortformer"
        loaded = (stapes.load_diarizer if diarizing else stapes.load)(small_model(family), threads=1)
        for name, (rate, audio, size) in sources.items():
            with record_steps() as steps:
                stream = loaded.stream(sample_rate=rate, **({} if diarizing else {"language": "en"}))
            idle = []
            for piece in [audio[start : start + size] for start in range(0, len(audio), size)]:
                n_steps, started = len(steps["encoder"]), perf_counter()
                stream.feed(piece)
                seconds = perf_counter() - started
                if len(steps["encoder"]) == n_steps:
                    idle.append(1e6 * seconds)
            detail = f"median {median(idle):.1f} µs"
            yield Figure(f"{family}, {name}", sum(idle) / len(idle), "µs", at_most=20, detail=detail)


@case
def tenfold_audio() -> Figures:
    """An hour of WAV against 6 minutes on the miniatures, and 10 minutes against 1 on whisper-tiny."""
    with TemporaryDirectory() as folder:
        files = {n: write_audio(Path(folder, f"{n}.wav"), miniature_speech(60 * n)) for n in (1, 6, 10, 60)}
        for family in FAMILIES:
            minutes = 1 if family == "whisper" else 6
            pair = files[minutes], files[10 * minutes]
            short, long = _times_in_turns(family, *pair)
            yield Figure(f"{family}, time", long / short, "x", at_most=11, detail=f"{long:.2f} s against {short:.2f} s")
            short, long = (_memory_afresh(small_model(family), file) for file in pair)
            detail = f"peaks of {long[0]:.1f} and {short[0]:.1f} MB, with results of {long[1]:.1f} and {short[1]:.1f}"
            growth = (long[0] - long[1]) / (short[0] - short[1])
            yield Figure(f"{family}, memory apart from the result", growth, "x", at_most=1.05, detail=detail)


def _times_in_turns(family: str, short: Path, long: Path) -> tuple[float, float]:
    """The short file runs ten times in each turn. Alone, it could slip between the moments when the machine is slow."""
    if family == "sortformer":
        run = stapes.load_diarizer(small_model(family), threads=1).diarize
    else:
        run = partial(stapes.load(small_model(family), threads=1).transcribe, language="en")
    ten_short, one_long = median_seconds([lambda: [run(short) for _ in range(10)], partial(run, long)], rounds=3)
    return ten_short / 10, one_long


def _memory_afresh(model: str, file: Path) -> list[float]:
    """A new process's peak megabytes, and those of the result."""
    return json.loads(subprocess.check_output([sys.executable, "-c", _LONG_RUN, model, file]))
