"""The published Parakeet TDT 0.6B v3, as it is loaded by default."""

import json
import re
from difflib import SequenceMatcher
from statistics import median

import numpy as np
import pytest

from stapes.audio.recording import read_samples
from stapes.bench.scoring import Reference, count_errors

from support import RATE, ROOT, clips, plain, silence

pytestmark = [pytest.mark.published, pytest.mark.parakeet]

HELLO = read_samples(ROOT / "examples/hello.wav")


def rows(folder):
    return [json.loads(line) for line in (folder / "manifest.jsonl").read_text(encoding="utf-8").splitlines()]


def error_rate(recognizer, recordings):
    """Of (audio, text, language), in percent."""
    counts = [
        count_errors(Reference(text, language), recognizer.transcribe(audio).text).sum(axis=0)
        for audio, text, language in recordings
    ]
    n_words, *errors = np.sum(counts, axis=0)
    return 100 * sum(errors) / n_words


def test_it_runs_fused_in_int8_and_writes_cased_text(parakeet):
    assert (parakeet.info.precision, parakeet.info.fallback_reason, len(parakeet.info.languages)) == ("int8", None, 25)
    assert parakeet.transcribe(HELLO, sample_rate=RATE).text == "This is a short recording to test speech recognition."


@pytest.mark.parametrize(("name", "most"), [("english", 3.6), ("multilingual", 4.5)])
def test_its_error_rate(parakeet, test_data, name, most):
    folder = test_data / "audio" / name
    recordings = [(folder / row["audio"], row["text"], row.get("language", "en")) for row in rows(folder)]
    assert error_rate(parakeet, [recording for recording in recordings if recording[2] != "zh"]) < most


def test_words_start_where_a_forced_alignment_has_them(parakeet, test_data):
    folder, errors = test_data / "audio/spontaneous", []
    for row in (row for row in rows(folder) if row.get("words")):
        expected, found = row["words"], parakeet.transcribe(folder / row["audio"]).words
        matcher = SequenceMatcher(None, [word["text"] for word in expected], [plain(word.text) for word in found])
        for first, first_found, count in matcher.get_matching_blocks():
            errors += [abs(found[first_found + n].start - expected[first + n]["start"]) for n in range(count)]
    assert len(errors) > 100
    assert median(errors) <= 0.1


def test_music_birds_and_a_quiet_room_give_nothing_even_with_hotwords(parakeet, test_data):
    files = sorted(test_data.glob("audio/nonspeech/*.flac"))
    assert [parakeet.transcribe(file).text for file in files] == [""] * 4
    assert [parakeet.transcribe(file, hotwords=["living room lamp"]).text for file in files] == [""] * 4


def test_few_single_digits_are_taken_for_noise(parakeet, test_data):
    texts = [parakeet.transcribe(clip.path).text for clip in clips(test_data / "audio/digits")]
    assert texts.count("") <= 5  # Of 30. It is 8 if a lone word must be as confident as any other.


def test_digital_silence_changes_no_word_and_is_counted_in_the_times(parakeet):
    alone, padded = (
        parakeet.transcribe(np.concatenate([silence(gap), HELLO, silence(gap)]), sample_rate=RATE) for gap in (0, 1)
    )
    assert plain(padded.text) == plain(alone.text) == "this is a short recording to test speech recognition"
    assert padded.words[3].start == pytest.approx(alone.words[3].start + 1, abs=0.1)


def test_a_language_keeps_the_words_in_its_alphabet(parakeet):
    def has_latin_letters(language):
        return bool(re.search("[a-z]", parakeet.transcribe(HELLO, sample_rate=RATE, language=language).text))

    assert [has_latin_letters(language) for language in ("de", "ru", ["ru", "en"])] == [True, False, True]


def test_a_short_sentence_after_one_in_another_language_is_kept(parakeet, test_data):
    folder = test_data / "audio/multilingual"
    german = read_samples(folder / next(row["audio"] for row in rows(folder) if row["language"] == "de"))
    text = parakeet.transcribe(np.concatenate([german, HELLO]), sample_rate=RATE).text
    assert plain(text).endswith("a short recording to test speech recognition")


@pytest.mark.parametrize("beam_size", [None, 1])
def test_a_hotword_corrects_a_name(parakeet, test_data, beam_size):
    recordings = [clip.path for clip in clips(test_data / "audio/english") if "MORREL" in clip.text]

    def n_right(**decoding):
        return sum("morrel" in parakeet.transcribe(path, **decoding).text.lower() for path in recordings)

    assert n_right(hotwords=["Morrel"], beam_size=beam_size) > n_right()
