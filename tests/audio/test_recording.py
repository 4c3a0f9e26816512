import io
import json
import os
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
import pytest

from stapes.audio.recording import Recording, read_samples
from stapes.errors import ArgumentError, AudioError, AudioNotFoundError

from support import RATE, ROOT, clips

SPEECH = np.concatenate([clip.samples for clip in clips()[:4]])
SECONDS = len(SPEECH) / RATE


def encode(path, codec, channels=(SPEECH,), layout="mono", rate=RATE, options=None):
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, rate, layout=layout)
        frame = av.AudioFrame.from_ndarray(np.stack(channels, axis=1).reshape(1, -1), "flt", layout)
        frame.rate, frame.pts = RATE, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return path


def read(audio):
    recording = Recording(audio)
    return np.concatenate(list(recording)), recording.damage


def likeness(samples, expected):
    """The correlation at the best of the delays that a codec may add."""
    size = len(samples) + len(expected)
    products = np.fft.irfft(np.fft.rfft(samples, size) * np.fft.rfft(expected, size).conj(), size)
    return products.max() / np.linalg.norm(samples) / np.linalg.norm(expected)


CODECS = {"wav": "pcm_s16le", "flac": "flac", "wv": "wavpack", "mp3": "mp3", "m4a": "aac", "aac": "aac"}
CODECS |= {"ogg": "libopus", "webm": "libopus"}


@pytest.mark.parametrize("suffix", CODECS)
def test_common_formats(tmp_path, suffix):
    samples, damage = read(encode(tmp_path / f"a.{suffix}", CODECS[suffix], rate=48_000))
    assert (len(samples) / RATE, damage) == (pytest.approx(SECONDS, abs=0.06), None)
    assert likeness(samples, SPEECH) > 0.95  # AAC's delay is not a whole number of samples at 16 kHz.


def test_a_title_that_is_not_utf8_does_no_harm():
    content = (ROOT / "examples/hello.wav").read_bytes()
    tagged = content.replace(b"data", b"LIST\x12\0\0\0INFOINAM\x06\0\0\0caf\xe9s\0data", 1)
    np.testing.assert_array_equal(read_samples(io.BytesIO(tagged)), read_samples(io.BytesIO(content)))


def test_every_public_format_file(test_data):
    folder = test_data / "audio/formats"
    original = read_samples(folder / "speech-rf64.wav")
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        recording = Recording(folder / name)
        samples = np.concatenate([[], *recording])
        durations = [expected["duration"]]
        if name == "speech-aac.m4a":  # Newer versions of FFmpeg take the encoder's padding off the end.
            durations.append(len(original) / RATE)
        assert recording.duration in [pytest.approx(duration, abs=1e-3) for duration in durations], name
        assert recording.damage is None, name
        if name.startswith("speech-"):
            assert likeness(samples, original) > 0.9, name
            assert 0.3 < samples.std() / original.std() < 1.1, name


@pytest.mark.parametrize(("suffix", "codec"), [("wav", "pcm_s16le"), ("flac", "flac")])
@pytest.mark.parametrize("speaking", [0, 3, 7])
def test_no_channel_of_eight_is_dropped(tmp_path, suffix, codec, speaking):
    channels = [SPEECH * (channel == speaking) for channel in range(8)]
    assert likeness(read_samples(encode(tmp_path / f"a.{suffix}", codec, channels, "7.1")), SPEECH) > 0.99


def test_an_inverted_channel_does_not_cancel_the_other(tmp_path):
    path = encode(tmp_path / "a.wav", "pcm_s16le", [SPEECH, -SPEECH], "stereo")
    np.testing.assert_array_equal(read_samples(path), SPEECH)


def test_joined_files_may_change_rate_and_channels(tmp_path):
    first = encode(tmp_path / "1.aac", "aac", rate=44_100).read_bytes()
    second = encode(tmp_path / "2.aac", "aac", [SPEECH, SPEECH], "stereo", 22_050).read_bytes()
    samples = read_samples(io.BytesIO(first + second))
    assert len(samples) / RATE == pytest.approx(2 * SECONDS, abs=0.2)
    assert likeness(samples[-len(SPEECH) :], SPEECH) > 0.95


@pytest.mark.parametrize("suffix", ["wav", "flac", "wv", "mp3", "ogg", "webm"])
def test_a_truncated_file_gives_its_start_and_says_so(tmp_path, suffix, caplog):
    path = encode(tmp_path / f"a.{suffix}", CODECS[suffix])
    os.truncate(path, path.stat().st_size // 2)
    samples, damage = read(path)
    assert likeness(samples, SPEECH[: len(samples)]) > 0.95
    assert "cut short" in damage
    assert f"{path} is damaged" in caplog.text


@pytest.mark.parametrize(("suffix", "codec"), [("ac3", "ac3"), ("aac", "aac"), ("caf", "pcm_s16le"), ("avi", "mp3")])
def test_a_cut_shows_in_the_last_packet_of_a_file_that_states_no_length(tmp_path, suffix, codec):
    content = encode(tmp_path / f"a.{suffix}", codec, rate=48_000).read_bytes()
    assert read(io.BytesIO(content))[1] is None
    assert "cut short" in read(io.BytesIO(content[: len(content) // 2 + 50]))[1]


@pytest.mark.parametrize("suffix", ["wav", "flac", "mp3", "aac", "ogg", "wv"])
def test_a_tag_at_the_end_is_no_damage(tmp_path, suffix):
    path = encode(tmp_path / f"a.{suffix}", CODECS[suffix])
    samples, damage = read(io.BytesIO(path.read_bytes() + b"TAG" + b"A title".ljust(125, b"\0")))
    assert (len(samples) / RATE, damage) == (pytest.approx(SECONDS, abs=0.3), None)


def test_an_ogg_file_cut_between_pages_says_so(tmp_path):
    path = encode(tmp_path / "a.ogg", "libopus")
    os.truncate(path, path.read_bytes().rindex(b"OggS"))
    assert "cut short" in read(path)[1] == piped(path)[1]
    assert "cut short" in read(io.BytesIO(path.read_bytes() + bytes(10_000)))[1]  # As a download reserves its space.


def with_size(wav, n_bytes):
    """As a recorder leaves the header if it stops after so many bytes of samples, or as it starts it."""
    data = wav.index(b"data") + 8
    riff_size, data_size = (size.to_bytes(4, "little") for size in (data - 8 + n_bytes, n_bytes))
    return wav[:4] + riff_size + wav[8 : data - 4] + data_size + wav[data:]


@pytest.mark.parametrize("n_bytes", [0, 2, 2 * RATE])
def test_a_wav_is_read_past_a_header_that_was_never_finished(tmp_path, n_bytes):
    path = encode(tmp_path / "a.wav", "pcm_s16le")
    path.write_bytes(with_size(path.read_bytes(), n_bytes))
    for samples, damage in (read(path), piped(path)):
        np.testing.assert_array_equal(samples, SPEECH)
        assert damage is None


@pytest.mark.parametrize(
    ("suffix", "codecs"),
    [("ogg", ["libopus", "flac"]), ("ogg", ["libopus", "libopus"]), ("wav", ["pcm_s16le", "pcm_f32le"])],
)
def test_chained_recordings_are_all_read(tmp_path, suffix, codecs):
    first = encode(tmp_path / f"1.{suffix}", codecs[0]).read_bytes()
    second = encode(tmp_path / f"2.{suffix}", codecs[1], [SPEECH, SPEECH], "stereo", 48_000).read_bytes()
    samples, damage = read(io.BytesIO(first + second))
    assert (len(samples) / RATE, damage) == (pytest.approx(2 * SECONDS, abs=0.05), None)
    assert likeness(samples[-len(SPEECH) :], SPEECH) > 0.95
    samples, damage = read(io.BytesIO(first + second[:30]))
    assert (len(samples) / RATE, "joined to it" in damage) == (pytest.approx(SECONDS, abs=0.05), True)


@pytest.mark.parametrize("suffix", ["flac", "m4a", "mp3", "ogg"])
def test_audio_after_a_hole_is_kept(tmp_path, suffix):
    data = bytearray(encode(tmp_path / f"a.{suffix}", CODECS[suffix]).read_bytes())
    data[len(data) * 3 // 8 : len(data) // 2] = bytes(len(data) // 2 - len(data) * 3 // 8)
    samples, damage = read(io.BytesIO(data))
    assert damage
    assert likeness(samples[-2 * RATE :], SPEECH[-2 * RATE :]) > 0.9
    if suffix != "mp3":  # It has no timestamps.
        assert len(samples) / RATE == pytest.approx(SECONDS, abs=0.07)


def test_a_guessed_length_is_not_taken_for_damage(tmp_path):
    tone = np.sin(np.arange(10 * RATE, dtype=np.float32) / 10) / 1000  # On zeros, PyAV 19.1's encoder never returns.
    file = encode(tmp_path / "a.aac", "aac", [np.concatenate([tone, SPEECH])])
    with av.open(file) as container:
        assert container.duration / av.time_base > 2 * (10 + SECONDS)
    assert read(file)[1] is None


@pytest.mark.parametrize("position", [1000, 100_000])
def test_ctrl_c_during_a_read_is_not_taken_for_the_end_of_the_file(tmp_path, position):
    class Interrupted(io.BytesIO):
        def read(self, size=-1):
            if self.tell() <= position < self.tell() + size:
                raise KeyboardInterrupt
            return super().read(size)

    with pytest.raises(KeyboardInterrupt):
        read(Interrupted(encode(tmp_path / "a.wav", "pcm_s16le").read_bytes()))


def test_ctrl_c_during_a_seek_is_not_lost(tmp_path):
    class Interrupted(io.BytesIO):
        def seek(self, offset, whence=io.SEEK_SET):
            if whence == io.SEEK_SET and offset:
                raise KeyboardInterrupt
            return super().seek(offset, whence)

    with pytest.raises(KeyboardInterrupt):
        read(Interrupted(encode(tmp_path / "a.m4a", "aac").read_bytes()))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_file_is_closed_as_soon_as_its_reader_leaves(tmp_path):
    file = encode(tmp_path / "a.flac", "flac")
    recording = Recording(file, progress=lambda done, total: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        list(recording)
    assert file not in [link.resolve() for link in list(Path("/proc/self/fd").iterdir())]


def piped(path):
    with subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as process:
        return read(process.stdout)


@pytest.mark.parametrize(("suffix", "codec"), [*CODECS.items(), ("mov", "pcm_s16le"), ("caf", "alac"), ("ts", "mp2")])
def test_a_pipe_gives_what_the_file_does(tmp_path, suffix, codec):
    path = encode(tmp_path / f"a.{suffix}", codec, rate=48_000)
    (samples, damage), (expected, _) = piped(path), read(path)
    assert (len(samples), damage) == (pytest.approx(len(expected), abs=RATE / 20), None)
    np.testing.assert_allclose(samples[:-RATE], expected[: len(samples) - RATE], atol=1e-4)


def test_a_wav_of_unknown_length_is_read_as_it_arrives(tmp_path):
    content = with_size(encode(tmp_path / "a.wav", "pcm_s16le").read_bytes(), 0x7FFF_0000)
    pipe = io.BytesIO(content + content * 10)
    np.testing.assert_array_equal(next(iter(Recording(SimpleNamespace(read=pipe.read)))), SPEECH[:RATE])
    assert pipe.tell() < len(content)


@pytest.mark.parametrize("name", ["a.wav", "a.mp3", "a.txt"])
@pytest.mark.parametrize("content", [b"", b"Dear diary,\n" * 200], ids=["empty", "text"])
def test_what_is_not_audio_is_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(AudioError, match=name):
        read_samples(tmp_path / name)


def test_wrong_arguments(tmp_path):
    with pytest.raises(AudioNotFoundError, match=r"gone\.wav"):
        read_samples(tmp_path / "gone.wav")
    with pytest.raises(AudioError, match="directory"):
        read_samples(tmp_path)
    with pytest.raises(ArgumentError, match="need a sample_rate"):
        read_samples(SPEECH)
    with pytest.raises(ArgumentError, match="its own sample rate"):
        read_samples(clips()[0].path, 8_000)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:9,\nother.mp3\n#EXT-X-ENDLIST\n"),
        ("a.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:9,\n{url}\n#EXT-X-ENDLIST\n"),
        ("a.wav", "ffconcat version 1.0\nfile other.mp3\n"),
        ("a.wav", "ffconcat version 1.0\nfile {url}\n"),
    ],
)
def test_a_playlist_opens_nothing(tmp_path, monkeypatch, name, text):
    monkeypatch.chdir(tmp_path)
    encode(tmp_path / "other.mp3", "mp3")
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/other.mp3"
        (tmp_path / name).write_text(text.format(url=url))
        with pytest.raises(AudioError):
            read_samples(tmp_path / name)
        with pytest.raises(AudioNotFoundError, match="download it first"):
            read_samples(url)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_progress_rises_to_the_total():
    calls = []
    blocks = list(Recording(clips()[0].path, progress=lambda *call: calls.append(call)))
    seconds = len(clips()[0].samples) / RATE
    assert max(map(len, blocks)) <= RATE
    assert calls == sorted(calls)
    assert (calls[0], calls[-1]) == ((1.0, pytest.approx(seconds)), (seconds, seconds))
