"""Live audio that has arrived and waits to be decoded."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass
from time import perf_counter

_MOST_BYTES = 2 * 2**20
_SLICES_PER_SECOND = 50
_PATIENCE_SECONDS = 0.15


@dataclass(frozen=True, slots=True)
class Taken:
    """The audio for one step of decoding."""

    pcm: bytes
    slice_bytes: int
    late_after: float

    def slices(self) -> Iterator[tuple[bytes, bool]]:
        """Short ones, so that no turn begins or ends unnoticed, and for each whether the stream is behind with it.

        It is if more audio follows, or if the step has waited for a thread. A busy server so makes less partial text.
        """
        for start in range(0, len(self.pcm), self.slice_bytes):
            end = start + self.slice_bytes
            yield self.pcm[start:end], end < len(self.pcm) or perf_counter() > self.late_after


class Backlog:
    """One task adds PCM and another takes it. When the decoder is far behind, adding waits, and so the client does."""

    def __init__(self, rate: int, frame_bytes: int) -> None:
        self.bytes_per_second = rate * frame_bytes
        self._frame_bytes = frame_bytes
        self._slice_bytes = rate // _SLICES_PER_SECOND * frame_bytes
        self._pcm = bytearray()
        self._has_room = asyncio.Event()

    def __bool__(self) -> bool:
        return len(self._pcm) >= self._frame_bytes

    async def add(self, pcm: bytes) -> None:
        while len(self._pcm) > _MOST_BYTES:
            self._has_room.clear()
            await self._has_room.wait()
        self._pcm += pcm

    def take(self, *, ending: bool) -> Taken:
        """Whole frames, and at most a second of them, so that other clients get a turn."""
        count = min(len(self._pcm) - len(self._pcm) % self._frame_bytes, self.bytes_per_second)
        pcm = bytes(self._pcm[:count])
        del self._pcm[:count]
        self._has_room.set()
        return Taken(pcm, self._slice_bytes, 0.0 if self or ending else perf_counter() + _PATIENCE_SECONDS)

    def clear(self) -> None:
        self._pcm.clear()
        self._has_room.set()
