"""What the encoder is shown of a piece.

Whisper was trained on windows of 30 s padded with silence, and loops or skips words if the padding is cut off. But the
padding is nearly the same everywhere, so a few frames spread over it can stand for all of it: attention weighs each as
the number of frames that it replaces.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from stapes.features import WHISPER, log_mel, scale_for_whisper
from stapes.features.settings import FRAME_LENGTH, HOP
from stapes.models.whisper.config import FRAME_SAMPLES, WINDOW_FRAMES
from stapes.protocols import Floats, Samples

_MARGIN_FRAMES = 50  # A second of padding is kept as it is.
LEAD_IN_FRAMES, _LEAD_OUT_FRAMES = 20, 25


@dataclass(frozen=True, slots=True)
class Window:
    features: Floats
    """[2 * frames, mels]"""
    positions: NDArray[np.int64]
    """Where in the 30 s each frame lies."""
    log_weights: Floats
    """The logarithm of how many frames each stands for."""


def features_of(samples: Samples, n_mels: int) -> Floats:
    """[frames, mels] of the piece followed by zeros, up to the first frame that holds nothing but zeros."""
    padding = min(FRAME_LENGTH + HOP, WINDOW_FRAMES * FRAME_SAMPLES - len(samples))
    return scale_for_whisper(log_mel(np.pad(samples, (0, padding)), replace(WHISPER, n_mels=n_mels)))


def framed_as_a_clip(features: Floats) -> Floats:
    """A few words are heard far better with silence on either side, and then the zeros that OpenAI's code pads with."""
    silence = features[-1:]
    before, after = silence.repeat(2 * LEAD_IN_FRAMES, axis=0), silence.repeat(2 * _LEAD_OUT_FRAMES, axis=0)
    return np.concatenate([before, features, after, np.zeros_like(silence)])


def make_window(features: Floats, pooled_frames: int | None) -> Window:
    """Without `pooled_frames`, this is the full window."""
    kept = len(features) // 2 + _MARGIN_FRAMES
    if pooled_frames is None or kept + pooled_frames >= WINDOW_FRAMES:
        positions = np.arange(WINDOW_FRAMES)
        log_weights = np.zeros(WINDOW_FRAMES, np.float32)
    else:
        share = (WINDOW_FRAMES - kept) / pooled_frames
        centres = kept + (np.arange(pooled_frames) + 0.5) * share
        positions = np.concatenate([np.arange(kept), centres.astype(np.int64)])
        log_weights = np.repeat(np.array([0, np.log(share)], np.float32), [kept, pooled_frames])
    padded = np.pad(features, ((0, 2 * len(positions) - len(features)), (0, 0)), mode="edge")
    return Window(padded, positions, log_weights)
