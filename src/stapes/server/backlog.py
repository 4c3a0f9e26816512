"""Live audio that has arrived and waits to be decoded."""

import asyncio

_MOST_BYTES = 2 * 2**20


class Backlog:
    """One task adds PCM and another takes it. When the decoder is far behind, adding waits, and so the client does."""

    def __init__(self, rate: int, frame_bytes: int) -> None:
        self.bytes_per_second = rate * frame_bytes
        self._frame_bytes = frame_bytes
        self._pcm = bytearray()
        self._has_room = asyncio.Event()

    def __bool__(self) -> bool:
        return len(self._pcm) >= self._frame_bytes

    async def add(self, pcm: bytes) -> None:
        while len(self._pcm) > _MOST_BYTES:
            self._has_room.clear()
            await self._has_room.wait()
        self._pcm += pcm

    def take(self) -> bytes:
        """Whole frames, and at most a second of them, so that other clients get a turn."""
        count = min(len(self._pcm) - len(self._pcm) % self._frame_bytes, self.bytes_per_second)
        pcm = bytes(self._pcm[:count])
        del self._pcm[:count]
        self._has_room.set()
        return pcm

    def clear(self) -> None:
        self._pcm.clear()
        self._has_room.set()
