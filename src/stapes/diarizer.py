"""A loaded diarization model, and its streams."""

from collections.abc import Callable
from typing import Any

import numpy as np

from stapes.arguments import check_count
from stapes.audio.chunks import Chunk, ChunkConverter
from stapes.audio.recording import Audio, Progress, Recording
from stapes.errors import ArgumentError, StreamFinishedError
from stapes.models.sortformer.activity import ActivityStream
from stapes.models.sortformer.geometry import Geometry, Latency, geometry_for
from stapes.models.sortformer.loading import Sortformer
from stapes.nn.median import MedianStream
from stapes.pipeline.speakers.options import TurnOptions
from stapes.pipeline.speakers.turns import TurnStream
from stapes.protocols import SAMPLE_RATE, Floats, Samples
from stapes.results import ModelInfo, Turn

_LATENCY_OF_RECORDINGS = "30s"  # The cheapest per second of audio, and as accurate as any.
_LATENCY_OF_STREAMS = "10s"


class DiarizerStream:
    """Live audio in, turns out. It holds all the state of one source, and belongs to one thread at a time."""

    _turns: TurnStream
    _n_samples: int

    def __init__(self, open_activity: Callable[[], ActivityStream], options: TurnOptions, sample_rate: int) -> None:
        self._converter = ChunkConverter(sample_rate)
        self._open_activity = open_activity
        self._options = options
        self.reset()

    @property
    def latency_seconds(self) -> float:
        """The longest that audio waits to be diarized, without the time that this takes."""
        return self._activity.geometry.latency_seconds

    @property
    def active(self) -> list[Turn]:
        """The turns that have begun and have not been returned, as far as they are known. A short one may vanish."""
        return self._turns.active

    def feed(self, chunk: Chunk) -> list[Turn]:
        """Take float or int16 samples or 16-bit PCM bytes, of any size, and return the turns that have ended."""
        if self._finished:
            raise StreamFinishedError("this stream has finished; call reset() to use it again")
        return self._accept(self._converter.convert(chunk))

    def flush(self) -> list[Turn]:
        """End every turn here and return them. The clock runs on, and the speakers keep their numbers."""
        turns = self._accept(self._converter.flush())
        now = self._n_samples / SAMPLE_RATE
        turns += self._turns.finish(self._activity.flush(), now)
        self._turns = TurnStream(self._activity.n_speakers, self._options, origin=now)
        return turns

    def finish(self) -> list[Turn]:
        """End the audio and return the remaining turns."""
        self._finished = True
        return self.flush()

    def reset(self) -> None:
        """Forget all audio and all speakers, and start again at time 0."""
        self._activity = self._open_activity()
        self._turns = TurnStream(self._activity.n_speakers, self._options)
        self._converter.reset()
        self._n_samples = 0
        self._finished = False

    def _accept(self, samples: Samples) -> list[Turn]:
        self._n_samples += len(samples)
        return self._turns.feed(self._activity.accept(samples))


class Diarizer:
    """What `stapes.load_diarizer` returns. It is immutable, so threads may share it, and it pickles as its arguments.

    `latency` is "30s", "10s", "1s", "0.3s" or a `Geometry`; recordings default to "30s" and streams to "10s".
    Speakers are numbered as they first speak, and `max_speakers` hides the later ones.
    """

    def __init__(
        self,
        model: Sortformer,
        reload: Callable[[], "Diarizer"],
        geometry: Geometry | None = None,
        max_speakers: int | None = None,
    ) -> None:
        self._model = model
        self._reload = reload
        self._geometry = geometry
        self._max_speakers = max_speakers or model.network.n_speakers

    @property
    def info(self) -> ModelInfo:
        return self._model.info

    def using(self, *, latency: Latency | None = None, max_speakers: int | None = None) -> "Diarizer":
        """The same model with other defaults, such as to pass to a recognizer's `transcribe` or `stream`."""
        wanted = self._max_speakers if max_speakers is None else max_speakers
        count = check_count("max_speakers", wanted, 1, self._model.network.n_speakers)
        geometry = self._geometry if latency is None else geometry_for(latency)
        return Diarizer(self._model, self._reload, geometry, count)

    def diarize(
        self,
        audio: Audio,
        *,
        sample_rate: int | None = None,
        track: int | str | None = None,
        latency: Latency | None = None,
        max_speakers: int | None = None,
        options: TurnOptions | None = None,
        progress: Progress | None = None,
    ) -> list[Turn]:
        """Find the turns in a path or binary file of any format and length, or an array at `sample_rate`, by start."""
        recording = Recording(audio, sample_rate, progress, track=track)
        return self.using(latency=latency, max_speakers=max_speakers).turns_in(recording, options)

    def turns_in(self, recording: Recording, options: TurnOptions | None = None) -> list[Turn]:
        """`diarize`, for a caller who also wants the recording's duration and damage."""
        activity = self.open_activity(live=False)
        finder = TurnStream(activity.n_speakers, _checked(options))
        turns = [turn for block in recording for turn in finder.feed(activity.accept(block))]
        turns += finder.finish(activity.flush(), recording.duration)
        return sorted(turns, key=lambda turn: (turn.start, turn.speaker))

    def probabilities(
        self,
        audio: Audio,
        *,
        sample_rate: int | None = None,
        track: int | str | None = None,
        latency: Latency | None = None,
        max_speakers: int | None = None,
        options: TurnOptions | None = None,
        progress: Progress | None = None,
    ) -> Floats:
        """Each speaker's probability of speaking in each 80 ms, as [frames, speakers], after any median filter."""
        recording = Recording(audio, sample_rate, progress, track=track)
        activity = self.using(latency=latency, max_speakers=max_speakers).open_activity(live=False)
        median = MedianStream(int(_checked(options).median_window), activity.n_speakers)
        blocks = [median.feed(frames) for frames in map(activity.accept, recording) if len(frames)]
        return np.concatenate([*blocks, median.feed(activity.flush()), median.finish()])

    def stream(
        self,
        *,
        sample_rate: int = SAMPLE_RATE,
        latency: Latency | None = None,
        max_speakers: int | None = None,
        options: TurnOptions | None = None,
    ) -> DiarizerStream:
        """Open a stream for live audio. It finds the same turns as `diarize` does at the same latency."""
        diarizer = self.using(latency=latency, max_speakers=max_speakers)
        return DiarizerStream(lambda: diarizer.open_activity(live=True), _checked(options), sample_rate)

    def open_activity(self, *, live: bool) -> ActivityStream:
        """The stream of probabilities beneath all of the above, which a recognizer reads too."""
        geometry = self._geometry or geometry_for(_LATENCY_OF_STREAMS if live else _LATENCY_OF_RECORDINGS)
        return ActivityStream(self._model.network, geometry, self._max_speakers, live=live)

    def __reduce__(self) -> tuple[Callable[..., "Diarizer"], tuple[Any, ...]]:
        return _restore, (self._reload, self._geometry, self._max_speakers)

    def __repr__(self) -> str:
        return f"<Diarizer: {self.info.family}, {self.info.precision}, {self.info.engine}>"


def _restore(reload: Callable[[], Diarizer], geometry: Geometry | None, max_speakers: int) -> Diarizer:
    return reload().using(latency=geometry, max_speakers=max_speakers)


def _checked(options: object) -> TurnOptions:
    if not isinstance(options, TurnOptions | None):
        raise ArgumentError(f"a diarizer's options must be a stapes.TurnOptions, not {options!r}")
    return options or TurnOptions()
