"""Live audio from another program, such as arecord."""

import io
import os
import re
import wave
from collections.abc import Iterator
from queue import Queue
from threading import Thread

from stapes.audio.chunks import MEDIA_FILE
from stapes.errors import AudioError

_READ_BYTES = 16_384
_MOST_WAITING_READS = 4_096
_WAV_SAMPLES = re.compile(rb"data....", re.DOTALL)
_PLAIN_FORMAT, _EXTENSIBLE_FORMAT = b"fmt (\0\0\0\x01\0", b"fmt (\0\0\0\xfe\xff"
_REMEDY = "use `stapes transcribe`, or convert it with `ffmpeg -i INPUT -f s16le -ac 1 -ar 16000 -`"


class PcmPipe:
    """Yields chunks of mono 16-bit PCM as they arrive. A WAV header, if there is one, sets `sample_rate`.

    A pipe holds only two seconds and its writer then drops audio, so a thread keeps emptying it during decoding.
    """

    def __init__(self, descriptor: int, sample_rate: int) -> None:
        self.sample_rate = sample_rate
        self._descriptor = descriptor
        self._queue: Queue[bytes | OSError] = Queue(_MOST_WAITING_READS)
        self._bytes_read = self._bytes_taken = 0
        self._closed = False
        first = self._read_start()
        if first.startswith(b"RIFF"):
            first = self._after_header(first)
        elif MEDIA_FILE.match(first):
            raise AudioError(f"live audio must be mono 16-bit PCM, not an encoded file; {_REMEDY}")
        self._first = first
        Thread(target=self._read, daemon=True).start()

    def close(self) -> None:
        """Stop waiting for more. What has arrived can still be taken."""
        self._closed = True

    @property
    def seconds_waiting(self) -> float:
        """How far the reader has fallen behind."""
        return (self._bytes_read - self._bytes_taken) / (2 * self.sample_rate)

    def __iter__(self) -> Iterator[bytes]:
        first, self._first = self._first, b""
        yield first
        while not (self._closed and self._queue.empty()):
            chunk = self._queue.get()
            if isinstance(chunk, OSError):
                raise AudioError(f"cannot read the audio: {chunk.strerror}") from chunk
            if not chunk:
                self.close()
            self._bytes_taken += len(chunk)
            yield chunk

    def _read_start(self) -> bytes:
        """Read past any header, which arecord writes in several parts."""
        start = b""
        while len(start) < 8 or (start.startswith(b"RIFF") and not _WAV_SAMPLES.search(start)):
            if len(start) >= _READ_BYTES or not (more := os.read(self._descriptor, _READ_BYTES)):
                break
            start += more
        return start

    def _read(self) -> None:
        try:
            while not self._closed and (chunk := os.read(self._descriptor, _READ_BYTES)):
                self._bytes_read += len(chunk)
                self._queue.put(chunk)
            self._queue.put(b"")
        except OSError as error:
            self._queue.put(error)

    def _after_header(self, first: bytes) -> bytes:
        content = io.BytesIO(first.replace(_EXTENSIBLE_FORMAT, _PLAIN_FORMAT, 1))  # `wave` reads both from 3.12 on.
        try:
            with wave.open(content) as header:
                if (header.getnchannels(), header.getsampwidth()) != (1, 2):
                    raise wave.Error(f"{header.getnchannels()} channels of {8 * header.getsampwidth()} bits")
                self.sample_rate = header.getframerate()
        except (wave.Error, EOFError) as error:
            raise AudioError(
                f"live audio must be mono 16-bit PCM, but its WAV header says otherwise ({error}); {_REMEDY}"
            ) from error
        return content.read()
