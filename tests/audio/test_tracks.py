import logging

import av
import numpy as np
import pytest

from stapes.audio.recording import Recording
from stapes.errors import ArgumentError, AudioError

from support import RATE, clips

SPEECH = [clip.samples[:RATE] for clip in clips()[:3]]


@pytest.fixture
def film(tmp_path):
    with av.open(str(tmp_path / "film.mkv"), "w") as container:
        streams = [container.add_stream("pcm_f32le", RATE, layout="mono") for _ in SPEECH]
        for stream, tag in zip(streams, ["ger", "eng", "not a language"], strict=True):
            stream.metadata["language"] = tag
        for stream, samples in zip(streams, SPEECH, strict=True):
            frame = av.AudioFrame.from_ndarray(samples[None].copy(), "flt", "mono")
            frame.rate, frame.pts = RATE, 0
            container.mux([*stream.encode(frame), *stream.encode(None)])
    return tmp_path / "film.mkv"


@pytest.mark.parametrize(
    ("track", "number"), [(None, 0), (0, 0), (2, 2), ("en", 1), ("eng", 1), ("English", 1), ("deu", 0), ("de-AT", 0)]
)
def test_a_track_is_chosen_by_number_or_language_and_named(film, caplog, track, number):
    caplog.set_level(logging.INFO, "stapes")
    np.testing.assert_array_equal(np.concatenate(list(Recording(film, track=track))), SPEECH[number])
    assert f"reading track {number} (" in caplog.text


@pytest.mark.parametrize("track", [3, "fr"])
def test_a_missing_track_is_refused_with_those_that_there_are(film, track):
    with pytest.raises(AudioError, match=r"film\.mkv.*only 0 \(ger\), 1 \(eng\)"):
        list(Recording(film, track=track))


@pytest.mark.parametrize("track", [-1, 1.5, True, "the second"])
def test_a_senseless_track_is_refused_at_once(film, track):
    with pytest.raises(ArgumentError):
        Recording(film, track=track)
