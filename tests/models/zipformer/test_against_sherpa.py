"""The same files through sherpa-onnx."""

import jiwer
import numpy as np
import pytest
import sherpa_onnx

import stapes
from stapes.features import KALDI, log_mel
from stapes.models.zipformer.engine import FusedEncoder
from stapes.models.zipformer.prepare import encode_all, prepare_encoder
from stapes.models.zipformer.sessions import SessionEncoder
from stapes.models.zipformer.streaming import LEAD_IN_SECONDS
from stapes.protocols import LoadSettings
from stapes.sources.checks import relative_error
from stapes.sources.store import Store

from support import MINIATURES, RATE, clips, silence

TRAINED = "models/kws-zipformer-gigaspeech-3.3M-mobile"
STANDINS = ["zipformer-streaming", "zipformer-xasr-160ms", "zipformer-offline"]
SPEECH = np.concatenate([clip.samples for clip in clips()[:3]])


def sherpa(folder, **options):
    """A function from samples to tokens and their times."""
    # Of a graph's two precisions, the float32 one sorts last.
    files = {part: str(max(folder.glob(f"{part}*.onnx"))) for part in ("encoder", "decoder", "joiner")}
    offline = "offline" in folder.name
    kind = sherpa_onnx.OfflineRecognizer if offline else sherpa_onnx.OnlineRecognizer
    recognizer = kind.from_transducer(**files, tokens=f"{folder}/tokens.txt", **options)

    def transcribe(samples):
        stream = recognizer.create_stream()
        stream.accept_waveform(RATE, samples)
        if offline:
            recognizer.decode_stream(stream)
            return stream.result
        while recognizer.is_ready(stream):
            recognizer.decode_stream(stream)
        return recognizer.get_result_all(stream)

    return transcribe


def assert_same_tokens(folder, beam_size=1, **loading):
    recognizer = stapes.load(folder, precision="float32", threads=1, **loading)
    tail = silence(2 if recognizer.info.streaming else 0)
    transcript = recognizer.transcribe(np.concatenate([SPEECH, tail]), sample_rate=RATE, beam_size=beam_size)
    method = "greedy_search" if beam_size == 1 else "modified_beam_search"
    lead_in = LEAD_IN_SECONDS if recognizer.info.streaming else 0
    expected = sherpa(folder, decoding_method=method)(np.concatenate([silence(lead_in), SPEECH, tail, tail]))
    times = [round(max(time - lead_in, 0), 2) for time in expected.timestamps]
    # Both have heard the same silence by this time; random weights go on talking after it.
    until = (len(SPEECH) + len(tail) / 2) / RATE
    ours = [(t.text, round(t.start, 2)) for segment in transcript.segments for t in segment.tokens if t.start < until]
    theirs = [(token, time) for token, time in zip(expected.tokens, times, strict=True) if time < until]
    assert len(ours) > 10
    assert ours == theirs


@pytest.mark.parametrize("name", ["zipformer-streaming", "zipformer-offline"])
@pytest.mark.parametrize(("beam_size", "accelerate"), [(1, True), (1, False), (4, True)])
def test_float32_tokens_and_times_are_equal(name, beam_size, accelerate):
    assert_same_tokens(MINIATURES / name, beam_size, accelerate=accelerate)


@pytest.mark.standins
@pytest.mark.parametrize("name", STANDINS)
def test_float32_tokens_and_times_are_equal_at_full_size(standins, name):
    assert_same_tokens(standins / name)


@pytest.mark.standins
@pytest.mark.parametrize("name", STANDINS)
def test_fused_error_is_within_a_tenth_of_the_published_int8_graphs(standins, name, tmp_path):
    mels, settings = log_mel(SPEECH, KALDI), LoadSettings()
    graphs = [standins / name / file for file in ("encoder.onnx", "encoder.int8.onnx")]
    exact, published = (encode_all(SessionEncoder(graph, settings), mels) for graph in graphs)
    store = Store(tmp_path)
    fused = [FusedEncoder(store.read(prepare_encoder(store, graph, settings, int8=True))) for graph in graphs]
    errors = [relative_error(encode_all(encoder, mels), exact) for encoder in fused]
    print(f"{name}: published {relative_error(published, exact):.3f}, fused from float32 and from int8 {errors}")
    assert max(errors) < 1.1 * relative_error(published, exact)


def test_the_trained_model_runs_fused_and_is_as_accurate(test_data):
    recognizer, english = stapes.load(test_data / f"{TRAINED}-repaired"), clips(test_data / "audio/english")

    def error_rate(**decoding):
        texts = [recognizer.transcribe(clip.path, **decoding).text for clip in english]
        return jiwer.wer([clip.text for clip in english], texts)

    peer = sherpa(test_data / f"{TRAINED}-repaired")
    theirs = [peer(np.concatenate([silence(LEAD_IN_SECONDS), clip.samples, silence(1)])).text for clip in english]
    assert recognizer.info.fallback_reason is None
    assert error_rate(beam_size=4) <= error_rate() < jiwer.wer([clip.text for clip in english], theirs) + 0.005


def test_the_trained_model_hears_a_first_word_that_begins_at_once(test_data):
    recognizer, n_right = stapes.load(test_data / f"{TRAINED}-repaired"), 0
    for clip in clips(test_data / "audio/english"):
        levels = clip.samples[: len(clip.samples) // 160 * 160].reshape(-1, 160).std(axis=1)
        start = max(np.argmax(levels > levels.max() / 10) - 3, 0) * 160
        text = recognizer.transcribe(clip.samples[start : start + 2 * RATE], sample_rate=RATE).text
        n_right += text.split()[:1] == clip.text.split()[:1]
    assert n_right >= 62  # Of 82. Without the lead-in it is 41.


def test_a_model_that_loads_but_cannot_run_is_named_at_once(test_data):
    with pytest.raises(stapes.StapesError, match=r"encoder\.int8\.onnx fails when run"):
        stapes.load(test_data / f"{TRAINED}-original")
