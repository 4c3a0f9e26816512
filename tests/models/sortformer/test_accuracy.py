"""The trained miniature, on sentences that its training never saw. Run with -s to see the error rates."""

import numpy as np
import pytest
from pyannote.core import Annotation, Segment, Timeline
from pyannote.metrics.diarization import DiarizationErrorRate

import stapes

from conversations import DIARIZER, converse
from support import RATE

VOICES = ["ljspeech", "john", "cori", "espeak"]


@pytest.fixture(scope="module", params=["float32", "int8"])
def model(request):
    diarizer = stapes.load_diarizer(DIARIZER, precision=request.param, threads=1)
    assert (diarizer.info.precision, diarizer.info.fallback_reason) == (request.param, None)
    return diarizer


def annotation(turns):
    result = Annotation()
    for track, turn in enumerate(turns):
        result[Segment(turn.start, turn.end), track] = turn.speaker
    return result


def speakers_heard(talk, turns):
    """The speaker found most in each true turn."""
    found = annotation(turns)
    return [found.argmax(Segment(turn.start, turn.end)) for turn in talk.turns]


def random_conversation(seed):
    random = np.random.default_rng(seed)
    voices = random.choice(VOICES, [1, 2, 2, 3, 3, 3][seed % 6], replace=False)
    return converse(*voices, *random.choice(voices, 17), pause=random.uniform(0.3, 1.2))


@pytest.mark.parametrize("latency", ["30s", "10s"])
def test_the_error_rate_for_one_to_three_voices(model, latency):
    metric = DiarizationErrorRate(collar=0.5)  # 0.25 s on each side, as NVIDIA scores CallHome.
    for talk in map(random_conversation, range(12)):
        turns = model.diarize(talk.samples, sample_rate=RATE, latency=latency)
        metric(annotation(talk.turns), annotation(turns), uem=Timeline([Segment(0, len(talk.samples) / RATE)]))
    print(f"DER in {model.info.precision} at {latency}: {abs(metric):.2%}")
    assert abs(metric) < 0.002  # It is 0.06%.


@pytest.mark.parametrize("latency", ["30s", "10s", "1s", "0.3s"])
def test_three_voices_are_numbered_as_they_arrive(model, latency):
    talk = converse("cori", "john", "cori", "ljspeech", "john", "ljspeech")
    assert speakers_heard(talk, model.diarize(talk.samples, sample_rate=RATE, latency=latency)) == [0, 1, 0, 2, 1, 2]


@pytest.mark.parametrize("latency", ["30s", "10s"])
def test_a_voice_that_returns_after_minutes_keeps_its_label(model, latency):
    """Three minutes are twelve times what the cache holds, so it is compressed again and again."""
    talk = converse("john", "john", *["ljspeech"] * 65, "john", "cori", "ljspeech", "john")
    heard = speakers_heard(talk, model.diarize(talk.samples, sample_rate=RATE, latency=latency))
    assert heard == [turn.speaker for turn in talk.turns]
