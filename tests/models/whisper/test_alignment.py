from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stapes.models.whisper._warping import first_frames
from stapes.models.whisper.alignment import count_spoken, token_times
from stapes.protocols import Piece

from reference import warping
from support import silence


@given(st.integers(0, 999), st.integers(0, 12), st.integers(0, 30), st.booleans())
def test_warping_equals_its_twin(seed, n_tokens, n_frames, ties):
    costs = np.random.default_rng(seed).standard_normal((n_tokens, n_frames), np.float32)
    costs = costs.round() if ties else costs
    np.testing.assert_array_equal(first_frames(costs), warping.first_frames(costs))


def planted(bounds):
    """Scores in which, after an opening of four rows, each token and then the end of text attends to its own frames."""
    scores = np.random.default_rng(0).standard_normal((3, len(bounds) + 2, 200), np.float32) / 10
    for row, (start, end) in enumerate(pairwise(bounds), start=3):
        scores[:, row, start:end] += 5
    return scores


def sound(seconds, *pauses):
    return Piece(silence(seconds), 0, pauses=pauses)


def test_a_planted_alignment_comes_back():
    starts, ends = token_times(planted([0, 20, 35, 80, 100]), 3, sound(2))
    assert (starts, ends) == (pytest.approx([0, 0.4, 0.7]), pytest.approx([0.4, 0.7, 1.6]))


def test_a_pause_belongs_to_no_token():
    starts, ends = token_times(planted([0, 35, 80, 100]), 2, sound(2, (0.5, 1.1)))
    assert (starts, ends) == (pytest.approx([0, 1.1], abs=0.06), pytest.approx([0.5, 1.6], abs=0.06))


@pytest.mark.parametrize(("n_crowded", "expected"), [(0, 4), (3, 7), (12, 5)])
def test_tokens_that_crowd_into_the_last_moment_were_not_spoken(n_crowded, expected):
    bounds = [0, 0.4, 0.8, 1.2, *np.linspace(1.6, 1.7, n_crowded + 1)]
    assert count_spoken(bounds[:-1], bounds[1:]) == expected


def test_more_tokens_than_frames_stay_in_order():
    starts, ends = token_times(planted(list(range(22))), 20, sound(0.1))
    assert starts == sorted(starts)
    assert 0 <= starts[0] <= ends[-1] <= 0.1
