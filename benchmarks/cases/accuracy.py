"""Whether whisper-base loses speech: error rates on every set of recordings, two voices in turn, and single words."""

import os
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

import stapes
from benchmarks.data import converted_whisper, joined, public, recordings
from benchmarks.figures import Figure, Figures, slow_case
from stapes.bench.clips import Clip
from stapes.bench.scoring import Reference, count_errors
from stapes.protocols import SAMPLE_RATE, Samples

MODELS = os.environ.get("MODELS", "whisper-base").split(",")
N_PAIRS = int(os.environ.get("PAIRS", "100"))
SEED = int(os.environ.get("SEED", "0"))
SETS = ("english", "multilingual", "commands", "digits", "accented", "spontaneous", "far-field", "conversation")


class Peer:
    def __init__(self) -> None:
        from faster_whisper import WhisperModel

        self._model = WhisperModel(converted_whisper(), device="cpu", compute_type="int8", cpu_threads=1)

    def hear(self, samples: Samples, language: str | None) -> str:
        return "".join(segment.text for segment in self._model.transcribe(samples, language=language, beam_size=1)[0])


class Ours:
    def __init__(self, model: str) -> None:
        self._model = stapes.load(model, threads=1)

    def hear(self, samples: Samples, language: str | None) -> str:
        return self._model.transcribe(samples, sample_rate=SAMPLE_RATE, language=language).text

    def hear_live(self, samples: Samples, language: str | None) -> str:
        stream = self._model.stream(language=language)
        return " ".join(segment.text for segment in stream.feed(samples) + stream.finish() if segment.final)


def errors(clips: list[Clip], texts: list[str]) -> np.ndarray:
    """The words (or Chinese characters) of the references, then the substitutions, deletions and insertions."""
    counts = [count_errors(Reference(c.text, c.language or "en"), text) for c, text in zip(clips, texts, strict=True)]
    return np.vstack(counts).sum(axis=0)


def rate(counts: np.ndarray) -> float:
    return float(100 * counts[1:].sum() / counts[0])


def _table(engines: dict[str, Ours | Peer]) -> Figures:
    sets = {name: recordings(name) for name in SETS} | {"english, joined": [joined(recordings("english"))]}
    for name, clips in sets.items():
        for given in (True, False):
            for label, engine in engines.items():
                texts = [engine.hear(clip.read(), clip.language or "en" if given else None) for clip in clips]
                counts = errors(clips, texts)
                title = f"{name}, language {'given' if given else 'detected'}: {label}"
                yield Figure(title, rate(counts), "%", detail=f"deletions {counts[2]} of {counts[0]}")
    for label, engine in engines.items():
        files = sorted(public("audio/nonspeech").glob("*.flac"))
        n_texts = sum(bool(engine.hear(Clip(file).read(), language)) for file in files for language in ("en", None))
        yield Figure(f"non-speech with text: {label}", n_texts, f"of {2 * len(files)}")


@slow_case
def sets() -> Figures:
    """Error rates on every set, with the language given and detected, beside faster-whisper."""
    yield from _table({model: Ours(model) for model in MODELS} | {"faster-whisper": Peer()})


@slow_case
def sets_alone() -> Figures:
    """The same without the peer, which takes most of the time. MODELS may list other models."""
    yield from _table({model: Ours(model) for model in MODELS})


@slow_case
def single_words() -> Figures:
    """30 digits as they were trimmed, and again with 0.6 s of faint hiss on either side."""
    random, trimmed = np.random.default_rng(SEED), recordings("digits")
    hiss = (3e-4 * random.standard_normal((len(trimmed), 2, round(0.6 * SAMPLE_RATE)))).astype(np.float32)
    padded = [replace(c, audio=np.concatenate([a, c.read(), b])) for c, (a, b) in zip(trimmed, hiss, strict=True)]
    for label, engine in ({model: Ours(model) for model in MODELS} | {"faster-whisper": Peer()}).items():
        texts = [engine.hear(clip.read(), "en") for clip in trimmed + padded]
        n_wrong = sum(bool(rate(errors([clip], [text]))) for clip, text in zip(trimmed + padded, texts, strict=True))
        yield Figure(f"wrong: {label}", n_wrong, "of 60", detail=f"{texts.count('')} empty")


def _pairs() -> Iterator[tuple[Clip, Clip, int]]:
    """Utterances of up to 10 s by two speakers, and which of the two is to be the quiet one."""
    random = np.random.default_rng(SEED)
    clips = [clip for clip in recordings("english") if len(clip.read()) <= 10 * SAMPLE_RATE]
    while True:
        first, second = (clips[index] for index in random.integers(len(clips), size=2))
        if first.audio.name.split("-")[0] != second.audio.name.split("-")[0]:
            yield first, second, int(random.integers(2))


def _is_lost(clip: Clip, alone: str, together: str) -> bool:
    """Whether over half of the words that were heard in a clip on its own are gone."""
    reference = Reference(clip.text, "en")
    heard = [word for word in reference.units(alone) if word in reference.units(clip.text)]
    return 2 * sum(word in reference.units(together) for word in heard) < len(heard)


@slow_case
def two_voices() -> Figures:
    """Random pairs of speakers, one after the other. MODELS, PAIRS and SEED change the models and the draw."""
    pairs = [pair for pair, _ in zip(_pairs(), range(N_PAIRS), strict=False)]
    for model in MODELS:
        engine, alone = Ours(model), {}
        for decibels in (0, 15):
            cases = [[(clip, decibels * (index == quiet)) for index, clip in enumerate(both)] for *both, quiet in pairs]
            audio = {(c.name, down): c.read() * np.float32(10 ** (-down / 20)) for case in cases for c, down in case}
            alone |= {key: engine.hear(samples, "en") for key, samples in audio.items() if key not in alone}
            references = [joined([clip for clip, _ in case]) for case in cases]
            apart = rate(errors(references, [" ".join(alone[c.name, down] for c, down in case) for case in cases]))
            for way, hear in ("recording", engine.hear), ("stream", engine.hear_live):
                texts = [hear(np.concatenate([audio[c.name, down] for c, down in case]), "en") for case in cases]
                n_lost = sum(
                    any(_is_lost(clip, alone[clip.name, down], text) for clip, down in case)
                    for case, text in zip(cases, texts, strict=True)
                )
                title = f"{model}, {way}, one {decibels} dB down"
                yield Figure(f"{title}: voices lost", n_lost, f"of {N_PAIRS}", at_most=2)
                together = rate(errors(references, texts))
                yield Figure(f"{title}: WER", together, "%", at_most=round(apart + 2, 2), detail=f"apart {apart:.2f}")
