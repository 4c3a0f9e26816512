"""Each kernel as a practised NumPy user would write it: the alternative to compiling anything."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from reference.transducer import UNKNOWN


def fbank(samples, window, filters):
    frames = sliding_window_view(np.pad(samples, (120, 400), "symmetric"), 400)[::160][: (len(samples) + 80) // 160]
    frames = frames - frames.mean(axis=1, keepdims=True)
    frames -= 0.97 * np.concatenate([frames[:, :1], frames[:, :-1]], axis=1)
    spectra = np.fft.rfft(frames * window, 512)
    return np.log(np.maximum((spectra.real**2 + spectra.imag**2) @ filters, 2.0**-23))


def log_softmax(logits):
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def _predict(weights, context):
    embedded = weights.embedding[np.add(context, 1)].reshape(2, -1, 4)
    hidden = np.einsum("pgm,pmgc->gc", embedded, weights.mixing.reshape(2, 4, -1, 4)).ravel()
    return np.maximum(hidden, 0) @ weights.projection + weights.projection_bias


def _join(weights, frame, predicted):
    return np.tanh(frame + predicted) @ weights.output + weights.output_bias


def greedy(weights, encoded):
    tokens = [-1, 0]
    predicted = _predict(weights, tokens)
    for frame in encoded:
        token = int(_join(weights, frame, predicted).argmax())
        if token not in (0, UNKNOWN):
            tokens.append(token)
            predicted = _predict(weights, tokens[-2:])
    return tokens[2:]


def beam(weights, encoded, width):
    totals, predictions = {(-1, 0): 0.0}, {(-1, 0): _predict(weights, (-1, 0))}
    for frame in encoded:
        parents = list(totals)
        scores = log_softmax(_join(weights, frame, np.stack([predictions[parent[-2:]] for parent in parents])))
        scores = scores + np.array(list(totals.values()))[:, None]
        totals = {}
        for best in np.argpartition(scores, -width, axis=None)[-width:].tolist():
            parent, token = divmod(best, scores.shape[1])
            sequence = parents[parent] if token in (0, UNKNOWN) else (*parents[parent], token)
            totals[sequence] = np.logaddexp(totals.get(sequence, -np.inf), scores[parent, token])
            if sequence[-2:] not in predictions:
                predictions[sequence[-2:]] = _predict(weights, sequence[-2:])
    return list(max(totals, key=lambda sequence: totals[sequence] / len(sequence))[2:])


def top_k(scores, k):
    ids = np.argpartition(scores, -k)[-k:]
    ids = ids[np.argsort(-scores[ids])]
    return ids, log_softmax(scores)[ids]


def copy_parents(cache, parents, n_filled):
    moved = np.flatnonzero(parents != np.arange(len(parents)))
    cache[:, moved, :, :n_filled] = cache[:, parents[moved], :, :n_filled]


def median(rows, width):
    """With the edges reflected."""
    windows = sliding_window_view(np.pad(rows, ((0, 0), (width // 2, width // 2)), "reflect"), width, axis=1)
    return np.sort(windows)[..., width // 2]


def first_frames(costs):
    """A row's totals are a running minimum, once its costs are summed from the left."""
    totals = np.full((costs.shape[0] + 1, costs.shape[1] + 1), np.inf)
    totals[0, 0] = 0
    for token, row in enumerate(costs):
        sums = np.cumsum(row, dtype=np.float64)
        entering = np.minimum(totals[token, :-1], totals[token, 1:]) + row
        totals[token + 1, 1:] = np.minimum.accumulate(entering - sums) + sums
    return _trace_back(totals)


def _trace_back(totals):
    firsts = np.zeros(totals.shape[0] - 1, np.int64)
    token, frame = totals.shape[0] - 2, totals.shape[1] - 2
    while token >= 0 and frame >= 0:
        firsts[token] = frame
        diagonal, above, left = totals[token, frame], totals[token, frame + 1], totals[token + 1, frame]
        if diagonal < above and diagonal < left:
            token, frame = token - 1, frame - 1
        elif above < diagonal and above < left:
            token -= 1
        else:
            frame -= 1
    return firsts
