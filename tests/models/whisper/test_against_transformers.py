"""The references come from tools/references/whisper.py."""

import json

import numpy as np
import pytest

from stapes.models.transformer.decoder import Reading
from stapes.models.whisper.window import features_of, make_window
from stapes.sources.checks import relative_error

from support import ROOT, SPEECH, read_flac

REFERENCES = ROOT / "tests/data/references"
ROWS = [json.loads(line) for line in (REFERENCES / "whisper-tiny.jsonl").read_text().splitlines()]


def test_untouched_tokens_language_and_times(untouched):
    gaps = []
    for row in ROWS:
        transcript = untouched.transcribe(SPEECH / row["clip"], word_times=True, **row["arguments"])
        [segment] = transcript.segments
        assert ([token.id for token in segment.tokens], transcript.language) == (row["tokens"], row["language"]), row
        # transformers says when each token ends, except for the first.
        gaps += [abs(token.start - end) for token, end in zip(segment.tokens[2:], row["ends"][1:-1], strict=True)]
    assert np.median(gaps) <= 0.06


@pytest.mark.parametrize(("model", "tolerance"), [("untouched", 1e-3), ("exact", 1e-3), ("tiny", 0.2)])
def test_logits(request, model, tolerance):
    expected = np.load(REFERENCES / "whisper-tiny.npz")
    network = request.getfixturevalue(model)._model.network.network
    features = features_of(read_flac(SPEECH / str(expected["clip"])), 80)
    window, tokens = make_window(features, None), expected["tokens"].tolist()
    context = network.decoder.context(network.listen(window), 1, len(tokens), window.log_weights)
    [logits] = network.decoder.read([Reading(context, tokens, range(len(tokens)))])
    ours, theirs = (rows - rows.mean(axis=1, keepdims=True) for rows in (logits[:, ::50], expected["logits"]))
    assert relative_error(ours, theirs) < tolerance
