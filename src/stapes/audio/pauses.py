"""Cutting audio into pieces at pauses.

Every sample belongs to exactly one piece: loudness decides where to cut, never what to drop. A long quiet stretch
becomes a piece of its own, so that the pieces around it begin and end near their speech.
"""

import heapq
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from stapes.audio._levels import LevelMeter
from stapes.protocols import SAMPLE_RATE, Piece, PieceLengths, Samples

FRAME = 160
FRAMES_PER_SECOND = SAMPLE_RATE // FRAME

# In frames of 10 ms.
_MARGIN = 40  # Quiet kept beside speech, for its soft first and last sounds.
_SHORTEST_QUIET_PIECE = 100
_BREATH = 30
_OPENING = 200
_DIP_WIDTHS = (11, 61)  # A good cut is quiet itself, and lies in the middle of a wide gap.

_DECIBELS_PER_PREFERRED_LENGTH = 8  # How much quieter a cut must be to justify its distance from the preferred one.


class PauseCutter:
    """Ends a piece after `pause` seconds of quiet, or at the best dip once it is as long as it may be.

    It decides frame by frame, so the cuts are the same however the samples arrive. If it is `eager`, a piece that has
    reached its preferred length ends at the next breath.
    """

    def __init__(self, lengths: PieceLengths, pause: float, *, eager: bool = False) -> None:
        self._preferred = _frames(lengths.preferred)
        self._longest = _frames(lengths.longest)
        self._pause = max(_frames(pause), 1)
        self._late_pause = min(self._pause, _BREATH) if eager else self._pause
        self._meter = LevelMeter()
        self._samples = np.empty(self._longest * FRAME, np.float32)
        self._filled = 0
        self._levels: list[float] = []
        self._first_frame = 0
        self._sound_end = 0  # In frames of the open piece; 0 while it is all quiet.
        self._forced: list[int] = []

    @property
    def held_from(self) -> float:
        """The time at which the open piece starts."""
        return self._first_frame / FRAMES_PER_SECOND

    def cut_at(self, seconds: float) -> None:
        """Also cut at this time, unless the audio there has already left in a piece."""
        heapq.heappush(self._forced, _frames(seconds))

    def feed(self, samples: Samples) -> Iterator[Piece]:
        """Yield the pieces that these samples complete."""
        while len(samples):
            room = len(self._samples) - self._filled
            block, samples = samples[:room], samples[room:]
            self._samples[self._filled : self._filled + len(block)] = block
            self._filled += len(block)
            for level, sounding in self._meter.feed(block):
                self._levels.append(level)
                if self._forced:
                    yield from self._forced_pieces()
                if frames := self._choose_cut(sounding):
                    yield self._take(frames)

    def finish(self) -> Iterator[Piece]:
        """Yield what is left."""
        yield from self._forced_pieces()
        if self._filled:
            yield Piece(self._samples[: self._filled].copy(), self._first_frame * FRAME)
            self._filled = 0

    def _forced_pieces(self) -> Iterator[Piece]:
        while self._forced and self._forced[0] <= self._first_frame + len(self._levels):
            frames = heapq.heappop(self._forced) - self._first_frame
            if frames > 0:
                yield self._take(frames)

    def _choose_cut(self, sounding: bool) -> int:
        """Note the newest frame, and return the length of the piece that it completes, or 0."""
        held = len(self._levels)
        if sounding:
            first_sound = not self._sound_end
            self._sound_end = held
            if first_sound and held >= _SHORTEST_QUIET_PIECE + _MARGIN:
                return held - _MARGIN
        elif self._sound_end:
            quiet = held - self._sound_end
            if quiet >= self._pause:
                return self._sound_end + min(quiet, _MARGIN)
            if quiet >= self._late_pause and self._sound_end >= self._preferred:
                return self._sound_end + quiet // 2
        return self._best_dip() if held == self._longest else 0

    def _best_dip(self) -> int:
        levels = np.array(self._levels)
        frames = np.arange(len(levels))
        cost = _DECIBELS_PER_PREFERRED_LENGTH * np.abs(frames / self._preferred - 1)
        for width in _DIP_WIDTHS:
            window = np.hanning(width)
            smoothed = np.convolve(np.pad(levels, width // 2, mode="edge"), window / window.sum(), mode="valid")
            cost += smoothed / len(_DIP_WIDTHS)
        # The recording may end at once, and what is left should still be worth decoding.
        earliest, latest = self._preferred // 3, self._longest - self._preferred // 6
        return earliest + int(cost[earliest:latest].argmin())

    def _take(self, frames: int) -> Piece:
        count = frames * FRAME
        piece = Piece(self._samples[:count].copy(), self._first_frame * FRAME)
        self._samples[: self._filled - count] = self._samples[count : self._filled]
        self._filled -= count
        del self._levels[:frames]
        self._first_frame += frames
        self._sound_end = max(self._sound_end - frames, 0)
        return piece


def measure(samples: Samples) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """For each frame of a whole piece, its level in decibels and whether something sounds above the background."""
    # Hearing the opening backwards first teaches the meter the background, even if a word starts at once.
    opening = samples[: min(len(samples) // FRAME, _OPENING) * FRAME]
    meter = LevelMeter()
    meter.feed(opening[::-1].copy())
    levels, sounding = np.array(meter.feed(samples)).reshape(-1, 2).T
    return levels, sounding.astype(bool)


def find_pauses(samples: Samples, shortest: float) -> list[tuple[float, float]]:
    """The start and end of each quiet stretch in a whole piece that lasts `shortest` seconds or more."""
    changes = np.diff(measure(samples)[1], prepend=True, append=True)
    spans = np.flatnonzero(changes).reshape(-1, 2) / FRAMES_PER_SECOND
    return [(start, end) for start, end in spans.tolist() if end - start >= shortest]


def _frames(seconds: float) -> int:
    return round(seconds * FRAMES_PER_SECOND)
