"""Cutting audio into pieces at pauses.

Every sample belongs to exactly one piece: the detector decides where to cut, never what to drop. A long quiet stretch
becomes a piece of its own, so that the pieces around it begin and end near their speech.
"""

import heapq

import numpy as np

from stapes.audio.speech import FRAME, FRAMES_PER_SECOND, Frame, SpeechDetector, best_dip, frames_in
from stapes.protocols import Piece, PieceLengths, Samples

# In frames of 10 ms.
_MARGIN = 40  # Quiet kept beside speech, for its soft first and last sounds.
_LIVE_MARGIN = 25  # After speech in a stream. The piece is known this far into a pause, and can be decoded early.
_VOICE_MARGIN = 150  # Before a voice that rises out of other sound, for the detector notices that late.
_SHORTEST_QUIET_PIECE = 100
_BREATH = 30
_SHORTEST_PAUSE = 15  # Shorter ones lie inside words.

_DECIBELS_PER_PREFERRED_LENGTH = 8  # How much quieter a cut must be to justify its distance from the preferred one.
_LOUD_DECIBELS = 15  # Under the peak.
_FRAME_BYTES = FRAME * np.dtype(np.float32).itemsize


class PauseCutter:
    """Ends a piece after `pause` seconds of quiet, or at the best dip once it is as long as it may be.

    It decides frame by frame, so the cuts are the same however the samples arrive. If it is `live`, other sound after
    a voice counts as quiet, and a piece that has reached its preferred length ends at the next breath.
    """

    def __init__(self, lengths: PieceLengths, pause: float, *, live: bool = False) -> None:
        self._preferred, self._longest = frames_in(lengths.preferred), frames_in(lengths.longest)
        self._pause = max(frames_in(pause), _SHORTEST_PAUSE)
        self._breath = min(self._pause, _BREATH) if live else self._pause
        self._margin = min(self._pause, _LIVE_MARGIN if live else _MARGIN)
        self._live = live
        self._audio = bytearray()  # The open piece's. It grows at one end and shrinks at the other without copying.
        self._first_frame = 0
        self._forced: list[int] = []
        self._cut: list[Piece] = []
        self._start_detecting()

    def _start_detecting(self) -> None:
        self._detector = SpeechDetector(voices=self._live)
        self._n_detected = 0  # Bytes of `_audio`.
        self._levels: list[float] = []
        self._sound_end = self._voice_end = 0  # In frames of the open piece; 0 while it has none.
        self._since_voice = self._pause
        self._detecting = False

    @property
    def offset(self) -> int:
        """The position in the stream of the open piece's first sample."""
        return self._first_frame * FRAME

    @property
    def speaking(self) -> bool:
        """In a live stream, whether a voice has been heard since the last pause that was long enough."""
        return self._since_voice < self._pause

    @property
    def in_pause(self) -> bool:
        """Whether `utterance` is the piece that will be cut if no more speech comes."""
        return len(self._levels) >= self._speech_end + self._margin

    @property
    def utterance_length(self) -> int:
        """The samples of the open piece up to the end of its speech, or 0 if it has no voice."""
        return min(self._voice_end + self._margin, len(self._levels)) * FRAME if self._voice_end else 0

    def utterance(self) -> Piece:
        return self._piece(self.utterance_length // FRAME * _FRAME_BYTES)

    def cut_at(self, seconds: float) -> None:
        """Also cut at this time, unless the audio there has already left in a piece."""
        heapq.heappush(self._forced, frames_in(seconds))

    def feed(self, samples: Samples) -> list[Piece]:
        """Return the pieces that these samples complete."""
        self._audio += samples.data
        if self._detecting:  # Ctrl-C stopped the last call halfway, so the open piece is judged afresh.
            self._start_detecting()
        if len(self._audio) // _FRAME_BYTES == self._n_detected // _FRAME_BYTES:
            return []
        self._detecting = True
        unheard, self._n_detected = np.frombuffer(self._audio[self._n_detected :], np.float32), len(self._audio)
        for frame in self._detector.feed(unheard):
            self._levels.append(frame.level)
            if self._forced:
                self._force_cuts()
            if n_frames := self._choose_cut(frame):
                self._take(n_frames)
        pieces, self._cut, self._detecting = self._cut, [], False
        return pieces

    def finish(self) -> list[Piece]:
        """Return what is left."""
        self._force_cuts()
        if self._voice_end and self.in_pause and self._sound_end <= self._voice_end + self._margin:
            self._take(self._voice_end + self._margin)  # It may have been decoded already.
        rest = [self._piece(len(self._audio))] if self._audio else []
        pieces, self._cut, self._audio, self._since_voice = self._cut + rest, [], bytearray(), self._pause
        return pieces

    @property
    def _speech_end(self) -> int:
        return self._voice_end or self._sound_end

    def _force_cuts(self) -> None:
        while self._forced and self._forced[0] <= self._first_frame + len(self._levels):
            if (n_frames := heapq.heappop(self._forced) - self._first_frame) > 0:
                self._take(n_frames)

    def _choose_cut(self, frame: Frame) -> int:
        """Note the newest frame, and return the length of the piece that it completes, or 0."""
        held, had_sound, had_voice = len(self._levels), self._sound_end, self._voice_end
        self._since_voice = 0 if frame.voice else self._since_voice + 1
        self._sound_end, self._voice_end = held if frame.sound else had_sound, held if frame.voice else had_voice
        if frame.sound and not had_sound and held >= _SHORTEST_QUIET_PIECE + _MARGIN:
            return held - _MARGIN
        if frame.voice and not had_voice and held >= _SHORTEST_QUIET_PIECE + _VOICE_MARGIN:
            return self._unless_loud(held - _VOICE_MARGIN, _SHORTEST_QUIET_PIECE // 2, held - _VOICE_MARGIN)
        if end := self._speech_end:
            if held - end >= self._pause:
                return self._unless_loud(end + self._margin, end, held)
            if end >= self._preferred and held - max(end, self._sound_end) >= self._breath:
                return max(end + self._margin, self._sound_end)
        return self._best_dip() if held >= self._longest else 0

    def _unless_loud(self, cut: int, earliest: int, latest: int) -> int:
        """The detector may have missed a voice, so a cut that falls in loud sound moves to a dip within a range."""
        if self._sound_end < cut or self._levels[cut - 1] < max(self._levels) - _LOUD_DECIBELS:
            return cut
        return best_dip(np.array(self._levels, np.float32), earliest, latest, cut)

    def _best_dip(self) -> int:
        # The recording may end at once, and what is left should still be worth decoding.
        earliest, latest = self._preferred // 3, self._longest - self._preferred // 6
        slope = _DECIBELS_PER_PREFERRED_LENGTH * FRAMES_PER_SECOND / self._preferred
        return best_dip(np.array(self._levels, np.float32), earliest, latest, self._preferred, slope)

    def _piece(self, n_bytes: int) -> Piece:
        return Piece(np.frombuffer(self._audio[:n_bytes], np.float32), self.offset)

    def _take(self, n_frames: int) -> None:
        self._cut.append(self._piece(n_frames * _FRAME_BYTES))
        del self._audio[: n_frames * _FRAME_BYTES], self._levels[:n_frames]
        self._first_frame += n_frames
        self._n_detected -= n_frames * _FRAME_BYTES
        self._sound_end, self._voice_end = max(self._sound_end - n_frames, 0), max(self._voice_end - n_frames, 0)
