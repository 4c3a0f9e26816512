import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from stapes import StapesError, Turn, TurnOptions
from stapes.pipeline.speakers.turns import TurnStream

from reference.turns import find_turns

DURATIONS = ("pad_onset", "pad_offset", "min_duration_on", "min_duration_off")


def all_turns(probabilities, options, frames_per_feed=10**6, end=np.inf):
    stream = TurnStream(probabilities.shape[1], options)
    blocks = np.split(probabilities, range(frames_per_feed, len(probabilities), frames_per_feed))
    turns = [turn for block in blocks[:-1] for turn in stream.feed(block)] + stream.finish(blocks[-1], end)
    return sorted((turn.speaker, turn.start, turn.end) for turn in turns)


def one_speaker(*runs):
    """Frames from (probability, count) pairs."""
    return np.concatenate([np.full((count, 1), probability, np.float32) for probability, count in runs])


def test_the_clock_is_exact_past_two_to_the_31_samples():
    frames = one_speaker((0, 38 * 45_000), (1, 25), (0, 25))
    assert all_turns(frames, TurnOptions.preset("plain")) == [(0, 38 * 3600, 38 * 3600 + 2)]


@pytest.mark.parametrize("frames_per_feed", [1, 3, 750])
@pytest.mark.parametrize(("preset", "name"), [("plain", "default"), ("callhome", "callhome"), ("dihard3", "dihard3")])
def test_turns_are_nemos(test_data, preset, name, frames_per_feed):
    golden = np.load(test_data / "golden/nemo_postprocessing.npz")
    options = TurnOptions.preset(preset)
    assert_allclose([getattr(options, field) for field in ("onset", "offset", *DURATIONS)], golden[f"{name}_params"])
    expected = sorted(map(tuple, golden[f"{name}_segments"]))
    assert_allclose(all_turns(golden["preds"], options, frames_per_feed), expected, rtol=0, atol=1e-5)


@given(
    seed=st.integers(0, 2**32),
    thresholds=st.tuples(*[st.sampled_from([0, 0.25, 0.5, 0.75, 1])] * 2),
    milliseconds=st.tuples(*[st.sampled_from([0, 5, 10, 80, 160, 229, 400])] * 4),
    frames_per_feed=st.integers(1, 200),
)
def test_any_options_agree_with_four_passes_over_the_whole(seed, thresholds, milliseconds, frames_per_feed):
    random = np.random.default_rng(seed)
    probabilities = np.repeat(random.integers(0, 9, (50, 3)) / 8, random.integers(1, 6, 50), axis=0).astype(np.float32)
    durations = {name: value / 1000 for name, value in zip(DURATIONS, milliseconds, strict=True)}
    options = TurnOptions(onset=thresholds[0], offset=thresholds[1], **durations)
    expected = [
        (speaker, start / 1000, end / 1000)
        for speaker in range(3)
        for start, end in find_turns(probabilities[:, speaker], *thresholds, *milliseconds)
    ]
    assert all_turns(probabilities, options, frames_per_feed) == expected


def test_a_turn_is_active_until_nothing_can_join_it():
    stream = TurnStream(1, TurnOptions())
    assert stream.feed(one_speaker((0, 10), (1, 10))) == []
    assert stream.active == [Turn(0, 0.571, 1.6)]
    assert stream.feed(one_speaker((0, 7))) == []
    assert stream.active == [Turn(0, 0.571, 1.679)]
    assert stream.feed(one_speaker((0, 1))) == [Turn(0, 0.571, 1.679)]
    assert stream.active == []


def test_no_turn_outlasts_the_audio():
    assert all_turns(one_speaker((1, 13)), TurnOptions(), end=0.985) == [(0, 0, 0.985)]


@pytest.mark.parametrize("frames_per_feed", [1, 4, 100])
def test_the_median_filter_erases_blips_only_on_request(frames_per_feed):
    probabilities = one_speaker((0, 20), (1, 5), (0, 20), (1, 10), (0, 2), (1, 10))
    assert len(all_turns(probabilities, TurnOptions.preset("plain"), frames_per_feed)) == 3
    assert all_turns(probabilities, TurnOptions.preset("plain", median_window=11), frames_per_feed) == [(0, 3.6, 5.35)]


def test_times_stay_exact_after_days():
    stream = TurnStream(1, TurnOptions())
    day = one_speaker((0, 24 * 45_000))
    assert stream.feed(day) + stream.feed(day) == []
    assert stream.feed(one_speaker((1, 10), (0, 10))) == [Turn(0, 172_799.771, 172_800.879)]


@pytest.mark.parametrize(
    "changes",
    [{"onset": 1.5}, {"offset": np.nan}, {"pad_onset": -1}, {"min_duration_on": "1"}, {"median_window": 2.5}],
)
def test_bad_options_are_named(changes):
    with pytest.raises(StapesError, match=next(iter(changes))):
        TurnOptions(**changes)
