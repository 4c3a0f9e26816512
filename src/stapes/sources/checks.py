"""Holding a prepared model against the untouched one."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stapes.errors import CannotAccelerateError
from stapes.nn import instruction_set
from stapes.protocols import SAMPLE_RATE, Samples

# The relative errors that a prepared form is allowed. Unrelated outputs differ by 1.4.
EXACT = 1e-3
"""Where only the order of float32 arithmetic differs. A wrong weight gives far more."""
EXACT_SPEAKERS = 1e-4
"""The same for Sortformer, whose speaker cache is ranked by small differences."""
INT8_LAYER = 0.1
"""For a layer or two, where either side rounds to int8."""
INT8_NETWORK = {"sortformer": 0.25, "zipformer": 0.3, "canary": 0.4, "fastconformer": 0.4}
"""For a whole network, which two right ways of rounding take apart by up to 0.2."""


def require_vector_instructions() -> None:
    """Without them the engine is slower than a published graph on onnxruntime."""
    if instruction_set() == "portable":
        raise CannotAccelerateError("the fast engine needs a processor with AVX2 or NEON")


def speech_like(seconds: float, seed: int = 0) -> Samples:
    """A buzzing voice with moving pitch and formants, in syllables, so that a probe wakes a model as speech does."""
    random = np.random.default_rng(seed)
    time = np.arange(round(seconds * SAMPLE_RATE)) / SAMPLE_RATE

    def wander(low: float, high: float, per_second: int) -> NDArray[np.float64]:
        knots = np.arange(int(seconds * per_second) + 2) / per_second
        return np.interp(time, knots, random.uniform(low, high, len(knots)))

    pitch = wander(90, 220, 3)
    phase = 2 * np.pi * np.cumsum(pitch) / SAMPLE_RATE
    formants = [wander(300, 850, 7), wander(900, 2300, 7), wander(2400, 3300, 5)]
    voice = np.zeros_like(time)
    for harmonic in range(1, 25):
        resonance = sum(1 / (1 + ((harmonic * pitch - formant) / 90) ** 2) for formant in formants)
        voice += resonance * np.sin(harmonic * phase) / np.sqrt(harmonic)
    hiss = random.standard_normal(len(time)) * (0.002 + np.maximum(wander(-0.08, 0.03, 9), 0))
    return (0.2 * voice * np.maximum(wander(-0.3, 1, 8), 0) + hiss).astype(np.float32)


def relative_error(actual: NDArray[Any], expected: NDArray[Any]) -> float:
    """The RMS of the difference over the RMS of `expected`."""
    expected = expected.astype(np.float64)
    return float(np.sqrt(np.sum((actual - expected) ** 2) / max(np.sum(expected**2), 1e-30)))


def require_agreement(what: str, actual: NDArray[Any], expected: NDArray[Any], tolerance: float) -> None:
    """Refuse a prepared model whose `what`, such as "encoder at 30 s", is not the untouched graph's."""
    if actual.shape != expected.shape:
        raise CannotAccelerateError(f"the prepared {what} has shape {actual.shape}, not {expected.shape}")
    error = relative_error(actual, expected)
    if not error <= tolerance:  # Written so that NaN fails.
        raise CannotAccelerateError(f"the prepared {what} differs from the published graph by {error:.2g}")
