"""Live text from models without a streaming encoder, and the ends of speech over other sound."""

import os
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from time import perf_counter

import numpy as np

import stapes
from benchmarks.data import joined, public, recordings
from benchmarks.figures import Figure, Figures, case
from stapes.audio.cutting import PauseCutter
from stapes.audio.recording import read_samples
from stapes.audio.speech import FRAME, Activity, runs_of
from stapes.protocols import PIECE_ENDPOINT_SILENCE, SAMPLE_RATE, PieceLengths, Samples

MODELS = os.environ.get("MODELS", "whisper-base,parakeet-tdt-0.6b-v3").split(",")
CHUNK = SAMPLE_RATE // 50


@dataclass
class Playback:
    """Feeds chunks of 20 ms and keeps the clock of a listener: no call starts before its audio has been spoken."""

    stream: stapes.Stream
    busy: list[float] = field(default_factory=list)
    shown: list[tuple[float, float, stapes.Segment]] = field(default_factory=list)
    """When each segment was returned, and how much audio had been fed."""

    def play(self, samples: Samples) -> "Playback":
        now = 0.0
        for start in range(0, len(samples), CHUNK):
            spoken, started = (start + CHUNK) / SAMPLE_RATE, perf_counter()
            segments = self.stream.feed(samples[start : start + CHUNK])
            self.busy.append(perf_counter() - started)
            now = max(now, spoken) + self.busy[-1]
            self.shown += [(now, spoken, segment) for segment in segments]
        return self

    @property
    def finals(self) -> list[stapes.Segment]:
        return [segment for _, _, segment in self.shown if segment.final]

    def word_delays(self) -> tuple[list[float], float]:
        """How long after its end each final word first showed, and the share of shown words that the next changed."""
        words = [word for segment in self.finals for word in segment.words]
        first_shown: dict[int, float] = {}
        n_final = n_new = n_changed = 0
        before: list[str] = []
        for now, _, segment in self.shown:
            seen, final = _spellings(segment.words), _spellings(words[n_final : n_final + len(segment.words) + 5])
            for block in SequenceMatcher(None, seen, final, autojunk=False).get_matching_blocks():
                for index in range(n_final + block.b, n_final + block.b + block.size):
                    first_shown.setdefault(index, now)
            before, rest = (before[: len(seen)], before[len(seen) :]) if segment.final else (before, [])
            n_kept = sum(block.size for block in SequenceMatcher(None, before, seen).get_matching_blocks())
            n_changed, n_new = n_changed + len(before) - n_kept, n_new + len(seen) - n_kept
            before, n_final = (rest, n_final + len(seen)) if segment.final else (seen, n_final)
        return [now - words[index].end for index, now in first_shown.items()], n_changed / n_new


def _spellings(words) -> list[str]:
    return ["".join(filter(str.isalnum, word.text.lower())) for word in words]


def _speech_of(samples: Samples) -> Samples:
    """From the first frame within 25 dB of the loudest to the last."""
    levels = Activity(samples).levels
    loud = np.flatnonzero(levels > levels.max() - 25)
    return samples[loud[0] * FRAME : (loud[-1] + 1) * FRAME]


def _is_one_utterance(speech: Samples) -> bool:
    """Whether it is short, and has no pause at which a stream would be right to end it."""
    levels = Activity(speech).levels
    pauses = np.diff(runs_of(levels < levels.max() - 25))
    return len(speech) < 6 * SAMPLE_RATE and pauses.max(initial=0) < 60


def _hiss(seconds: float) -> Samples:
    return 1e-4 * np.random.default_rng(0).standard_normal(round(seconds * SAMPLE_RATE), np.float32)


@case
def live_words() -> Figures:
    """20 utterances with pauses between them, and 80 s of speech with no pause, at the pace of speech."""
    clips = recordings("english")
    turns = np.concatenate([part for clip in clips[::4][:20] for part in (clip.read(), _hiss(1.5))])
    speech = joined(clips[1::4]).read()
    sound = np.convolve(Activity(speech).sound, np.ones(9), "same") > 0
    rushed = np.append(speech[: len(sound) * FRAME].reshape(-1, FRAME)[sound].ravel()[: 80 * SAMPLE_RATE], _hiss(1.5))
    for name in MODELS:
        model = stapes.load(name, threads=1)
        model.transcribe(turns[:SAMPLE_RATE], sample_rate=SAMPLE_RATE)
        for title, samples, since in ("utterances", turns, 0), ("no pauses", rushed, 60):
            played = Playback(model.stream(language="en")).play(samples)
            delays, changed = played.word_delays()
            load = 100 * np.mean(played.busy[since * 50 :]) * 50
            yield Figure(f"{name}, {title}: median delay of a word", float(np.median(delays)), "s", at_most=0.5)
            yield Figure(f"{name}, {title}: share of a core after {since} s", float(load), "%", at_most=35)
            yield Figure(f"{name}, {title}: shown words that changed", 100 * changed, "%")
            plain = Playback(model.stream(language="en", partial_interval=None)).play(samples)
            n_different = sum(a != b for a, b in zip(played.finals, plain.finals, strict=True))
            yield Figure(f"{name}, {title}: finals unlike those without partials", n_different, "", at_most=0)
            if not since:
                waits = [now - spoken for now, spoken, segment in played.shown if segment.final]
                yield Figure(f"{name}: median wait for a final", 1e3 * float(np.median(waits)), "ms", at_most=80)


def _speaking(samples: Samples) -> np.ndarray:
    """`Stream.speaking` after each chunk. It falls in the call that returns an utterance's last final segment."""
    cutter, flags = PauseCutter(PieceLengths(10, 20), PIECE_ENDPOINT_SILENCE, live=True), []
    for start in range(0, len(samples), CHUNK):
        cutter.feed(samples[start : start + CHUNK])
        flags.append(cutter.speaking)
    return np.array(flags)


@case
def endpoints() -> Figures:
    """Utterances over each recording without speech: when `speaking` rises and falls. No model takes part."""
    noises = [read_samples(file) for file in sorted(public("audio/nonspeech").glob("*.flac"))]
    random = np.random.default_rng(int(os.environ.get("SEED", "0")))
    clips = [speech for clip in recordings("english") if _is_one_utterance(speech := _speech_of(clip.read()))]
    for decibels, most_late in (25, 5), (10, 14):
        rises, falls, n_early = [], [], 0
        for noise in noises:
            for index in random.choice(len(clips), 14, replace=False):
                speech = np.pad(clips[index], (2 * SAMPLE_RATE, 3 * SAMPLE_RATE))
                behind = np.resize(np.roll(noise, random.integers(len(noise))), len(speech))
                gain = clips[index].std() / noise.std() * 10 ** (-decibels / 20)
                flags, end = _speaking(speech + behind * np.float32(gain)), 100 + len(clips[index]) // CHUNK
                rises.append((flags[100:].argmax() + 1) / 50)
                falls.append((np.append(flags[end:], False).argmin() + 1) / 50)
                n_early += not flags[100 + flags[100:].argmax() : end].all()
        title, detail = (
            f"noise {decibels} dB down",
            f"of {len(falls)}; median {np.median(falls):.2f} s after the speech",
        )
        late = 100 * float(np.mean(np.array(falls) > 1.5))
        yield Figure(f"{title}: ends over 1.5 s after the speech", late, "%", at_most=most_late, detail=detail)
        yield Figure(f"{title}: early ends", 100 * n_early / len(falls), "%", at_most=3)
        yield Figure(f"{title}: median rise of speaking", float(np.median(rises)), "s", at_most=0.3)
    shares = [100 * float(np.mean(~_speaking(noise))) for noise in noises]
    detail = ", ".join(f"{share:.0f}" for share in shares)
    yield Figure("noise alone: not speaking", float(np.mean(shares)), "%", at_least=90, detail=detail)
