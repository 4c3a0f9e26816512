import jiwer
import numpy as np
import pytest
from tokenizers import Tokenizer

import stapes
from stapes.audio.recording import read_samples
from stapes.errors import ArgumentError
from stapes.models.whisper.engine import FusedNetwork
from stapes.models.whisper.window import features_of, make_window
from stapes.protocols import Piece, Request

from support import RATE, ROOT, SPEECH, clips, plain, silence

HELLO = read_samples(ROOT / "examples/hello.wav")
SENTENCE = "this is a short recording to test speech recognition"


def hear(model, samples, **arguments):
    return model.transcribe(samples, sample_rate=RATE, **arguments)


@pytest.fixture
def windows(monkeypatch):
    """The number of frames in each window that is encoded."""
    seen, encode = [], FusedNetwork.listen
    monkeypatch.setattr(
        FusedNetwork, "listen", lambda self, window: seen.append(len(window.positions)) or encode(self, window)
    )
    return seen


def test_a_sentence_takes_one_short_window(tiny, windows):
    transcript = hear(tiny, HELLO)
    assert (plain(transcript.text), transcript.language) == (SENTENCE, "en")
    assert all(0 <= word.start <= word.end and 0 < word.confidence <= 1 for word in transcript.words)
    assert (tiny.info.precision, tiny.info.fallback_reason, len(tiny.info.languages)) == ("int8", None, 99)
    [frames] = windows
    assert frames < 400


def test_what_follows_a_token_limit_is_recovered(tiny, caplog):
    transcript = hear(tiny, HELLO, language="en", options=stapes.AttentionOptions(max_tokens=8))
    assert plain(transcript.text).startswith("this is a short")
    assert plain(transcript.text).endswith("recognition")
    assert not caplog.records


def test_a_loss_that_remains_is_marked_and_logged_with_its_time(tiny, caplog):
    audio = np.concatenate([silence(65), HELLO])
    first, *_ = hear(tiny, audio, language="en", options=stapes.AttentionOptions(max_tokens=1)).segments
    assert first.truncated
    assert "Words may be missing near 0:01:05" in caplog.text


@pytest.mark.parametrize("hertz", [1000, 6000])
def test_speech_under_a_louder_tone_is_heard(tiny, hertz):
    tone = HELLO.std() * 20**0.5 * np.sin(np.arange(len(HELLO)) * 2 * np.pi * hertz / RATE)
    assert SENTENCE in plain(hear(tiny, (HELLO + tone) / 2, language="en").text)


def test_a_list_of_languages_limits_the_choice(tiny):
    assert [hear(tiny, HELLO, language=among).language for among in (["de", "English"], ["de"])] == ["en", "de"]
    assert hear(tiny, HELLO, language=("fr", "de")).segments[0].language in ("fr", "de")


@pytest.mark.parametrize("seconds", [0.1, 3, 27.6, 27.8, 29.99, 30])
def test_a_window_stands_for_exactly_thirty_seconds(seconds):
    window = make_window(features_of(np.resize(HELLO, round(seconds * RATE)), 80), 64)
    assert np.exp(window.log_weights).sum() == pytest.approx(1500, rel=1e-4)
    assert len(window.features) == 2 * len(window.positions)
    assert np.all(np.diff(window.positions, prepend=-1, append=1500) > 0)


def test_silence_has_no_language(tiny):
    assert hear(tiny, silence(3)).language is None


def test_a_live_stream_answers_at_the_pause(tiny):
    stream, audio = tiny.stream(), np.concatenate([silence(1), HELLO, silence(1.2)])
    segments = [segment for at in range(0, len(audio), 160) for segment in stream.feed(audio[at : at + 160])]
    segments = [segment for segment in segments if segment.final]
    assert plain(" ".join(segment.text for segment in segments)).endswith(SENTENCE)
    assert (stream.finish(), stream.language) == ([], "en")


def test_beam_search_with_word_times(tiny):
    greedy, beam = (hear(tiny, HELLO, beam_size=size, word_times=True) for size in (1, 4))
    assert plain(beam.text) == plain(greedy.text)
    np.testing.assert_allclose([word.start for word in beam.words], [word.start for word in greedy.words], atol=0.06)


@pytest.mark.parametrize("asked", [Request(), Request(beam_size=3, hotwords={"Lite": None})], ids=["greedy", "beams"])
def test_a_piece_depends_neither_on_those_decoded_with_it_nor_on_threads(tiny, asked):
    clips = [HELLO, silence(1), read_samples(SPEECH / "ljspeech-1.flac"), HELLO[:RATE]]
    pieces = [Piece(clip, 0, language) for clip, language in zip(clips, [None, None, "en", None], strict=True)]
    alone = [tiny._model.open(asked).recognize([piece])[0] for piece in pieces]
    assert plain(alone[0].segment.text) == SENTENCE
    assert stapes.load("whisper-tiny", threads=2)._model.open(asked).recognize(pieces) == alone


def test_hotwords_change_the_spelling(tiny):
    clip = SPEECH / "ljspeech-1.flac"
    assert "light" in tiny.transcribe(clip).text.lower()
    assert "Lite" in tiny.transcribe(clip, hotwords=["Carwash", "Lite"]).text


@pytest.mark.parametrize("hotword", ["This", "This is a short recording", "<|endoftext|><|0.00|>"])
def test_hotwords_lose_no_words(tiny, hotword):
    assert plain(hear(tiny, HELLO, hotwords=[hotword]).text) == SENTENCE


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"hotwords": [f"word{index}" for index in range(200)]}, "prompt holds 223"),
        ({"translate_to": "de"}, "only to en"),
        ({"language": "yue"}, "does not know"),
        ({"language": ["en", "yue"]}, "does not know"),
        ({"language": ["zh-TW", "zh-CN"]}, "several scripts"),
    ],
)
def test_what_cannot_be_honoured_raises(tiny, arguments, message):
    with pytest.raises(ArgumentError, match=message):
        hear(tiny, HELLO, **arguments)


@pytest.mark.parametrize("phrase", ["Zürich's 3 cafés", "Kubernetes, k8s & O'Neill", "普通话 🙂", "देवनागरी 12,345.6"])
def test_hotwords_are_spelt_as_the_published_tokenizer_spells_them(tiny, phrase):
    prompts = tiny._model.network.prompts
    published = Tokenizer.from_file(str(tiny.vocabulary.source))
    assert prompts.context([phrase])[1:] == published.encode(f" {phrase}.", add_special_tokens=False).ids


def test_the_script_hint_spells_its_sentence(tiny):
    prompts = tiny._model.network.prompts
    assert (
        b"".join(tiny.vocabulary[token] for token in prompts.script_hint("zh")).decode() == "以下是第12段普通话的句子。"
    )


def test_real_speech_joined_into_one_recording(tiny, test_data):
    chosen = clips(test_data / "audio/english")[-12:]
    heard = hear(tiny, np.concatenate([clip.samples for clip in chosen])).text
    assert jiwer.wer(plain(" ".join(clip.text for clip in chosen)), plain(heard)) < 0.12


@pytest.mark.parametrize(("name", "said"), [("de-001", "wasser"), ("es-000", " de "), ("zh-1883", "该项目")])
def test_other_languages_are_detected(tiny, test_data, name, said):
    transcript = tiny.transcribe(test_data / f"audio/multilingual/fleurs-{name}.flac")
    assert transcript.language == name[:2]
    assert said in transcript.text.lower()


def test_translation(tiny, test_data):
    transcript = tiny.transcribe(test_data / "audio/multilingual/fleurs-de-001.flac", translate_to="en")
    assert (transcript.language, "a big dinosaur" in transcript.text) == ("de", True)


@pytest.mark.parametrize("language", [None, "de", "zh"])
def test_music_birds_and_a_room_give_nothing(tiny, test_data, language):
    files = list((test_data / "audio/nonspeech").glob("*.flac"))
    assert [tiny.transcribe(file, language=language).text for file in files] == [""] * 4
    for file in files:
        stream = tiny.stream(language=language)
        assert stream.feed(read_samples(file)) + stream.finish() == []
