"""A whole recording, read block by block so that its length does not matter."""

import io
import logging
import os
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, closing, nullcontext
from pathlib import Path
from typing import BinaryIO, TypeAlias, cast

import numpy as np

from stapes.audio.chunks import MEDIA_FILE, Chunk, ChunkConverter, as_array, channel_axis, check_sample_rate
from stapes.errors import ArgumentError, AudioError, AudioNotFoundError
from stapes.protocols import SAMPLE_RATE, Samples

Audio: TypeAlias = str | os.PathLike[str] | BinaryIO | Chunk
Progress: TypeAlias = Callable[[float, float | None], object]
"""Called with the seconds done and the total, which is None while a file does not tell its length."""

_log = logging.getLogger("stapes")


class Recording:
    """Iterate once for blocks of `Samples` of about a second."""

    def __init__(self, audio: Audio, sample_rate: int | None = None, progress: Progress | None = None) -> None:
        self._progress = progress
        self._count = 0
        self._total: float | None = None
        self.damage: str | None = None
        """What was missing from a damaged file, once it has been read."""
        if progress is not None and not callable(progress):
            raise ArgumentError(f"progress must be a function of the seconds done and the total, not {progress!r}")
        if isinstance(audio, str | os.PathLike) or hasattr(audio, "read"):
            if sample_rate is not None:
                raise ArgumentError("a file states its own sample rate; give sample_rate only with arrays or raw PCM")
            self._blocks = self._read_file(cast("str | BinaryIO", audio))
        elif isinstance(audio, bytes | bytearray) and MEDIA_FILE.match(audio):
            raise ArgumentError("these bytes are a file and not raw PCM; wrap them in io.BytesIO, with no sample_rate")
        elif isinstance(audio, list | tuple) and audio and isinstance(audio[0], str | os.PathLike):
            raise ArgumentError("give one recording at a time; threads may share a model to decode several at once")
        elif sample_rate is None:
            raise ArgumentError("samples need a sample_rate; to read a file's bytes, wrap them in io.BytesIO")
        else:
            self._blocks = self._read_array(audio, check_sample_rate(sample_rate))

    @property
    def duration(self) -> float:
        """The seconds read so far."""
        return self._count / SAMPLE_RATE

    def __iter__(self) -> Iterator[Samples]:
        # Left to the garbage collector, the file would stay open, and a Ctrl-C during its closing would be lost.
        with closing(self._blocks):
            for block in filter(len, self._blocks):
                self._count += len(block)
                yield block
                if self._progress:
                    self._progress(self.duration, self._total and max(self._total, self.duration))
        if self._progress:
            self._progress(self.duration, self.duration)

    def _read_array(self, audio: Chunk, rate: int) -> Generator[Samples, None, None]:
        array = as_array(audio)
        if isinstance(array, bytes):
            array = np.frombuffer(array, "<i2", len(array) // 2)
        if array.ndim == 2 and (not array.size or channel_axis(array.shape) == 0):
            array = array.T
        self._total = len(array) / rate
        converter = ChunkConverter(rate)
        for start in range(0, len(array), rate):
            yield converter.convert(array[start : start + rate])
        yield converter.flush()

    def _read_file(self, audio: str | BinaryIO) -> Generator[Samples, None, None]:
        from stapes.audio.decoding import MediaFile

        with _opened(audio) as file:
            name = file.name if isinstance(getattr(file, "name", None), str) else "the file"
            media = MediaFile(file)
            converter = ChunkConverter(SAMPLE_RATE)
            try:
                for block, rate in media.blocks():
                    self._total = media.seconds
                    if rate != converter.sample_rate:
                        yield converter.flush()
                        converter = ChunkConverter(rate)
                    yield converter.convert(block)
            except (ArgumentError, AudioError) as error:
                raise AudioError(f"cannot read {name}: {error}") from error
            yield converter.flush()
        if media.damage:
            more = len(media.damage) - 3
            self.damage = "; ".join(media.damage[:3]) + (f"; and {more} more faults" if more > 0 else "")
            _log.warning("%s is damaged: %s", name, self.damage)


def read_samples(audio: Audio, sample_rate: int | None = None) -> Samples:
    """A whole recording in memory, as mono float32 at 16 kHz."""
    return np.concatenate([np.zeros(0, np.float32), *Recording(audio, sample_rate)])


def _opened(audio: str | BinaryIO) -> AbstractContextManager[BinaryIO]:
    if isinstance(audio, io.TextIOBase):
        raise ArgumentError("an audio file must be opened in binary mode, 'rb'")
    if not isinstance(audio, str | os.PathLike):
        return nullcontext(audio)
    try:
        return Path(audio).open("rb")
    except FileNotFoundError as error:
        remedy = "; download it first" if "://" in str(audio) else ""
        raise AudioNotFoundError(f"no such file: {audio}{remedy}") from error
    except OSError as error:
        raise AudioError(f"cannot read {audio}: {error.strerror}") from error
