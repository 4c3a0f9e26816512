import numpy as np
import pytest

from stapes.bench.scoring import Reference, count_errors, difference_interval, score


@pytest.mark.parametrize(
    ("reference", "text", "counts"),
    [
        (Reference("MISTER HALE HAS TWENTY ONE COLOURS"), "Mr. Hale has 21 colors.", [5, 0, 0, 0]),
        (Reference("it’s here"), "It is here", [3, 0, 0, 0]),
        (Reference("red green blue white"), "rod green white", [4, 1, 1, 0]),
        (Reference("red green"), "red green blue", [2, 0, 0, 1]),
        (Reference("red green"), "", [2, 0, 2, 0]),
        (Reference(""), "thank you", [0, 0, 0, 2]),
        (Reference("um acht Uhr, schön", "de"), "Um acht uhr schon", [4, 1, 0, 0]),
        (Reference("हिन्दी भाषा"), "हिन्दी भाषा", [2, 0, 0, 0]),
        (Reference("今天 天气很好。"), "今天天汽好", [6, 1, 1, 0]),
    ],
)
def test_counts_length_substitutions_deletions_and_insertions(reference, text, counts):
    assert count_errors(reference, text).tolist() == [counts]


def test_chinese_is_scored_apart_and_by_character():
    [[words, characters]] = score([Reference("你好世界"), Reference("hello world")], [["你好世", "hello world"]])
    assert (words.metric, words.rate) == ("WER", 0)
    assert (characters.metric, characters.rate, characters.deletions) == ("CER", 0.25, 0.25)


def test_one_long_recording_can_still_be_resampled():
    words = np.random.default_rng(0).choice(["red", "green", "blue", "white"], 500)
    spoiled = np.where(np.arange(500) % 25 > 1, words, "black")
    [[ours], [theirs]] = score([Reference(" ".join(words))], [[" ".join(words)], [" ".join(spoiled)]])
    assert (ours.rate, theirs.rate) == (0, 0.08)
    assert theirs.difference[0] < -0.08 < theirs.difference[1] < 0


def test_the_bootstrap_is_paired_seeded_and_as_wide_as_theory_says():
    random = np.random.default_rng(0)
    ours = np.zeros((400, 4), np.int64)
    ours[:, 0], ours[:, 1] = 20, random.integers(1, 15, 400)  # Clips differ far more than the engines do.
    theirs = ours.copy()
    theirs[:, 1] += np.tile([1, -1], 200)
    low, high = difference_interval(ours, theirs)
    assert (-low, high) == pytest.approx([1.96 / 20 / np.sqrt(400)] * 2, rel=0.1)
    assert difference_interval(ours, theirs) == (low, high)
    assert difference_interval(ours[:3], theirs[:3]) is None
