"""Canary beside onnx-asr, Cohere Transcribe beside a plain loop, and the cost of the search that they share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import Any
from unittest.mock import patch

import numpy as np

import stapes
from benchmarks.data import read_speech, standin
from benchmarks.figures import Figure, Figures, beside, case, lead, peak_memory, speedup
from stapes.bench.clips import Clip
from stapes.bench.comparison import Plan, compare
from stapes.bench.setups import Setup
from stapes.models.seq2seq.nemo import build_prompt, features_of
from stapes.models.seq2seq.task import Task
from stapes.protocols import SAMPLE_RATE
from stapes.search.seq2seq.search import search_in_step

from reference.cohere import SUFFIXES, PlainLoop


@case
def canary() -> Figures:
    """Canary-180M-Flash beside onnx-asr, with its prompt on both sides."""
    yield from _beside_onnx_asr("canary")


@case
def canary_dynamo() -> Figures:
    """The same from torch's newer exporter, which the published encoder seems to come from."""
    yield from _beside_onnx_asr("canary-dynamo")


def _beside_onnx_asr(name: str) -> Figures:
    for precision, at_least in {"float32": 2.5, "int8": 4.5}.items():
        setups = beside(_canary(name, precision), "onnx-asr")
        yield lead(precision, *compare(setups, [Clip(read_speech(10))], Plan(rounds=5)), at_least=at_least)
        yield lead(f"{precision} on 1 s", *compare(setups, [Clip(read_speech(1))], Plan(rounds=5)), at_least=2)


@case
def canary_costs() -> Figures:
    """Beams, memory, and a long recording, whose pieces are decoded in step."""
    clips = [Clip(read_speech(10))]
    for precision in ("float32", "int8"):
        ours = _canary("canary", precision)
        greedy, beam = compare([ours, replace(ours, beam_size=4)], clips, Plan(rounds=3))
        cost = beam.speed["file"].seconds / greedy.speed["file"].seconds
        yield Figure(f"{precision}, beam 4 over greedy", cost, "x", at_most=1.6)
        (long,) = compare([ours], [Clip(read_speech(160))], Plan(rounds=1))
        yield Figure(f"{precision}, 160 s as one recording", long.speed["file"].seconds, "s")
        started = compare(beside(ours, "onnx-asr"), clips, Plan(rounds=1, startup=True))
        yield peak_memory(f"{precision}, peak memory", *started, 100)


def _canary(name: str, precision: str) -> Setup:
    decoding = {"options": stapes.AttentionOptions(prefix="onnx-asr")}
    return Setup(model=standin(name), precision=precision, language="en", decoding=decoding)


@case
def cohere() -> Figures:
    """Each step of the decoder, which is full size, beside a plain loop over the published graph."""
    folder = Path(standin("cohere"))
    recognizer = stapes.load(folder, variant="quantized", threads=1)
    graphs = [folder / f"onnx/{name}{SUFFIXES['quantized']}.onnx" for name in ("encoder_model", "decoder_model_merged")]
    prompt = build_prompt(recognizer.vocabulary, Task("en"), word_mark=True)
    decoder = recognizer._model.network.decoder  # The public API would cut 30 s into pieces.
    for seconds in (10, 30):
        loop = PlainLoop(*graphs, features_of(read_speech(seconds), 128), prompt)
        ours, plain = np.median([_cohere_steps(decoder, loop, 40) for _ in range(7)], axis=0)
        yield speedup(f"step on {seconds} s", np.median(ours), np.median(plain), "plain loop")


def _cohere_steps(decoder: Any, loop: PlainLoop, n_steps: int) -> tuple[list[float], list[float]]:
    """The seconds of each step after the prompt, on both sides in turn. Both are fed the plain loop's tokens."""
    loop.known.clear()
    tokens, ours, plain = (), [], []
    logits = loop.logits_after(tokens)
    step, _ = decoder.start(loop.states, loop.prompt, 1, n_steps + 1)
    for position in range(len(loop.prompt), len(loop.prompt) + n_steps):
        tokens += (int(logits.argmax()),)
        _timing(step.advance, ours)(np.array(tokens[-1:]), position)
        logits = _timing(loop.logits_after, plain)(tokens)
        del loop.known[tokens[:-1]]
    return ours, plain


@case
def search_overhead() -> Figures:
    """The share of a step at beam 4 that is spent outside the decoder."""
    models = {"Canary": (standin("canary"), "seq2seq.nemo"), "Whisper": ("whisper-base", "whisper.decoding")}
    for name, (model, module) in models.items():
        recognizer = stapes.load(model, precision="int8", threads=1)
        with _timing_searches(f"stapes.models.{module}.search_in_step") as (searches, steps):
            for _ in range(3):
                recognizer.transcribe(read_speech(10), sample_rate=SAMPLE_RATE, language="en", beam_size=4)
        detail = f"{(sum(searches) - sum(steps)) / len(steps) * 1e6:.0f} µs a step"
        yield Figure(name, 100 * (1 - sum(steps) / sum(searches)), "%", at_most=3, detail=detail)


@contextmanager
def _timing_searches(target: str) -> Iterator[tuple[list[float], list[float]]]:
    searches, steps = [], []

    def search(starts: Any, advance: Callable[..., Any], *settings: Any) -> Any:
        return _timing(search_in_step, searches)(starts, _timing(advance, steps), *settings)

    with patch(target, search):
        yield searches, steps


def _timing(function: Callable[..., Any], times: list[float]) -> Callable[..., Any]:
    def timed(*arguments: Any) -> Any:
        started = perf_counter()
        result = function(*arguments)
        times.append(perf_counter() - started)
        return result

    return timed
