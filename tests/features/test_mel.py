from dataclasses import replace

import kaldi_native_fbank
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stapes import StapesError
from stapes.features import KALDI, NEMO, WHISPER, MelStream, log_mel, normalize_bins, scale_for_whisper
from stapes.features.settings import filters, window

from reference.fbank import fbank
from support import RATE, ROOT, clips, silence

SPEECH = clips()[0].samples
LENGTHS = [0, 1, 79, 80, 159, 160, 200, 201, 279, 280, 399, 400, 801]
TOOLKITS = ROOT / "tests/data/references/features.npz"


def kaldi(samples):
    options = kaldi_native_fbank.FbankOptions()
    options.frame_opts.dither, options.frame_opts.snip_edges = 0, False
    options.mel_opts.num_bins, options.mel_opts.high_freq = 80, -400
    computer = kaldi_native_fbank.OnlineFbank(options)
    computer.accept_waveform(RATE, samples)
    computer.input_finished()
    return np.array([computer.get_frame(index) for index in range(computer.num_frames_ready)]).reshape(-1, 80)


def test_kaldi_features_equal_kaldi_native_fbank(each_instruction_set):
    samples = np.concatenate([silence(0.1), SPEECH + 0.01])
    np.testing.assert_allclose(log_mel(samples, KALDI), kaldi(samples), atol=0.01)


@pytest.mark.parametrize("length", LENGTHS)
def test_short_clips_are_mirrored_as_kaldi_does(length):
    samples = SPEECH[8000 : 8000 + length]
    np.testing.assert_allclose(log_mel(samples, KALDI), kaldi(samples), atol=0.01)


def test_the_kernel_equals_its_plain_twin():
    samples = SPEECH[8000:10000]
    np.testing.assert_allclose(log_mel(samples, KALDI), fbank(samples, window(KALDI), filters(KALDI)), atol=2e-3)


def test_nemo_features_equal_nemos():
    expected = np.load(TOOLKITS)
    frames = log_mel(SPEECH[: expected["n_samples"]], NEMO)
    np.testing.assert_allclose(frames, expected["nemo"], atol=2e-3)
    np.testing.assert_allclose(normalize_bins(frames), expected["nemo_normalized"], atol=2e-3)


@pytest.mark.parametrize("n_mels", [80, 128])
def test_whisper_features_equal_transformers(n_mels):
    expected = np.load(TOOLKITS)
    frames = log_mel(SPEECH[: expected["n_samples"]], replace(WHISPER, n_mels=n_mels))
    np.testing.assert_allclose(scale_for_whisper(frames), expected[f"whisper_{n_mels}"], atol=2e-4)


def test_real_speech_gives_nemos_and_coheres_features(test_data):
    nemo, cohere = (np.load(test_data / "golden" / name) for name in ("nemo_logmel.npz", "cohere_features.npz"))
    for suffix, samples in {"": nemo["samples"], "_short": nemo["samples"][:8123]}.items():
        frames = log_mel(samples / 32768, NEMO)
        assert len(frames) == nemo[f"canary{suffix}_length"]
        np.testing.assert_allclose(frames, nemo[f"sortformer{suffix}"].T[: len(frames)], atol=5e-4)
        np.testing.assert_allclose(normalize_bins(frames), nemo[f"canary{suffix}"].T[: len(frames)], atol=5e-4)
    samples = cohere["samples"] / (32768 if cohere["samples"].dtype == np.int16 else 1)
    np.testing.assert_allclose(normalize_bins(log_mel(samples, NEMO)), cohere["features"][:300], atol=5e-4)


@pytest.mark.parametrize("settings", [KALDI, NEMO, WHISPER], ids=["kaldi", "nemo", "whisper"])
@given(length=st.sampled_from([*LENGTHS, 12_345]), cuts=st.lists(st.integers(0, 1000), max_size=12))
def test_frames_do_not_depend_on_how_the_samples_are_cut(settings, length, cuts):
    samples, stream = SPEECH[4000 : 4000 + length], MelStream(settings)
    parts = [stream.feed(part) for part in np.split(samples, np.cumsum(cuts, dtype=int))]
    np.testing.assert_array_equal(np.concatenate([*parts, stream.finish()]), log_mel(samples, settings))


@pytest.mark.parametrize(("settings", "first"), [(KALDI, 280), (NEMO, 201), (WHISPER, 201)])
def test_a_frame_comes_with_its_last_sample(settings, first):
    stream = MelStream(settings)
    assert stream.samples_missing(1) == first
    assert len(stream.feed(SPEECH[: stream.samples_missing(3) - 1])) == 2
    assert stream.samples_missing(1) == 1
    assert len(stream.feed(SPEECH[:1])) == 1


def test_a_finished_stream_must_be_reset():
    stream = MelStream(KALDI)
    before = stream.feed(SPEECH)
    stream.finish()
    with pytest.raises(StapesError, match="reset"):
        stream.feed(SPEECH)
    stream.reset()
    np.testing.assert_array_equal(stream.feed(SPEECH), before)


@pytest.mark.parametrize("samples", [np.zeros(800, np.int16), np.zeros((800, 2), np.float32)])
def test_only_mono_floats_are_taken(samples):
    with pytest.raises(StapesError, match="mono float"):
        log_mel(samples, KALDI)


def test_one_frame_normalises_to_zeros():
    assert not normalize_bins(log_mel(SPEECH[8000:8160], NEMO)).any()
