"""How the front ends differ, and the windows and filters that follow from it."""

from dataclasses import dataclass
from typing import Final, Literal

import numpy as np
from numpy.typing import NDArray

from stapes.protocols import SAMPLE_RATE, Floats

FRAME_LENGTH: Final = 400  # 25 ms
HOP: Final = 160  # 10 ms


@dataclass(frozen=True, slots=True)
class MelSettings:
    n_mels: int
    fft_size: int
    window: Literal["povey", "hann", "periodic hann"]
    scale: Literal["kaldi", "slaney"]
    lead: int
    """Frame `t` starts at sample `HOP * t - lead`."""
    edges: Literal["symmetric", "reflect", "constant"]
    """What lies outside the signal, as `numpy.pad` names it."""
    count_slack: int = 0
    """`n` samples give `(n + count_slack) // HOP` frames."""
    low_hz: float = 0
    high_hz: float = SAMPLE_RATE / 2
    signal_preemphasis: float = 0
    frame_preemphasis: float = 0
    remove_frame_mean: bool = False
    energy_floor: float = 0
    energy_offset: float = 0

    def samples_for(self, n_frames: int) -> int:
        """How many samples complete the first `n_frames` frames."""
        return max(HOP * (n_frames - 1) + FRAME_LENGTH - self.lead, self.lead + 1)


KALDI: Final = MelSettings(
    n_mels=80,
    fft_size=512,
    window="povey",
    scale="kaldi",
    lead=(FRAME_LENGTH - HOP) // 2,
    edges="symmetric",
    count_slack=HOP // 2,
    low_hz=20,
    high_hz=7600,
    frame_preemphasis=0.97,
    remove_frame_mean=True,
    energy_floor=2**-23,
)
NEMO: Final = MelSettings(
    n_mels=128,
    fft_size=512,
    window="hann",
    scale="slaney",
    lead=FRAME_LENGTH // 2,
    edges="constant",
    signal_preemphasis=0.97,
    energy_offset=2**-24,
)
WHISPER: Final = MelSettings(
    n_mels=80,
    fft_size=FRAME_LENGTH,
    window="periodic hann",
    scale="slaney",
    lead=FRAME_LENGTH // 2,
    edges="reflect",
    energy_floor=1e-10,
)


def window(settings: MelSettings) -> Floats:
    hann = np.hanning(FRAME_LENGTH + (settings.window == "periodic hann"))[:FRAME_LENGTH]
    return (hann**0.85 if settings.window == "povey" else hann).astype(np.float32)


def filters(settings: MelSettings) -> Floats:
    """Triangular filters, as [FFT bins, mels]."""
    bins = np.fft.rfftfreq(settings.fft_size, 1 / SAMPLE_RATE)
    band = np.array([settings.low_hz, settings.high_hz], np.float64)
    if settings.scale == "kaldi":  # Triangles on the mel scale, of height one.
        low, high = np.log1p(band / 700)
        return _triangles(np.log1p(bins / 700), np.linspace(low, high, settings.n_mels + 2)).astype(np.float32)
    low, high = _to_slaney(band)  # Triangles in hertz, of area one.
    corners = _from_slaney(np.linspace(low, high, settings.n_mels + 2))
    return (_triangles(bins, corners) * 2 / (corners[2:] - corners[:-2])).astype(np.float32)


def _triangles(bins: NDArray[np.floating], corners: NDArray[np.floating]) -> NDArray[np.floating]:
    rising = (bins[:, None] - corners[:-2]) / (corners[1:-1] - corners[:-2])
    falling = (corners[2:] - bins[:, None]) / (corners[2:] - corners[1:-1])
    return np.clip(np.minimum(rising, falling), 0, None)


# Slaney's scale is linear up to 15 mels at 1 kHz, and then takes 27 mels per factor of 6.4.
def _to_slaney(hertz: NDArray[np.floating]) -> NDArray[np.floating]:
    return np.where(hertz < 1000, hertz * 15 / 1000, 15 + 27 * np.log(np.maximum(hertz, 1) / 1000) / np.log(6.4))


def _from_slaney(mels: NDArray[np.floating]) -> NDArray[np.floating]:
    return np.where(mels < 15, mels * 1000 / 15, 1000 * 6.4 ** ((mels - 15) / 27))
