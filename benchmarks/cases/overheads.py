"""What should cost next to nothing: a small piece of audio, and the length of a recording."""

import json
import subprocess
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

import soxr

import stapes
from benchmarks.data import MINIATURES, miniature_speech, pcm_bytes, write_audio
from benchmarks.figures import Figure, Figures, case
from stapes.bench.comparison import describe
from stapes.bench.setups import Setup
from stapes.interfaces import SAMPLE_RATE
from stapes.timing import record_steps

SMALL_MODELS = {name: str(MINIATURES / name) for name in ("zipformer-streaming", "zipformer-offline", "canary")}
SMALL_MODELS |= {"whisper": "whisper-tiny", "sortformer": str(MINIATURES / "sortformer")}

_LONG_RUN = """
import json, sys, time, stapes
from stapes.bench.startup import peak_megabytes
family, model, file, opening = sys.argv[1:]
if family == "sortformer":
    run = stapes.load_diarizer(model, threads=1).diarize
else:
    recognizer = stapes.load(model, threads=1)
    run = lambda file: recognizer.transcribe(file, language="en")
run(opening)
started = time.perf_counter()
result = run(file)
seconds, peak = time.perf_counter() - started, peak_megabytes()
import pickle, tracemalloc
saved = pickle.dumps(result)
tracemalloc.start()
copy = pickle.loads(saved)
print(json.dumps([seconds, peak, tracemalloc.get_traced_memory()[0] / 1e6]))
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
    for family, model in SMALL_MODELS.items():
        diarizing = family == "sortformer"
        loaded = (stapes.load_diarizer if diarizing else stapes.load)(model, threads=1)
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
        files = {n: write_audio(Path(folder, f"{n}.wav"), miniature_speech(60 * n)) for n in (0.2, 1, 6, 10, 60)}
        for family, model in SMALL_MODELS.items():
            describe(Setup(model=model))
            minutes = 1 if family == "whisper" else 6
            short, long = (_run_afresh(family, model, files[n], files[0.2]) for n in (minutes, 10 * minutes))
            detail = f"{long[0]:.2f} s against {short[0]:.2f} s"
            yield Figure(f"{family}, time", long[0] / short[0], "x", at_most=11, detail=detail)
            detail = f"peaks of {long[1]:.1f} and {short[1]:.1f} MB, with results of {long[2]:.1f} and {short[2]:.1f}"
            growth = (long[1] - long[2]) / (short[1] - short[2])
            yield Figure(f"{family}, memory apart from the result", growth, "x", at_most=1.05, detail=detail)


def _run_afresh(*arguments: str | Path) -> list[float]:
    """Seconds, peak megabytes, and the megabytes of the result."""
    return json.loads(subprocess.check_output([sys.executable, "-c", _LONG_RUN, *map(str, arguments)]))
