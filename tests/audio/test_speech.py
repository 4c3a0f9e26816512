import json

import numpy as np
import pytest

from stapes.audio._levels import N_BANDS, LevelMeter
from stapes.audio.speech import Activity, SpeechDetector

from reference import levels as twin
from support import RATE, SPEECH, clips, read_flac, silence, trimmed


def has_speech(samples, certainty=0.9):
    return Activity(samples).has_voice(certainty)


def noise(seconds, level):
    return (level * np.random.default_rng(0).standard_normal(round(seconds * RATE))).astype(np.float32)


@pytest.mark.parametrize("gain", [0.003, 0.03, 1, 30])
def test_speech_passes_from_faint_to_clipped(gain):
    assert all(has_speech(np.clip(clip.samples * gain, -1, 1)) for clip in clips())


def test_speech_passes_in_noise_as_loud_as_itself():
    for clip in clips():
        assert has_speech(clip.samples + noise(len(clip.samples) / RATE, clip.samples.std()))


def test_a_single_word_passes():
    for row in map(json.loads, (SPEECH / "manifest.jsonl").read_text().splitlines()):
        start, end = max(row["word_times"], key=lambda times: times[1] - times[0])
        assert has_speech(read_flac(SPEECH / row["audio"])[round(start * RATE) : round(end * RATE)], 0.3), row["audio"]


def test_quiet_speech_passes_after_a_bang():
    assert has_speech(np.concatenate([silence(0.5), noise(0.1, 0.3), silence(0.5), clips()[0].samples * 0.03]))


@pytest.mark.parametrize(
    "sound",
    [
        silence(0),
        silence(3),
        silence(3) + 0.1,
        noise(3, 1e-4),
        noise(3, 0.1),
        0.1 * np.sin(np.arange(3 * RATE, dtype=np.float32) * 0.02),
        np.concatenate([silence(1), noise(2, 1e-3)]),
        np.concatenate([silence(1), noise(0.02, 0.3), silence(1)]),
    ],
    ids=["nothing", "zeros", "offset", "faint noise", "loud noise", "hum", "microphone switched on", "click"],
)
def test_silence_and_noise_are_stopped(sound):
    assert not has_speech(sound, 0.3)


def test_every_real_recording_of_speech_passes_at_minus_30_db(test_data):
    for clip in clips(test_data / "audio/english") + clips(test_data / "audio/multilingual"):
        assert has_speech(clip.samples * 0.03), clip.path.name


@pytest.mark.parametrize("hertz", [50, 1000, 6000])
def test_speech_stands_out_from_a_steady_tone_that_is_louder(hertz):
    speech = trimmed(clips()[0].samples)
    audio = np.concatenate([silence(2), speech, silence(2)]) / 4
    audio += noise(len(audio) / RATE, 1e-4)
    audio += (speech.std() * 10**0.5 / 4 * 2**0.5) * np.sin(np.arange(len(audio)) * 2 * np.pi * hertz / RATE)
    (_, start), *_, (end, _) = Activity(audio).pauses(1)
    assert (start, end) == pytest.approx((2, 2 + len(speech) / RATE), abs=0.15)


def test_a_stream_has_the_same_frames_however_the_samples_arrive():
    audio = np.concatenate([noise(1, 1e-3), clips()[0].samples, noise(1, 1e-3)])
    results = []
    for size in (7, 160, 5000):
        detector = SpeechDetector(voices=True)
        results.append([frame for at in range(0, len(audio), size) for frame in detector.feed(audio[at : at + size])])
    assert results[0] == results[1] == results[2]
    assert len(results[0]) == len(audio) // 160
    voiced = np.flatnonzero([frame.voice for frame in results[0]]) / 100
    assert 1 < voiced[0] < voiced[-1] < len(audio) / RATE - 0.9


def test_the_level_meter_equals_its_twin():
    random = np.random.default_rng(0)
    bands = (
        random.normal(0, 1, (900, N_BANDS)) + random.normal(0, 3, N_BANDS) + random.normal(0, 2, 45).repeat(20)[:, None]
    )
    (levels, sound), (expected, thresholds) = LevelMeter().feed(bands.astype(np.float32)), twin.measure(bands)
    np.testing.assert_allclose(levels, expected, atol=1e-3)
    clear = np.abs(expected - thresholds) > 0.01
    np.testing.assert_array_equal(sound[clear], (expected > thresholds)[clear])
