import numpy as np
import pytest

from stapes import Word
from stapes.pipeline.speakers.floor import Floor
from stapes.pipeline.speakers.words import label_words


def floor_of(picture):
    """A character for each 80 ms: a or b speaks alone, B speaks over a, or nobody does."""
    rows = {"a": [0.9, 0.1], "b": [0.1, 0.9], "B": [0.7, 0.9], ".": [0.1, 0.1]}
    floor = Floor(2)
    return floor, floor.feed(np.array([rows[frame] for frame in picture], np.float32))


@pytest.mark.parametrize(
    ("picture", "changes"),
    [
        ("aaaaa....bbbbb", [0.56]),  # In the middle of a short pause,
        ("aaaaa" + "." * 30 + "bbbbb", [2.4]),  # and near the end of a long one.
        ("aaaaaBBBBBaaaa", []),
        ("aaaaaBBBBBbbbb", [0.6]),  # The same goes for an overlap.
        ("aaaaa" + "B" * 30 + "bbbb", [2.4]),
        ("aaaaa.bBBBBbbbb", [0.44]),  # Of two who start after a breath, one only murmurs assent.
        ("aaaaa.bBBBBaaaa", []),
        ("aaaaa.bb.aaaaa", []),
        ("aaaaa.bbbb.aaaaa", [0.44, 0.84]),
        ("aaaaa" + "." * 30 + "aaaaa", []),
    ],
)
def test_where_the_floor_changes_hands(picture, changes):
    assert floor_of(picture)[1] == pytest.approx(changes)


def test_a_word_goes_to_who_speaks_most_in_it_or_nearest_to_it():
    floor, _ = floor_of("a" * 10 + "." * 10 + "b" * 10 + "." * 30)
    spans = [(0.2, 0.2), (0.7, 1.9), (0.9, 1.0), (1.4, 1.5), (3.0, 3.2), (3.6, 3.8)]
    assert [floor.speaker(*span) for span in spans] == [0, 1, 0, 1, 1, None]


@pytest.mark.parametrize(
    ("picture", "text", "speakers"),
    [
        ("a" * 16 + "b" * 16, "one two three four five six seven eight", "00001111"),
        ("a" * 16 + "b" * 16, "one two three. Four five six seven eight", "00011111"),
        ("a" * 16 + "b" * 16, "one two three four five? Six seven eight", "00000111"),
        ("a" * 16 + "b" * 16, "一 二 三。” 四 五 六 七 八", "00011111"),
        ("a" * 16 + "b" * 16, "one. Two three four five six seven. Eight", "00001111"),
        ("a" * 12 + "b" * 4 + "a" * 16, "one two three yes. Five six seven eight", "00010000"),
        ("." * 24 + "b" * 8, "one two three four five six seven eight", "11111111"),
    ],
)
def test_a_change_of_speaker_moves_to_a_sentence_end_close_by(picture, text, speakers):
    words = [Word(word, 0.32 * index, 0.32 * (index + 1), 1) for index, word in enumerate(text.split())]
    assert "".join(str(word.speaker) for word in label_words(words, floor_of(picture)[0])) == speakers
