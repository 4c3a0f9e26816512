"""NeMo's beam search and euhadra's gates, written plainly. Each hypothesis is scored from its whole text."""

import math
from typing import NamedTuple

import numpy as np


class Beam(NamedTuple):
    tokens: tuple = ()
    logprobs: tuple = ()
    score: float = 0.0
    ended: bool = False


def log_softmax(logits):
    shifted = logits.astype(np.float64) - logits.max()
    return shifted - np.log(np.exp(shifted).sum())


def apply_gates(logprobs, tokens, rules, options):
    scores = logprobs.copy()
    for token in set(tokens):
        scores[token] *= options.repetition_penalty
    if len(tokens) < math.ceil(options.min_token_to_frame_ratio * rules.n_frames):
        scores[rules.end_token] = -np.inf
    lead = scores[rules.end_token] - np.delete(scores, rules.end_token).max()
    if options.eos_confidence_margin and lead < options.eos_confidence_margin:
        scores[rules.end_token] = -np.inf
    return scores


def children(beam, logits_after, rules, width, options):
    logits = np.array(logits_after(beam.tokens))
    logits[[*rules.suppressed, *(() if beam.tokens else rules.suppressed_first)]] = -np.inf
    logprobs = log_softmax(logits)
    scores = apply_gates(logprobs, beam.tokens, rules, options)
    for token in np.argsort(-scores, kind="stable")[:width].tolist():
        if scores[token] == -np.inf:
            break
        if token == rules.end_token:
            yield beam._replace(score=beam.score + scores[token], ended=True)
        else:
            yield Beam((*beam.tokens, token), (*beam.logprobs, logprobs[token]), beam.score + scores[token])


def beam_search(logits_after, rules, width, options):
    """`logits_after(tokens)` scores the token that follows the prompt and `tokens`."""

    def normalized(score, tokens):
        return score / ((5 + 1 + rules.prompt_length + len(tokens)) / 6) ** options.length_penalty

    beams = [Beam()]
    for _ in range(rules.max_tokens):
        candidates = [
            (normalized(child.score, beam.tokens), child)
            for beam in beams
            for child in ([beam] if beam.ended else children(beam, logits_after, rules, width, options))
        ]
        beams = [child for _, child in sorted(candidates, key=lambda candidate: -candidate[0])[:width]]
    return max(beams, key=lambda beam: normalized(beam.score, beam.tokens))
