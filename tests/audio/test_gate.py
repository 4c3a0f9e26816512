import json

import numpy as np
import pytest

from stapes.audio.gate import has_speech

from support import RATE, SPEECH, clips, read_flac, silence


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
        assert has_speech(read_flac(SPEECH / row["audio"])[round(start * RATE) : round(end * RATE)]), row["audio"]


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
    assert not has_speech(sound)


def test_every_real_recording_of_speech_passes_at_minus_30_db(test_data):
    for clip in clips(test_data / "audio/english") + clips(test_data / "audio/multilingual"):
        assert has_speech(clip.samples * 0.03), clip.path.name
