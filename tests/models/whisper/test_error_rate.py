"""whisper-tiny with the default settings, on the speech that a plain clone has."""

import re

import jiwer
import numpy as np

from support import RATE, clips, plain, silence

CLIPS = [clip for clip in clips() if clip.speaker != "espeak"]  # Even the untouched model misses half of that voice.
DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
MOST_ERRORS = 0.1  # Of 57 words, the untouched model gets 2 wrong and the default 3.


def error_rate(heard):
    spelt = re.sub(r"\d", lambda digit: f" {DIGITS[int(digit[0])]} ", heard)
    return jiwer.wer(" ".join(clip.text for clip in CLIPS), plain(spelt))


def test_on_utterances(tiny):
    assert error_rate(" ".join(tiny.transcribe(clip.path, language="en").text for clip in CLIPS)) < MOST_ERRORS


def test_on_the_same_as_one_recording(tiny):
    recording = np.concatenate([part for clip in CLIPS for part in (clip.samples, silence(0.4))])
    assert error_rate(tiny.transcribe(recording, sample_rate=RATE, language="en").text) < MOST_ERRORS
