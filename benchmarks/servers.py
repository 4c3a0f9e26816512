"""`stapes serve` in a process of its own on loopback, and the least that a client needs."""

import json
import os
import re
import socket
import subprocess
import sys
import time
from base64 import b64encode
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO, TextIO

import numpy as np
from openai import OpenAI
from websockets.sync.client import connect
from wyoming.asr import Transcript
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.event import read_event, write_event

from benchmarks.data import pcm_bytes
from stapes.bench.speed import pieces_of
from stapes.protocols import SAMPLE_RATE, Samples

STAPES = [sys.executable, "-m", "stapes"]
_FORMAT = {"rate": SAMPLE_RATE, "width": 2, "channels": 1}


def at_real_pace(samples: Samples) -> Iterator[Samples]:
    """Each piece once it has been spoken."""
    due = time.perf_counter()
    for piece in pieces_of(samples):
        due += len(piece) / SAMPLE_RATE
        time.sleep(max(due - time.perf_counter(), 0))
        yield piece


@dataclass(frozen=True)
class Server:
    pid: int
    wyoming_port: int
    client: OpenAI

    def connect(self) -> socket.socket:
        connection = socket.create_connection(("127.0.0.1", self.wyoming_port))
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # As asyncio's clients do.
        return connection

    def speak(self, pieces: Iterable[Samples]) -> float:
        """Send an utterance over Wyoming. Return the seconds from `audio-stop` to `transcript`."""
        with self.connect() as connection, connection.makefile("wb") as wire, ThreadPoolExecutor(1) as reader:
            answered = reader.submit(_await_transcript, connection)  # Unread text would stall a long utterance.
            _send_audio(pieces, wire)
            started = time.perf_counter()
            write_event(AudioStop().event(), wire)
            return answered.result() - started

    def hang_up(self, pieces: Iterable[Samples]) -> None:
        with self.connect() as connection, connection.makefile("wb") as wire:
            _send_audio(pieces, wire)

    def upload(self, file: Path) -> str:
        return self.client.audio.transcriptions.create(file=file, model="whisper-1").text

    def dictate(self, pieces: Iterable[Samples]) -> None:
        """Send audio over the Realtime protocol, whose server finds the turns, and wait for the last transcript."""
        audio = {"input": {"format": {"type": "audio/pcm", "rate": SAMPLE_RATE}}}
        address = f"{self.client.base_url}realtime".replace("http", "ws")
        with connect(address, proxy=None, ping_interval=None, max_queue=None) as wire:
            wire.send(json.dumps({"type": "session.update", "session": {"audio": audio}}))
            for piece in [*pieces, np.zeros(SAMPLE_RATE, np.float32)]:
                chunk = b64encode(pcm_bytes(piece)).decode()
                wire.send(json.dumps({"type": "input_audio_buffer.append", "audio": chunk}))
            wire.send(json.dumps({"type": "input_audio_buffer.clear"}))  # Its reply follows the last transcript.
            while (event := json.loads(wire.recv()))["type"] != "input_audio_buffer.cleared":
                if event["type"].endswith(("error", "failed")):
                    raise RuntimeError(f"the server says: {event['error']}")

    def megabytes(self) -> float:
        """What it holds now. This needs Linux."""
        return int(re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{self.pid}/status").read_text())[0]) * 1024 / 1e6


def _send_audio(pieces: Iterable[Samples], wire: BinaryIO) -> None:
    write_event(AudioStart(**_FORMAT).event(), wire)
    for piece in pieces:
        write_event(AudioChunk(**_FORMAT, audio=pcm_bytes(piece)).event(), wire)


def _await_transcript(connection: socket.socket) -> float:
    with connection.makefile("rb") as wire:
        while event := read_event(wire):
            if Transcript.is_type(event.type):
                return time.perf_counter()
            if event.type == "error":
                raise RuntimeError(f"the server says: {event.data}")
    raise RuntimeError("the server sent no transcript")


@contextmanager
def serving(*options: str) -> Iterator[Server]:
    command = [*STAPES, "serve", "--port", "0", "--wyoming", "tcp://127.0.0.1:0", *options]
    with TemporaryFile("w+") as log, subprocess.Popen(command, stderr=log) as process:
        try:
            while len(ports := re.findall(r"127\.0\.0\.1:(\d+)", said := _contents(log))) < 2:
                if process.poll() is not None:
                    raise RuntimeError(f"the server did not start: {said}")
                time.sleep(0.02)
            with OpenAI(base_url=f"http://127.0.0.1:{ports[1]}/v1", api_key="none", max_retries=0) as client:
                yield Server(process.pid, int(ports[0]), client)
        finally:
            process.terminate()


def _contents(log: TextIO) -> str:
    return os.pread(log.fileno(), 10_000, 0).decode()
