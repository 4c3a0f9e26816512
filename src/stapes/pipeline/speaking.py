"""Whether someone is speaking, for a transcriber that does not listen for that itself."""

import numpy as np

from stapes.audio.speech import SpeechDetector, frames_in
from stapes.protocols import SAMPLE_RATE, Samples

_MOST_UNHEARD_BYTES = 3 * SAMPLE_RATE * np.dtype(np.float32).itemsize


class SpeakingWatch:
    """The detector costs a third as much as a streaming Zipformer, so it hears the audio only when somebody asks."""

    def __init__(self, pause: float) -> None:
        self._pause = self._since_voice = max(frames_in(pause), 1)
        self._detector: SpeechDetector | None = None
        self._unheard = bytearray()

    def accept(self, samples: Samples) -> None:
        self._unheard += samples.data
        del self._unheard[:-_MOST_UNHEARD_BYTES]

    @property
    def speaking(self) -> bool:
        self._detector = self._detector or SpeechDetector(voices=True)
        unheard, self._unheard = self._unheard, bytearray()
        for frame in self._detector.feed(np.frombuffer(unheard, np.float32)):
            self._since_voice = 0 if frame.voice else self._since_voice + 1
        return self._since_voice < self._pause
