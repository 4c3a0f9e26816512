"""Words with speakers, from the trained miniatures of every kind of model."""

from functools import cache

import numpy as np
import pytest

import stapes
from stapes.errors import ArgumentError

from conversations import by_speaker, converse, in_chunks
from support import MINIATURES, RATE, plain, silence

# The pauses are too short to end a segment, so only the speakers can.
TALK = converse("john", "ljspeech", "john", "cori", "cori", "ljspeech", pause=0.6)
MODELS = ["zipformer-streaming", "zipformer-offline", "canary"]


@cache
def recognizer(name):
    return stapes.load(MINIATURES / name, threads=1)


def lines(segments):
    return by_speaker((segment.speaker, plain(segment.text)) for segment in segments if segment.text)


def events(name, diarizer, size):
    """Each segment of a stream, with the seconds that had been fed when it came."""
    stream = recognizer(name).stream(language="en", diarizer=diarizer)
    chunks = enumerate(in_chunks(np.concatenate([TALK.samples, silence(3)]), size), start=1)
    found = [(count * size / RATE, segment) for count, chunk in chunks for segment in stream.feed(chunk)]
    return found + [(np.inf, segment) for segment in stream.finish()]


@pytest.mark.parametrize("name", MODELS)
def test_a_transcript_says_who_said_what(diarizer, name):
    transcript = recognizer(name).transcribe(TALK.samples, sample_rate=RATE, language="en", diarizer=diarizer)
    assert lines(transcript.segments) == TALK.lines
    assert all(word.speaker == segment.speaker for segment in transcript.segments for word in segment.words)
    times = [time for segment in transcript.segments for time in (segment.start, segment.end)]
    assert times == sorted(times)
    assert times[-1] <= transcript.duration


@pytest.mark.parametrize("name", MODELS[:2])
def test_labelling_changes_no_word_and_no_token(diarizer, name):
    without, labelled = (
        recognizer(name).transcribe(TALK.samples, sample_rate=RATE, diarizer=d) for d in (None, diarizer)
    )
    assert labelled.text == without.text
    assert [(word.text, word.start) for word in labelled.words] == [(word.text, word.start) for word in without.words]
    assert sum((part.tokens for part in labelled.segments), ()) == sum((part.tokens for part in without.segments), ())


@pytest.mark.parametrize("name", MODELS)
def test_a_stream_says_who_said_what_however_it_is_cut(diarizer, name):
    finals = [[segment for _, segment in events(name, diarizer, size) if segment.final] for size in (333, 48_000)]
    assert lines(finals[0]) == TALK.lines
    assert finals[0] == finals[1]


@pytest.mark.parametrize("name", MODELS)
def test_text_shows_at_once_and_becomes_final_when_its_speaker_is_known(diarizer, name):
    stream, talk = recognizer(name).stream(language="en", diarizer=diarizer), converse("john", "cori", pause=2)
    audio = np.concatenate([talk.samples, silence(12)])
    shown = [segment for chunk in in_chunks(audio[: int(9.9 * RATE)], 1600) for segment in stream.feed(chunk)]
    assert not any(segment.final for segment in shown)
    assert (plain(shown[-1].text), shown[-1].speaker) == (" ".join(talk.texts), None)
    later = [segment for chunk in in_chunks(audio[int(9.9 * RATE) :], 1600) for segment in stream.feed(chunk)]
    assert lines(segment for segment in later if segment.final) == talk.lines
    assert later[-1].final


def test_nobody_is_named_when_the_diarizer_hears_nobody(diarizer):
    talk = converse("john", "cori", "cori", pause=3)
    transcript = recognizer(MODELS[1]).transcribe(
        talk.samples, sample_rate=RATE, diarizer=diarizer.using(max_speakers=1)
    )
    assert lines(transcript.segments) == [talk.lines[0], (None, talk.lines[1][1])]


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("seconds", [0, 0.01, 3])
def test_silence_gives_nothing(diarizer, name, seconds):
    assert recognizer(name).transcribe(silence(seconds), sample_rate=RATE, language="en", diarizer=diarizer).text == ""


def test_only_a_diarizer_will_do():
    with pytest.raises(ArgumentError, match="load_diarizer"):
        recognizer(MODELS[0]).stream(diarizer="sortformer-v2")
