"""One step of each compiled loop that reads audio. No time is asserted."""

import numpy as np
import pytest

from stapes.audio._downmix import Downmixer
from stapes.audio._levels import N_BANDS, LevelMeter


@pytest.mark.parametrize("polarity", [1, -1])
def test_downmixing_20_ms_of_stereo(benchmark, polarity):
    left = np.random.default_rng(0).standard_normal(960, np.float32)
    np.testing.assert_array_equal(benchmark(Downmixer(48_000).mix, np.stack([left, polarity * left])), left)


def test_the_levels_of_a_second(benchmark):
    levels, sound = benchmark(LevelMeter().feed, np.zeros((100, N_BANDS), np.float32))
    np.testing.assert_allclose(levels, 10 * np.log10(N_BANDS), rtol=1e-5)
    assert not sound.any()
