import io
import wave

import numpy as np
import pytest

import stapes
from stapes.audio.recording import Recording
from stapes.errors import ArgumentError

from conversations import DIARIZER
from support import MINIATURES, RATE, STREAMING_MODEL, clear_clips, plain, silence

ONE, TWO, THREE = clear_clips()[:3]


def side_by_side(*channels):
    length = max(map(len, channels))
    return np.stack([np.pad(channel, (0, length - len(channel))) for channel in channels], axis=1)


def as_wav(samples):
    content = io.BytesIO()
    with wave.open(content, "wb") as wav:
        wav.setparams((samples.shape[1], 2, RATE, 0, "NONE", ""))
        wav.writeframes((samples * 32767).astype("<i2").tobytes())
    return content.getvalue()


def said(transcript):
    return [(segment.speaker, plain(segment.text)) for segment in transcript.segments]


CALL = side_by_side(np.concatenate([silence(1), ONE.samples]), np.concatenate([TWO.samples, silence(4), THREE.samples]))


@pytest.mark.parametrize("model", ["zipformer-streaming", "zipformer-offline"])
def test_people_who_speak_at_once_are_both_heard_in_order(model):
    recognizer = stapes.load(MINIATURES / model, threads=2)
    for audio, rate in [(CALL, RATE), (CALL.T, RATE), (io.BytesIO(as_wav(CALL)), None)]:
        transcript = recognizer.transcribe(audio, sample_rate=rate, channels="separate")
        assert said(transcript) == [(1, TWO.text), (0, ONE.text), (1, THREE.text)]
        assert all(word.speaker == segment.speaker for segment in transcript.segments for word in segment.words)
        assert transcript.duration == len(CALL) / RATE


def test_a_channel_that_begins_late_and_ends_early_keeps_the_clock():
    mono = as_wav(side_by_side(np.concatenate([ONE.samples, silence(2)])))
    stereo = as_wav(side_by_side(silence(5), TWO.samples))
    transcript = stapes.load(STREAMING_MODEL).transcribe(io.BytesIO(mono + stereo + mono), channels="separate")
    assert said(transcript) == [(0, ONE.text), (1, TWO.text), (0, ONE.text)]
    assert transcript.segments[1].start == pytest.approx(len(ONE.samples) / RATE + 2.5, abs=0.6)


@pytest.mark.parametrize("model", ["zipformer-streaming", "zipformer-offline"])
def test_a_silent_channel_does_not_hold_the_other_back(model):
    recording = Recording(side_by_side(ONE.samples, silence(150)), RATE, channels="separate")
    steps = stapes.load(MINIATURES / model, threads=1).begin(recording).steps
    assert plain(next(filter(None, steps))[0].text) == ONE.text
    assert recording.duration < 140


def test_a_public_call_and_film(test_data):
    recognizer = stapes.load("whisper-tiny")
    call = recognizer.transcribe(test_data / "faults/two-channels.wav", channels="separate")
    heard = {word: speaker for speaker, text in said(call) for word in text.split()}
    assert (heard["himself"], heard["wizard"]) == (0, 1)
    film = test_data / "faults/two-tracks.mkv"
    assert [recognizer.transcribe(film, track=language).language for language in ("de", "en")] == ["de", "en"]


def test_senseless_requests_are_refused():
    recognizer = stapes.load(STREAMING_MODEL)
    with pytest.raises(ArgumentError, match="'mix' or 'separate'"):
        recognizer.transcribe(ONE.path, channels=2)
    with pytest.raises(ArgumentError, match="leave out the diarizer"):
        recognizer.transcribe(ONE.path, channels="separate", diarizer=stapes.load_diarizer(DIARIZER))
