"""From samples to each speaker's probability of speaking, one chunk at a time."""

import logging
from collections.abc import Iterable
from time import perf_counter

import numpy as np

from stapes.errors import ArgumentError
from stapes.features import HOP
from stapes.features.feeder import MelFeeder
from stapes.models.sortformer._cache import SpeakerMemory
from stapes.models.sortformer.geometry import FRAMES_PER_SECOND, MELS_PER_FRAME, Geometry
from stapes.models.sortformer.network import Network
from stapes.nn.timing import timed
from stapes.protocols import Floats, Samples

_TOLERABLE_BACKLOG = 3.0  # Seconds.
_log = logging.getLogger("stapes")


class ActivityStream:
    """Returns [frames, speakers]. A frame is returned once, and does not depend on how the samples are cut."""

    def __init__(self, network: Network, geometry: Geometry, n_speakers: int, *, live: bool) -> None:
        """Only the first `n_speakers` are reported."""
        self.n_speakers = n_speakers
        self.geometry = geometry
        try:
            memory = SpeakerMemory(
                network.width,
                network.n_speakers,
                cache=geometry.cache,
                fifo=geometry.fifo,
                update_period=geometry.update_period,
                chunk=geometry.chunk,
            )
        except ValueError as error:
            raise ArgumentError(str(error)) from error
        self._memory = memory
        self._mel_settings = network.features
        self._features = MelFeeder(network.features)
        self._predict = timed("encoder", network.step)
        self._remember = timed("search", memory.update)
        self._pace = _PaceWatch(geometry) if live else None
        n_frames = geometry.left_context + geometry.chunk + geometry.right_context
        self._mels = np.empty((n_frames * MELS_PER_FRAME, network.features.n_mels), np.float32)
        self._decided: list[Floats] = []
        self._interrupted = False
        self._start_recording()

    def accept(self, samples: Samples) -> Floats:
        self._begin_call(len(samples))
        self._hear(samples)
        return self._end_call()

    def flush(self) -> Floats:
        """Decide the rest as if the recording ended here. Later samples start a new one with the same speakers."""
        self._begin_call(0)
        self._take(self._features.finish())
        while self._n_mels > self._n_left:
            self._step()
        decided = self._end_call()
        self._start_recording()
        return decided

    def _begin_call(self, n_samples: int) -> None:
        if self._interrupted:
            self._recover()
        self._interrupted = True
        self._n_samples += n_samples

    def _end_call(self) -> Floats:
        decided = np.concatenate(self._decided) if self._decided else np.empty((0, self.n_speakers), np.float32)
        self._n_returned += len(decided)
        self._decided, self._interrupted = [], False
        return decided

    def _recover(self) -> None:
        """Frames are the clock, so audio that an interrupted call left undecided counts as silence."""
        n_frames, n_over = divmod(self._n_samples, MELS_PER_FRAME * HOP)
        n_skipped = max(n_frames - self._n_returned - sum(map(len, self._decided)), 0)
        self._decided.append(np.zeros((n_skipped, self.n_speakers), np.float32))
        self._features = MelFeeder(self._mel_settings)
        self._drop_mels()
        self._hear(np.zeros(n_over, np.float32))

    def _hear(self, samples: Samples) -> None:
        if not self._features.holds(samples):
            self._take(self._features.frames(samples))
            self._features.wait_for(self._room)

    def _start_recording(self) -> None:
        self._n_samples = self._n_returned = 0
        self._drop_mels()

    def _drop_mels(self) -> None:
        self._n_mels = 0
        self._n_left = 0  # Of the mel frames held, those that are only context.
        self._features.wait_for(self._room)

    @property
    def _room(self) -> int:
        """The mel frames that the next step still lacks."""
        return self._n_left + (self.geometry.chunk + self.geometry.right_context) * MELS_PER_FRAME - self._n_mels

    def _take(self, features: Iterable[Floats]) -> None:
        for mels in features:
            while len(mels):
                room = self._room
                taken, mels = mels[:room], mels[room:]
                self._mels[self._n_mels : self._n_mels + len(taken)] = taken
                self._n_mels += len(taken)
                if len(taken) == room:
                    self._step()

    def _step(self) -> None:
        started = perf_counter()
        end = min(self._n_left + self.geometry.chunk * MELS_PER_FRAME, self._n_mels)
        left, right = self._n_left // MELS_PER_FRAME, -((end - self._n_mels) // MELS_PER_FRAME)
        predictions, embeddings = self._predict(self._mels[: self._n_mels], self._memory.cache, self._memory.fifo)
        self._decided.append(self._remember(embeddings, predictions, left, right)[:, : self.n_speakers])
        self._n_left = min(self.geometry.left_context * MELS_PER_FRAME, end)
        rest = self._mels[end - self._n_left : self._n_mels]
        self._n_mels = len(rest)
        self._mels[: len(rest)] = rest
        if self._pace:
            self._pace.note(perf_counter() - started)


class _PaceWatch:
    """Warns, once, when steps take so much longer than their audio that a live source would have to wait."""

    def __init__(self, geometry: Geometry) -> None:
        self._chunk_seconds = geometry.chunk / FRAMES_PER_SECOND
        self._backlog = 0.0
        self._warned = False

    def note(self, step_seconds: float) -> None:
        self._backlog = max(self._backlog + step_seconds - self._chunk_seconds, 0)
        if self._backlog > _TOLERABLE_BACKLOG and not self._warned:
            self._warned = True
            _log.warning(
                "The diarizer takes %.2f s for each %.2f s of audio, so it falls behind real time; "
                "choose a longer latency, int8 precision or more threads",
                step_seconds,
                self._chunk_seconds,
            )
