"""When each token was spoken, from where the decoder's cross attention looks."""

from bisect import bisect_left

import numpy as np

from stapes.models.whisper._warping import first_frames
from stapes.models.whisper.config import FRAME_SAMPLES
from stapes.nn.median import median_filter
from stapes.protocols import SAMPLE_RATE, Floats, Piece

_MEDIAN_WIDTH = 7
_LONGEST_TOKEN = 30  # Frames.
_CROWD, _LAST_MOMENT = 6, 0.3  # Nobody says so many tokens in so few seconds.


def token_times(scores: Floats, n_tokens: int, piece: Piece) -> tuple[list[float], list[float]]:
    """The starts and ends of a text's tokens, given `scores` [heads, prompt + text, frames]."""
    scores = scores[:, :, : len(piece.samples) // FRAME_SAMPLES]
    weights = np.exp(scores - scores.max(axis=2, keepdims=True))
    weights /= weights.sum(axis=2, keepdims=True)
    weights -= weights.mean(axis=1, keepdims=True)
    weights /= weights.std(axis=1, keepdims=True) + np.finfo(np.float32).tiny
    # A row looks at the token that it predicts: the prompt's last row at the first, the text's last at the end.
    agreement = median_filter(weights[:, -n_tokens - 1 :], _MEDIAN_WIDTH).mean(axis=0)
    bounds = first_frames(-agreement).tolist()
    spans = [_attended_part(row, first, stop) for row, first, stop in zip(agreement, bounds, bounds[1:], strict=False)]
    starts, ends = (np.array(spans).T * (FRAME_SAMPLES / SAMPLE_RATE)).tolist()
    for pause in piece.pauses:
        _leave_out(pause, starts, ends)
    return starts, ends


def count_spoken(starts: list[float], ends: list[float]) -> int:
    """A loop may run on after the speech has ended. Its tokens then crowd into the last moment."""
    first_late = bisect_left(starts, ends[-1] - _LAST_MOMENT)
    return first_late + 1 if len(starts) - first_late >= _CROWD else len(starts)


def _attended_part(agreement: Floats, first: int, stop: int) -> tuple[int, int]:
    """The path gives every frame to a token, music and skipped speech included. A long one keeps what it looks at."""
    if stop - first <= _LONGEST_TOKEN:
        return first, stop
    totals = np.cumsum(np.append(0, agreement[first:stop] - agreement[first:stop].max() / 3))
    end = int((totals - np.minimum.accumulate(totals)).argmax())
    return first + int(totals[: end + 1].argmin()), first + end


def _leave_out(pause: tuple[float, float], starts: list[float], ends: list[float]) -> None:
    """A token that reaches into a pause keeps its longer side of it."""
    for index, (start, end) in enumerate(zip(starts, ends, strict=True)):
        before, after = pause[0] - start, end - pause[1]
        if after > max(before, 0):
            starts[index] = max(start, pause[1])
        elif before > 0:
            ends[index] = min(end, pause[0])
