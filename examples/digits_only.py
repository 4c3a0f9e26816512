"""Let the model write nothing but digits, as for a phone number or a code. It needs `stapes[numba]`.

python examples/digits_only.py whisper-base code.wav
"""

import re
import sys

import numba
import numpy as np

import stapes

DIGITS = re.compile(rb"[ 0-9]+")


def only_tokens(vocabulary, pattern):
    """A filter that forbids every token but those that match `pattern`, and the end of the text."""
    forbidden = np.array([not pattern.fullmatch(vocabulary[token]) for token in range(len(vocabulary))])
    forbidden[vocabulary.id_of("<|endoftext|>")] = False

    # The search calls this for each beam at each step, without the GIL. numba freezes `forbidden` into it.
    @numba.cfunc(stapes.SCORE_FILTER_SIGNATURE)
    def score_filter(scores, n_scores, tokens, n_tokens):
        for token in range(n_scores):
            if token >= len(forbidden) or forbidden[token]:
                scores[token] = -np.inf

    return score_filter


if __name__ == "__main__":
    model, audio = sys.argv[1:]
    asr = stapes.load(model)
    options = stapes.AttentionOptions(score_filter=only_tokens(asr.vocabulary, DIGITS))
    print(asr.transcribe(audio, language="en", options=options))
