"""Sortformer beside its published graph in onnxruntime."""

from functools import partial
from statistics import median
from time import process_time
from typing import Any

import stapes
from benchmarks.data import read_speech, standin
from benchmarks.figures import Figure, Figures, case, speedup
from stapes.bench.speed import median_seconds
from stapes.models.sortformer.geometry import FRAMES_PER_SECOND, LATENCIES
from stapes.nn.timing import record_steps

_ROUNDS = 5


@case
def sortformer() -> Figures:
    """One step at 10 s latency, once the speaker cache and the FIFO are full."""
    chunk, jobs, steps = read_speech(LATENCIES["10s"].chunk / FRAMES_PER_SECOND), [], []
    for settings in ({"accelerate": False}, {"precision": "float32"}, {"precision": "int8"}):
        with record_steps() as times:
            stream = _load(**settings).stream(latency="10s")
        for _ in range(4):
            stream.feed(chunk)
        jobs.append(partial(stream.feed, chunk))
        steps.append(times["encoder"])
    _, *wholes = median_seconds(jobs, _ROUNDS)
    published, *networks = (median(times[-_ROUNDS:]) for times in steps)  # The baseline is charged for its graph alone.
    for precision, at_least, whole, network in zip(("float32", "int8"), (1.4, 3.5), wholes, networks, strict=True):
        yield speedup(precision, whole, published, "published graph", at_least)
        detail = f"{(whole - network) * 1e3:.2f} ms"
        yield Figure(f"{precision}, outside the network", 100 * (1 - network / whole), "%", at_most=1, detail=detail)


@case
def sortformer_live() -> Figures:
    """The share of a core that the 1 s latency takes in int8, over one turn of the FIFO after the cache has filled."""
    geometry = LATENCIES["1s"]
    stream = _load(precision="int8").stream(latency=geometry)
    stream.feed(read_speech((geometry.cache + geometry.fifo + geometry.update_period) / FRAMES_PER_SECOND))
    seconds = geometry.update_period / FRAMES_PER_SECOND
    speech, started = read_speech(seconds), process_time()
    stream.feed(speech)
    yield Figure("int8 at 1 s latency", 100 * (process_time() - started) / seconds, "% of a core", at_most=40)


def _load(**settings: Any) -> stapes.Diarizer:
    diarizer = stapes.load_diarizer(standin("sortformer"), threads=1, **settings)
    if diarizer.info.fallback_reason and settings.get("accelerate", True):
        raise RuntimeError(f"Sortformer is not on its fastest engine: {diarizer.info.fallback_reason}")
    return diarizer
