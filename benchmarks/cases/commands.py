"""The command line and the servers."""

import subprocess
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

from openai import BadRequestError

from benchmarks import ROOT
from benchmarks.data import MINIATURES, converted_whisper, miniature_speech, read_speech, standin, write_audio
from benchmarks.figures import Figure, Figures, beside, case, speedup
from benchmarks.servers import STAPES, Server, at_real_pace, serving
from stapes.bench.peers import open_engine
from stapes.bench.setups import Setup
from stapes.bench.speed import median_seconds, pieces_of
from stapes.protocols import Samples

_FASTER_WHISPER = """
import sys, wave, numpy
from faster_whisper import WhisperModel
pcm = numpy.frombuffer(wave.open(sys.argv[2]).readframes(-1), "<i2")  # Its own reader fails on the newest PyAV.
model = WhisperModel(sys.argv[1], device="cpu", compute_type="int8", cpu_threads=1)
print("".join(segment.text for segment in model.transcribe(pcm / numpy.float32(32768), beam_size=1)[0]))
"""


@case
def command_line() -> Figures:
    """A whole process that transcribes 3 s with whisper-base and detects its language."""
    clip = str(ROOT / "examples/hello.wav")
    commands = [
        [*STAPES, "transcribe", clip, "--threads", "1"],
        [sys.executable, "-c", _FASTER_WHISPER, converted_whisper(), clip],
        [*STAPES, "--help"],
    ]
    ours, peer, usage = median_seconds([partial(subprocess.check_output, command) for command in commands], rounds=5)
    yield speedup("transcribe", ours, peer, "faster-whisper", at_least=2)
    yield Figure("--help", 1e3 * usage, "ms")


@case
def wyoming_delay() -> Figures:
    """From `audio-stop` to `transcript` at real-time pace, beside sherpa-onnx flushing in its caller's process."""
    setup, peer_setup = beside(Setup(model=standin("zipformer-streaming")), "sherpa-onnx")
    peer, ours, theirs = open_engine(peer_setup), [], []
    with serving("--model", setup.model, "--threads", "1") as server:
        for step in range(8):  # What is left to do depends on where in a chunk the audio ends.
            speech = read_speech(1.28 + 0.04 * step)
            ours.append(server.speak(at_real_pace(speech)))
            live = peer.open(None)
            for piece in at_real_pace(speech):
                live.feed(piece)
            started = perf_counter()
            live.finish()
            theirs.append(perf_counter() - started)
    yield speedup("speed", median(ours), median(theirs), "sherpa-onnx", at_least=2)


@case
def server_memory() -> Figures:
    """What 500 more requests leave behind, over both protocols. Three in five are dropped or malformed."""
    speech = miniature_speech(2)
    with TemporaryDirectory() as folder, serving("--model", str(MINIATURES / "zipformer-streaming")) as server:
        good, bad = write_audio(Path(folder, "good.wav"), speech), Path(folder, "bad.wav")
        bad.write_bytes(b"not audio" * 1000)
        levels = []
        for n_requests in (100, 500):
            for _ in range(n_requests // 5):
                _five_requests(server, speech, good, bad)
            levels.append(server.megabytes())
    yield Figure("memory", levels[1] / levels[0], "x", at_most=1.05, detail="{:.1f} MB, then {:.1f}".format(*levels))


def _five_requests(server: Server, speech: Samples, good: Path, bad: Path) -> None:
    server.hang_up(pieces_of(speech, 0.1))
    with server.connect() as connection:
        connection.sendall(b"not an event\n")
    with suppress(BadRequestError):
        server.upload(bad)
    server.upload(good)
    server.speak(pieces_of(speech, 0.1))
