"""whisper-base beside faster-whisper: trained weights, int8, beam 1."""

from dataclasses import replace

import numpy as np

from benchmarks.data import converted_whisper, joined, meeting, public, recordings
from benchmarks.figures import Figure, Figures, beside, case, error_rates, lead, slow_case
from stapes.bench.clips import Clip
from stapes.bench.comparison import Plan, compare
from stapes.bench.setups import UNTOUCHED, Setup
from stapes.protocols import Samples

ONCE = Plan(rounds=1)


def both(language: str | None = "en") -> list[Setup]:
    return beside(Setup(model="whisper-base", language=language), "faster-whisper", converted_whisper())


@case
def whisper_clips() -> Figures:
    """82 utterances of read English."""
    ours, peer = results = compare(both(), recordings("english"), replace(ONCE, startup=True))
    yield lead("file", ours, peer, at_least=4)
    yield from error_rates(results)
    detail = f"faster-whisper {peer.startup.peak_megabytes:.0f} MB"
    yield Figure("peak memory", ours.startup.peak_megabytes, "MB", at_most=300, detail=detail)


@case
def whisper_long() -> Figures:
    """The same utterances as one recording of 10 minutes, which faster-whisper takes in its long-form mode."""
    results = compare(both(), [joined(recordings("english"))], ONCE)
    yield lead("file", *results, at_least=2.5)
    yield from error_rates(results)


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
