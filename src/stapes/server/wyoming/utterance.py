"""One utterance, decoded while it arrives."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from wyoming.asr import Transcript, TranscriptChunk, TranscriptStart, TranscriptStop
from wyoming.event import Event, Eventable

from stapes.audio._downmix import Downmixer
from stapes.audio.chunks import MAX_CHANNELS, Chunk, check_sample_rate
from stapes.pipeline.stream import Stream
from stapes.results import Segment
from stapes.server.backlog import Backlog, Taken
from stapes.server.jobs import Job
from stapes.server.service import Service
from stapes.server.wyoming.events import field, malformed
from stapes.text.spacing import join_texts

_TURN_SILENCE_SECONDS = 0.8
_PATIENCE = {"aggressive": 0.6, "relaxed": 1.5}
_WORDLESS_TURN_SECONDS = 15.0
"""When the server ends turns, it ends one with no words yet after this long, as Home Assistant would."""


@dataclass(frozen=True)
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

    @cached_property
    def _downmixer(self) -> Downmixer:
        """It follows the channels' phases, so each utterance has a format object of its own."""
        return Downmixer(self.rate)

    def mono(self, frames: bytes) -> Chunk:
        if self.frame_bytes == 2:
            return frames
        top_bytes = np.frombuffer(frames, np.uint8).reshape(-1, self.channels, self.width)[..., -2:]
        return self._downmixer.mix(top_bytes.copy().view("<i2")[..., 0].T / np.float32(32768))


class Utterance:
    """The connection adds audio and goes back to reading, while `replies` decodes it."""

    def __init__(
        self, request: Event, audio_format: PcmFormat, service: Service, end_turn: bool, silence: float | None
    ) -> None:
        self.format = audio_format
        self.stopped = False
        self._service = service
        self._end_turn = end_turn
        self._language = field(request, "language", str)
        self._context = field(request, "context", dict)
        patience = _PATIENCE.get(field(request, "vad_sensitivity", str) or "", 1.0)
        self._silence = (silence or _TURN_SILENCE_SECONDS) * patience if end_turn else silence
        names, terms = (field(request, name, list) or [] for name in ("transcript_names", "transcript_terms"))
        self._hints = [hint for hint in names + terms if isinstance(hint, str)]
        self._backlog = Backlog(audio_format.rate, audio_format.frame_bytes)
        self._seconds_added = 0.0
        self._answered = False
        self._final_text = self._text = ""
        self._has_news = asyncio.Event()

    async def add(self, pcm: bytes) -> None:
        self._seconds_added += len(pcm) / self._backlog.bytes_per_second
        self._service.limits.check_length(self._seconds_added)
        if not self._answered:
            await self._backlog.add(pcm)
            self._has_news.set()

    def stop(self) -> None:
        self.stopped = True
        self._has_news.set()

    async def replies(self, job: Job) -> AsyncIterator[list[Eventable]]:
        stream = await job.run(self._open_stream)
        yield [TranscriptStart(language=self._language, context=self._context)]
        shown, last = "", False
        while not last:
            audio = await self._take()
            job.audio_seconds += len(audio.pcm) / self._backlog.bytes_per_second
            last = self.stopped and not self._backlog
            last |= self._end_turn and not shown and job.audio_seconds >= _WORDLESS_TURN_SECONDS
            last = await job.run(self._decode, stream, audio, last)
            if self._text != shown:
                yield [TranscriptChunk(shown := self._text)]  # Each chunk replaces the one before.
        job.outcome, self._answered = "done", True
        self._backlog.clear()
        yield [Transcript(shown, context=self._context, language=stream.language or self._language), TranscriptStop()]

    async def _take(self) -> Taken:
        """Wait for audio or its end."""
        while not self._backlog and not self.stopped:
            self._has_news.clear()
            await self._has_news.wait()
        return self._backlog.take(ending=self.stopped)

    def _open_stream(self) -> Stream:
        arguments = self._service.arguments([self._language] if self._language else [], self._hints)
        return self._service.recognizer.stream(
            sample_rate=self.format.rate, endpoint_silence=self._silence, **arguments
        )

    def _decode(self, stream: Stream, audio: Taken, last: bool) -> bool:
        """Return whether the utterance is over."""
        for pcm, behind in audio.slices():
            self._note(stream.feed(self.format.mono(pcm), behind=behind))
            if self._end_turn and self._final_text and self._text == self._final_text and not stream.speaking:
                last = True
                break
        if last:
            self._note(stream.finish())
            self._text = self._final_text
        return last

    def _note(self, segments: list[Segment]) -> None:
        for segment in segments:
            self._text = join_texts([self._final_text, segment.text])
            self._final_text = self._text if segment.final else self._final_text
