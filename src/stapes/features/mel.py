"""Framing a signal that arrives in pieces."""

from functools import lru_cache

import numpy as np

from stapes.errors import AudioError, StreamFinishedError
from stapes.features._mel import MelKernel
from stapes.features.settings import FRAME_LENGTH, HOP, MelSettings, filters, window
from stapes.nn import instruction_set
from stapes.protocols import Floats, Samples


class MelStream:
    """Returns each frame as soon as its last sample is in. The frames do not depend on how the samples are cut."""

    def __init__(self, settings: MelSettings) -> None:
        self._settings = settings
        self._kernel = _kernel(settings, instruction_set())
        self.reset()

    def reset(self) -> None:
        self._pending: Floats = np.empty(0, np.float32)  # From the first sample of the next frame.
        self._last_sample = np.float32(0)
        self._n_samples = 0
        self._n_frames = 0
        self._finished = False

    def samples_missing(self, n_frames: int) -> int:
        """How many more samples complete the next `n_frames` frames."""
        return self._settings.samples_for(self._n_frames + n_frames) - self._n_samples

    def feed(self, samples: Samples) -> Floats:
        """Take mono float samples at 16 kHz, and return the frames that they complete, as [frames, mels]."""
        if self._finished:
            raise StreamFinishedError("these features are finished; call reset() before feeding more")
        if samples.ndim != 1 or samples.dtype.kind != "f":
            raise AudioError(f"features need mono float samples, not {samples.dtype} of shape {samples.shape}")
        samples = self._emphasize(samples.astype(np.float32, copy=False))
        self._pending = np.concatenate([self._pending, samples])
        self._n_samples += len(samples)
        if self.samples_missing(1) > 0:
            return self._take(0)
        if not self._n_frames:
            lead = self._settings.lead
            edge = np.pad(self._pending[: lead + 1], (lead, 0), self._settings.edges)[:lead]
            self._pending = np.concatenate([edge, self._pending])
        return self._take((len(self._pending) - FRAME_LENGTH) // HOP + 1)

    def finish(self) -> Floats:
        """Return the frames that reach past the end of the signal."""
        self._finished = True
        n_frames = (self._n_samples + self._settings.count_slack) // HOP - self._n_frames
        if n_frames > 0:
            lead = 0 if self._n_frames else self._settings.lead
            self._pending = np.pad(self._pending, (lead, FRAME_LENGTH), self._settings.edges)
        return self._take(max(n_frames, 0))

    def _emphasize(self, samples: Floats) -> Floats:
        if not self._settings.signal_preemphasis or not len(samples):
            return samples
        previous = np.concatenate([[self._last_sample], samples[:-1]])
        self._last_sample = samples[-1]
        previous *= -self._settings.signal_preemphasis
        previous += samples
        return previous

    def _take(self, n_frames: int) -> Floats:
        frames = self._kernel.compute(self._pending, n_frames)
        self._pending = self._pending[n_frames * HOP :].copy()  # A view would keep a long block alive.
        self._n_frames += n_frames
        return frames


def log_mel(samples: Samples, settings: MelSettings) -> Floats:
    """The natural logarithm of a whole clip's mel energies, as [frames, mels]."""
    stream = MelStream(settings)
    return np.concatenate([stream.feed(samples), stream.finish()])


@lru_cache(maxsize=8)
def _kernel(settings: MelSettings, _instruction_set: str) -> MelKernel:
    return MelKernel(
        window(settings),
        filters(settings),
        hop=HOP,
        fft_size=settings.fft_size,
        remove_mean=settings.remove_frame_mean,
        preemphasis=settings.frame_preemphasis,
        floor=settings.energy_floor,
        offset=settings.energy_offset,
    )
