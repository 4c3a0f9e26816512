import jiwer

from stapes import Turn
from stapes.bench.agreement import differing_frames, differing_words, spell_turns


def test_words_differ_as_an_edit_distance_finds():
    ours, theirs = "turn on the light in the hall now", "turn off the light in hall now please"
    errors = jiwer.process_words(ours, theirs)
    found = differing_words([ours, ""], [theirs, ""])
    assert (found.n_differing, found.n_units) == (errors.substitutions + errors.deletions + errors.insertions, 9)


def test_case_and_punctuation_do_not_count_and_chinese_counts_by_character():
    found = differing_words(["Hello, world.", "今天天气好。"], ["hello world", "今天天汽好"])
    assert (found.n_differing, found.n_units) == (1, 7)


def test_frames_differ_by_who_speaks_and_not_by_their_numbers():
    ours = spell_turns([Turn(0, 0, 4), Turn(1, 8, 12)])
    theirs = spell_turns([Turn(1, 0, 4), Turn(0, 3.2, 4), Turn(0, 8, 12)])
    found = differing_frames([ours, ""], [theirs, ""])
    assert (found.n_differing, found.n_units, found.share) == (10, 100, 0.1)
