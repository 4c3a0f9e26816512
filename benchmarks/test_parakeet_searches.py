"""Parakeet's searches over 10 s at their real size in float32, beside the NumPy loops of the tests."""

import numpy as np
import pytest

from stapes.search.transducer.planning import SearchPlan

from reference import nemo_search

pytestmark = [pytest.mark.parametrize("side", ["stapes", "numpy"]), pytest.mark.parametrize("beam_size", [1, 4])]

N_FRAMES, MOST_SYMBOLS = 125, 10


def compiled_tokens(head, beam_size, encoded):
    search = SearchPlan(head, beam_size, {"most_symbols": MOST_SYMBOLS}).new_search()
    search.advance(encoded)
    return [token for token, *_ in search.best()]


@pytest.mark.parametrize(("name", "durations", "blank_lead"), [("TDT", [0, 1, 2, 3, 4], 7), ("RNN-T", [], 11)])
def test_lstm_transducer(benchmark, side, beam_size, name, durations, blank_lead):
    model = nemo_search.Transducer(0, 1024, 640, 8193, durations, blank_lead)
    head, encoded = model.compiled(), np.random.default_rng(0).standard_normal((N_FRAMES, 1024), np.float32)

    def plain():
        if beam_size > 1:
            return model.beam(encoded, beam_size, MOST_SYMBOLS)
        return [token for token, *_ in model.greedy(encoded, MOST_SYMBOLS)]

    benchmark.group = f"{name} search with beam {beam_size}, {N_FRAMES} frames"
    found = benchmark(compiled_tokens, head, beam_size, encoded) if side == "stapes" else benchmark(plain)
    assert found == plain()
    assert len(found) > 10


def test_ctc(benchmark, side, beam_size):
    head, logits = nemo_search.ctc_head(1025), 3 * np.random.default_rng(0).standard_normal((N_FRAMES, 1025), "f")
    logits[:, -1] += 10

    def plain():
        if beam_size > 1:
            return nemo_search.ctc_beam(logits @ layer, beam_size)
        return [token for token, *_ in nemo_search.ctc_greedy(logits @ layer)]

    layer = np.eye(1025, dtype=np.float32)
    benchmark.group = f"CTC layer and search with beam {beam_size}, {N_FRAMES} frames"
    found = benchmark(compiled_tokens, head, beam_size, logits) if side == "stapes" else benchmark(plain)
    assert found == plain()
    assert len(found) > 10
