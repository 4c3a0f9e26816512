import numpy as np
import pytest

from stapes.search._top_k import top_k

pytestmark = pytest.mark.usefixtures("each_instruction_set")


@pytest.mark.parametrize("size", [1, 5, 31, 512, 513, 5248, 51_865])
@pytest.mark.parametrize("k", [1, 4, 40])
def test_it_equals_a_full_sort_and_softmax(size, k):
    scores = np.round(6 * np.random.default_rng(size).standard_normal(size, np.float32), 1)  # Rounding makes ties.
    scores[1::3] = -np.inf
    order = np.argsort(-scores, kind="stable")[: min(k, np.isfinite(scores).sum())]
    ids, logprobs = top_k(scores, k)
    np.testing.assert_array_equal(ids, order)
    np.testing.assert_allclose(logprobs, scores[order] - np.logaddexp.reduce(scores.astype(float)), atol=2e-5)


@pytest.mark.parametrize("place", [0, 100, 999])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_score_that_is_no_number_spoils_the_result_visibly(place, bad):
    scores = np.zeros(1000, np.float32)
    scores[place] = bad
    with np.errstate(invalid="ignore"):
        assert not np.isfinite(top_k(scores, 2)[1]).any()
