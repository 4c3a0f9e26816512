"""NeMo's heads and searches over plain arrays: one hypothesis and one full softmax at a time."""

from collections import defaultdict
from itertools import groupby
from typing import NamedTuple

import numpy as np

from stapes.nn.packing import pack_float, pack_int8, quantize
from stapes.search._ctc import CtcHead
from stapes.search.transducer._lstm import LstmHead


def log_softmax(logits):
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


class Hypothesis(NamedTuple):
    score: float
    tokens: tuple
    frame: int
    n_symbols: int
    state: tuple


class Transducer:
    """A random LSTM predictor and joiner. Without `durations` it is RNN-T."""

    def __init__(self, seed, width, size, n_tokens, durations, blank_lead):
        random = np.random.default_rng(seed)

        def linear(n_inputs, n_outputs, gain=1):
            weights = gain * n_inputs**-0.5 * random.standard_normal((n_inputs, n_outputs), np.float32)
            return weights, 0.1 * random.standard_normal(n_outputs, np.float32)

        self.blank, self.durations = n_tokens - 1, durations
        self.embedding = random.standard_normal((n_tokens, size), np.float32)
        self.layers = [{"input": linear(size, 4 * size, 2), "recurrent": linear(size, 4 * size)} for _ in range(2)]
        self.prediction_projection, self.frame_projection = linear(size, size, 3), linear(width, size)
        self.output = linear(size, n_tokens + len(durations), 3)
        self.output[1][self.blank] = blank_lead

    def compiled(self, int8=False):
        def pack(weights, bias):
            return pack_int8(*quantize(weights), bias) if int8 else pack_float(weights, bias)

        tree = {name: pack(*getattr(self, name)) for name in ("prediction_projection", "frame_projection", "output")}
        layers = [{name: pack(*linear) for name, linear in layer.items()} for layer in self.layers]
        return LstmHead(tree | {"embedding": self.embedding, "layers": layers, "durations": self.durations})

    def start(self):
        zeros = np.zeros_like(self.embedding[0])
        return self.read(self.blank, [(zeros, zeros)] * len(self.layers))

    def read(self, token, state):
        x, after = self.embedding[token], []
        for layer, (output, cell) in zip(self.layers, state, strict=True):
            i, f, g, o = np.split(affine(x, layer["input"]) + affine(output, layer["recurrent"]), 4)
            new_cell = sigmoid(f) * cell + sigmoid(i) * np.tanh(g)
            x = sigmoid(o) * np.tanh(new_cell)
            after.append((x, new_cell))
        return after

    def logprobs(self, frame, state):
        """Those of the tokens, and those of the durations by their length."""
        hidden = affine(frame, self.frame_projection) + affine(state[-1][0], self.prediction_projection)
        tokens, durations = np.split(affine(np.maximum(hidden, 0), self.output), [self.blank + 1])
        by_length = dict(zip(self.durations, log_softmax(durations), strict=True)) if self.durations else {0: 0.0}
        return log_softmax(tokens), by_length

    def greedy(self, encoded, most_symbols):
        """Return (token, frame, duration, log-probability) for each token."""
        frame, n_symbols, state, emissions = 0, 0, self.start(), []
        while frame < len(encoded):
            tokens, durations = self.logprobs(encoded[frame], state)
            token, duration = int(tokens.argmax()), max(durations, key=durations.get)
            if token != self.blank:
                emissions.append((token, frame, max(duration, 1), tokens[token]))
                state, n_symbols = self.read(token, state), n_symbols + 1
            if duration or token == self.blank or n_symbols == most_symbols:
                frame, n_symbols = frame + max(duration, 1), 0
        return emissions

    def beam(self, encoded, width, most_symbols):
        """Return the best hypothesis's tokens."""
        beam = [Hypothesis(0.0, (), 0, 0, self.start())]
        while (frame := min(hypothesis.frame for hypothesis in beam)) < len(encoded):
            steps = [(waiting.score, waiting, None, 0) for waiting in beam if waiting.frame > frame]
            for due in (hypothesis for hypothesis in beam if hypothesis.frame == frame):
                tokens, durations = self.logprobs(encoded[frame], due.state)
                for token in np.argsort(-tokens)[:width]:
                    steps += [(due.score + tokens[token] + odds, due, token, n) for n, odds in durations.items()]
            merged = {}
            for score, *step in sorted(steps, key=lambda step: -step[0])[:width]:
                new = self.after(*step, most_symbols)
                twin = merged.get((new.tokens, new.frame), new._replace(score=-np.inf))
                merged[new.tokens, new.frame] = twin._replace(score=np.logaddexp(twin.score, score))
            beam = list(merged.values())
        return list(max(beam, key=lambda hypothesis: hypothesis.score / (1 + len(hypothesis.tokens))).tokens)

    def after(self, hypothesis, token, duration, most_symbols):
        if token is None:
            return hypothesis
        score, tokens, frame, n_symbols, state = hypothesis
        if token != self.blank:
            tokens, n_symbols, state = (*tokens, token), n_symbols + 1, self.read(token, state)
        if duration or token == self.blank or n_symbols == most_symbols:
            frame, n_symbols = frame + max(duration, 1), 0
        return Hypothesis(score, tokens, frame, n_symbols, state)


def affine(x, linear):
    return x @ linear[0] + linear[1]


def ctc_head(n_tokens):
    """One whose frames are its logits."""
    return CtcHead({"output": pack_float(np.eye(n_tokens, dtype=np.float32), np.zeros(n_tokens, np.float32))})


def ctc_greedy(logits):
    logprobs, frame, emissions = log_softmax(logits), 0, []
    for token, repeats in groupby(logits.argmax(axis=1).tolist()):
        duration = len(list(repeats))
        if token != logits.shape[1] - 1:
            emissions.append((token, frame, duration, logprobs[frame, token]))
        frame += duration
    return emissions


def ctc_beam(logits, width):
    """Return the best prefix. One that ends in a blank is kept apart from the same one that does not."""
    blank = logits.shape[1] - 1
    beam = {((), blank): 0.0}
    for logprobs in log_softmax(logits):
        steps = [
            (score + logprobs[token], prefix if token in (blank, last) else (*prefix, token), token)
            for (prefix, last), score in beam.items()
            for token in np.argsort(-logprobs)[:width]
        ]
        beam = defaultdict(lambda: -np.inf)
        for score, prefix, token in sorted(steps, reverse=True)[:width]:
            beam[prefix, token] = np.logaddexp(beam[prefix, token], score)
    return list(max(beam, key=lambda key: beam[key] / (1 + len(key[0])))[0])
