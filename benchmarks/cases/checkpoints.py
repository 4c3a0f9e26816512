"""Cohere Transcribe and Canary from full-size checkpoints, which `python -m benchmarks.checkpoints` writes."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from unittest.mock import patch

import stapes
from benchmarks.checkpoints import N_TOKENS
from benchmarks.cohere_peer import PRODUCTS, SECONDS, Peer
from benchmarks.data import read_speech, standin
from benchmarks.figures import Figure, Figures, case, speedup
from stapes.bench.speed import median_seconds
from stapes.models.seq2seq.nemo import END_OF_TEXT, build_prompt, features_of
from stapes.models.seq2seq.task import Task
from stapes.protocols import SAMPLE_RATE
from stapes.sources.checks import relative_error

_LOAD = """
import sys, time
from stapes import load
from stapes.bench.startup import peak_megabytes
started = time.perf_counter()
load(sys.argv[1], precision="int8", threads=1)
print([time.perf_counter() - started, peak_megabytes()])
"""


@case
def cohere_checkpoint() -> Figures:
    """All 48 layers in int8, from 10 s of audio to tokens, beside graphs that were written for speed."""
    folder = standin("cohere-checkpoint")
    with _empty_cache():
        yield from _loads(folder)
        recognizer = stapes.load(folder, precision="int8", threads=1)
        for product in PRODUCTS:
            yield _beside(recognizer, Peer(Path(folder), product), product)


@case
def canary_checkpoint() -> Figures:
    """Loading a checkpoint of canary-1b-v2's size in int8."""
    with _empty_cache():
        yield from _loads(standin("canary-checkpoint"))


def _beside(recognizer: stapes.Recognizer, peer: Peer, product: str) -> Figure:
    samples, vocabulary = read_speech(SECONDS), recognizer.vocabulary
    prompt, end = build_prompt(vocabulary, Task("en"), word_mark=True), vocabulary.id_of(END_OF_TEXT)
    ours = partial(recognizer.transcribe, samples, sample_rate=SAMPLE_RATE, language="en")
    theirs = partial(peer.transcribe, samples, prompt, end)
    features = features_of(samples, 128)
    states = recognizer._model.network.encoder.encode(features), *peer.encoder.run({"features": features}, ["states"])
    counts, error = [*(len(segment.tokens) for segment in ours().segments), len(theirs())], relative_error(*states)
    if counts != [N_TOKENS] * 2 or error > 0.2:
        raise RuntimeError(f"the two do different work: {counts} tokens, and encoders that differ by {error:.2f}")
    return speedup(product, *median_seconds([ours, theirs], rounds=5, warm_up=False), "onnxruntime", at_least=2)


def _loads(folder: str) -> Figures:
    """Each in a new process."""
    command = [sys.executable, "-c", _LOAD, folder]
    (seconds, peak), *later = (json.loads(subprocess.check_output(command)) for _ in range(4))
    yield Figure("first load", peak, "MB", detail=f"{seconds:.0f} s")
    yield Figure("later loads", median(seconds for seconds, _ in later), "s", at_most=0.25)


@contextmanager
def _empty_cache() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, STAPES_CACHE=folder):
        yield
