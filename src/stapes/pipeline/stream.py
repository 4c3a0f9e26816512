"""The stream that a program feeds with live audio."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from stapes.audio.chunks import Chunk, ChunkConverter
from stapes.errors import ArgumentError, AudioError, StreamFinishedError
from stapes.pipeline.finishing import finish_segments
from stapes.pipeline.gate import StreamingGate
from stapes.pipeline.live import LiveTranscriber
from stapes.pipeline.speaking import SpeakingWatch
from stapes.protocols import STREAMING_ENDPOINT_SILENCE, Request, Transcriber
from stapes.results import Segment


class Stream:
    """Live audio in, segments out. It holds all the state of one source, and belongs to one thread at a time."""

    _finished: bool
    _last_segments: list[Segment] | None  # None once `finish` has returned them.
    _listener: LiveTranscriber | SpeakingWatch

    def __init__(self, open_transcriber: Callable[[], Transcriber], request: Request, sample_rate: int) -> None:
        self._converter = ChunkConverter(sample_rate)
        self._open_transcriber = open_transcriber
        self._request = request
        self.reset()

    @property
    def language(self) -> str | None:
        """The code of the language spoken, as of the latest final segment."""
        return self._language

    @property
    def speaking(self) -> bool:
        """Whether someone is speaking. It stays true through pauses that are shorter than `endpoint_silence`."""
        return not self._finished and self._listener.speaking

    def feed(self, chunk: Chunk, *, behind: bool = False) -> list[Segment]:
        """Take float or int16 samples or 16-bit PCM bytes, of any size.

        Return the segments that became final, then at most one that is not, which the next segment replaces.
        With `behind`, the caller has a backlog, and a model with no streaming encoder spends no time on partial text.
        """
        if self._finished:
            raise _finished_error()
        samples = self._converter.convert(chunk)
        if isinstance(self._listener, SpeakingWatch):
            self._listener.accept(samples)
        else:
            self._listener.behind = behind
        return self._finish_segments(self._transcriber.accept(samples)) if len(samples) else []

    def feed_features(self, frames: ArrayLike) -> list[Segment]:
        """Like `feed`, for a transducer's log-mel frames, `[frames, 80]`, as `stapes.features.KALDI` defines them."""
        if self._finished:
            raise _finished_error()
        if not isinstance(self._transcriber, StreamingGate):
            raise ArgumentError("only a streaming Zipformer with no diarizer takes features; use feed with audio")
        try:
            floats = np.ascontiguousarray(frames, np.float32)
        except (TypeError, ValueError) as error:
            raise AudioError(f"features must be an array of numbers: {error}") from error
        if not np.isfinite(floats).all():
            raise AudioError("the features contain NaN or infinity")
        return self._finish_segments(self._transcriber.accept_features(floats))

    def finish(self) -> list[Segment]:
        """End the audio and return the remaining segments, all final."""
        if self._last_segments is None:
            return []
        self._finished = True  # If this call is interrupted, the next carries on.
        if len(rest := self._converter.flush()):
            self._last_segments += [segment for segment in self._transcriber.accept(rest) if segment.final]
        segments, self._last_segments = self._last_segments + self._transcriber.finish(), None
        return self._finish_segments(segments)

    def reset(self) -> None:
        """Forget all audio and start again at time 0, with the same arguments."""
        self._transcriber = self._open_transcriber()
        pause = self._request.endpoint_silence or STREAMING_ENDPOINT_SILENCE
        self._listener = self._transcriber if isinstance(self._transcriber, LiveTranscriber) else SpeakingWatch(pause)
        self._converter.reset()
        self._language = self._request.language
        self._finished = False
        self._last_segments = []

    def _finish_segments(self, segments: list[Segment]) -> list[Segment]:
        if segments:
            segments = finish_segments(segments, self._request)
            spoken = [segment.language for segment in segments if segment.final and segment.language]
            self._language = spoken[-1] if spoken else self._language
        return segments


def _finished_error() -> StreamFinishedError:
    return StreamFinishedError("this stream has finished; call reset() to use it again")
