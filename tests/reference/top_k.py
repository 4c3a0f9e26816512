"""The best log-probabilities, by inserting each score into a sorted list."""

import numpy as np


def top_k(scores, k):
    ids, values = np.zeros(k, np.int32), np.full(k, -np.inf, np.float32)
    highest, total = scores.max(), 0.0
    for index in range(len(scores)):
        total += np.exp(scores[index] - highest)
        place = k
        while place > 0 and values[place - 1] < scores[index]:
            place -= 1
            if place + 1 < k:
                ids[place + 1], values[place + 1] = ids[place], values[place]
        if place < k:
            ids[place], values[place] = index, scores[index]
    return ids, values - highest - np.log(total)
