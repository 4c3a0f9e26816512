"""Missed speech, the gate and languages, on models whose faults are known exactly."""

from dataclasses import replace

import numpy as np
import pytest

from stapes.pipeline.pieces import PieceTranscriber
from stapes.protocols import PieceLengths, Recognition, Request
from stapes.results import Segment, Word

from support import RATE, clips, silence, trimmed

SENTENCES = [trimmed(clip.samples) for clip in clips()[:4]]


class Script:
    """Sentences at known times, with a word for every quarter of a second."""

    def __init__(self, sentences, gap):
        parts = [part for sentence in sentences for part in (silence(gap), sentence)]
        self.audio = np.concatenate([*parts, silence(0.3)])
        self.spans = np.cumsum([len(part) for part in parts]).reshape(-1, 2) / RATE
        self.words = [
            (number, Word(f"{'abcdefgh'[number]}{chr(97 + index)}{chr(97 + index)}", start, start + 0.25, 0.9))
            for number, span in enumerate(self.spans)
            for index, start in enumerate(np.arange(span[0], span[1] - 0.25, 0.25).tolist())
        ]

    def within(self, piece):
        return [
            (number, replace(word, start=word.start - piece.start, end=word.end - piece.start))
            for number, word in self.words
            if piece.start <= word.start + 0.125 < piece.end
        ]


class Model:
    lengths, batch_size, threads = PieceLengths(12, 20), 1, 1

    def __init__(self, recognize):
        self._recognize, self.n_calls = recognize, 0

    def recognize(self, pieces):
        self.n_calls += len(pieces)
        return list(map(self._recognize, pieces))

    def transcribe(self, audio, **request):
        transcriber = PieceTranscriber(self, Request(**request))
        return transcriber.accept(audio) + transcriber.finish()


def written(words, *, timed=True, truncated=False, language=None, **evidence):
    start, end = (max(words[0].start, 0), words[-1].end) if words else (0, 0)
    words = tuple(word if timed else replace(word, start=None, end=None) for word in words)
    text = " ".join(word.text for word in words)
    return Recognition(Segment(text, start, end, truncated=truncated, words=words, language=language), **evidence)


def texts(segments):
    return [word.text for segment in segments for word in segment.words]


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("kept", [0, -1])
@pytest.mark.parametrize("live", [False, True])
def test_a_model_that_hears_one_voice_in_a_piece_loses_none(timed, kept, live):
    script = Script(SENTENCES[:2], gap=0.4)

    def one_voice(piece):
        heard = script.within(piece)
        return written([word for number, word in heard if number == heard[kept][0]], timed=timed)

    assert texts(Model(one_voice).transcribe(script.audio, live=live)) == [word.text for _, word in script.words]


def test_a_voice_skipped_in_the_middle_is_recovered_with_its_times():
    script = Script(SENTENCES[:3], gap=0.4)

    def skips(piece):
        heard = script.within(piece)
        return written([word for number, word in heard if number != 1 or heard[0][0] == heard[-1][0]])

    words = [word for segment in Model(skips).transcribe(script.audio) for word in segment.words]
    assert [word.start for word in words] == pytest.approx([word.start for _, word in script.words], abs=0.13)


def test_what_follows_a_token_limit_is_recovered():
    script = Script(SENTENCES, gap=0.3)

    def limited(piece):
        words = [word for _, word in script.within(piece)]
        return written(words[:12], truncated=len(words) > 12)

    segments = Model(limited).transcribe(script.audio)
    assert texts(segments) == [word.text for _, word in script.words]
    assert not any(segment.truncated for segment in segments)


def test_a_whole_text_is_decoded_once_and_a_hopeless_one_a_bounded_number_of_times():
    script = Script(SENTENCES, gap=0.6)
    whole = Model(lambda piece: written([word for _, word in script.within(piece)]))
    hopeless = Model(lambda piece: written([Word("again", 0, 0.2, 0.9)], truncated=True))
    assert len(whole.transcribe(script.audio)) == whole.n_calls == 1
    assert all(segment.truncated for segment in hopeless.transcribe(script.audio))
    assert hopeless.n_calls <= 31


def melody(seconds):
    time = np.arange(seconds * RATE) / RATE
    pitch = np.array([523, 659, 784, 1047])[(time * 3).astype(int) % 4]
    return (0.1 * np.sin(2 * np.pi * pitch * time) * np.exp(-12 * (time % (1 / 3)))).astype(np.float32)


@pytest.mark.parametrize(("sound", "believed"), [(melody(6), False), (SENTENCES[0], True)], ids=["music", "speech"])
def test_an_unsure_word_is_believed_only_with_a_voice(sound, believed):
    assert bool(Model(lambda piece: written([Word("and", 0.5, 0.7, 0.4)])).transcribe(sound)) == believed


def test_a_word_timed_in_the_music_moves_to_the_speech():
    audio, start = np.concatenate([melody(6), SENTENCES[0]]), 6.25
    words = [Word("he", 0, 3, 0.9), *(Word("began", start + at, start + at + 0.25, 0.9) for at in np.arange(12) / 4)]
    [segment] = Model(lambda piece: written(words)).transcribe(audio)
    assert segment.start == segment.words[0].start == 6


SURE_EN, SURE_DE = {"en": 0.99, "de": 0.001, "zh": 0.001}, {"de": 0.99, "en": 0.001}
ACCENTED = {"zh": 0.7, "en": 0.25, "de": 0.001}


@pytest.mark.parametrize(
    ("sounds_like", "live", "expected"),
    [
        ([SURE_EN, SURE_DE, SURE_EN], False, ["en", "de", "en"]),
        ([SURE_DE, SURE_DE, SURE_EN], True, ["de", "de", "en"]),
        ([ACCENTED, SURE_EN, ACCENTED], False, ["en", "en", "en"]),
        ([ACCENTED, SURE_EN, SURE_EN, ACCENTED], True, ["zh", "en", "en", "en"]),
        ([SURE_EN, *[ACCENTED] * 7], True, ["en"] * 8),
        ([SURE_DE, SURE_DE, {"en": 0.46, "nn": 0.1, "de": 0.037}], True, ["de", "de", "en"]),
        ([ACCENTED], False, ["zh"]),
    ],
)
def test_each_utterance_has_its_language_and_an_unsure_one_that_of_its_neighbours(sounds_like, live, expected):
    script = Script((SENTENCES * 2)[: len(sounds_like)], gap=2)

    def detects(piece):
        numbers, words = zip(*script.within(piece), strict=True)
        languages = {} if piece.language else sounds_like[numbers[0]]
        return written(words, language=piece.language or next(iter(languages)), languages=languages)

    assert [segment.language for segment in Model(detects).transcribe(script.audio, live=live)] == expected


@pytest.mark.parametrize(("heard_apart", "expected"), [(["en", "de"], ["en", "de"]), (["hu", "la"], ["en"])])
def test_a_piece_is_divided_by_language_only_if_a_part_has_the_language_of_the_whole(heard_apart, expected):
    script = Script(SENTENCES[:2], gap=0.4)

    def detects(piece):
        numbers, words = zip(*script.within(piece), strict=True)
        if numbers[0] == numbers[-1]:
            return written(words, language=heard_apart[numbers[0]])
        return written(words, language="en", language_change=script.spans[1, 0] - 0.2)

    assert [segment.language for segment in Model(detects).transcribe(script.audio)] == expected
