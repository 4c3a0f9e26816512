"""Real recordings on which whisper-base, left to itself, loses or changes speech."""

import re

import numpy as np
import pytest

import stapes
from stapes.audio.recording import read_samples

from support import RATE, clips, plain

NUMBERS = {"zero": "0", "one": "1", "two": "2", "three": "3", "four": "4", "five": "5", "six": "6", "seven": "7"}
NUMBERS |= {"eight": "8", "nine": "9"}


@pytest.fixture(scope="module")
def base(test_data):
    return stapes.load("whisper-base", threads=1)


def digits(text):
    return "".join(NUMBERS.get(word, word) for word in re.findall(rf"\d|\b(?:{'|'.join(NUMBERS)})\b", text.lower()))


def live(model, samples):
    stream = model.stream()
    return [segment for segment in stream.feed(samples) + stream.finish() if segment.final]


def test_a_second_voice_is_not_left_out(base, test_data):
    samples = read_samples(test_data / "faults/two-voices.flac")
    for segments in base.transcribe(samples, sample_rate=RATE).segments, live(base, samples):
        assert re.match("next .*motionless", plain(" ".join(segment.text for segment in segments)))


def test_real_repetition_is_written_and_so_is_what_follows(base, test_data):
    counting = base.transcribe(test_data / "faults/counting.flac").text
    assert abs(len(digits(counting)) - 36) <= 2
    assert plain(counting).endswith("now stretch your left arm and relax")
    assert digits(base.transcribe(test_data / "faults/repeated-digits.flac").text) == "4" + "1" * 15


def test_single_words(base, test_data):
    spoken = clips(test_data / "audio/digits")
    heard = [base.transcribe(clip.path, language="en").text for clip in spoken]
    assert all(heard)
    assert sum(digits(text) != NUMBERS[clip.text] for text, clip in zip(heard, spoken, strict=True)) <= 6


@pytest.mark.parametrize("gap", [0, 2])
def test_each_utterance_is_in_its_own_language(base, test_data, gap):
    english = [clip.samples for clip in clips(test_data / "audio/english")[2:5]]
    german = read_samples(test_data / "audio/multilingual/fleurs-de-001.flac")
    command = read_samples(test_data / "audio/commands/lock-the-front-door.flac")
    pause = np.zeros(gap * RATE, np.float32)
    samples = np.concatenate([*english, pause, german, pause, command])
    for segments in base.transcribe(samples, sample_rate=RATE).segments, live(base, samples):
        said = {code: plain(" ".join(s.text for s in segments if s.language == code)) for code in ("en", "de")}
        assert "wasser" in said["de"]
        assert said["en"].endswith("the front door")


def test_an_unsure_opening_follows_what_comes_later(base, test_data):
    transcript = base.transcribe(test_data / "faults/accented-opening.flac")
    assert {segment.language for segment in transcript.segments} == {transcript.language} == {"en"}
    assert transcript.text.isascii()


def test_only_the_listed_languages_are_chosen(base, test_data):
    assert base.transcribe(test_data / "faults/accented-command.flac", language=["en", "de"]).language == "en"


@pytest.mark.parametrize(("language", "word"), [("zh", "该项目"), ("zh-TW", "該項目"), (["en", "zh-Hant"], "該項目")])
def test_the_script_of_chinese(base, test_data, language, word):
    transcript = base.transcribe(test_data / "audio/multilingual/fleurs-zh-1883.flac", language=language)
    assert (word in transcript.text, transcript.language) == (True, "zh")


def test_no_word_is_timed_in_the_music(base, test_data):
    transcript = base.transcribe(test_data / "faults/speech-after-music.flac")
    assert transcript.segments[0].start == transcript.words[0].start == pytest.approx(8.3, abs=0.3)
