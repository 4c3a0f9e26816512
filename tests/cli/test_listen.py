import io
import json
import os
import pty
import runpy
import signal
import subprocess
import sys
from types import SimpleNamespace

import av
import pytest
import soxr

from stapes.audio.microphone import Microphone
from stapes.audio.pipe import PcmPipe
from stapes.errors import AudioError, MissingExtraError

from support import RATE, ROOT, STAPES, STREAMING_MODEL, clips, plain

ONE, TWO = clips()[:2]
PAUSE = bytes(2 * 3 * RATE)
LISTEN = [*STAPES, "listen", "--model", STREAMING_MODEL]


def test_a_pipe_gives_a_line_for_each_utterance():
    run = subprocess.run(LISTEN, input=ONE.pcm + PAUSE + TWO.pcm, capture_output=True, check=True)
    assert list(map(plain, run.stdout.decode().splitlines())) == [ONE.text, TWO.text]


def test_a_wav_header_sets_the_rate():
    pcm = (soxr.resample(ONE.samples, RATE, 48_000) * 30_000).astype("<i2").tobytes()
    header = b"RIFF\xff\xff\xff\x7fWAVEfmt \x10\0\0\0\x01\0\x01\0\x80\xbb\0\0\0\x77\x01\0\x02\0\x10\0data\0\0\0\x7f"
    assert plain(subprocess.run(LISTEN, input=header + pcm, capture_output=True).stdout.decode()) == ONE.text


def test_a_wav_header_may_be_extensible_and_arrive_in_parts(monkeypatch):
    with io.BytesIO() as file:
        with av.open(file, "w", "wav") as container:  # Above 48 kHz, FFmpeg writes the extensible kind.
            container.add_stream("pcm_s16le", 96_000, layout="mono")
            container.start_encoding()
        content = io.BytesIO(file.getvalue() + b"samples!")
    monkeypatch.setattr("stapes.audio.pipe.os", SimpleNamespace(read=lambda _descriptor, _size: content.read(3)))
    pipe = PcmPipe(0, RATE)
    assert (pipe.sample_rate, b"".join(pipe)) == (96_000, b"samples!")


def test_an_encoded_file_is_not_taken_for_pcm():
    with ONE.path.open("rb") as file, pytest.raises(AudioError, match="stapes transcribe"):
        PcmPipe(file.fileno(), RATE)


def test_json_events_come_while_the_pipe_is_open_and_ctrl_c_gives_the_last_words():
    with subprocess.Popen([*LISTEN, "--format", "json"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        os.write(process.stdin.fileno(), TWO.pcm)
        events = [json.loads(process.stdout.readline())]
        while TWO.text.split()[-2] not in plain(events[-1]["text"]):
            events.append(json.loads(process.stdout.readline()))
        process.send_signal(signal.SIGINT)
        events += map(json.loads, process.stdout)
    assert (process.returncode, plain(events[-1]["text"])) == (0, TWO.text)
    assert [event["final"] for event in events] == [False] * (len(events) - 1) + [True]


def test_a_terminal_redraws_the_partial_line_within_its_width(monkeypatch):
    monkeypatch.setenv("COLUMNS", "12")
    screen, terminal = pty.openpty()
    subprocess.run(LISTEN, input=ONE.pcm, stdout=terminal, check=True)
    *partials, final, _ = os.read(screen, 2**16).decode().split("\r\x1b[K")[1:]
    os.close(screen)
    os.close(terminal)
    assert (plain(final), final[-1]) == (ONE.text, "\n")
    assert partials
    assert all(len(partial.removeprefix("\x1b[2m").removesuffix("\x1b[0m") + "^C") < 12 for partial in partials)


@pytest.fixture
def sound_card(monkeypatch):
    """In place of sounddevice: one input at 48 kHz, which hears a clip and then a pause."""

    class InputStream:
        closed = True  # All its audio is delivered by start.

        def __init__(self, rate, block, device, channels, callback):
            self.block, self.callback = block, callback

        def start(self):
            samples = soxr.resample(ONE.samples, RATE, 48_000)[:, None]
            for start in range(0, len(samples), self.block):
                self.callback(samples[start : start + self.block], 0, None, SimpleNamespace(input_overflow=False))

        def close(self):
            pass

    def query_devices(device=None, kind=None):
        if device:
            raise ValueError(f"No input device matching {device!r}")
        only = {"index": 0, "name": "USB mic", "max_input_channels": 1, "default_samplerate": 48_000.0}
        return only if kind else [only]

    fake = SimpleNamespace(InputStream=InputStream, query_devices=query_devices, PortAudioError=OSError)
    monkeypatch.setitem(sys.modules, "sounddevice", fake)


def test_the_microphone_example(sound_card, capsys):
    runpy.run_path(ROOT / "examples/microphone.py")["main"](STREAMING_MODEL)
    assert plain(capsys.readouterr().out.rpartition("\x1b[K")[2]) == ONE.text


def test_a_wrong_device_lists_the_right_ones(sound_card):
    with pytest.raises(AudioError, match=r"the inputs are 0 \(USB mic\)"):
        Microphone("headset")


def test_without_the_extra_the_error_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "sounddevice", None)
    with pytest.raises(MissingExtraError, match=r"stapes\[microphone\]"):
        Microphone()
