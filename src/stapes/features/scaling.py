"""The steps after the logarithm that need a whole clip."""

import math

import numpy as np

from stapes.protocols import Floats


def normalize_bins(frames: Floats) -> Floats:
    """Give each mel bin zero mean and unit deviation over the clip, as Canary and Cohere Transcribe expect."""
    if len(frames) < 2:
        return np.zeros_like(frames)
    centred: Floats = frames - frames.mean(axis=0, dtype=np.float64).astype(np.float32)
    deviation = np.sqrt(np.einsum("tm,tm->m", centred, centred) / (len(frames) - 1))
    centred /= deviation + 1e-5
    return centred


def scale_for_whisper(frames: Floats) -> Floats:
    """Keep the loudest 80 dB of the clip and bring them near the range from -1 to 1."""
    decades = frames * np.float32(1 / math.log(10))
    np.maximum(decades, decades.max(initial=-np.inf) - 8, out=decades)
    decades += 4
    decades /= 4
    return decades
