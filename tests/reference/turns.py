"""NeMo's post-processing of one speaker, as four passes over a whole recording. Times are in milliseconds."""

import numpy as np


def find_turns(probabilities, onset, offset, pad_onset, pad_offset, shortest_turn, shortest_gap):
    steps = np.repeat(probabilities, 8)
    spans = []
    start = -1
    for index in range(len(steps)):
        if start < 0:
            start = 10 * index if steps[index] > onset else -1
        elif steps[index] < offset:
            spans.append((start, 10 * index))
            start = -1
    if start >= 0:
        spans.append((start, 10 * (len(steps) - 1)))

    merged = []
    for start, end in spans:
        if merged and start - pad_onset <= merged[-1][1]:
            merged[-1] = (merged[-1][0], end + pad_offset)
        else:
            merged.append((max(start - pad_onset, 0), end + pad_offset))

    turns = []
    for start, end in merged:
        if end - start >= max(shortest_turn, 1):
            if turns and start - turns[-1][1] < shortest_gap:
                turns[-1] = (turns[-1][0], end)
            else:
                turns.append((start, end))
    return turns
