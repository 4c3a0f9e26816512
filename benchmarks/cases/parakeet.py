"""Parakeet TDT 0.6B v3 with its published weights, beside onnx-asr and sherpa-onnx in int8."""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from pydoc_data.topics import topics
from statistics import median
from unittest.mock import patch

import jiwer
import numpy as np

import stapes
from benchmarks.data import joined, public, read_speech, recordings, standin
from benchmarks.figures import Figure, Figures, beside, case, error_rates, lead, slow_case, speeds, speedup
from stapes.bench.clips import Clip
from stapes.bench.comparison import Plan, compare
from stapes.bench.report import Result
from stapes.bench.setups import Setup
from stapes.nn import instruction_sets
from stapes.protocols import SAMPLE_RATE

OURS = Setup(model="parakeet-tdt-0.6b-v3")
EXPORTS = {"onnx-asr": "parakeet-onnx-asr", "sherpa-onnx": "parakeet-sherpa"}
ONCE = Plan(rounds=1)


def with_peers() -> list[Setup]:
    return [OURS, *(beside(OURS, peer, standin(export))[1] for peer, export in EXPORTS.items())]


def fastest(peers: Sequence[Result]) -> Result:
    return min(peers, key=lambda peer: peer.speed["file"].seconds)


@case
def parakeet_clips() -> Figures:
    """82 utterances of read English."""
    ours, *peers = results = compare(with_peers(), recordings("english"), ONCE)
    yield lead("file", ours, fastest(peers), at_least=2.5)
    yield from speeds(results)
    yield from error_rates(results)
    for stage, steps in ours.steps.items():
        yield Figure(f"share of {stage}", 100 * steps.share, "%")


@case
def parakeet_short() -> Figures:
    """A command of 2 s, and one utterance of 10 s with a second thread and on AVX2."""
    ours, *peers = compare(with_peers(), [Clip(read_speech(2))], Plan(rounds=15))
    yield lead("2 s", ours, fastest(peers), at_least=3)
    utterance, plan = [Clip(read_speech(10))], Plan(rounds=9)
    one, two = (result.speed["file"].seconds for result in compare([OURS, replace(OURS, threads=2)], utterance, plan))
    yield speedup("10 s, two threads", two, one, "one thread", at_least=1.5)
    if "avx2" in instruction_sets():
        with patch.dict(os.environ, STAPES_INSTRUCTION_SET="avx2"):
            yield Figure("10 s on AVX2", 1e3 * compare([OURS], utterance, plan)[0].speed["file"].seconds, "ms")


@case
def parakeet_startup() -> Figures:
    """A new process, from its start to the text of 3 s."""
    ours, *peers = compare(with_peers(), [Clip(read_speech(3))], Plan(rounds=3, startup=True))
    peer = min(peers, key=lambda peer: peer.startup.first_result)
    yield speedup("first text", ours.startup.first_result, peer.startup.first_result, peer.label, at_least=4)
    detail = "; ".join(f"{peer.label} {peer.startup.peak_megabytes:.0f} MB" for peer in peers)
    yield Figure("peak memory", ours.startup.peak_megabytes, "MB", at_most=850, detail=detail)


@case
def parakeet_long() -> Figures:
    """The 82 utterances as one recording, and one by one."""
    clips = recordings("english")
    [apart], [whole] = compare([OURS], clips, ONCE), compare([OURS], [joined(clips)], ONCE)
    yield Figure("10 minutes", whole.speed["file"].seconds, "s")
    yield _extra_errors("joined less apart", whole, apart, at_most=0.7)


@slow_case
def parakeet_precision() -> Figures:
    """int8 beside float32, in English and in German, French and Spanish."""
    european = [clip for clip in recordings("multilingual") if clip.language != "zh"]
    for name, clips in {"English": recordings("english"), "German, French and Spanish": european}.items():
        int8, float32 = compare([OURS, replace(OURS, precision="float32")], clips, ONCE)
        yield _extra_errors(f"{name}: int8 less float32", int8, float32, at_most=0.3)


@slow_case
def parakeet_exports() -> Figures:
    """Each peer's own files, run fused and by that peer."""
    for peer, export in EXPORTS.items():
        ours, theirs = compare(beside(Setup(model=standin(export)), peer), recordings("english"), ONCE)
        yield _extra_errors(f"{export}: stapes less {peer}", ours, theirs, at_most=0)


@case
def parakeet_word_times() -> Figures:
    """Word starts in unscripted speech, against a forced alignment."""
    recognizer, folder, errors = stapes.load(OURS.model, threads=1), public("audio/spontaneous"), []
    for row in map(json.loads, (folder / "manifest.jsonl").read_text(encoding="utf-8").splitlines()):
        if expected := row.get("words"):
            found = recognizer.transcribe(folder / row["audio"]).words
            texts = [word["text"] for word in expected], [_plain(word.text) for word in found]
            for first, first_found, count in SequenceMatcher(None, *texts, autojunk=False).get_matching_blocks():
                errors += [found[first_found + n].start - expected[first + n]["start"] for n in range(count)]
    detail = f"{len(errors)} words, late by {median(errors):.3f} s at the median"
    yield Figure("median error of a start", median(map(abs, errors)), "s", at_most=0.1, detail=detail)


@case
def parakeet_hotwords() -> Figures:
    """The words of six letters or more that it misses in English as hotwords, and then 200 that nobody says."""
    recognizer, clips = stapes.load(OURS.model, threads=1), recordings("english")

    def align(hotwords: Sequence[str]) -> jiwer.WordOutput:
        texts = [recognizer.transcribe(clip.read(), sample_rate=SAMPLE_RATE, hotwords=hotwords).text for clip in clips]
        return jiwer.process_words([_plain(clip.text) for clip in clips], list(map(_plain, texts)))

    without = align([])
    missed = [word for word in _missed_words(without) if len(word) >= 6]
    n_left = sum(word in missed for word in _missed_words(align(missed)))
    yield Figure("recovered", 100 - 100 * n_left / len(missed), "%", at_least=100 / 3, detail=f"of {len(missed)} words")
    said = {word for words in without.references for word in words}
    unsaid = sorted(set(re.findall("[a-z]{6,}", " ".join(topics.values()).lower())) - said)  # From Python's manual.
    unrelated = np.random.default_rng(0).choice(unsaid, 200, replace=False).tolist()
    yield Figure("cost of 200 unrelated ones", 100 * (align(unrelated).wer - without.wer), "points", at_most=0.3)


def _extra_errors(name: str, one: Result, other: Result, at_most: float) -> Figure:
    first, second = (100 * result.accuracy[0].rate for result in (one, other))
    return Figure(name, first - second, "points", at_most=at_most, detail=f"WER {first:.2f} and {second:.2f}")


def _plain(text: str) -> str:
    return " ".join(re.findall(r"[\w']+", text.lower()))


def _missed_words(aligned: jiwer.WordOutput) -> list[str]:
    return [
        word
        for words, chunks in zip(aligned.references, aligned.alignments, strict=True)
        for chunk in chunks
        if chunk.type != "equal"
        for word in words[chunk.ref_start_idx : chunk.ref_end_idx]
    ]
