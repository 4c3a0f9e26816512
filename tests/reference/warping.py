"""Dynamic time warping with the whole table of totals, as OpenAI's Whisper states it."""

import numpy as np


def first_frames(costs):
    n_tokens, n_frames = costs.shape
    totals = np.full((n_tokens + 1, n_frames + 1), np.inf, np.float32)
    moves = np.zeros((n_tokens + 1, n_frames + 1, 2), np.int64)
    totals[0, 0] = 0
    for token in range(1, n_tokens + 1):
        for frame in range(1, n_frames + 1):
            diagonal, above, left = totals[token - 1, frame - 1], totals[token - 1, frame], totals[token, frame - 1]
            if diagonal < above and diagonal < left:
                up, back = 1, 1
            elif above < diagonal and above < left:
                up, back = 1, 0
            else:
                up, back = 0, 1
            totals[token, frame] = costs[token - 1, frame - 1] + totals[token - up, frame - back]
            moves[token, frame, 0], moves[token, frame, 1] = up, back
    firsts = np.zeros(n_tokens, np.int64)
    token, frame = n_tokens, n_frames
    while token > 0 and frame > 0:
        firsts[token - 1] = frame - 1
        token, frame = token - moves[token, frame, 0], frame - moves[token, frame, 1]
    return firsts
