"""Decoding any media file in blocks. This is the one module that imports FFmpeg."""

import logging
from collections.abc import Iterator
from typing import Any, BinaryIO, cast

import av
import numpy as np
from av.container import InputContainer
from av.filter import Graph
from av.stream import Disposition

from stapes.audio._downmix import Downmixer
from stapes.audio._interruptible import InterruptibleFile
from stapes.audio.parts import Part, open_parts
from stapes.audio.tracks import Track, choose_track
from stapes.errors import AudioError
from stapes.protocols import Floats

# FFmpeg reads the file through Python and may open nothing itself, so a playlist leads nowhere.
_OPEN_NOTHING = {"protocol_whitelist": "none"}
# Left alone, FFmpeg searches a WAV's samples for a disguised codec for longer than a short clip takes to transcribe.
_PROBE_BRIEFLY = {"max_probe_packets": "2"}
_IGNORE_LENGTH = {"ignore_length": "1"}
# Windows writes tags in its own code page. PyAV 19 accepts those unasked, but does not run on Python 3.11.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.partition(".")[0]) < 19 else {}
_SLACK_SECONDS = 0.25
"""Headers and timestamps of sound files are off by less than this."""
_LONGEST_GAP_SECONDS = 600.0
"""A longer jump in the timestamps is a clock that was reset, not missing audio."""
_MAY_END_IN_TAGS = ("mp3", "wav")
"""Formats in which a last packet that cannot be decoded does not show a cut."""
_SIZED_PACKETS = ("caf", "mpegts")
"""Formats in which FFmpeg marks a last packet as corrupt only if some of it is missing."""
_CENTRE_WEIGHT = 3
_log = logging.getLogger("stapes")


class MediaFile:
    """One audio track of a file. Whatever can be decoded is, and `damage` then says what could not."""

    def __init__(self, file: BinaryIO, name: str, track: int | str | None, *, mix: bool) -> None:
        self._file, self._name, self._wanted = file, name, track
        self._position = 0.0
        self._framer = _Framer(mix=mix)
        self.damage: list[str] = []
        self.seconds: float | None = None
        """The length that the file claims, once reading has begun."""

    def blocks(self) -> Iterator[tuple[Floats, int]]:
        """Yield about a second at a time, as `[channels, frames]` with the sample rate. A mix has one channel."""
        try:
            with open_parts(self._file) as parts:
                for part in parts:
                    yield from self._read_part(part, optional=part is not parts[0])
        except (av.FFmpegError, OSError) as error:
            raise AudioError(f"not audio in a known format, or damaged ({error.strerror or error})") from error

    def _read_part(self, part: Part, *, optional: bool) -> Iterator[tuple[Floats, int]]:
        options = _OPEN_NOTHING | (_PROBE_BRIEFLY if part.is_wav else {})
        options |= _IGNORE_LENGTH if part.outruns_header else {}
        try:
            with (
                InterruptibleFile(part.file) as file,
                av.open(file, "r", container_options=options, **_ANY_TAGS) as container,
            ):
                yield from self._decode(container, part)
        except av.FFmpegError:
            if not optional:
                raise
            self.damage.append(f"the recording joined to it at {self._position:.1f} s cannot be read")

    def _choose_stream(self, container: InputContainer) -> av.AudioStream:
        streams = container.streams.audio
        tracks = [
            Track(number, stream.language, bool(stream.disposition & Disposition.default), bool(stream.codec_context))
            for number, stream in enumerate(streams)
        ]
        chosen = choose_track(tracks, self._wanted)
        if len(tracks) > 1:
            listed, remedy = ", ".join(map(str, tracks)), ", as no --track was given" * (self._wanted is None)
            _log.info("%s has audio tracks %s; reading track %s%s", self._name, listed, chosen, remedy)
        return streams[chosen.number]

    def _decode(self, container: InputContainer, part: Part) -> Iterator[tuple[Floats, int]]:
        track = _TrackFrames(container, self._choose_stream(container))
        self.seconds = track.claimed_seconds and self._position + track.claimed_seconds
        origin = (container.start_time or 0) / av.time_base - self._position
        for frame in track.frames():
            # Silence stands in for missing audio, so that later words keep their times.
            gap = frame.time - origin - self._position if frame.time is not None else 0.0
            if gap > _SLACK_SECONDS:
                if self._position:
                    self.damage.append(f"{gap:.1f} s of audio is missing at {self._position:.1f} s")
                if gap > _LONGEST_GAP_SECONDS:
                    origin += gap
                else:
                    yield from self._framer.flush()
                    yield from _silence(gap, frame.rate)
                    self._position += gap
            self._position += frame.samples / frame.rate
            yield from self._framer.push(frame)
        yield from self._framer.flush()

        if not self._position and track.unreadable_bytes:
            raise AudioError("none of its audio can be decoded")
        if part.cut_short or track.ends_early(origin + self._position):
            self.damage.append(f"it is cut short at {self._position:.1f} s")
        elif not self.damage and track.unreadable_bytes * self._position > _SLACK_SECONDS * track.total_bytes:
            self.damage.append(f"{track.unreadable_bytes} bytes of its audio cannot be decoded")


class _TrackFrames:
    """Decodes past bad packets, and keeps the counts that tell whether the track was whole."""

    def __init__(self, container: InputContainer, stream: av.AudioStream) -> None:
        self._container, self._stream = container, stream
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
            self._broke_off = not self.claimed_seconds  # A stated length tells a cut from a tag at the end.

    def _decode_packets(self) -> Iterator[av.AudioFrame]:
        name, was_corrupt = self._container.format.name, False
        for packet in self._container.demux():
            if packet.stream is not self._stream:
                if packet.pts is not None and packet.time_base:
                    end = float((packet.pts + (packet.duration or 0)) * packet.time_base)
                    self._latest_packet = max(self._latest_packet, end)
                continue
            self.total_bytes += packet.size
            try:
                frames = self._stream.decode(packet)
                broken = any(frame.is_corrupt for frame in frames)
            except av.FFmpegError:
                frames, broken = [], True
                self.unreadable_bytes += packet.size
            if packet.size and name not in _MAY_END_IN_TAGS:
                corrupt = packet.is_corrupt and name in _SIZED_PACKETS
                self._broke_off = broken or corrupt or was_corrupt  # FFmpeg's parsers may mark the last but one.
                was_corrupt = corrupt
            yield from frames

    def ends_early(self, end: float) -> bool:
        if self._broke_off or not self.claimed_seconds:
            return self._broke_off
        end = max(end, self._latest_packet)  # The claim may be the whole file's, whose video can outlast the audio.
        # Without a header, the claim is only the size over the first frames' bit rate.
        if bit_rate := self._stream.codec_context.bit_rate:
            end = max(end, 8 * self.total_bytes / bit_rate)
        return end < self.claimed_seconds - _SLACK_SECONDS


class _Framer:
    """Gathers frames into blocks. Their format may change along the way, as in joined files.

    It counts samples to know when a block is ready. PyAV's resampler instead pulls until an exception says that none
    is, and a Ctrl-C that arrives while that exception is made gets lost.
    """

    _downmixer: Downmixer

    def __init__(self, *, mix: bool) -> None:
        self._mix = mix
        self._format: tuple[str, str, int] | None = None
        self._to_floats: Graph | None = None
        self._n_held = 0

    def push(self, frame: av.AudioFrame) -> Iterator[tuple[Floats, int]]:
        frame_format = (frame.format.name, frame.layout.name, frame.rate)
        if self._to_floats is None or frame_format != self._format:
            yield from self.flush()
            self._format, self._to_floats = frame_format, _float_converter(*frame_format)
            self._downmixer = Downmixer(frame.rate)
        frame.pts = None
        self._to_floats.push(frame)
        n_blocks, self._n_held = divmod(self._n_held + frame.samples, frame.rate)
        for _ in range(n_blocks):
            yield self._pull(self._to_floats)

    def flush(self) -> Iterator[tuple[Floats, int]]:
        if self._to_floats and self._n_held:
            self._to_floats.push(None)
            yield self._pull(self._to_floats)
        self._to_floats, self._n_held = None, 0

    def _pull(self, graph: Graph) -> tuple[Floats, int]:
        frame = cast(av.AudioFrame, graph.pull())
        names = [channel.name for channel in frame.layout.channels]
        channels = np.asarray(frame.to_ndarray(), np.float32).reshape(-1, len(names)).T
        if not self._mix:
            return channels, frame.rate
        if len(names) > 2 and "FC" in names:
            # Dialogue is in the centre. No channel is dropped, because multitrack recordings get surround names too.
            channels = channels[[*range(len(names)), *[names.index("FC")] * (_CENTRE_WEIGHT - 1)]]
        return self._downmixer.mix(channels)[None], frame.rate


def _float_converter(sample_format: str, layout: str, rate: int) -> Graph:
    """Gives interleaved floats, a second at a time."""
    graph = Graph()
    source = graph.add(
        "abuffer", sample_rate=str(rate), sample_fmt=sample_format, channel_layout=layout, time_base=f"1/{rate}"
    )
    graph.link_nodes(source, graph.add("aformat", sample_fmts="flt"), graph.add("abuffersink")).configure()
    graph.set_audio_frame_size(rate)
    return graph


def _silence(seconds: float, rate: int) -> Iterator[tuple[Floats, int]]:
    for remaining in range(round(seconds * rate), 0, -rate):
        yield np.zeros((1, min(remaining, rate)), np.float32), rate
