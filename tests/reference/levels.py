"""The speech detector's first stage, frame by frame in NumPy."""

import numpy as np


def measure(log_powers):
    powers = np.exp(log_powers.astype(np.float64))
    smoothed = np.array([powers[max(frame - 3, 0) : frame + 1].mean(axis=0) for frame in range(len(powers))])
    levels, thresholds = np.zeros((2, len(powers)))
    for frame in range(len(powers)):
        recent = slice(max(frame // 50 - 7, 0) * 50, frame + 1)
        floors = smoothed[recent].min(axis=0)
        levels[frame] = 10 * np.log10((smoothed[frame] * np.minimum(10 * np.sort(floors)[8] / floors, 1)).sum())
        thresholds[frame] = levels[recent].min() + np.clip(0.35 * np.ptp(levels[recent]), 4, 18)
    return levels, thresholds
