"""Decoding any media file in blocks. This is the one module that imports FFmpeg."""

import io
from collections.abc import Iterator
from typing import Any, BinaryIO, cast

import av
import numpy as np
from av.container import InputContainer
from av.filter import Graph

from stapes.audio._interruptible import InterruptibleFile
from stapes.audio.chunks import mix_down
from stapes.errors import AudioError
from stapes.protocols import Floats

# FFmpeg reads the file through Python and may open nothing itself, so a playlist leads nowhere.
_OPEN_NOTHING = {"protocol_whitelist": "none"}
# Left alone, FFmpeg searches a WAV's samples for a disguised codec for longer than a short clip takes to transcribe.
_PROBE_BRIEFLY = {"max_probe_packets": "2"}
# Windows writes tags in its own code page. PyAV 19 accepts those unasked, but does not run on Python 3.11.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.partition(".")[0]) < 19 else {}
_SLACK_SECONDS = 0.25
"""Headers and timestamps of sound files are off by less than this."""
_LONGEST_GAP_SECONDS = 600.0
"""A longer jump in the timestamps is a clock that was reset, not missing audio."""
_UNKNOWN_WAV_SIZE = 0x7F00_0000
"""Programs that write a WAV to a pipe claim about 2 or 4 GB."""
_OGG_PAGE = b"OggS\0"
_LONGEST_OGG_PAGE = 65_307
_CENTRE_WEIGHT = 3


class MediaFile:
    """The main audio track of a file. Whatever can be decoded is, and `damage` then says what could not."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.damage: list[str] = []
        self.seconds: float | None = None
        """The length that the file claims, once reading has begun."""

    def blocks(self) -> Iterator[tuple[Floats, int]]:
        """Yield about a second of mono audio at a time, with its sample rate."""
        try:
            header, cut_short = _inspect(self._file)
            options = _OPEN_NOTHING | _PROBE_BRIEFLY if header[8:12] == b"WAVE" else _OPEN_NOTHING
            with (
                InterruptibleFile(self._file) as file,
                av.open(file, "r", container_options=options, **_ANY_TAGS) as container,
            ):
                yield from self._decode(container, cut_short)
        except (av.FFmpegError, OSError) as error:
            raise AudioError(f"not audio in a known format, or damaged ({error.strerror or error})") from error

    def _decode(self, container: InputContainer, cut_short: bool) -> Iterator[tuple[Floats, int]]:
        track = _Track(container)
        self.seconds = track.claimed_seconds
        mixer = _Mixer()
        origin = (container.start_time or 0) / av.time_base
        position = 0.0
        for frame in track.frames():
            # Silence stands in for missing audio, so that later words keep their times.
            gap = frame.time - origin - position if frame.time is not None else 0.0
            if gap > _SLACK_SECONDS:
                if position:
                    self.damage.append(f"{gap:.1f} s of audio is missing at {position:.1f} s")
                if gap > _LONGEST_GAP_SECONDS:
                    origin += gap
                else:
                    yield from mixer.flush()
                    yield from _silence(gap, frame.rate)
                    position += gap
            position += frame.samples / frame.rate
            yield from mixer.push(frame)
        yield from mixer.flush()

        if not position and track.unreadable_bytes:
            raise AudioError("none of its audio can be decoded")
        if cut_short or track.ends_early(origin + position):
            self.damage.append(f"it is cut short at {position:.1f} s")
        elif not self.damage and track.unreadable_bytes * position > _SLACK_SECONDS * track.total_bytes:
            self.damage.append(f"{track.unreadable_bytes} bytes of its audio cannot be decoded")


class _Track:
    """Decodes past bad packets, and keeps the counts that tell whether the track was whole."""

    def __init__(self, container: InputContainer) -> None:
        playable = [stream for stream in container.streams.audio if stream.codec_context]
        if not playable:
            raise AudioError("it has no audio track that can be decoded")
        # As players do: the first track marked as the default, or else the first.
        self._stream = max(playable, key=lambda stream: bool(stream.disposition & av.stream.Disposition.default))
        self._container = container
        self._latest_packet = 0.0
        self._broke_off = False
        self.total_bytes = self.unreadable_bytes = 0
        self.claimed_seconds = container.duration / av.time_base if container.duration else None
        if self._stream.duration and self._stream.time_base:
            self.claimed_seconds = float(self._stream.duration * self._stream.time_base)

    def frames(self) -> Iterator[av.AudioFrame]:
        try:
            yield from self._decode_packets()
        except av.FFmpegError:
            if not self.total_bytes:
                raise
            self._broke_off = True

    def _decode_packets(self) -> Iterator[av.AudioFrame]:
        for packet in self._container.demux():
            if packet.stream is not self._stream:
                if packet.pts is not None and packet.time_base:
                    end = float((packet.pts + (packet.duration or 0)) * packet.time_base)
                    self._latest_packet = max(self._latest_packet, end)
                continue
            self.total_bytes += packet.size
            try:
                yield from self._stream.decode(packet)
            except av.FFmpegError:
                self.unreadable_bytes += packet.size

    def ends_early(self, end: float) -> bool:
        if self._broke_off or not self.claimed_seconds:
            return self._broke_off
        end = max(end, self._latest_packet)  # The claim may be the whole file's, whose video can outlast the audio.
        # Without a header, the claim is only the size over the first frames' bit rate.
        if bit_rate := self._stream.codec_context.bit_rate:
            end = max(end, 8 * self.total_bytes / bit_rate)
        return end < self.claimed_seconds - _SLACK_SECONDS


class _Mixer:
    """Gathers frames into mono blocks. Their format may change along the way, as in joined files.

    It counts samples to know when a block is ready. PyAV's resampler instead pulls until an exception says that none
    is, and a Ctrl-C that arrives while that exception is made gets lost.
    """

    def __init__(self) -> None:
        self._format: tuple[str, str, int] | None = None
        self._to_floats: Graph | None = None
        self._n_held = 0

    def push(self, frame: av.AudioFrame) -> Iterator[tuple[Floats, int]]:
        frame_format = (frame.format.name, frame.layout.name, frame.rate)
        if self._to_floats is None or frame_format != self._format:
            yield from self.flush()
            self._format, self._to_floats = frame_format, _float_converter(*frame_format)
        frame.pts = None
        self._to_floats.push(frame)
        n_blocks, self._n_held = divmod(self._n_held + frame.samples, frame.rate)
        for _ in range(n_blocks):
            yield _to_mono(cast(av.AudioFrame, self._to_floats.pull()))

    def flush(self) -> Iterator[tuple[Floats, int]]:
        if self._to_floats and self._n_held:
            self._to_floats.push(None)
            yield _to_mono(cast(av.AudioFrame, self._to_floats.pull()))
        self._to_floats, self._n_held = None, 0


def _float_converter(sample_format: str, layout: str, rate: int) -> Graph:
    """Gives interleaved floats, a second at a time."""
    graph = Graph()
    source = graph.add(
        "abuffer", sample_rate=str(rate), sample_fmt=sample_format, channel_layout=layout, time_base=f"1/{rate}"
    )
    graph.link_nodes(source, graph.add("aformat", sample_fmts="flt"), graph.add("abuffersink")).configure()
    graph.set_audio_frame_size(rate)
    return graph


def _to_mono(frame: av.AudioFrame) -> tuple[Floats, int]:
    names = [channel.name for channel in frame.layout.channels]
    channels = np.asarray(frame.to_ndarray(), np.float32).reshape(-1, len(names)).T
    if len(names) > 2 and "FC" in names:
        # Dialogue is in the centre. No channel is dropped, because multitrack recordings get surround names too.
        channels = channels[[*range(len(names)), *[names.index("FC")] * (_CENTRE_WEIGHT - 1)]]
    mono = mix_down(channels)
    if len(names) == 2 and np.abs(mono).max() < 0.05 * np.abs(channels[0]).max():
        mono = channels[0].copy()  # A miswired microphone inverts one channel, and the two cancel.
    return mono, frame.rate


def _silence(seconds: float, rate: int) -> Iterator[tuple[Floats, int]]:
    for remaining in range(round(seconds * rate), 0, -rate):
        yield np.zeros(min(remaining, rate), np.float32), rate


def _inspect(file: BinaryIO) -> tuple[bytes, bool]:
    """A file's first bytes and whether it is cut short, if it can be rewound."""
    if not (isinstance(file, io.IOBase) and file.seekable()):
        return b"", False
    start = file.tell()
    header = file.read(32)
    size = file.seek(0, io.SEEK_END) - start
    file.seek(start + max(size - _LONGEST_OGG_PAGE, 0))
    _, _, last_page = file.read().rpartition(_OGG_PAGE)
    file.seek(start)
    if not header:
        raise AudioError("it is empty" if start == 0 else "it is open at its end; rewind it with seek(0)")
    return header, _is_cut(header, size, last_page)


def _is_cut(header: bytes, size: int, last_page: bytes) -> bool:
    """FFmpeg takes the length of a WAV or Ogg file from the bytes that are there, so it never finds one cut short."""
    if header.startswith(_OGG_PAGE):
        # After the mark come 21 bytes, the number of segments, the size of each, and the segments.
        count = int.from_bytes(last_page[21:22])
        return len(last_page) < 22 + count + sum(last_page[22 : 22 + count])
    claimed = int.from_bytes(header[4:8], "little")
    bytes_per_second = int.from_bytes(header[28:32], "little")
    return header.startswith(b"RIFF") and size + _SLACK_SECONDS * bytes_per_second < claimed < _UNKNOWN_WAV_SIZE
