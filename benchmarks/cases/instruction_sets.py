"""The builds of the vector primitives, beside each other."""

import os
from functools import partial
from unittest.mock import patch

import stapes
from benchmarks.data import MissingDataError, read_speech
from benchmarks.figures import Figure, Figures, case, speedup
from stapes.bench.speed import median_seconds
from stapes.nn import instruction_sets
from stapes.protocols import SAMPLE_RATE


@case
def avx_vnni() -> Figures:
    """Parakeet on 20 s with the 256-bit inner product of an Intel N100, and with AVX2."""
    if "avx_vnni" not in instruction_sets():
        raise MissingDataError("this CPU has no AVX-VNNI")
    jobs = []
    for name in ("avx_vnni", "avx2"):
        with patch.dict(os.environ, STAPES_INSTRUCTION_SET=name):
            recognizer = stapes.load("parakeet-tdt-0.6b-v3", threads=1)
            jobs.append(partial(recognizer.transcribe, read_speech(20), sample_rate=SAMPLE_RATE))
            jobs[-1]()  # Its scratch memory is made now, and keeps this instruction set.
    yield speedup("speed", *median_seconds(jobs, rounds=5, warm_up=False), "AVX2", at_least=1.3)
    yield Figure("different texts", len({job().text for job in jobs}) - 1, "", at_most=0)
