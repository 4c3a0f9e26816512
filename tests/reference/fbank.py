"""Kaldi's filter bank, one frame and one bin at a time."""

import numpy as np


def fbank(samples, window, filters):
    """`filters` is [257, mels]. The signal is mirrored at both ends, and frames are 400 samples, 160 apart."""
    size, n_bits = 512, 9
    turns = np.exp(-2j * np.pi * np.arange(size // 2) / size)
    reversed_bits = np.zeros(size, np.int64)
    for index in range(size):
        for bit in range(n_bits):
            reversed_bits[index] |= (index >> bit & 1) << (n_bits - 1 - bit)
    supports = [np.flatnonzero(filters[:, mel]) for mel in range(filters.shape[1])]
    result = np.zeros(((len(samples) + 80) // 160, filters.shape[1]), np.float32)
    frame, spectrum = np.zeros(len(window)), np.zeros(size, np.complex128)
    for time in range(len(result)):
        for offset in range(len(window)):
            index = 160 * time - 120 + offset
            while not 0 <= index < len(samples):
                index = -index - 1 if index < 0 else 2 * len(samples) - 1 - index
            frame[offset] = samples[index]
        frame -= frame.mean()
        spectrum[:] = 0
        for offset in range(len(window)):
            spectrum[reversed_bits[offset]] = (frame[offset] - 0.97 * frame[max(offset - 1, 0)]) * window[offset]
        for stage in range(n_bits):
            half = 1 << stage
            for start in range(0, size, 2 * half):
                for low in range(start, start + half):
                    odd = spectrum[low + half] * turns[(low - start) * (size // 2 // half)]
                    spectrum[low + half] = spectrum[low] - odd
                    spectrum[low] += odd
        for mel in range(filters.shape[1]):
            energy = 0.0
            for index in supports[mel]:
                energy += (spectrum[index].real ** 2 + spectrum[index].imag ** 2) * filters[index, mel]
            result[time, mel] = np.log(max(energy, 2.0**-23))
    return result
