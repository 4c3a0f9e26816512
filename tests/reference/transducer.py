"""Transducer searches over plain arrays: one frame, one hypothesis and one full softmax at a time."""

from typing import NamedTuple

import numpy as np

from stapes.nn.packing import pack_float, pack_int8, quantize
from stapes.search.transducer._stateless import StatelessHead

UNKNOWN = 2


class Weights(NamedTuple):
    embedding: np.ndarray  # [1 + tokens, width]; the first row stands before the first token
    mixing: np.ndarray  # [2, 4, width]
    projection: np.ndarray
    projection_bias: np.ndarray
    output: np.ndarray
    output_bias: np.ndarray


def random_weights(seed, width, n_tokens, blank_lead):
    random = np.random.default_rng(seed)

    def normal(scale, *shape):
        return scale * random.standard_normal(shape, np.float32)

    weights = Weights(
        normal(1, n_tokens + 1, width),
        normal(0.4, 2, 4, width),
        normal(width**-0.5, width, width),
        normal(0.1, width),
        normal(3 * width**-0.5, width, n_tokens),
        normal(0.1, n_tokens),
    )
    weights.output_bias[0] = blank_lead
    return weights


def compiled_head(weights, int8=False):
    output = pack_float(weights.output, weights.output_bias)
    return StatelessHead(
        {
            "embedding": weights.embedding,
            "mixing": weights.mixing,
            "projection": pack_float(weights.projection, weights.projection_bias),
            "output": pack_int8(*quantize(weights.output), weights.output_bias) if int8 else output,
        }
    )


def affine(x, matrix, bias):
    result = bias.copy()
    for row in range(len(x)):
        for column in range(len(bias)):
            result[column] += x[row] * matrix[row, column]
    return result


def predict(weights, older, newer):
    hidden = np.zeros(weights.embedding.shape[1], np.float32)
    for channel in range(len(hidden)):
        for member in range(4):
            source = channel // 4 * 4 + member
            hidden[channel] += weights.mixing[0, member, channel] * weights.embedding[older + 1, source]
            hidden[channel] += weights.mixing[1, member, channel] * weights.embedding[newer + 1, source]
    return affine(np.maximum(hidden, np.float32(0)), weights.projection, weights.projection_bias)


def logprobs(weights, frame, predicted, blank_penalty):
    logits = affine(np.tanh(frame + predicted), weights.output, weights.output_bias)
    logits[0] -= blank_penalty
    logits -= logits.max()
    return logits - np.log(np.exp(logits).sum())


def greedy(weights, encoded, blank_penalty, most_symbols):
    """Return (token, frame, duration, log-probability) for each token."""
    older, newer, emissions = -1, 0, []
    predicted = predict(weights, older, newer)
    for frame in range(len(encoded)):
        for _ in range(most_symbols):
            scores = logprobs(weights, encoded[frame], predicted, blank_penalty)
            token = int(scores.argmax())
            if token in (0, UNKNOWN):
                break
            emissions.append((token, frame, 1, scores[token]))
            older, newer = newer, token
            predicted = predict(weights, older, newer)
    return emissions


def beam(weights, encoded, width):
    """Return the best hypothesis's tokens."""
    sequences, totals, predictions = [[-1, 0]], [0.0], [predict(weights, -1, 0)]
    n_tokens = len(weights.output_bias)
    for frame in encoded:
        scores = np.empty(len(sequences) * n_tokens)
        for parent in range(len(sequences)):
            scores[parent * n_tokens : (parent + 1) * n_tokens] = logprobs(weights, frame, predictions[parent], 0.0)
            scores[parent * n_tokens : (parent + 1) * n_tokens] += totals[parent]
        parents, parent_predictions = sequences, predictions
        sequences, totals, predictions = sequences[:0], totals[:0], predictions[:0]
        for _ in range(min(width, len(scores))):
            best = int(scores.argmax())
            parent, token, total = best // n_tokens, best % n_tokens, scores[best]
            scores[best] = -np.inf
            sequence, predicted = parents[parent].copy(), parent_predictions[parent]
            if token not in (0, UNKNOWN):
                sequence.append(token)
                predicted = predict(weights, sequence[-2], token)
            for twin in range(len(sequences)):
                if sequences[twin] == sequence:
                    totals[twin] = np.logaddexp(totals[twin], total)
                    break
            else:
                sequences.append(sequence)
                totals.append(total)
                predictions.append(predicted)
    per_token = np.array([totals[index] / len(sequences[index]) for index in range(len(totals))])
    return sequences[per_token.argmax()][2:]
