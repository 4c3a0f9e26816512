"""Transcripts that say who spoke: a transcriber and a diarizer that hear the same audio."""

from collections import deque
from dataclasses import replace
from itertools import pairwise

from stapes.audio.held import HeldAudio
from stapes.models.sortformer.activity import ActivityStream
from stapes.pipeline.live import open_transcriber
from stapes.pipeline.pieces import PieceTranscriber
from stapes.pipeline.speakers.floor import LEAD_IN, Floor
from stapes.pipeline.speakers.words import label_words
from stapes.protocols import Floats, Request, Samples, SpeechModel, Transcriber
from stapes.results import Segment
from stapes.text.segments import join_segments, split_segment

_SHORTEST_PART = LEAD_IN + 0.1  # A piece begins and ends with quiet, in which a change of speaker needs no cut.


def open_with_speakers(model: SpeechModel, request: Request, activity: ActivityStream) -> Transcriber:
    """Start decoding such that every final segment has one speaker."""
    transcriber = open_transcriber(model, request)
    if (model.info.word_times and request.word_times is not False) or not isinstance(transcriber, PieceTranscriber):
        return _Labeller(transcriber, activity, request.live)
    return _CutAfterDecoding(transcriber, activity) if request.live else _CutBeforeDecoding(transcriber, activity)


class _Labeller:
    """Holds each segment until the diarizer has passed it, then splits it between the words of different speakers."""

    def __init__(self, transcriber: Transcriber, activity: ActivityStream, live: bool) -> None:
        self._transcriber = transcriber
        self._activity = activity
        self._live = live
        self._floor = Floor(activity.n_speakers)
        self._waiting: deque[Segment] = deque()
        self._partial: Segment | None = None

    @property
    def settled(self) -> float:
        return self._waiting[0].start if self._waiting else self._transcriber.settled

    def accept(self, samples: Samples) -> list[Segment]:
        try:
            self._hear(self._activity.accept(samples))
        finally:  # Even after Ctrl-C, both must have had the samples, or their clocks would part.
            if decoded := self._decode(samples):
                self._waiting += [segment for segment in decoded if segment.final]
                self._partial = None if decoded[-1].final else decoded[-1]
        segments = []
        while self._waiting and self._waiting[0].end <= self._floor.settled:
            segments += self._release()
        unsettled = [*self._waiting, self._partial] if self._partial else list(self._waiting)
        if self._live and unsettled and (decoded or segments):
            segments.append(join_segments(unsettled))
        return segments

    def finish(self) -> list[Segment]:
        self._hear(self._activity.flush())
        self._waiting += self._decode_rest()
        segments = []
        while self._waiting:
            segments += self._release()
        return segments

    def abandon(self) -> None:
        self._transcriber.abandon()

    def _hear(self, probabilities: Floats) -> None:
        self._floor.feed(probabilities)

    def _decode(self, samples: Samples) -> list[Segment]:
        return self._transcriber.accept(samples)

    def _decode_rest(self) -> list[Segment]:
        return self._transcriber.finish()

    def _release(self) -> list[Segment]:
        segment = self._waiting.popleft()
        self._floor.forget(before=segment.start)
        timed = segment.words and all(word.start is not None and word.end is not None for word in segment.words)
        return self._by_words(segment) if timed else self._without_word_times(segment)

    def _by_words(self, segment: Segment) -> list[Segment]:
        words = label_words(segment.words, self._floor)
        cuts = [index for index in range(1, len(words)) if words[index].speaker != words[index - 1].speaker]
        parts = split_segment(replace(segment, words=tuple(words)), cuts)
        return [replace(part, speaker=part.words[0].speaker) for part in parts]

    def _without_word_times(self, segment: Segment) -> list[Segment]:
        return [self._as_a_whole(segment)]

    def _as_a_whole(self, segment: Segment) -> Segment:
        speaker = self._floor.speaker(segment.start, segment.end)
        return replace(segment, speaker=speaker, words=tuple(replace(word, speaker=speaker) for word in segment.words))


class _CutBeforeDecoding(_Labeller):
    """For a recording and a model without word times: the audio waits until it is known where to cut it."""

    _transcriber: PieceTranscriber

    def __init__(self, transcriber: PieceTranscriber, activity: ActivityStream) -> None:
        super().__init__(transcriber, activity, live=False)
        self._audio = HeldAudio()

    def _hear(self, probabilities: Floats) -> None:
        for change in self._floor.feed(probabilities):
            self._transcriber.cut_at(change)

    def _decode(self, samples: Samples) -> list[Segment]:
        self._audio.append(samples)
        return self._transcriber.accept(self._audio.take_until(self._floor.settled))

    def _decode_rest(self) -> list[Segment]:
        return self._transcriber.accept(self._audio.take_until(self._audio.end)) + self._transcriber.finish()


class _CutAfterDecoding(_Labeller):
    """For live audio and a model without word times: text cannot wait, so a piece with two speakers is read again."""

    _transcriber: PieceTranscriber

    def __init__(self, transcriber: PieceTranscriber, activity: ActivityStream) -> None:
        super().__init__(transcriber, activity, live=True)
        self._audio = HeldAudio()

    def _decode(self, samples: Samples) -> list[Segment]:
        self._audio.take_until(self._waiting[0].start if self._waiting else self._transcriber.settled)
        self._audio.append(samples)
        return self._transcriber.accept(samples)

    def _without_word_times(self, segment: Segment) -> list[Segment]:
        changes = self._floor.changes(segment.start + _SHORTEST_PART, segment.end - _SHORTEST_PART)
        pieces = [
            replace(self._audio.piece(start, end), language=segment.language)
            for start, end in pairwise([segment.start, *changes, segment.end])
        ]
        parts = [part for piece in pieces for part in self._transcriber.decode_again(piece)] if changes else []
        return [self._as_a_whole(part) for part in parts or [segment]]
