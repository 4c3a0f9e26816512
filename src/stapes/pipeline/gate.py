"""The gate, which keeps out the text that models invent for music and noise.

The detector misses some speech, single words above all, and a model is sure of some inventions. So the less sure the
model is, the surer the detector has to be.
"""

from statistics import fmean

from stapes.audio.held import HeldAudio
from stapes.audio.speech import Activity
from stapes.audio.voice import LIKELY, PROBABLE
from stapes.protocols import SAMPLE_RATE, Floats, Recognition, Samples, StreamingTranscriber
from stapes.results import Segment

_SHORTEST_SOUND = 0.08  # Seconds. Anything less is a click.
_LONGEST_WORD = 1.0
_SURE_CONFIDENCE = 0.85
_FLUENT_WORDS, _FLUENT_CONFIDENCE = 6, 0.7
_DOUBTFUL_CONFIDENCE = 0.6
_AROUND_WORDS = 0.7  # Seconds. A streaming model emits its tokens late.
_FORGET_EVERY = 5 * SAMPLE_RATE


def may_be_speech(activity: Activity) -> bool:
    """Whether a piece is worth decoding. Silence and steady noise are not."""
    return activity.seconds_of_sound >= _SHORTEST_SOUND


def is_believable(found: Recognition, activity: Activity) -> bool:
    words = found.segment.words
    if not words:
        return False
    confidence = fmean(word.confidence for word in words)
    sure = confidence >= _SURE_CONFIDENCE if found.sure is None else found.sure
    short = activity.seconds_of_loud_sound <= _LONGEST_WORD
    if sure and (short or (len(words) >= _FLUENT_WORDS and confidence >= _FLUENT_CONFIDENCE)):
        return True
    return activity.has_voice(PROBABLE if sure or short else LIKELY)


class StreamingGate:
    """Drops a streaming model's final segment if its words are doubtful and the detector hears no voice around them."""

    def __init__(self, transcriber: StreamingTranscriber) -> None:
        self._transcriber = transcriber
        self._audio = HeldAudio()
        self._n_recent = 0
        self._showing = False

    @property
    def settled(self) -> float:
        return self._transcriber.settled

    def accept(self, samples: Samples) -> list[Segment]:
        if self._n_recent >= _FORGET_EVERY:
            self._audio.take_until(self.settled - _AROUND_WORDS)
            self._n_recent = 0
        self._audio.append(samples)
        self._n_recent += len(samples)
        if not (segments := self._transcriber.accept(samples)):
            return segments
        kept = self._without_invented(segments)
        if self._showing and not kept:
            kept.append(Segment("", segments[-1].end, segments[-1].end, final=False))  # It withdraws the last.
        self._showing = not segments[-1].final
        return kept

    def accept_features(self, frames: Floats) -> list[Segment]:
        return self._transcriber.accept_features(frames)

    def finish(self) -> list[Segment]:
        return self._without_invented(self._transcriber.finish())

    def abandon(self) -> None:
        self._transcriber.abandon()

    def _without_invented(self, segments: list[Segment]) -> list[Segment]:
        return [segment for segment in segments if not (segment.final and self._is_invented(segment))]

    def _is_invented(self, segment: Segment) -> bool:
        if not segment.words or fmean(word.confidence for word in segment.words) >= _DOUBTFUL_CONFIDENCE:
            return False
        # Only audio that had arrived by the segment's end, so that the verdict does not depend on the chunks.
        samples = self._audio.piece(segment.start - _AROUND_WORDS, segment.end).samples
        return len(samples) > 0 and not Activity(samples).has_voice(PROBABLE)
