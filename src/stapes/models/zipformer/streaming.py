"""A streaming transducer: samples to features, features to chunks, and chunks to segments."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Final

import numpy as np

from stapes.errors import ArgumentError, AudioError
from stapes.features import HOP, KALDI
from stapes.features.feeder import MelFeeder
from stapes.models.zipformer.encoders import FRAMES_PER_SECOND, Chunking, Encoder
from stapes.models.zipformer.endpoints import Endpoints
from stapes.models.zipformer.relay import Relay
from stapes.nn.threads import OrderedWork
from stapes.nn.timing import timed
from stapes.protocols import SAMPLE_RATE, Floats, Samples
from stapes.results import Segment
from stapes.search.transducer._search import Search
from stapes.search.transducer.emissions import Emission, FrameClock, segment_of
from stapes.text.segments import SegmentBuilder
from stapes.text.vocabulary import Vocabulary

LEAD_IN_SECONDS: Final = 0.32
"""Silence before the audio. A model whose caches are still empty often misses a word that begins at once."""
TAIL_SECONDS: Final = 0.5
"""The least silence that the search runs through after the audio, because a model emits each token late."""

_LEAD_IN = round(LEAD_IN_SECONDS * SAMPLE_RATE)
_RIVAL_SECONDS = 1.0  # Another hypothesis, which may yet win, can begin earlier than the best.


class ChunkTranscriber:
    """An exception can stop a call at any point, so the next call then starts the model afresh, on the same clock."""

    def __init__(
        self,
        encoder: Encoder,
        chunking: Chunking,
        new_search: Callable[[], Search],
        endpoints: Endpoints,
        vocabulary: Vocabulary,
        *,
        live: bool,
        threads: int,
    ) -> None:
        """With several `threads`, the passes of a recording overlap."""
        self._encoder, self._chunking, self._new_search = encoder, chunking, new_search
        self._endpoints, self._vocabulary = endpoints, vocabulary
        self._live, self._threads = live, 1 if live else threads
        self._n_samples = 0
        self._takes_features = False
        self._interrupted = False
        self._ready: list[Segment] = []
        self._shown: list[Emission] = []
        self._builder = SegmentBuilder(vocabulary)
        self._start_model()

    @property
    def settled(self) -> float:
        emissions = self._search.best()
        frame = emissions[0][1] if emissions else self._search.frame
        return self._origin / SAMPLE_RATE + frame / FRAMES_PER_SECOND - _RIVAL_SECONDS

    def accept(self, samples: Samples) -> list[Segment]:
        if self._takes_features and len(samples):
            raise ArgumentError("this stream was fed features; reset it before feeding samples")
        self._begin_call(len(samples))
        if not self._features.holds(samples):
            self._decode_samples(samples)
            self._show_partial()
        return self._end_call()

    def accept_features(self, frames: Floats) -> list[Segment]:
        if self._n_samples and not self._takes_features:
            raise ArgumentError("this stream was fed samples; reset it before feeding features")
        if frames.shape[1:] != (KALDI.n_mels,):
            raise AudioError(f"features must have the shape (frames, {KALDI.n_mels}), not {frames.shape}")
        self._takes_features = True
        self._begin_call(len(frames) * HOP)
        self._decode(frames)
        self._show_partial()
        return self._end_call()

    def finish(self) -> list[Segment]:
        self._begin_call(0)
        if self._primed:
            n_heard = self._n_samples - self._origin
            n_chunks = math.ceil((n_heard + TAIL_SECONDS * SAMPLE_RATE) / (HOP * self._chunking.shift))
            n_mels = self._chunking.mels_for(n_chunks)
            self._decode_silence((n_mels * HOP if self._takes_features else KALDI.samples_for(n_mels)) - n_heard)
            self._search_through(self._passes.finish())
            self._publish(self._search.best(), final=True)
        return self._end_call()

    def abandon(self) -> None:
        self._passes.abandon()
        if self._relay:
            self._relay.abandon()

    def _start_model(self) -> None:
        self._search = self._new_search()
        self._advance = timed("search", self._search.advance)
        self._encode = timed("encoder", self._encoder.open())
        self._relay = Relay(self._encode) if self._threads > 1 else None
        self._passes = OrderedWork[Floats](self._threads)
        self._features = MelFeeder(KALDI)
        self._mels: Floats = np.empty((0, KALDI.n_mels), np.float32)  # From the start of the next window.
        self._origin = self._n_samples - _LEAD_IN  # Where the model's first frame lies on the stream's clock.
        self._primed = False

    def _begin_call(self, n_samples: int) -> None:
        if self._interrupted:
            self._recover()
        self._interrupted = True
        self._n_samples += n_samples
        if n_samples and not self._primed:
            self._primed = True
            self._decode_silence(_LEAD_IN)

    def _end_call(self) -> list[Segment]:
        segments, self._ready, self._interrupted = self._ready, [], False
        return segments

    def _recover(self) -> None:
        """Keep the words found so far. The audio that the interrupted call had not reached is skipped."""
        self.abandon()
        self._builder = SegmentBuilder(self._vocabulary)
        self._publish(self._search.best(), final=True)
        self._start_model()

    def _decode_silence(self, n_samples: int) -> None:
        if self._takes_features:
            self._decode(np.full((n_samples // HOP, KALDI.n_mels), math.log(KALDI.energy_floor), np.float32))
        else:
            self._decode_samples(np.zeros(n_samples, np.float32))

    def _decode_samples(self, samples: Samples) -> None:
        for mels in self._features.frames(samples):
            self._decode(mels)

    def _decode(self, new_mels: Floats) -> None:
        mels, chunking, most_chunks = np.concatenate([self._mels, new_mels]), self._chunking, self._encoder.most_chunks
        while n_chunks := min(chunking.chunks_in(len(mels)), most_chunks):
            window, mels = mels[: chunking.mels_for(n_chunks)], mels[n_chunks * chunking.shift :]
            job = self._relay.plan(window) if self._relay else partial(self._encode, window)
            self._search_through(self._passes.add(job))
        self._mels = mels.copy()
        self._features.wait_for(chunking.mels_for(1 if self._live else most_chunks) - len(mels))

    def _search_through(self, passes: Iterable[Floats]) -> None:
        for encoded in passes:
            # Endpoints are tested after every chunk, so they do not depend on how many share a pass.
            for chunk in encoded.reshape(-1, self._chunking.frames, encoded.shape[1]):
                self._advance(chunk)
                while count := self._endpoints.settled(emissions := self._search.best(), self._search.frame):
                    self._publish(emissions[:count], final=True)
                    self._search.commit(count)

    def _show_partial(self) -> None:
        if self._live and (emissions := self._search.best()) != self._shown:
            self._publish(emissions, final=False)

    def _publish(self, emissions: list[Emission], *, final: bool) -> None:
        """A segment without text is returned only to withdraw a partial one that the beam has given up."""
        clock = FrameClock(FRAMES_PER_SECOND, self._origin / SAMPLE_RATE, self._n_samples / SAMPLE_RATE)
        segment = segment_of(self._builder, emissions, clock, final=final)
        if segment.text or self._shown:
            self._shown = emissions if segment.text and not final else []
            self._ready.append(segment)
