"""How many people one server can listen to at once."""

import asyncio
import json
from base64 import b64encode
from statistics import quantiles
from time import perf_counter

import numpy as np
from websockets.asyncio.client import ClientConnection, connect

from benchmarks.data import pcm_bytes, recordings
from benchmarks.figures import Figure, Figures, case
from benchmarks.servers import serving
from stapes.protocols import SAMPLE_RATE, Samples

_TRIAL_SECONDS = 14
_CHUNK_SECONDS = 0.05
_MOST_DELAY = 1.0
_PARTIAL_TEXT = "item.input_audio_transcription.partial"


@case
def live_clients() -> Figures:
    """Realtime clients that all keep talking to whisper-base, with 9 turns in 10 done within 1 s of their end."""
    yield _capacity("whisper-base", [], first=16)
    yield _capacity("whisper-base", [_PARTIAL_TEXT], first=8)


@case
def live_clients_parakeet() -> Figures:
    """The same with Parakeet."""
    yield _capacity("parakeet-tdt-0.6b-v3", [], first=16)
    yield _capacity("parakeet-tdt-0.6b-v3", [_PARTIAL_TEXT], first=8)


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
    return quantiles([delay for delays in await asyncio.gather(*clients) for delay in delays], n=10)[-1]


def _turns(speech: list[Samples], seed: int) -> Samples:
    """Sentences a second apart, after a silence that keeps the clients out of step."""
    random = np.random.default_rng(seed)
    audio = np.zeros(random.integers(3 * SAMPLE_RATE), np.float32)
    for index in random.permutation(len(speech)):
        if len(audio) + len(speech[index]) + SAMPLE_RATE <= _TRIAL_SECONDS * SAMPLE_RATE:
            audio = np.concatenate([audio, speech[index], np.zeros(SAMPLE_RATE, np.float32)])
    return audio


async def _client(address: str, include: list[str], audio: Samples) -> list[float]:
    """For each turn, the seconds from sending the audio that ended it to receiving its transcript."""
    session = {"include": include, "audio": {"input": {"format": {"type": "audio/pcm", "rate": SAMPLE_RATE}}}}
    async with connect(address, proxy=None, ping_interval=None) as socket, asyncio.TaskGroup() as tasks:
        await socket.send(json.dumps({"type": "session.update", "session": session}))
        started, delays = perf_counter(), []
        tasks.create_task(_speak(socket, audio, started))
        while (event := json.loads(await socket.recv()))["type"] != "input_audio_buffer.cleared":
            if event["type"].endswith(("error", "failed")):
                raise RuntimeError(f"the server says: {event['error']}")
            if event["type"].endswith("speech_stopped"):
                ended = started + event["audio_end_ms"] / 1_000
            elif event["type"].endswith("completed"):
                delays.append(perf_counter() - ended)
        return delays


async def _speak(socket: ClientConnection, audio: Samples, started: float) -> None:
    size = round(_CHUNK_SECONDS * SAMPLE_RATE)
    for start in range(0, len(audio), size):
        await asyncio.sleep(started + (start + size) / SAMPLE_RATE - perf_counter())
        chunk = b64encode(pcm_bytes(audio[start : start + size])).decode()
        await socket.send(json.dumps({"type": "input_audio_buffer.append", "audio": chunk}))
    await socket.send(json.dumps({"type": "input_audio_buffer.clear"}))  # Its reply follows the last transcript.
