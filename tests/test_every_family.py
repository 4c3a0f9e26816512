"""What holds for every family with trained weights: none has the faults that users of similar software meet."""

import os
import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import jiwer
import numpy as np
import onnxruntime
import pytest
import soxr

import stapes
from stapes.audio.recording import read_samples
from stapes.errors import ModelError
from stapes.nn.timing import record_steps
from stapes.writers.cues import CueLimits, make_cues

from support import MINIATURES, RATE, ROOT, clear_clips, clips, silence, trimmed

COMMAND = clips()[0].samples, clips()[0].text
SENTENCE = read_samples(ROOT / "examples/hello.wav"), "this is a short recording to test speech recognition"
FAMILIES = {
    "zipformer-streaming": (MINIATURES / "zipformer-streaming", *COMMAND),
    "zipformer-offline": (MINIATURES / "zipformer-offline", *COMMAND),
    "canary": (MINIATURES / "canary", *COMMAND),
    "whisper": ("whisper-tiny", *SENTENCE),
}
LARGE = {"parakeet": ("parakeet-tdt-0.6b-v3", *SENTENCE)}  # Its miniatures have random weights.


@cache
def load(model, precision):
    return stapes.load(model, precision=precision, threads=1)


class Family:
    """A model, and something that it can hear."""

    def __init__(self, name, precision="auto"):
        model, self.speech, text = (FAMILIES | LARGE)[name]
        self.recognizer, self.words = load(model, precision), text.split()

    def transcribe(self, *parts, sample_rate=RATE, language="en"):
        audio = np.concatenate(parts) if len(parts) > 1 else parts[0]
        return self.recognizer.transcribe(audio, sample_rate=sample_rate, language=language)

    def hear(self, *parts, **arguments):
        return words_of(self.transcribe(*parts, **arguments).segments)

    def stream(self, audio, size):
        stream = self.recognizer.stream(language="en")
        fed = [segment for start in range(0, len(audio), size) for segment in stream.feed(audio[start : start + size])]
        return [segment for segment in fed + stream.finish() if segment.final]


def words_of(segments):
    return re.findall(r"\w+", " ".join(segment.text for segment in segments).lower())


@pytest.fixture(params=[*FAMILIES, pytest.param("parakeet", marks=[pytest.mark.published, pytest.mark.parakeet])])
def family(request):
    if request.param in LARGE:
        request.getfixturevalue(request.param)  # It skips if the model cannot be had.
    return Family(request.param)


def test_the_first_and_last_words_survive_at_every_offset_within_a_chunk(family):
    for milliseconds in range(0, 320, 20 if family.recognizer.info.streaming else 110):
        assert family.hear(silence(milliseconds / 1000), trimmed(family.speech)) == family.words


def test_a_sentence_said_twenty_times_is_whole_each_time_and_does_not_drift(family):
    transcript = family.transcribe(*[family.speech, silence(3)] * 20)
    period = len(family.speech) / RATE + 3
    assert [words_of([segment]) for segment in transcript.segments] == [family.words] * 20
    assert np.ptp([segment.end - index * period for index, segment in enumerate(transcript.segments[:-1])]) < 0.4
    assert transcript.segments[-1].end <= transcript.duration == pytest.approx(20 * period)


@pytest.mark.parametrize("gap", [0.5, 2])
def test_a_sentence_said_twice_is_written_twice(family, gap):
    assert family.hear(family.speech, silence(gap), family.speech) == family.words * 2


def test_the_result_does_not_depend_on_how_the_audio_is_cut(family):
    pcm = (np.concatenate([family.speech, silence(1.5), family.speech]) * 32767).astype(np.int16)
    results = [family.stream(pcm, size) for size in (1, 7, 160, 48_000)] + [family.stream(pcm.tobytes(), 333)]
    assert [words_of([segment]) for segment in results[0]] == [family.words] * 2
    assert all(result == results[0] for result in results)


@pytest.mark.parametrize("n_samples", [0, 1, 160, 800, 5 * RATE])
@pytest.mark.parametrize("level", [0, 1e-3])
def test_silence_faint_noise_and_tiny_clips_give_nothing(family, n_samples, level):
    audio = level * np.random.default_rng(0).standard_normal(n_samples)
    for language in ("en", "de"):
        transcript = family.transcribe(audio, language=language)
        assert (transcript.text, transcript.segments, transcript.duration) == ("", (), n_samples / RATE)
    assert family.stream(audio, 1600) == []


@pytest.mark.parametrize("name", FAMILIES)
def test_an_idle_stream_starts_no_thread_and_encodes_no_silence_twice(name):
    recognizer, threads = stapes.load(FAMILIES[name][0], threads=2), threading.enumerate()
    with record_steps() as steps:
        stream = recognizer.stream(language="en")
    for _ in range(60 * 50):
        assert stream.feed(silence(0.02)) == []
    assert set(threading.enumerate()) <= set(threads)
    assert len(steps["encoder"]) == (188 if name == "zipformer-streaming" else 0)  # Chunks of 320 ms.


@pytest.mark.parametrize("name", [name for name in FAMILIES if name != "zipformer-streaming"])
def test_a_sliver_of_speech_is_too_short_to_be_a_piece(name):
    family = Family(name)
    assert [family.hear(trimmed(family.speech)[:n_samples]) for n_samples in (1, 160, 800)] == [[]] * 3


# Whisper would take the repeats for a loop.
@pytest.mark.parametrize("name", [name for name in FAMILIES if name != "whisper"])
def test_ninety_seconds_with_no_pause_are_all_transcribed_and_make_readable_subtitles(name):
    speech = [trimmed(clip.samples) for clip in clear_clips()] * 5
    said = " ".join([clip.text for clip in clear_clips()] * 5)
    assert sum(map(len, speech)) > 90 * RATE
    transcript, limits = Family(name).transcribe(*speech), CueLimits()
    assert jiwer.wer(said, " ".join(words_of(transcript.segments))) < 0.03
    cues = make_cues(transcript, limits)
    assert " ".join(line for cue in cues for line in cue.lines) == transcript.text
    assert max(round(cue.end - cue.start, 3) for cue in cues) <= limits.seconds
    assert max(len(cue.lines) for cue in cues) <= limits.lines
    assert max(len(line) for cue in cues for line in cue.lines) <= limits.width


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_quiet_and_clipped_speech_is_heard(name, precision):
    family = Family(name, precision)
    for gain in (10 ** (-30 / 20), 4):
        assert family.hear(np.clip(family.speech * gain, -1, 1)) == family.words


def test_any_sample_type_rate_and_layout_is_heard(family):
    stereo = np.repeat(soxr.resample(family.speech, RATE, 44_100)[:, None], 2, axis=1)
    assert family.hear(stereo.astype(np.float64), sample_rate=44_100) == family.words
    assert family.hear((stereo.T * 32767).astype(np.int16), sample_rate=44_100) == family.words
    assert family.hear(np.repeat(soxr.resample(family.speech, RATE, 8000), 3)[::3], sample_rate=8000) == family.words


def test_a_stream_survives_a_chunk_that_is_not_numbers(family):
    stream, (first, second) = family.recognizer.stream(language="en"), np.array_split(family.speech, 2)
    segments = stream.feed(first)
    with pytest.raises(stapes.StapesError, match="NaN"):
        stream.feed(np.full(160, np.nan, np.float32))
    segments += stream.feed(second) + stream.finish()
    assert [segment for segment in segments if segment.final] == family.stream(family.speech, RATE)


@pytest.mark.skipif("AzureExecutionProvider" not in onnxruntime.get_available_providers(), reason="needs a second one")
@pytest.mark.parametrize("name", FAMILIES)
def test_another_provider_runs_the_plain_graphs(name):
    family, providers = Family(name), ["AzureExecutionProvider", "CPUExecutionProvider"]  # The first takes no node.
    family.recognizer = stapes.load(FAMILIES[name][0], providers=providers)
    assert family.hear(family.speech) == family.words
    assert family.recognizer.info.engine.partition(",")[0] == "onnxruntime"


def test_eight_threads_share_a_model_and_get_the_single_thread_results(family):
    leads = [silence(index / 10) for index in range(8)]
    expected = [family.transcribe(lead, family.speech) for lead in leads]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda lead: family.transcribe(lead, family.speech), leads)) == expected


@pytest.mark.parametrize("file", ["zipformer-offline/tokens.txt", "canary/vocab.txt"])
def test_a_token_list_saved_on_windows_gives_the_same_transcript(file, tmp_path):
    name = file.partition("/")[0]
    folder, family = shutil.copytree(MINIATURES / name, tmp_path / name), Family(name)
    (tmp_path / file).write_bytes(b"\xef\xbb\xbf" + (MINIATURES / file).read_bytes().replace(b"\n", b"\r\n\r\n"))
    transcript = stapes.load(folder, accelerate=False).transcribe(family.speech, sample_rate=RATE, language="en")
    assert transcript.text == family.transcribe(family.speech).text


@pytest.mark.parametrize(
    "file",
    [
        "zipformer-offline/encoder.int8.onnx",
        "zipformer-offline/tokens.txt",
        "canary/encoder-model.onnx",
        "canary/decoder-model.onnx",
        "canary/vocab.txt",
        "canary/config.json",
        "parakeet-tdt/model.safetensors",
        "parakeet-tdt/tokenizer.json",
        "parakeet-tdt/config.json",
    ],
)
def test_a_file_that_was_cut_short_is_named(file, tmp_path):
    name, _, file_name = file.partition("/")
    folder = shutil.copytree(MINIATURES / name, tmp_path / name)
    os.truncate(tmp_path / file, (tmp_path / file).stat().st_size // 2)
    with pytest.raises(ModelError, match=file_name):
        stapes.load(folder)


def test_music_birds_and_a_room_give_a_trained_streaming_zipformer_no_final_words(test_data):
    recognizer = stapes.load(test_data / "models/kws-zipformer-gigaspeech-3.3M-mobile-repaired")
    for file in (test_data / "audio/nonspeech").glob("*.flac"):
        stream = recognizer.stream()
        live = [segment.text for segment in stream.feed(read_samples(file)) + stream.finish() if segment.final]
        assert recognizer.transcribe(file).text == "".join(live) == ""
