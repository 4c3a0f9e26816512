"""Sortformer beside its published graph in onnxruntime."""

from functools import partial
from statistics import median

import stapes
from benchmarks.data import read_speech, standin
from benchmarks.figures import Figure, Figures, case, speedup
from stapes.bench.speed import median_seconds
from stapes.nn.timing import record_steps

_CHUNK_SECONDS = 9.92
_ROUNDS = 5


@case
def sortformer() -> Figures:
    """One step at 10 s latency, once the speaker cache and the FIFO are full."""
    chunk, jobs, steps = read_speech(_CHUNK_SECONDS), [], []
    for settings in ({"accelerate": False}, {"precision": "float32"}, {"precision": "int8"}):
        with record_steps() as times:
            stream = stapes.load_diarizer(standin("sortformer"), threads=1, **settings).stream(latency="10s")
        for _ in range(4):
            stream.feed(chunk)
        jobs.append(partial(stream.feed, chunk))
        steps.append(times["encoder"])
    _, *wholes = median_seconds(jobs, _ROUNDS)
    published, *graphs = (median(times[-_ROUNDS:]) for times in steps)  # The baseline is charged for its graph alone.
    for precision, at_least, whole, graph in zip(("float32", "int8"), (1.15, 1.75), wholes, graphs, strict=True):
        yield speedup(precision, whole, published, "published graph", at_least)
        detail = f"{(whole - graph) * 1e3:.2f} ms"
        yield Figure(f"{precision}, outside the graph", 100 * (1 - graph / whole), "%", at_most=1, detail=detail)
