import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stapes import StapesError
from stapes.search._hotwords import HotwordGraph
from stapes.search.transducer._beam import BeamSearch
from stapes.search.transducer._search import GreedySearch

from reference import nemo_search
from reference import transducer as plain

WIDTH, N_TOKENS = 12, 9
seeds = st.integers(0, 10_000)


def case(seed, n_frames=30):
    weights = plain.random_weights(seed, WIDTH, N_TOKENS, blank_lead=3)
    return weights, np.random.default_rng(seed).standard_normal((n_frames, WIDTH), np.float32)


def searched(search, encoded, piece):
    for start in range(0, len(encoded), piece):
        search.advance(encoded[start : start + piece])
    return search.best()


@given(seeds, st.sampled_from([0.0, 1.5]), st.sampled_from([1, 2, 10]), st.integers(1, 9))
def test_greedy_search_equals_the_plain_loop(seed, blank_penalty, most_symbols, piece):
    weights, encoded = case(seed)
    search = GreedySearch(
        plain.compiled_head(weights), unknown=plain.UNKNOWN, blank_penalty=blank_penalty, most_symbols=most_symbols
    )
    expected = plain.greedy(weights, encoded, blank_penalty, most_symbols)
    np.testing.assert_allclose(searched(search, encoded, piece), expected, atol=1e-4)
    assert search.frame == len(encoded)


@given(seeds, st.sampled_from([1, 2, 4, 12]), st.integers(1, 9))
def test_beam_search_equals_the_plain_loop(seed, width, piece):
    weights, encoded = case(seed)
    search = BeamSearch(plain.compiled_head(weights), width, unknown=plain.UNKNOWN)
    assert [token for token, *_ in searched(search, encoded, piece)] == plain.beam(weights, encoded, width)


@given(seeds)
def test_committing_changes_no_token_of_greedy_search(seed):
    weights, encoded = case(seed)
    search, emissions = GreedySearch(plain.compiled_head(weights)), []
    for frame in encoded:
        search.advance(frame[None])
        emissions += search.best()[:-1]
        search.commit(len(search.best()[:-1]))
    assert emissions + search.best() == searched(GreedySearch(plain.compiled_head(weights)), encoded, 30)


@given(seeds)
def test_a_beam_keeps_the_rest_of_its_best_hypothesis_after_a_commit(seed):
    weights, encoded = case(seed)
    search = BeamSearch(plain.compiled_head(weights), 4)
    before = searched(search, encoded, 30)
    search.commit(len(before) // 2)
    assert search.best() == before[len(before) // 2 :]


def test_blank_wins_a_tie():
    weights, encoded = case(0)
    weights.output[:], weights.output_bias[:] = 0, 0
    assert searched(GreedySearch(plain.compiled_head(weights)), encoded, 30) == []


@pytest.mark.parametrize("open_search", [GreedySearch, lambda head: BeamSearch(head, 4)])
def test_scores_that_are_not_numbers_raise(open_search):
    weights, encoded = case(0)
    with pytest.raises(StapesError, match="not numbers"):
        open_search(plain.compiled_head(weights)).advance(encoded * np.float32("nan"))


durations = st.sampled_from([[], [0, 1, 2, 3, 4], [1, 4]])


@given(seeds, durations, st.sampled_from([1, 2, 10]), st.integers(1, 30))
def test_greedy_search_with_an_lstm_equals_the_plain_loop(seed, durations, most_symbols, piece):
    model, (_, encoded) = nemo_search.Transducer(seed, WIDTH, 10, N_TOKENS, durations, blank_lead=2), case(seed)
    found = searched(GreedySearch(model.compiled(), most_symbols=most_symbols), encoded, piece)
    np.testing.assert_allclose(found, model.greedy(encoded, most_symbols), atol=1e-4)


@given(seeds, durations, st.sampled_from([1, 2, 4, 12]), st.sampled_from([1, 3]), st.integers(1, 12))
def test_beam_search_with_an_lstm_equals_the_plain_loop(seed, durations, width, most_symbols, piece):
    model, (_, encoded) = nemo_search.Transducer(seed, WIDTH, 10, N_TOKENS, durations, blank_lead=2), case(seed, 12)
    found = searched(BeamSearch(model.compiled(), width, most_symbols=most_symbols), encoded, piece)
    assert [token for token, *_ in found] == model.beam(encoded, width, most_symbols)


def test_an_lstm_head_reports_frames_that_are_not_numbers():
    head = nemo_search.Transducer(0, WIDTH, 10, N_TOKENS, [0, 1], blank_lead=2).compiled()
    with pytest.raises(StapesError, match="not numbers"):
        GreedySearch(head).advance(np.full((3, WIDTH), np.nan, np.float32))


@given(seeds, st.sampled_from([1, 2, 4, 12]), st.integers(1, 30))
def test_ctc_searches_equal_the_plain_loops(seed, width, piece):
    logits, head = 2 * np.random.default_rng(seed).standard_normal((30, 4), np.float32), nemo_search.ctc_head(4)
    np.testing.assert_allclose(searched(GreedySearch(head), logits, piece), nemo_search.ctc_greedy(logits), atol=1e-4)
    found = searched(BeamSearch(head, width), logits, piece)
    assert [token for token, *_ in found] == nemo_search.ctc_beam(logits, width)


def test_a_hotword_replaces_every_repeat_of_a_ctc_token_in_greedy_search():
    search = GreedySearch(nemo_search.ctc_head(3), hotwords=HotwordGraph([0.0], [{1: (0, 2.0)}], 3))
    logits = np.array([[5, 4.5, 0], [5, 4.5, 0], [0, 0, 5]], np.float32)
    assert [emission[:3] for emission in searched(search, logits, 3)] == [(1, 0, 2)]


def test_a_repeat_of_a_ctc_token_earns_no_second_bonus():
    search = BeamSearch(nemo_search.ctc_head(3), 4, hotwords=HotwordGraph([0.0], [{1: (0, 4.0)}], 3))
    logits = np.array([[0, 5, 0], [1, 0, 3]], np.float32)
    assert [emission[:3] for emission in searched(search, logits, 2)] == [(1, 0, 1)]
