"""Transcribing each channel alone, as for a call with one person on each."""

import math
from collections import deque
from dataclasses import replace
from itertools import zip_longest

import numpy as np

from stapes.pipeline.live import open_transcriber
from stapes.protocols import SAMPLE_RATE, Floats, Request, SpeechModel
from stapes.results import Segment


class ChannelTranscriber:
    """A `Transcriber` of `[channels, frames]`. Segments come in order of start, with their channel as the speaker."""

    def __init__(self, model: SpeechModel, request: Request) -> None:
        self._model, self._request = model, request
        self._transcribers = [open_transcriber(model, request)]
        self._waiting: list[deque[Segment]] = [deque()]
        self._n_samples = 0

    @property
    def settled(self) -> float:
        pairs = zip(self._transcribers, self._waiting, strict=True)
        return min(waiting[0].start if waiting else transcriber.settled for transcriber, waiting in pairs)

    def accept(self, samples: Floats) -> list[Segment]:
        # In joined files, a channel may begin late or end early. It is silent where it is absent.
        while len(self._transcribers) < len(samples):
            self._add_channel()
        silence = np.zeros(samples.shape[1], np.float32)
        for channel, own in zip_longest(range(len(self._transcribers)), samples):
            self._hold(channel, self._transcribers[channel].accept(silence if own is None else own))
        self._n_samples += samples.shape[1]
        return self._release(min(transcriber.settled for transcriber in self._transcribers))

    def finish(self) -> list[Segment]:
        for channel, transcriber in enumerate(self._transcribers):
            self._hold(channel, transcriber.finish())
        return self._release(math.inf)

    def abandon(self) -> None:
        for transcriber in self._transcribers:
            transcriber.abandon()

    def _add_channel(self) -> None:
        self._transcribers.append(transcriber := open_transcriber(self._model, self._request))
        self._waiting.append(deque())
        for left in range(self._n_samples, 0, -SAMPLE_RATE):
            transcriber.accept(np.zeros(min(left, SAMPLE_RATE), np.float32))

    def _hold(self, channel: int, segments: list[Segment]) -> None:
        for segment in segments:
            if segment.final:
                words = tuple(replace(word, speaker=channel) for word in segment.words)
                self._waiting[channel].append(replace(segment, speaker=channel, words=words))

    def _release(self, until: float) -> list[Segment]:
        segments = []
        for waiting in self._waiting:
            while waiting and waiting[0].start <= until:
                segments.append(waiting.popleft())
        return sorted(segments, key=lambda segment: segment.start)
