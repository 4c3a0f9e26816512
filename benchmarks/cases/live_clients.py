"""How many people one server can listen to at once."""

import asyncio
import json
from base64 import b64encode
from statistics import quantiles
from time import perf_counter
from typing import NamedTuple

import numpy as np
from websockets.asyncio.client import ClientConnection, connect

from benchmarks.data import pcm_bytes, recordings
from benchmarks.figures import Figure, Figures, case
from benchmarks.servers import serving
from stapes.protocols import SAMPLE_RATE, Samples

_TRIAL_SECONDS = 14
_CHUNK_SECONDS = 0.05
_CLOSING_SILENCE = 0.5
_MOST_DELAY = 1.0
_PARTIAL_TEXT = "item.input_audio_transcription.partial"


class _Turn(NamedTuple):
    delay: float
    """From sending the audio that ended it to receiving its transcript."""
    seconds: float
    n_partials: int


@case
def live_clients() -> Figures:
    """Realtime clients of whisper-base, with 9 turns in 10 done within 1 s, and any partial text once a second."""
    yield _capacity("whisper-base", [], first=16)
    yield _capacity("whisper-base", [_PARTIAL_TEXT], first=8)


@case
def live_clients_parakeet() -> Figures:
    """The same with Parakeet."""
    yield _capacity("parakeet-tdt-0.6b-v3", [], first=12)
    yield _capacity("parakeet-tdt-0.6b-v3", [_PARTIAL_TEXT], first=6)


def _capacity(model: str, include: list[str], first: int) -> Figure:
    """Double the clients until the server is late, and then halve the gap. They share the cores with the server."""
    speech = [clip for clip in (clip.read() for clip in recordings("english")) if len(clip) < 6 * SAMPLE_RATE]
    delays: dict[int, float] = {}
    carried, too_many, count = 0, None, first
    with serving("--model", model, "--threads", "1", "--language", "en", "--max-requests", "256") as server:
        address = f"{server.client.base_url}realtime".replace("http", "ws")
        while len(delays) < 4 and count != carried:
            delays[count] = asyncio.run(_trial(address, include, speech, count))
            carried, too_many = (count, too_many) if delays[count] <= _MOST_DELAY else (carried, count)
            count = (carried + too_many) // 2 if too_many else 2 * count
    detail = ", ".join(f"{delay:.2f} s with {count}" for count, delay in sorted(delays.items()))
    return Figure(f"{model}, {'with partial text' if include else 'turns only'}", carried, "clients", detail=detail)


async def _trial(address: str, include: list[str], speech: list[Samples], count: int) -> float:
    clients = (_client(address, include, _turns(speech, seed)) for seed in range(count))
    turns = [turn for turns in await asyncio.gather(*clients) for turn in turns]
    delay = quantiles([turn.delay for turn in turns], n=10)[-1]
    # A busy server sends less partial text, so being on time with the turns is not enough.
    between_partials = sum(turn.seconds for turn in turns) / max(sum(turn.n_partials for turn in turns), 1)
    return max(delay, between_partials) if include else delay


def _turns(speech: list[Samples], seed: int) -> Samples:
    """Sentences a second apart, after a silence that keeps the clients out of step."""
    random = np.random.default_rng(seed)
    audio = np.zeros(random.integers(3 * SAMPLE_RATE), np.float32)
    for index in random.permutation(len(speech)):
        if len(audio) + len(speech[index]) + SAMPLE_RATE <= _TRIAL_SECONDS * SAMPLE_RATE:
            audio = np.concatenate([audio, speech[index], np.zeros(SAMPLE_RATE, np.float32)])
    return audio


async def _client(address: str, include: list[str], audio: Samples) -> list[_Turn]:
    session = {"include": include, "audio": {"input": {"format": {"type": "audio/pcm", "rate": SAMPLE_RATE}}}}
    async with connect(address, proxy=None, ping_interval=None) as socket, asyncio.TaskGroup() as tasks:
        await socket.send(json.dumps({"type": "session.update", "session": session}))
        started, turns, n_partials = perf_counter(), [], 0
        tasks.create_task(_speak(socket, audio, started))
        while (event := json.loads(await socket.recv()))["type"] != "input_audio_buffer.cleared":
            if event["type"].endswith(("error", "failed")):
                raise RuntimeError(f"the server says: {event['error']}")
            if event["type"].endswith("speech_stopped"):
                ended = started + event["audio_end_ms"] / 1_000
            elif event["type"].endswith("partial"):
                n_partials += bool(event["text"])
            elif event["type"].endswith("completed"):
                turns.append(_Turn(perf_counter() - ended, event["usage"]["seconds"] - _CLOSING_SILENCE, n_partials))
                n_partials = 0
        return turns


async def _speak(socket: ClientConnection, audio: Samples, started: float) -> None:
    size = round(_CHUNK_SECONDS * SAMPLE_RATE)
    for start in range(0, len(audio), size):
        await asyncio.sleep(started + (start + size) / SAMPLE_RATE - perf_counter())
        chunk = b64encode(pcm_bytes(audio[start : start + size])).decode()
        await socket.send(json.dumps({"type": "input_audio_buffer.append", "audio": chunk}))
    await socket.send(json.dumps({"type": "input_audio_buffer.clear"}))  # Its reply follows the last transcript.
