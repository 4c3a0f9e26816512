"""Samples to log-mel frames: the work on either side of NumPy's FFT."""

cimport cython

import numpy as np

from stapes.errors import ArgumentError

from stapes.nn._matrix cimport divide_up
from stapes.nn._primitives cimport PANEL, FloatWeights, Matrix, Primitives, select_primitives

cdef enum:
    BLOCK_FRAMES = 64  # Their windows and spectra stay in the second-level cache.
    SUM_LANES = 16
    # NumPy transforms a vector's worth of rows at once and any left over one by one. On ARM the two round differently,
    # so none may be left over, or a frame would depend on how the samples were cut.
    FFT_LANES = 8


@cython.final
cdef class MelKernel:
    """Holds only constants, so threads may share it."""

    cdef const Primitives* cpu
    cdef const float[::1] window
    cdef const float[:, ::1] filters  # [bins, mels rounded up to a panel]
    cdef const Py_ssize_t[:, ::1] bands  # For each panel of filters, its first bin and its number of bins.
    cdef Py_ssize_t hop, fft_size, n_mels
    cdef bint remove_mean
    cdef float preemphasis, floor, offset

    def __init__(self, window, filters, *, hop, fft_size, remove_mean, preemphasis, floor, offset):
        if not (0 < hop and 0 < len(window) <= fft_size and len(filters) == fft_size // 2 + 1 and filters.size):
            raise ArgumentError(f"features need at least one mel bin and an FFT of at least {len(window)} points")
        self.cpu = select_primitives()
        self.window = window
        self.n_mels = filters.shape[1]
        self.filters = np.pad(filters, ((0, 0), (0, (PANEL - self.n_mels % PANEL) % PANEL)))
        used = [np.flatnonzero(filters[:, mel:mel + PANEL].any(axis=1)) for mel in range(0, self.n_mels, PANEL)]
        self.bands = np.array([(bins.min(), np.ptp(bins) + 1) if len(bins) else (0, 0) for bins in used], np.intp)
        self.hop, self.fft_size = hop, fft_size
        self.remove_mean, self.preemphasis = remove_mean, preemphasis
        self.floor, self.offset = floor, offset

    def compute(self, const float[::1] samples not None, Py_ssize_t n_frames):
        """The frames that start at `samples[0]` and every hop after, as [n_frames, n_mels]."""
        result = np.empty((n_frames, self.n_mels), np.float32)
        if n_frames == 0:
            return result
        if <object>(n_frames - 1) * self.hop + self.window.shape[0] > samples.shape[0]:
            raise ValueError(f"{samples.shape[0]} samples do not hold {n_frames} frames")

        cdef Py_ssize_t first = 0, count = min(n_frames, <Py_ssize_t>BLOCK_FRAMES)
        windows = np.zeros((divide_up(count, FFT_LANES) * FFT_LANES, self.fft_size), np.float32)
        spectra = np.empty((len(windows), self.filters.shape[0]), np.complex64)
        cdef float[:, ::1] window_rows = windows, spectrum_rows = spectra.view(np.float32), mels = result
        while first < n_frames:
            count = min(count, n_frames - first)
            with nogil:
                self._window_frames(&samples[first * self.hop], count, &window_rows[0, 0])
            # The "forward" scale costs nothing to undo, and keeps NumPy in its float32 loop.
            n_rows = divide_up(count, FFT_LANES) * FFT_LANES
            np.fft.rfft(windows[:n_rows], norm="forward", out=spectra[:n_rows])
            with nogil:
                self._filter_frames(&spectrum_rows[0, 0], count, &mels[first, 0])
            first += count
        return result

    cdef void _window_frames(self, const float* samples, Py_ssize_t n_frames, float* out) noexcept nogil:
        cdef Py_ssize_t _frame, i, length = self.window.shape[0]
        cdef const float* window = &self.window[0]
        cdef float preemphasis = self.preemphasis, scale = self.fft_size, mean = 0
        for _frame in range(n_frames):
            if self.remove_mean:
                mean = _sum(samples, length) / length
            out[0] = (samples[0] - mean) * (1 - preemphasis) * window[0] * scale
            for i in range(1, length):
                out[i] = ((samples[i] - mean) - preemphasis * (samples[i - 1] - mean)) * window[i] * scale
            samples += self.hop
            out += self.fft_size

    cdef void _filter_frames(self, float* spectra, Py_ssize_t n_frames, float* out) noexcept nogil:
        """Overwrites `spectra`, pairs of real and imaginary parts, with their power."""
        cdef Py_ssize_t i, panel, first_bin, n_bins = self.filters.shape[0]
        cdef float floor = self.floor, offset = self.offset
        for i in range(n_frames * n_bins):
            spectra[i] = spectra[2 * i] * spectra[2 * i] + spectra[2 * i + 1] * spectra[2 * i + 1]
        for panel in range(self.bands.shape[0]):
            first_bin = self.bands[panel, 0]
            self.cpu.multiply_float(
                Matrix(spectra + first_bin, n_frames, self.bands[panel, 1], n_bins),
                FloatWeights(&self.filters[first_bin, panel * PANEL], self.filters.shape[1], PANEL, NULL),
                Matrix(out + panel * PANEL, n_frames, min(<Py_ssize_t>PANEL, self.n_mels - panel * PANEL), self.n_mels),
                False,
            )
        for i in range(n_frames * self.n_mels):
            out[i] = max(out[i] + offset, floor)
        self.cpu.log(out, n_frames * self.n_mels)


cdef inline float _sum(const float* values, Py_ssize_t n) noexcept nogil:
    """In independent lanes, which the compiler turns into vector additions."""
    cdef float lanes[SUM_LANES]
    cdef float total = 0
    cdef Py_ssize_t i, lane, whole = n // SUM_LANES
    for lane in range(SUM_LANES):
        lanes[lane] = 0
    for i in range(whole):
        for lane in range(SUM_LANES):
            lanes[lane] += values[i * SUM_LANES + lane]
    for i in range(whole * SUM_LANES, n):
        total += values[i]
    for lane in range(SUM_LANES):
        total += lanes[lane]
    return total
