"""The decoder of a streaming transducer: samples to features, features to chunks, and chunks to segments."""

import math
from collections.abc import Iterable
from functools import partial
from typing import Final

import numpy as np

from stapes.errors import ArgumentError, AudioError
from stapes.features import HOP, KALDI
from stapes.features.feeder import MelFeeder
from stapes.models.zipformer.encoders import Chunking, Encoder
from stapes.models.zipformer.endpoints import Emission, Endpoints, segment_of
from stapes.models.zipformer.relay import Relay
from stapes.nn.threads import OrderedWork
from stapes.nn.timing import timed
from stapes.protocols import SAMPLE_RATE, Floats, Samples
from stapes.results import Segment
from stapes.search.transducer._search import Search
from stapes.text.segments import SegmentBuilder

TAIL_SECONDS: Final = 0.5
"""The least silence that the search runs through after the audio, because a model emits each token late."""


class StreamingTranscriber:
    def __init__(
        self,
        encoder: Encoder,
        chunking: Chunking,
        search: Search,
        endpoints: Endpoints,
        builder: SegmentBuilder,
        *,
        live: bool,
        language: str | None,
        threads: int,
    ) -> None:
        """With several `threads`, the passes of a recording overlap."""
        self.language = language
        self._features = MelFeeder(KALDI)
        self._chunking, self._most_chunks = chunking, encoder.most_chunks
        self._search, self._endpoints, self._builder = search, endpoints, builder
        self._encode = timed("encoder", encoder.open())
        overlapping = threads > 1 and not live
        self._relay = Relay(self._encode) if overlapping else None
        self._passes = OrderedWork[Floats](threads if overlapping else 1)
        self._advance = timed("search", search.advance)
        self._live = live
        self._mels: Floats = np.empty((0, KALDI.n_mels), np.float32)  # From the start of the next window.
        self._n_samples = 0
        self._takes_features = False
        self._shown: list[Emission] = []
        self._wait_for_next_pass()

    def accept(self, samples: Samples) -> list[Segment]:
        if self._takes_features and len(samples):
            raise ArgumentError("this stream was fed features; reset it before feeding samples")
        self._n_samples += len(samples)
        return [] if self._features.holds(samples) else self._decode_samples(samples) + self._partial()

    def accept_features(self, frames: Floats) -> list[Segment]:
        if self._n_samples and not self._takes_features:
            raise ArgumentError("this stream was fed samples; reset it before feeding features")
        if frames.shape[1:] != (KALDI.n_mels,):
            raise AudioError(f"features must have the shape (frames, {KALDI.n_mels}), not {frames.shape}")
        self._takes_features = True
        self._n_samples += len(frames) * HOP
        segments = self._decode(frames)
        return segments + self._partial()

    def finish(self) -> list[Segment]:
        if not self._n_samples:
            return []
        n_chunks = math.ceil((self._n_samples + TAIL_SECONDS * SAMPLE_RATE) / (HOP * self._chunking.shift))
        n_mels = self._chunking.mels_for(n_chunks)
        if self._takes_features:
            shape = (n_mels - self._n_samples // HOP, KALDI.n_mels)
            segments = self._decode(np.full(shape, math.log(KALDI.energy_floor), np.float32))
        else:
            segments = self._decode_samples(np.zeros(KALDI.samples_for(n_mels) - self._n_samples, np.float32))
        segments += self._search_through(self._passes.finish())
        return [*segments, *self._segments(self._search.best(), final=True)]

    def abandon(self) -> None:
        self._passes.abandon()
        if self._relay:
            self._relay.abandon()

    def _decode_samples(self, samples: Samples) -> list[Segment]:
        return [segment for mels in self._features.frames(samples) for segment in self._decode(mels)]

    def _decode(self, new_mels: Floats) -> list[Segment]:
        mels, chunking = np.concatenate([self._mels, new_mels]), self._chunking
        segments = []
        while n_chunks := min(chunking.chunks_in(len(mels)), self._most_chunks):
            window, mels = mels[: chunking.mels_for(n_chunks)], mels[n_chunks * chunking.shift :]
            job = self._relay.plan(window) if self._relay else partial(self._encode, window)
            segments += self._search_through(self._passes.add(job))
        self._mels = mels.copy()
        self._wait_for_next_pass()
        return segments

    def _search_through(self, passes: Iterable[Floats]) -> list[Segment]:
        segments = []
        for encoded in passes:
            # Endpoints are tested after every chunk, so they do not depend on how many share a pass.
            for chunk in encoded.reshape(-1, self._chunking.frames, encoded.shape[1]):
                self._advance(chunk)
                segments += self._settled_segments()
        return segments

    def _wait_for_next_pass(self) -> None:
        self._features.wait_for(self._chunking.mels_for(1 if self._live else self._most_chunks) - len(self._mels))

    def _settled_segments(self) -> list[Segment]:
        segments = []
        while count := self._endpoints.settled(emissions := self._search.best(), self._search.frame):
            segments += self._segments(emissions[:count], final=True)
            self._search.commit(count)
        return segments

    def _partial(self) -> list[Segment]:
        """The open segment, if it has changed."""
        emissions = self._search.best()
        return self._segments(emissions, final=False) if self._live and emissions != self._shown else []

    def _segments(self, emissions: list[Emission], *, final: bool) -> list[Segment]:
        """A segment without text is returned only to withdraw a partial one that the beam has given up."""
        segment = segment_of(self._builder, emissions, self._n_samples / SAMPLE_RATE, final=final)
        if not segment.text and not self._shown:
            return []
        self._shown = emissions if segment.text and not final else []
        return [segment]
