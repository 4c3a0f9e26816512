"""A whole recording, read block by block so that its length does not matter."""

import io
import logging
import os
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from itertools import groupby
from pathlib import Path
from typing import BinaryIO, Literal, TypeAlias, cast

import numpy as np

from stapes.audio.chunks import MEDIA_FILE, Chunk, ChunkConverter, as_array, channel_axis, check_sample_rate
from stapes.audio.tracks import check_track
from stapes.errors import ArgumentError, AudioError, AudioNotFoundError, require_package
from stapes.protocols import SAMPLE_RATE, Floats, Samples

Audio: TypeAlias = str | os.PathLike[str] | BinaryIO | Chunk
Progress: TypeAlias = Callable[[float, float | None], object]
"""Called with the seconds done and the total, which is None while a file does not tell its length."""
Channels: TypeAlias = Literal["mix", "separate"]

_log = logging.getLogger("stapes")


class Recording:
    """Iterate once for blocks of about a second: `Samples`, or with separate channels a row of them for each."""

    def __init__(
        self,
        audio: Audio,
        sample_rate: int | None = None,
        progress: Progress | None = None,
        *,
        track: int | str | None = None,
        channels: Channels = "mix",
    ) -> None:
        if channels not in ("mix", "separate"):
            raise ArgumentError(f"channels must be 'mix' or 'separate', not {channels!r}")
        self.separate = channels == "separate"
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
            require_package("av", "reading an audio file")
            self._blocks = self._read_file(cast("str | BinaryIO", audio), check_track(track))
        elif isinstance(audio, bytes | bytearray) and MEDIA_FILE.match(audio):
            raise ArgumentError("these bytes are a file and not raw PCM; wrap them in io.BytesIO, with no sample_rate")
        elif isinstance(audio, list | tuple) and audio and isinstance(audio[0], str | os.PathLike):
            raise ArgumentError("give one recording at a time; threads may share a model to decode several at once")
        elif track is not None:
            raise ArgumentError("only a file has tracks; leave track out for samples")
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
            for block in self._blocks:
                if not len(block) or not len(block[0]):
                    continue
                self._count += len(block[0])
                yield np.stack(block) if self.separate else block[0]
                if self._progress:
                    self._progress(self.duration, self._total and max(self._total, self.duration))
        if self._progress:
            self._progress(self.duration, self.duration)

    def _read_array(self, audio: Chunk, rate: int) -> Generator[list[Samples], None, None]:
        array = as_array(audio)
        if isinstance(array, bytes):
            array = np.frombuffer(array, "<i2", len(array) // 2)
        if array.ndim == 2 and (not array.size or channel_axis(array.shape) == 0):
            array = array.T
        self._total = len(array) / rate
        channels = list(array.T) if self.separate and array.ndim == 2 else [array]
        starts = range(0, len(array), rate)
        yield from _converted(([own[start : start + rate] for own in channels], rate) for start in starts)

    def _read_file(self, audio: str | BinaryIO, track: int | str | None) -> Generator[list[Samples], None, None]:
        from stapes.audio.decoding import MediaFile

        with _opened(audio) as file:
            name = file.name if isinstance(getattr(file, "name", None), str) else "the file"
            media = MediaFile(file, name, track, mix=not self.separate)
            try:
                for block in _converted(media.blocks()):
                    self._total = media.seconds
                    yield block
            except (ArgumentError, AudioError) as error:
                raise AudioError(f"cannot read {name}: {error}") from error
        if media.damage:
            more = len(media.damage) - 3
            self.damage = "; ".join(media.damage[:3]) + (f"; and {more} more faults" if more > 0 else "")
            _log.warning("%s is damaged: %s", name, self.damage)


def read_samples(audio: Audio, sample_rate: int | None = None) -> Samples:
    """A whole recording in memory, as mono float32 at 16 kHz."""
    return np.concatenate([np.zeros(0, np.float32), *Recording(audio, sample_rate)])


def _converted(blocks: Iterator[tuple[Sequence[Chunk] | Floats, int]]) -> Iterator[list[Samples]]:
    """Convert each channel of each block. Their number and their sample rate may change, as in joined files."""
    for (n_channels, rate), alike in groupby(blocks, key=lambda block: (len(block[0]), block[1])):
        converters = [ChunkConverter(rate) for _ in range(n_channels)]
        for channels, _ in alike:
            yield [converter.convert(own) for converter, own in zip(converters, channels, strict=True)]
        yield [converter.flush() for converter in converters]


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
