import pytest

from stapes.models.zipformer.endpoints import Endpoints
from stapes.text.vocabulary import Vocabulary

PIECES = ["<blk>", "▁car", "s", "▁.", "▁中"]


def settled(timeline, frame, *, live=True, silence=0.6):
    emissions = [(PIECES.index(piece), at, 1, 0.0) for at, piece in timeline.items()]
    return Endpoints(Vocabulary(PIECES), silence, 20, live=live).settled(emissions, frame)


def test_a_live_segment_ends_after_exactly_the_silence_asked_for():
    assert [settled({10: "▁car"}, 11 + blanks) for blanks in (14, 15)] == [0, 1]


@pytest.mark.parametrize(("piece", "count"), [("▁car", 1), ("▁中", 1), ("s", 0), ("▁.", 0)])
def test_a_recording_keeps_late_endings_and_marks_with_their_word(piece, count):
    assert settled({10: "▁car"}, 60, live=False) == 0
    assert settled({10: "▁car", 60: piece}, 61, live=False) == count


def test_speech_without_silence_is_cut_at_its_longest_pause_between_words():
    timeline = dict.fromkeys([*range(0, 300, 5), *range(308, 500, 5)], "▁car") | {403: "s"}
    del timeline[398], timeline[393]
    assert settled(timeline, 500) == 0
    assert settled(timeline | {500: "▁car"}, 501) == 60


def test_a_word_that_never_ends_is_still_cut():
    assert settled(dict.fromkeys(range(0, 505, 5), "s"), 505) == 101
