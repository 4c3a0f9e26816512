"""One utterance, decoded while it arrives."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from wyoming.asr import Transcript, TranscriptChunk, TranscriptStart, TranscriptStop
from wyoming.event import Event, Eventable

from stapes.audio.chunks import MAX_CHANNELS, Chunk, check_sample_rate
from stapes.recognizer import Stream
from stapes.results import Segment
from stapes.server.service import Service
from stapes.server.wyoming.events import MAX_PART_BYTES, field, malformed
from stapes.text.spacing import join_texts

_TURN_SILENCE_SECONDS = 0.8
_PATIENCE = {"aggressive": 0.6, "relaxed": 1.5}
_WORDLESS_TURN_SECONDS = 15.0
"""When the server ends turns, it ends one with no words yet after this long, as Home Assistant would."""


@dataclass(frozen=True, slots=True)
class PcmFormat:
    rate: int
    width: int
    channels: int

    @classmethod
    def of(cls, event: Event) -> Self:
        rate, width, channels = (field(event, name, int) or 0 for name in ("rate", "width", "channels"))
        if width not in (2, 3, 4) or not 1 <= channels <= MAX_CHANNELS:
            raise malformed(f"audio must have a width of 2, 3 or 4 bytes and 1 to {MAX_CHANNELS} channels")
        return cls(check_sample_rate(rate), width, channels)

    @property
    def frame_bytes(self) -> int:
        return self.width * self.channels

    def mono(self, frames: bytes) -> Chunk:
        if self.frame_bytes == 2:
            return frames
        top_bytes = np.frombuffer(frames, np.uint8).reshape(-1, self.channels, self.width)[..., -2:]
        mixed: Chunk = top_bytes.copy().view("<i2").mean(axis=(1, 2)) / 32768
        return mixed


class Utterance:
    """The connection adds audio and goes back to reading, while `answer` decodes it and sends the replies."""

    def __init__(self, request: Event, audio_format: PcmFormat, service: Service, end_turn: bool) -> None:
        self.format = audio_format
        self.stopped = False
        self._service = service
        self._end_turn = end_turn
        self._language = field(request, "language", str)
        self._context = field(request, "context", dict)
        self._patience = _PATIENCE.get(field(request, "vad_sensitivity", str) or "", 1.0)
        names, terms = (field(request, name, list) or [] for name in ("transcript_names", "transcript_terms"))
        self._hints = [hint for hint in names + terms if isinstance(hint, str)]
        self._waiting = bytearray()
        self._bytes_per_second = audio_format.rate * audio_format.frame_bytes
        self._seconds_added = 0.0
        self._answered = False
        self._has_news, self._has_room = asyncio.Event(), asyncio.Event()

    async def add(self, pcm: bytes) -> None:
        self._seconds_added += len(pcm) / self._bytes_per_second
        self._service.limits.check_length(self._seconds_added)
        while len(self._waiting) > MAX_PART_BYTES // 8 and not self._answered:
            self._has_room.clear()
            await self._has_room.wait()
        if not self._answered:
            self._waiting += pcm
            self._has_news.set()

    def stop(self) -> None:
        self.stopped = True
        self._has_news.set()

    async def answer(self, send: Callable[..., Awaitable[None]], silence: float | None) -> None:
        stream = await self._service.run(self._open_stream, silence)
        await send(TranscriptStart(language=self._language, context=self._context))
        settled = shown = ""
        seconds, last = 0.0, False
        while not last:
            pcm = await self._take()
            seconds += len(pcm) / self._bytes_per_second
            last = self.stopped and len(self._waiting) < self.format.frame_bytes
            last |= self._end_turn and not shown and seconds >= _WORDLESS_TURN_SECONDS
            text, replies = shown, list[Eventable]()
            for segment in await self._service.run(self._decode, stream, pcm, last):
                text = join_texts([settled, segment.text])
                settled = text if segment.final else settled
                if self._end_turn and segment.final and segment.text:
                    last = True
                    break
            text = settled if last else text
            if text != shown:
                replies.append(TranscriptChunk(shown := text))  # Each chunk replaces the one before.
            if last:
                language = stream.language or self._language
                replies += Transcript(text, context=self._context, language=language), TranscriptStop()
            await send(*replies)
        self._answered = True
        self._has_room.set()

    async def _take(self) -> bytes:
        """Wait for audio or its end, and return whole frames: at most a second, so that other clients get a turn."""
        while len(self._waiting) < self.format.frame_bytes and not self.stopped:
            self._has_news.clear()
            await self._has_news.wait()
        count = min(len(self._waiting) - len(self._waiting) % self.format.frame_bytes, self._bytes_per_second)
        pcm = bytes(self._waiting[:count])
        del self._waiting[:count]
        self._has_room.set()
        return pcm

    def _open_stream(self, silence: float | None) -> Stream:
        if self._end_turn:
            silence = (silence or _TURN_SILENCE_SECONDS) * self._patience
        arguments = self._service.arguments(self._language, self._hints)
        return self._service.recognizer.stream(sample_rate=self.format.rate, endpoint_silence=silence, **arguments)

    def _decode(self, stream: Stream, pcm: bytes, last: bool) -> list[Segment]:
        return stream.feed(self.format.mono(pcm)) + (stream.finish() if last else [])
