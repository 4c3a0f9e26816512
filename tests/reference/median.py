"""The median filter, by sorting every window."""

import numpy as np


def shortened_median(frames, width):
    """Filter each column of `[frames, columns]`; windows shorten at the ends and take their upper middle value."""
    reach = max(width // 2, 0)
    medians = np.empty_like(frames)
    for frame in range(frames.shape[0]):
        for column in range(frames.shape[1]):
            window = np.sort(frames[max(frame - reach, 0) : frame + reach + 1, column])
            medians[frame, column] = window[len(window) // 2]
    return medians
