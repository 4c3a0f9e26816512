import ctypes
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stapes.errors import ArgumentError, ModelError
from stapes.search.seq2seq.options import SCORE_FILTER_SIGNATURE, AttentionOptions
from stapes.search.seq2seq.search import Rules, Start, advance_each, search_in_step

from reference.attention_search import beam_search, log_softmax

END, PROMPT = 3, (7, 8)
RULES = Rules(END, len(PROMPT), max_tokens=100, usual_tokens=40)
PLAIN = AttentionOptions()
c_filter = ctypes.CFUNCTYPE(
    None, ctypes.POINTER(ctypes.c_float), ctypes.c_int64, ctypes.POINTER(ctypes.c_int32), ctypes.c_int64
)


def search(step, first_scores, rules, width, options):
    return search_in_step([Start(step, first_scores, rules)], advance_each, width, options)[0]


class ToyDecoder:
    """Knows a row's text only from its cache, so that a wrong copy changes the scores."""

    def __init__(self, logits_after, width, rules):
        self.logits_after = logits_after
        self.cache = np.full((2, width, 2, len(PROMPT) + rules.max_tokens, 3), -1, np.int16)
        self.cache[:, 0, :, : len(PROMPT)] = np.array(PROMPT)[:, None]
        self.steps = 0

    def advance(self, tokens, position):
        self.steps += 1
        self.cache[:, :, :, position] = tokens[:, None, None]
        filled = self.cache[:, :, :, : position + 1]
        rows = filled[0, :, 0, :, 0]
        assert (filled == rows[:, None, :, None]).all()
        assert (rows[:, : len(PROMPT)] == PROMPT).all()
        return np.stack([self.logits_after(tuple(row[len(PROMPT) :].tolist())) for row in rows])


def run(logits_after, width=1, rules=RULES, options=PLAIN):
    return search(ToyDecoder(logits_after, width, rules), logits_after(()), rules, width, options)


def random_model(seed, n_vocabulary, sharpness=2.0):
    def logits_after(tokens):
        logits = np.random.default_rng([seed, len(tokens), *tokens]).normal(0, sharpness, n_vocabulary)
        logits[END] += 0.7 * len(tokens) - 3
        return logits.astype(np.float32)

    return logits_after


def reciting(text):
    def logits_after(tokens):
        logits = np.linspace(-20, -21, 64, dtype=np.float32)
        logits[text[len(tokens)] if len(tokens) < len(text) else END] = 0
        return logits

    return logits_after


@settings(max_examples=150)
@given(
    seed=st.integers(0, 10_000),
    n_vocabulary=st.sampled_from([6, 9, 40, 700]),
    sharpness=st.sampled_from([0.5, 2.0, 6.0]),
    width=st.integers(1, 7),
    max_tokens=st.integers(1, 15),
    suppress=st.booleans(),
    options=st.builds(
        AttentionOptions,
        repetition_penalty=st.sampled_from([1.0, 2.0]),
        min_token_to_frame_ratio=st.sampled_from([0.0, 0.25]),
        eos_confidence_margin=st.sampled_from([0.0, 2.0]),
        length_penalty=st.sampled_from([0.0, 0.6, 1.0, 3.0]),
    ),
)
def test_equals_the_plain_search(seed, n_vocabulary, sharpness, width, max_tokens, suppress, options):
    rules = replace(RULES, max_tokens=max_tokens, n_frames=18)
    if suppress:
        rules = replace(rules, suppressed=(1, 5), suppressed_first=(END, 2))
    model = random_model(seed, n_vocabulary, sharpness)
    found, expected = run(model, width, rules, options), beam_search(model, rules, width, options)
    assert found.tokens == expected.tokens
    assert found.logprobs == pytest.approx(expected.logprobs, abs=1e-4)
    assert found.capped == (not expected.ended)


@pytest.mark.parametrize("width", [1, 4])
def test_texts_searched_in_step_share_their_passes_and_keep_their_caches(width):
    models = [random_model(seed, 9, sharpness=1.0) for seed in range(40)]
    starts = [Start(ToyDecoder(model, width, RULES), model(()), RULES) for model in models]
    passes = []

    def advance(moves):
        passes.append(len(moves))
        return [decoder.advance(tokens, position) for decoder, tokens, position in moves]

    found = search_in_step(starts, advance, width, PLAIN)
    assert found == [run(model, width) for model in models]
    assert len(passes) == max(start.step.steps for start in starts)
    assert passes[0] > passes[-1]
    for start, best in zip(starts, found, strict=True):
        read = PROMPT + best.tokens
        assert tuple(start.step.cache[0, best.beam, 0, : len(read), 0]) == read


def test_the_end_counts_in_the_mean():
    model = random_model(1, 40)
    found = run(model)
    assert found.end_logprob == pytest.approx(log_softmax(model(found.tokens))[END], abs=1e-5)
    assert found.mean_logprob == pytest.approx(np.mean([*found.logprobs, found.end_logprob]))


def test_a_tie_goes_to_the_lowest_id():
    logits = np.zeros(2000, np.float32)
    logits[[1700, 900]] = 1
    assert run(lambda _: logits, rules=replace(RULES, max_tokens=2)).tokens == (900, 900)


@pytest.mark.parametrize("width", [1, 4])
class TestEnding:
    def test_an_immediate_end_is_empty_and_runs_no_step(self, width):
        decoder = ToyDecoder(reciting([]), width, RULES)
        found = search(decoder, reciting([])(()), RULES, width, PLAIN)
        assert (found.tokens, found.truncated, decoder.steps) == ((), False, 0)

    @pytest.mark.parametrize("period", [1, 2, 7, 30])
    def test_a_loop_keeps_the_good_start(self, width, period):
        start, cycle = [60, 61, 62], list(range(10, 10 + period))
        found = run(reciting(start + cycle * 200), width)
        assert (found.tokens, found.looped) == (tuple(start + cycle), True)
        assert len(found.logprobs) == len(found.tokens)

    @pytest.mark.parametrize("text", [list(range(10, 50)) * 2, [10, 11, 12, 13, 14] * 8, [10] * 30])
    def test_what_was_really_repeated_is_spared(self, width, text):
        found = run(reciting(text), width)
        assert (found.tokens, found.truncated) == (tuple(text), False)

    def test_the_callers_cap_truncates(self, width):
        found = run(reciting(range(10, 50)), width, options=AttentionOptions(max_tokens=5))
        assert (found.tokens, found.capped, found.looped) == ((10, 11, 12, 13, 14), True, False)

    @pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
    def test_scores_that_are_not_numbers_raise(self, width, bad):
        with pytest.raises(ModelError, match="not numbers"):
            run(lambda tokens: np.full(64, bad, np.float32) if tokens else reciting([9])(()), width)


@pytest.mark.parametrize("width", [1, 4])
def test_a_numba_filter_steers_and_the_models_logprobs_are_reported(width):
    numba = pytest.importorskip("numba")

    @numba.cfunc(SCORE_FILTER_SIGNATURE)
    def count_to_four(scores, n_scores, tokens, n_tokens):
        allowed = 20 if n_tokens == 0 else END if n_tokens == 4 else tokens[n_tokens - 1] + 1
        for token in range(n_scores):
            if token != allowed:
                scores[token] = -np.inf

    model = random_model(2, 40)
    found = run(model, width, options=AttentionOptions(score_filter=count_to_four))
    assert found.tokens == (20, 21, 22, 23)
    assert found.logprobs[1] == pytest.approx(log_softmax(model((20,)))[21], abs=1e-5)


@pytest.mark.parametrize(("value", "message"), [(-np.inf, "forbid every token"), (np.nan, "NaN"), (np.inf, "NaN")])
def test_a_filter_that_ruins_the_scores_raises(value, message):
    ruin = c_filter(lambda scores, n, *_: np.ctypeslib.as_array(scores, [n]).fill(value))
    with pytest.raises(ArgumentError, match=message):
        run(random_model(2, 40), 2, options=AttentionOptions(score_filter=ruin))


def test_a_decoder_that_does_not_fit_raises():
    with pytest.raises(ModelError, match="only 40 tokens"):
        run(random_model(0, 40), rules=replace(RULES, suppressed=(40,)))
    with pytest.raises(ModelError, match="rows of 39 scores"):
        run(lambda tokens: reciting([9, 9])(tokens)[: 40 - len(tokens)])
    decoder = ToyDecoder(reciting([9, 9]), 2, RULES)
    with pytest.raises(ModelError, match="cache"):
        search(decoder, reciting([9, 9])(()), RULES, 3, PLAIN)


@pytest.mark.parametrize(
    "bad",
    [
        {"repetition_penalty": 0},
        {"length_penalty": float("nan")},
        {"eos_confidence_margin": "2"},
        {"min_token_to_frame_ratio": -1},
        {"max_tokens": 0},
        {"max_tokens": 2.5},
        {"punctuation": "no"},
        {"prefix": "sherpa"},
        {"score_filter": print},
        {"score_filter": ctypes.CFUNCTYPE(None, ctypes.c_int)(print)},
    ],
)
def test_bad_options_are_named(bad):
    with pytest.raises(ArgumentError, match=next(iter(bad))):
        AttentionOptions(**bad)


def test_the_preset_turns_on_the_gates():
    assert AttentionOptions.preset("euhadra", max_tokens=9) == AttentionOptions(
        repetition_penalty=2, min_token_to_frame_ratio=0.2, eos_confidence_margin=2, max_tokens=9
    )
    with pytest.raises(ArgumentError, match="euhadra"):
        AttentionOptions.preset("other")
