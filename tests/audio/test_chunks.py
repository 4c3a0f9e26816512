import array

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stapes.audio.chunks import ChunkConverter
from stapes.audio.recording import read_samples
from stapes.errors import ArgumentError, AudioError

PCM = np.random.default_rng(0).integers(-20_000, 20_000, 3_000).astype(np.int16)
FLOATS = (PCM / 32768).astype(np.float32)


def converted(chunks, rate=16_000):
    converter = ChunkConverter(rate)
    return np.concatenate([*map(converter.convert, chunks), converter.flush()])


def cut(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]


FORMS = {
    "float32": FLOATS,
    "float64": PCM / 32768,
    "int16": PCM,
    "big-endian": PCM.astype(">i2"),
    "bytes": PCM.tobytes(),
    "bytearray": bytearray(PCM.tobytes()),
    "memoryview": memoryview(PCM.tobytes()),
    "array": array.array("h", PCM.tobytes()),
    "list": FLOATS.tolist(),
    "strided": np.repeat(FLOATS, 2)[::2],
    "unaligned": np.frombuffer(b"\0" + FLOATS.tobytes(), np.float32, offset=1),
    "(n, 1)": FLOATS[:, None],
    "(1, n)": FLOATS[None],
    "(n, 2)": np.stack([PCM, PCM], axis=1),
    "opposite phase": np.stack([PCM, -PCM], axis=1),
    "(2, n)": np.stack([2 * FLOATS, 0 * FLOATS]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_samples(form):
    samples = ChunkConverter(16_000).convert(FORMS[form])
    assert samples.dtype == np.float32
    assert samples.flags.c_contiguous
    assert samples.flags.aligned
    np.testing.assert_array_equal(samples, FLOATS)
    np.testing.assert_array_equal(read_samples(FORMS[form], 16_000), FLOATS)


@given(st.sampled_from([8_000, 16_000, 22_050, 44_100, 48_000]), st.sampled_from([1, 2, 7, 160, 2_999]))
def test_cutting_changes_nothing(rate, size):
    whole = converted([FLOATS], rate)
    assert len(whole) == round(len(FLOATS) * 16_000 / rate)
    for form in ("float32", "bytes", "(n, 2)"):
        np.testing.assert_array_equal(converted(cut(FORMS[form], size), rate), whole)


@pytest.mark.parametrize("size", [2, 7, 160, 48_000])
def test_a_channel_that_is_inverted_for_a_while_is_heard_however_it_is_cut(size):
    voice = np.tile(FLOATS, 8)
    hiss = np.random.default_rng(1).normal(0, 0.003, (len(voice), 2))
    polarity = np.repeat([1, -0.9, -0.9, 1], len(voice) // 4)
    stereo = np.stack([voice, voice * polarity], axis=1) + hiss
    mono = converted(cut(stereo, size))
    np.testing.assert_array_equal(mono, converted([stereo]))
    np.testing.assert_allclose(mono[12_000:], voice[12_000:], atol=0.02)


def test_unrelated_channels_are_averaged():
    np.testing.assert_allclose(converted([np.stack([FLOATS, FLOATS[::-1]])])[99:], (FLOATS + FLOATS[::-1])[99:] / 2)


def test_a_short_last_chunk_keeps_the_channels_of_the_earlier_ones():
    surround = np.tile(FLOATS, (4, 1))
    np.testing.assert_allclose(converted([surround[:, :-3], surround[:, -3:]]), FLOATS, atol=1e-7)


@pytest.mark.parametrize("rate", [8_000, 44_100])
def test_resampling_keeps_pitch_and_time(rate):
    def tone(rate):
        return np.sin(2 * np.pi * 440 * np.arange(rate) / rate)

    np.testing.assert_allclose(converted([tone(rate)], rate)[500:-500], tone(16_000)[500:-500], atol=1e-3)


@pytest.mark.parametrize(
    ("bad", "complaint"),
    [
        (np.array([0, np.nan], np.float32), "NaN"),
        (np.array([[0, -np.inf]] * 4), "infinity"),
        (PCM.astype(np.float32), "divide by 32768"),
        (np.array([1e300]), "within ±1"),
        (PCM.astype(np.int32), "int32"),
        (np.zeros((2, 2, 2)), "shape"),
        (np.zeros((100, 80)), "is not audio"),
        ([[0.0], [0.0, 0.0]], "list"),
        ("talk.wav", "not str"),
        (None, "not NoneType"),
    ],
)
def test_a_refused_chunk_leaves_the_stream_as_it_was(bad, complaint):
    converter = ChunkConverter(48_000)
    before = converter.convert(FLOATS[:1_000])
    with pytest.raises(AudioError, match=complaint):
        converter.convert(bad)
    samples = np.concatenate([before, converter.convert(FLOATS[1_000:]), converter.flush()])
    np.testing.assert_array_equal(samples, converted([FLOATS], 48_000))


def test_an_array_cannot_follow_half_a_sample():
    converter = ChunkConverter(16_000)
    converter.convert(b"\0")
    with pytest.raises(AudioError, match="middle of a sample"):
        converter.convert(FLOATS)


def test_reset_forgets_everything():
    converter = ChunkConverter(44_100)
    converter.convert(PCM.tobytes()[:999])
    converter.flush()
    converter.reset()
    samples = np.concatenate([converter.convert(PCM.tobytes()), converter.flush()])
    np.testing.assert_array_equal(samples, converted([FLOATS], 44_100))


@pytest.mark.parametrize("empty", [b"", [], np.zeros(0, np.float32), np.zeros((0, 2), np.int16), np.zeros((2, 0))])
def test_empty_chunks(empty):
    assert len(converted([empty], 48_000)) == len(read_samples(empty, 48_000)) == 0


@pytest.mark.parametrize("rate", [0, -16_000, 16, 44.1, 16_000.5, "16000", None, float("nan"), 10**9])
def test_a_senseless_rate_is_refused(rate):
    with pytest.raises(ArgumentError, match="sample rate"):
        ChunkConverter(rate)
