"""Zipformers beside sherpa-onnx."""

from collections import Counter
from dataclasses import replace

import jiwer
import sherpa_onnx

import stapes
from benchmarks.data import read_speech, recordings, standin, trained_zipformer
from benchmarks.figures import Figure, Figures, beside, case, error_rates, lead, peak_memory, speeds, speedup
from stapes.bench.clips import Clip
from stapes.bench.comparison import Plan, compare
from stapes.bench.report import Result
from stapes.bench.setups import Setup
from stapes.bench.speed import median_seconds
from stapes.features import KALDI, log_mel
from stapes.protocols import SAMPLE_RATE

PEER = "sherpa-onnx"
FILE_AND_LIVE = Plan(rounds=5, modes=("file", "live"))


def ten_seconds() -> list[Clip]:
    return [Clip(read_speech(10))]


@case
def fbank() -> Figures:
    """Kaldi features of 10 s."""
    files = map(str, beside(Setup(model=trained_zipformer()), PEER)[1].files)
    recognizer = sherpa_onnx.OnlineRecognizer.from_transducer(
        **dict(zip(("encoder", "decoder", "joiner", "tokens"), files, strict=True))
    )
    samples, streams = read_speech(10), [recognizer.create_stream() for _ in range(21)]
    unused = iter(streams)
    jobs = [lambda: log_mel(samples, KALDI), lambda: next(unused).accept_waveform(SAMPLE_RATE, samples)]
    yield speedup("speed", *median_seconds(jobs, rounds=20), PEER, at_least=3)


@case
def zipformer_trained() -> Figures:
    """The trained 3.3 M model, over 10 minutes of read English."""
    ours, peer = beside(Setup(model=trained_zipformer()), PEER)
    clips = recordings("english")
    results = compare([ours, peer], clips, replace(FILE_AND_LIVE, rounds=1))
    yield from _file_and_live(*results, at_least=3)
    yield from speeds(results)
    yield from error_rates(results)
    others = [replace(ours, label="the untouched graph", accelerate=False), replace(ours, label="beam 4", beam_size=4)]
    yield from list(error_rates(compare([ours, *others], clips, Plan(rounds=1))))[1:]


@case
def zipformer_hotwords() -> Figures:
    """Errors at beam 4 when the set's rare words (7 letters or more, said at most twice) are hotwords."""
    recognizer, clips = stapes.load(trained_zipformer(), threads=1), recordings("english")
    counts = Counter(word for clip in clips for word in clip.text.split())
    rare = {word for word, count in counts.items() if count <= 2 and len(word) >= 7}
    n_rare = sum(counts[word] for word in rare)
    for name, hotwords in {"without": None, f"with {len(rare)} hotwords": sorted(rare)}.items():
        decoding = {"sample_rate": SAMPLE_RATE, "beam_size": 4, "hotwords": hotwords}
        texts = [recognizer.transcribe(clip.read(), **decoding).text for clip in clips]
        aligned = jiwer.process_words([clip.text for clip in clips], texts)
        n_missed = sum(
            word in rare
            for words, chunks in zip(aligned.references, aligned.alignments, strict=True)
            for chunk in chunks
            if chunk.type != "equal"
            for word in words[chunk.ref_start_idx : chunk.ref_end_idx]
        )
        n_others = aligned.substitutions + aligned.deletions + aligned.insertions - n_missed
        yield Figure(f"rare words missed, {name}", n_missed, "words", detail=f"of {n_rare}")
        yield Figure(f"other errors, {name}", n_others, "words", detail=f"in {counts.total() - n_rare}")


@case
def zipformer_streaming() -> Figures:
    """icefall's 66 M streaming model, in chunks of 320 ms, on 10 s."""
    yield from _streaming(standin("zipformer-streaming"), at_least=3, search_at_most=7)


@case
def zipformer_xasr() -> Figures:
    """X-ASR, in chunks of 160 ms, on 10 s."""
    model = standin("zipformer-xasr-160ms")
    yield from _streaming(model, at_least=2.7, search_at_most=None)
    setups = beside(Setup(model=standin("zipformer-xasr-160ms-float-only")), PEER, peer_model=model)
    results = compare(setups, ten_seconds(), replace(FILE_AND_LIVE, rounds=3))
    yield from _file_and_live(*results, at_least=2.7, suffix=", made from float32 files")


@case
def zipformer_offline() -> Figures:
    """The offline model, on 10 s."""
    setups = beside(Setup(model=standin("zipformer-offline")), PEER)
    ours, peer = compare(setups, ten_seconds(), Plan(rounds=9))
    yield lead("file", ours, peer, at_least=1.8)
    yield from _steps(ours, "file", search_at_most=7)
    for name, change in {"file, beam 4": {"beam_size": 4}, "file, two threads": {"threads": 2}}.items():
        yield lead(name, *compare([replace(setup, **change) for setup in setups], ten_seconds(), Plan(rounds=5)))


@case
def zipformer_float32() -> Figures:
    """The three models in float32 on both sides, on 10 s."""
    for name in ("streaming", "xasr-160ms", "offline"):
        setups = beside(Setup(model=standin(f"zipformer-{name}"), precision="float32"), PEER)
        plan = Plan(rounds=5) if name == "offline" else replace(FILE_AND_LIVE, rounds=3)
        ours, peer = compare(setups, ten_seconds(), plan)
        yield from (lead(f"{name}, {mode}", ours, peer, mode, at_least=2) for mode in plan.modes)


def _streaming(model: str, at_least: float, search_at_most: float | None) -> Figures:
    setups = beside(Setup(model=model), PEER)
    ours, peer = compare(setups, ten_seconds(), replace(FILE_AND_LIVE, startup=True))
    yield from _file_and_live(ours, peer, at_least)
    yield from _steps(ours, "live", search_at_most)
    chunk = ours.steps["whole chunk"]
    detail = f"{chunk.p99 * 1e3:.2f} ms; median {chunk.median * 1e3:.2f} ms"
    yield Figure("99th percentile chunk over the median", chunk.p99 / chunk.median, "x", at_most=1.5, detail=detail)
    yield speedup("first word of a new process", ours.startup.first_result, peer.startup.first_result, PEER, 4)
    yield peak_memory("peak memory", ours, peer, at_most=75)
    for suffix, change, least in [(", beam 4", {"beam_size": 4}, 2.5), (", two threads", {"threads": 2}, None)]:
        changed = [replace(setup, **change) for setup in setups]
        yield from _file_and_live(*compare(changed, ten_seconds(), replace(FILE_AND_LIVE, rounds=3)), least, suffix)


def _file_and_live(ours: Result, peer: Result, at_least: float | None, suffix: str = "") -> Figures:
    for mode in FILE_AND_LIVE.modes:
        yield lead(mode + suffix, ours, peer, mode, at_least)


def _steps(ours: Result, mode: str, search_at_most: float | None) -> Figures:
    for stage, at_most in {"features": None, "encoder": None, "search": search_at_most}.items():
        milliseconds = 1e3 * ours.steps[stage].share * ours.speed[mode].seconds
        yield Figure(f"{stage} for 10 s, {mode}", milliseconds, "ms", at_most=at_most)
