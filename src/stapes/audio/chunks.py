"""From the chunks that a caller has, at any rate, to `Samples`."""

import re
from collections.abc import Sequence
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stapes.audio._downmix import Downmixer
from stapes.errors import ArgumentError, AudioError
from stapes.protocols import SAMPLE_RATE, Floats, Samples

Chunk: TypeAlias = NDArray[Any] | Sequence[float] | bytes | bytearray | memoryview
"""Float or int16 samples, as `[frames]`, `[frames, channels]` or `[channels, frames]`; or mono 16-bit PCM bytes."""

SAMPLE_RATES = range(2_000, 768_001)
MAX_CHANNELS = 64
MAX_AMPLITUDE = 32.0
"""30 dB over full scale. Floats beyond it are unscaled integers, not loud audio."""
MEDIA_FILE = re.compile(rb"RIFF|ID3[\2-\4]|fLaC|OggS|\x1aE\xdf\xa3|FORM|\0\0\0.ftyp", re.DOTALL)
"""How WAV, MP3, FLAC, Ogg, Matroska, AIFF and MP4 begin. Taken for PCM, they would give wrong words and no error."""

_FLOAT32 = np.dtype(np.float32)
_PCM16 = np.dtype("<i2")
_PCM16_SCALE = np.array(2.0**-15, np.float32)
_NO_SAMPLES = np.zeros(0, np.float32)
_largest = np.maximum.reduce


def check_sample_rate(rate: object) -> int:
    if not isinstance(rate, Real) or not SAMPLE_RATES[0] <= float(rate) <= SAMPLE_RATES[-1] or float(rate) % 1:
        limits = f"from {SAMPLE_RATES[0]} to {SAMPLE_RATES[-1]}"
        raise ArgumentError(f"the sample rate must be a whole number of hertz {limits}, not {rate!r}")
    return int(float(rate))


def as_array(chunk: Chunk) -> NDArray[Any] | bytes:
    """View a chunk as an array of a known sample type, unless it is raw bytes."""
    if isinstance(chunk, bytes):
        return chunk
    if isinstance(chunk, bytearray | memoryview) and memoryview(chunk).itemsize == 1:
        return bytes(chunk)
    try:
        array = np.asarray(chunk)
    except (TypeError, ValueError) as error:
        raise AudioError(f"cannot make an array of samples from this {type(chunk).__name__}: {error}") from error
    if array.ndim not in (1, 2):
        given = f"an array of shape {array.shape}" if array.ndim else type(chunk).__name__
        raise AudioError(f"audio must be an array with one or two axes, or 16-bit PCM bytes, not {given}")
    if array.dtype.kind != "f" and (array.dtype.kind, array.itemsize) != ("i", 2):
        raise AudioError(f"{array.dtype} samples do not say how loud full scale is; give int16, or floats within ±1")
    return array


def channel_axis(shape: tuple[int, ...]) -> int:
    """The shorter axis holds the channels, except that a single frame of stereo is likelier than two of mono."""
    axis = shape.index(2) if sorted(shape) == [1, 2] else int(shape[1] <= shape[0])
    if shape[axis] > MAX_CHANNELS:
        raise AudioError(f"an array of shape {shape} is not audio: one axis must hold at most {MAX_CHANNELS} channels")
    return axis


class ChunkConverter:
    """Converts one stream. The samples do not depend on how it is cut, and a refused chunk changes nothing."""

    def __init__(self, sample_rate: int) -> None:
        self.sample_rate = check_sample_rate(sample_rate)
        self._resampler = None
        if self.sample_rate != SAMPLE_RATE:
            import soxr

            self._resampler = soxr.ResampleStream(self.sample_rate, SAMPLE_RATE, 1)
        self.reset()

    def reset(self) -> None:
        self._odd_byte = b""
        self._axis = self._channels = 0
        self._downmixer = Downmixer(self.sample_rate)
        if self._resampler:
            self._resampler.clear()

    def convert(self, chunk: Chunk) -> Samples:
        """The result may be empty, and may be the caller's own array."""
        if type(chunk) is np.ndarray and chunk.dtype is _FLOAT32 and chunk.ndim == 1 and not self._odd_byte:
            samples = _checked(chunk if chunk.flags.carray else chunk.copy())
        else:
            data = as_array(chunk)
            samples = self._from_bytes(data) if isinstance(data, bytes) else self._from_array(data)
        if self._resampler:
            samples = self._resampler.resample_chunk(samples)
        return samples

    def flush(self) -> Samples:
        """Return what the resampler still holds. It then starts afresh."""
        if not self._resampler:
            return _NO_SAMPLES
        rest: Samples = self._resampler.resample_chunk(_NO_SAMPLES, last=True)
        self._resampler.clear()
        return rest

    def _from_bytes(self, data: bytes) -> Floats:
        data = self._odd_byte + data
        self._odd_byte = data[-1:] if len(data) % 2 else b""
        return np.frombuffer(data, _PCM16, len(data) // 2).astype(_FLOAT32) * _PCM16_SCALE

    def _from_array(self, array: NDArray[Any]) -> Floats:
        if self._odd_byte:
            raise AudioError("the last chunk of bytes ended in the middle of a sample; feed the rest of it first")
        if not array.size:
            return _NO_SAMPLES
        floats = array.astype(_FLOAT32) * _PCM16_SCALE if array.dtype.kind == "i" else _checked(array).astype(_FLOAT32)
        if array.ndim == 1:
            return floats
        # A stream's last chunk can be shorter than it is wide, so earlier chunks decide where the channels are.
        if array.shape[self._axis] != self._channels:
            self._axis = channel_axis(array.shape)
            self._channels = array.shape[self._axis]
        return self._downmixer.mix(floats.T if self._axis else floats)


def _checked(floats: NDArray[Any]) -> NDArray[Any]:
    peak = _largest(np.abs(floats), None) if floats.size else 0.0
    if peak <= MAX_AMPLITUDE:
        return floats
    if np.isfinite(peak):
        raise AudioError(f"float samples must lie within ±1, but these reach {peak:.6g}; if 16-bit, divide by 32768")
    raise AudioError("the audio contains NaN or infinity; check the code that made it")
