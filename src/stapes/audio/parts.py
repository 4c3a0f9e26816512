"""Files that FFmpeg would read only in part, or not at all: pipes, chained recordings and unfinished headers."""

import io
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import BinaryIO

from stapes.errors import AudioError

_HEADER_BYTES = 12
_NEEDS_SEEKING = re.compile(rb"....(?:ftyp|moov|mdat|wide|free|skip)|caff|wvpk|OggS|RIFF", re.DOTALL)
"""MP4, CAF and WavPack keep parts at their end, and the others are examined here before they are decoded."""
_UNKNOWN_WAV_SIZE = 0x7F00_0000
"""Programs that write a WAV to a pipe claim about 2 or 4 GB."""
_WAV_SLACK_SECONDS = 0.25
_AFTER_A_WAV = re.compile(rb"\0?(?:RIFF|ID3|id3 |TAG|LIST|APETAGEX|cue |bext|iXML)")
"""What programs append without counting it in the header."""
_OGG_PAGE = b"OggS\0"
_OGG_HEADER_BYTES = 27
_SEARCH_BYTES = 4_096
_FIRST_PAGE, _LAST_PAGE = 2, 4


@dataclass(frozen=True, slots=True)
class Part:
    """One recording within a file, which FFmpeg opens as if it were alone."""

    file: BinaryIO | io.RawIOBase
    is_wav: bool = False
    outruns_header: bool = False
    """Whether samples go on after the length that a WAV header states."""
    cut_short: bool = False


@contextmanager
def open_parts(file: BinaryIO) -> Iterator[list[Part]]:
    """The recordings that follow one another in a file. Nearly always there is one."""
    if hasattr(file, "seekable") and file.seekable():
        yield _parts_of(file)
        return
    header = b""
    while len(header) < _HEADER_BYTES and (more := file.read(_HEADER_BYTES - len(header))):
        header += more
    if not header:
        raise AudioError("it is empty")
    if _is_wav(header) and not 0 < _number(header[4:8]) < _UNKNOWN_WAV_SIZE:
        yield [Part(_Pipe(header, file), is_wav=True, outruns_header=True)]
    elif _NEEDS_SEEKING.match(header):
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(_Pipe(header, file), copy)
            copy.seek(0)
            yield _parts_of(copy)
    else:
        yield [Part(_Pipe(header, file))]


def _parts_of(file: BinaryIO) -> list[Part]:
    start = file.tell()
    header = file.read(_HEADER_BYTES)
    end = file.seek(0, io.SEEK_END)
    if not header:
        raise AudioError("it is empty" if start == 0 else "it is open at its end; rewind it with seek(0)")
    if header.startswith(_OGG_PAGE):
        return list(_ogg_links(file, start, end))
    if _is_wav(header):
        return list(_joined_wavs(file, start, end))
    file.seek(start)
    is_cut_avi = header.startswith(b"RIFF") and end - start < _number(header[4:8]) < _UNKNOWN_WAV_SIZE
    return [Part(file, is_wav=header.endswith(b"WAVE"), cut_short=is_cut_avi)]


def _joined_wavs(file: BinaryIO, start: int, end: int) -> Iterator[Part]:
    """FFmpeg stops where the first header says, and takes a shorter file for a shorter recording."""
    while True:
        header = _read_at(file, start, 32)
        size, bytes_per_second = _number(header[4:8]), _number(header[28:32])
        known = 0 < size < _UNKNOWN_WAV_SIZE
        claimed_end = start + 8 + size
        following = _read_at(file, claimed_end, _HEADER_BYTES)
        if not (known and _is_wav(following)):
            break
        yield Part(_Slice(file, start, claimed_end), is_wav=True)
        start = claimed_end
    excess, slack = end - claimed_end, _WAV_SLACK_SECONDS * bytes_per_second
    # A recorder that crashed leaves the size as it last wrote it.
    outruns = excess > slack and not _AFTER_A_WAV.match(following)
    yield Part(_Slice(file, start, end), is_wav=True, outruns_header=outruns, cut_short=known and -excess > slack)


def _ogg_links(file: BinaryIO, start: int, end: int) -> Iterator[Part]:
    """FFmpeg stops where a chain changes its format, and does not miss the page that marks a stream's end."""
    position, flags = start, _FIRST_PAGE
    while position < end:
        header = _read_at(file, position, _OGG_HEADER_BYTES)
        if not header.startswith(_OGG_PAGE):  # A hole or a tag.
            found = _read_at(file, position, _SEARCH_BYTES + len(_OGG_PAGE)).find(_OGG_PAGE)
            position = min(position + (_SEARCH_BYTES if found < 0 else found), end)
            continue
        header = header.ljust(_OGG_HEADER_BYTES, b"\0")
        if header[5] & _FIRST_PAGE and not flags & _FIRST_PAGE:
            yield Part(_Slice(file, start, position), cut_short=not flags & _LAST_PAGE)
            start = position
        flags, n_segments = header[5], header[-1]
        position += _OGG_HEADER_BYTES + n_segments + sum(file.read(n_segments))
    yield Part(_Slice(file, start, end), cut_short=position > end or not flags & _LAST_PAGE)


def _is_wav(header: bytes) -> bool:
    return header[:4] + header[8:12] == b"RIFFWAVE"


def _number(data: bytes) -> int:
    return int.from_bytes(data, "little")


def _read_at(file: BinaryIO, position: int, size: int) -> bytes:
    file.seek(position)
    return file.read(size)


class _Pipe(io.RawIOBase):
    """A pipe with the bytes that were read from it put back."""

    def __init__(self, header: bytes, file: BinaryIO) -> None:
        self._header = io.BytesIO(header)
        self._read = getattr(file, "read1", file.read)  # A buffered `read` would wait for all that is asked.

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        return self._header.read(size) or self._read(size)


class _Slice(io.RawIOBase):
    """A stretch of a file, as a file."""

    def __init__(self, file: BinaryIO, start: int, end: int) -> None:
        self._file, self._start, self._size = file, start, end - start
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        left = max(self._size - self._position, 0)
        data = _read_at(self._file, self._start + self._position, left if size < 0 else min(size, left))
        self._position += len(data)
        return data
