"""Whisper beside faster-whisper and OpenVINO: trained weights, int8, beam 1."""

import os
from dataclasses import replace
from unittest.mock import patch

import numpy as np

from benchmarks.data import converted_whisper, exported_whisper, joined, meeting, public, recordings
from benchmarks.figures import Figure, Figures, beside, case, error_rates, lead, slow_case, speeds
from stapes.bench.clips import Clip
from stapes.bench.comparison import Plan, compare
from stapes.bench.setups import UNTOUCHED, Setup
from stapes.bench.startup import start_afresh
from stapes.protocols import Samples

ONCE = Plan(rounds=1)
SIZES = ("tiny", "base", "small")


def both(language: str | None = "en") -> list[Setup]:
    return beside(Setup(model="whisper-base", language=language), "faster-whisper", converted_whisper())


@case
def whisper_clips() -> Figures:
    """82 utterances of read English."""
    ours, peer = results = compare(both(), recordings("english"), replace(ONCE, startup=True))
    yield lead("file", ours, peer, at_least=4)
    yield from speeds(results)
    yield from error_rates(results)
    detail = f"faster-whisper {peer.startup.peak_megabytes:.0f} MB"
    yield Figure("peak memory", ours.startup.peak_megabytes, "MB", at_most=213, detail=detail)


@case
def whisper_long() -> Figures:
    """The same utterances as one recording of 10 minutes, which faster-whisper takes in its long-form mode."""
    results = compare(both(), [joined(recordings("english"))], ONCE)
    yield lead("file", *results, at_least=2.5)
    yield from error_rates(results)


@case
def whisper_openvino() -> Figures:
    """whisper-base on the 82 utterances, and on the same as one recording."""
    yield from _beside_openvino("base", recordings("english"), at_least=(4.5, 2.8))


@slow_case
def whisper_sizes() -> Figures:
    """tiny and small beside OpenVINO, on 21 utterances and on the same as one recording."""
    for size in ("tiny", "small"):
        yield from _beside_openvino(size, recordings("english")[::4], f"{size}, ")


@slow_case
def whisper_threads() -> Figures:
    """Three sizes beside OpenVINO with two threads each, on 21 utterances and on the same as one recording."""
    for size in SIZES:
        yield from _beside_openvino(size, recordings("english")[::4], f"{size}, ", threads=2)


@slow_case
def whisper_avx2() -> Figures:
    """Three sizes held to AVX2, on 11 utterances. OpenVINO is not, for it fails when oneDNN is held to AVX2."""
    with patch.dict(os.environ, STAPES_INSTRUCTION_SET="avx2"):
        for size in SIZES:
            yield from _beside_openvino(size, recordings("english")[::8], f"{size}, ")


def _beside_openvino(
    size: str, clips: list[Clip], prefix: str = "", threads: int = 1, at_least: tuple[float | None, ...] = (None, None)
) -> Figures:
    ours = Setup(model=f"whisper-{size}", language="en", threads=threads)
    setups = beside(ours, "openvino-genai", exported_whisper(size))
    for name, audio, target in zip(("utterances", "joined"), (clips, [joined(clips)]), at_least, strict=True):
        results = compare(setups, audio, ONCE)
        yield lead(prefix + name, *results, at_least=target)
        yield from speeds(results, f"{prefix}{name}: ")
        yield from error_rates(results, f"{prefix}{name}: ")


@slow_case
def whisper_turbo() -> Figures:
    """large-v3-turbo beside faster-whisper, on 10 utterances and on 17 as one recording of two minutes."""
    ours, clips = Setup(model="whisper-large-v3-turbo", language="en"), recordings("english")
    setups = beside(ours, "faster-whisper", converted_whisper("large-v3-turbo"))
    yield lead("utterances", *compare(setups, clips[::9], ONCE), at_least=5)
    recording = [joined(clips[::5])]
    results = compare(setups, recording, ONCE)
    yield lead("joined", *results, at_least=2)
    yield from error_rates(results, "joined: ")
    opening = recording[0].utterance()
    yield Figure("peak memory", start_afresh(ours, opening, recording[0].read(), "en")[2], "MB", at_most=1300)


@case
def whisper_batched() -> Figures:
    """whisper-base on 10 minutes, beside faster-whisper's batched mode."""
    setups = beside(Setup(model="whisper-base", language="en"), "faster-whisper-batched", converted_whisper())
    results = compare(setups, [joined(recordings("english"))], ONCE)
    yield lead("file", *results)
    yield from error_rates(results)


@case
def whisper_options() -> Figures:
    """The time of base.en, word times and four beams over whisper-base's, on 28 utterances and the same joined."""
    base, clips = Setup(model="whisper-base", language="en"), recordings("english")[::3]
    others = {
        "base.en": (replace(base, model="whisper-base.en"), 1.25),
        "word times": (replace(base, decoding={"word_times": True}), 1.05),
        "beam 4": (replace(base, beam_size=4), 1.5),
    }
    for kind, audio in {"utterances": clips, "joined": [joined(clips)]}.items():
        results = compare([base, *(setup for setup, _ in others.values())], audio, Plan(rounds=2))
        plain, *times = (result.speed["file"].seconds for result in results)
        for (name, (_, at_most)), seconds in zip(others.items(), times, strict=True):
            yield Figure(f"{kind}: {name}", seconds / plain, "x", at_most=at_most)


@case
def whisper_meetings() -> Figures:
    """Two minutes of meetings, which have no transcripts."""
    clips = [Clip(meeting(name)) for name in ("dev00", "dev01", "trn00", "trn03")]
    yield lead("file", *compare(both(), clips, Plan(rounds=2)), at_least=2)


@slow_case
def whisper_noise() -> Figures:
    """The 82 utterances in white noise 5 dB below them, beside float32 at the full window."""
    random = np.random.default_rng(0)

    def noisy(samples: Samples) -> Samples:
        return samples + random.standard_normal(len(samples), np.float32) * samples.std() * np.float32(10 ** (-5 / 20))

    clips = [replace(clip, audio=noisy(clip.read())) for clip in recordings("english")]
    yield from error_rates(compare(beside(Setup(model="whisper-base", language="en"), UNTOUCHED), clips, ONCE))


@slow_case
def whisper_hard_audio() -> Figures:
    """Errors on speech with no pauses, on a conversation, and in four languages that must be detected."""
    rushed = joined([replace(clip, audio=_without_pauses(clip.read())) for clip in recordings("english")])
    turns = public("audio/meetings/sample.stm").read_text(encoding="utf-8").splitlines()
    call = Clip(public("audio/meetings/sample.flac"), " ".join(turn.split(None, 5)[5] for turn in turns))
    sets = [
        ("no pauses", [rushed], "en"),
        ("conversation", [call], "en"),
        ("multilingual", recordings("multilingual"), None),
    ]
    for name, clips, language in sets:
        results = compare(both(language), clips, ONCE)
        yield lead(name, *results)
        yield from error_rates(results, f"{name}: ")


def _without_pauses(samples: Samples) -> Samples:
    """Drop every run of 100 ms or more that is 30 dB below the loud frames."""
    frames = samples[: len(samples) // 160 * 160].reshape(-1, 160)
    levels = 10 * np.log10((np.diff(frames) ** 2).mean(axis=1) + (frames**2).mean(axis=1) + 1e-12)
    loud = levels > max(np.percentile(levels, 95) - 30, np.percentile(levels, 5) + 6)
    return frames[np.convolve(loud, np.ones(9), "same") > 0].ravel()
