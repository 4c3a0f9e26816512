import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from stapes.nn._median import running_median
from stapes.nn.median import MedianStream, median_filter

from reference.median import shortened_median


def with_ties(seed, *shape):
    return np.random.default_rng(seed).integers(0, 9, shape).astype(np.float32)


@given(st.integers(0, 99), st.integers(4, 50), st.sampled_from([3, 5, 7]))
def test_whole_arrays_reflect_their_edges(seed, length, width):
    values = with_ties(seed, 2, 3, length)
    padded = np.pad(values, ((0, 0), (0, 0), (width // 2, width // 2)), mode="reflect")
    expected = np.median(sliding_window_view(padded, width, axis=-1), axis=-1)
    np.testing.assert_array_equal(median_filter(values, width), expected)


@pytest.mark.parametrize("length", [0, 1, 3])
def test_an_axis_too_short_to_reflect_is_unchanged(length):
    values = with_ties(0, 2, length)
    np.testing.assert_array_equal(median_filter(values, 7), values)


@given(st.lists(st.integers(0, 14), max_size=8), st.integers(-1, 13))
def test_a_stream_equals_the_twin_however_it_is_cut(sizes, width):
    frames = with_ties(len(sizes), sum(sizes), 4)
    stream = MedianStream(width, 4)
    for _ in range(2):
        parts = [stream.feed(part) for part in np.split(frames, np.cumsum(sizes, dtype=int))]
        assert sum(map(len, parts)) == max(len(frames) - stream.delay, 0)
        np.testing.assert_array_equal(np.concatenate([*parts, stream.finish()]), shortened_median(frames, width))


def test_columns_outside_the_rows_are_refused():
    with pytest.raises(ValueError, match="columns 2 to 6 of 5"):
        running_median(with_ties(0, 1, 5), 1, 2, 6)
