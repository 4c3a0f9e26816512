from math import log

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stapes.results import Word
from stapes.text.segments import SegmentBuilder, build_segment, split_segment
from stapes.text.spacing import join_texts
from stapes.text.vocabulary import Vocabulary


def segment_of(pieces, exact_spaces=False):
    """Token n lasts from second n to second n + 1."""
    ids = list(range(len(pieces.split())))
    vocabulary = Vocabulary(pieces.split(), exact_spaces=exact_spaces)
    return build_segment(vocabulary, ids, [log(0.5)] * len(ids), ids, [n + 1 for n in ids], start=0, end=len(ids))


@pytest.mark.parametrize(
    ("pieces", "text", "words"),
    [
        ("▁HE LLO ▁ WORLD", "HELLO WORLD", "HELLO|WORLD"),
        ("▁Yes ▁, ▁don ' t ▁.", "Yes, don't.", "Yes,|don't."),
        ("▁你 ▁好 ▁， ▁用 ▁Py thon ▁写 ▁。", "你好，用 Python 写。", "你|好，|用|Python|写。"),
        ("他 说 ： 「 OK 」 吧", "他说：「OK」吧", "他|说：|「OK」|吧"),
        ("▁안녕 ▁하 세요", "안녕 하세요", "안녕|하세요"),
        ("こんにち は 、 世 界", "こんにちは、世界", "こんにち|は、|世|界"),
        ("ท ี ่ น ี ่", "ที่นี่", "ที่|นี่"),
        ("▁¿ Qué ? ▁( 3 . 5 ) ▁& ▁x", "¿Qué? (3.5) & x", "¿Qué?|(3.5)|&|x"),
        ("▁。 ▁好", "。好", "。|好"),
        ("<blk> ▁", "", ""),
    ],
)
def test_text_and_words(pieces, text, words):
    segment = segment_of(pieces)
    assert (segment.text, "|".join(word.text for word in segment.words)) == (text, words)


def test_exact_spaces_are_kept():
    segment = segment_of("▁« ▁Oui ▁! ▁» ▁is ▁. 5 ▁你 ▁好", exact_spaces=True)
    assert segment.text == "« Oui ! » is .5 你 好"
    assert [word.text for word in segment.words] == ["« Oui ! »", "is", ".5", "你", "好"]


def test_a_late_full_stop_does_not_stretch_its_word():
    vocabulary = Vocabulary(["▁go", "ing", "▁."])
    logprobs = [log(0.5), log(1), log(0.1)]
    segment = build_segment(vocabulary, [0, 1, 2], logprobs, [1.0, 1.2, 3.0], [1.04, 1.24, 3.04], start=0, end=4)
    assert segment.words == (Word("going.", 1.0, 1.24, 0.75),)


def test_without_times_words_have_none():
    assert build_segment(Vocabulary(["▁a"]), [0], [0.0], start=0, end=1).words == (Word("a", None, None, 1.0),)


def test_half_a_character_is_held_back():
    builder = SegmentBuilder(Vocabulary(["▁a", "<0xE7>", "<0x88>", "<0xBF>"]))
    partials = [builder.build(range(n), [0.0] * n, range(n), range(1, n + 1), start=0, end=n) for n in (1, 2, 3, 4)]
    assert [segment.text for segment in partials] == ["a", "a", "a", "a爿"]
    assert partials[-1].words[-1] == Word("爿", 1, 4, 1.0)
    assert [token.text for token in partials[-1].tokens] == [" a", "", "", "爿"]


MIXED = Vocabulary(
    ["<blk>", "▁", "▁a", "b", "▁,", ".", "▁你", "好", "▁。", "「", "<0xE7>", "<0x88>", "<0xBF>", "<0x0A>", "▁-", "▁«"]
)
token_lists = st.lists(st.integers(0, len(MIXED) - 1), max_size=12)


def timed(ids):
    return ids, [-0.1] * len(ids), list(range(len(ids))), list(range(1, len(ids) + 1))


@given(st.lists(st.tuples(st.integers(0, 12), token_lists), max_size=6))
def test_a_reused_builder_equals_a_new_one(revisions):
    builder, ids = SegmentBuilder(MIXED), []
    for kept, added in revisions:
        ids = ids[:kept] + added
        assert builder.build(*timed(ids), start=0, end=1) == build_segment(MIXED, *timed(ids), start=0, end=1)


@given(token_lists)
def test_splitting_at_every_word_loses_nothing(ids):
    segment = build_segment(MIXED, *timed(ids), start=0, end=len(ids))
    parts = split_segment(segment, range(1, len(segment.words)))
    assert [part.text for part in parts] == ([word.text for word in segment.words] or [""])
    assert sum((part.tokens for part in parts), ()) == segment.tokens
    assert all(part.start <= part.end for part in parts)


@pytest.mark.parametrize(
    ("texts", "joined"),
    [
        (["One.", "", "Two"], "One. Two"),
        (["你好。", "世界", "OK"], "你好。世界 OK"),
        (["はい", "どうぞ"], "はいどうぞ"),
        (["안녕", "하세요"], "안녕 하세요"),
        (["so", ", then", ".5"], "so, then .5"),
        (["“A”", "“B”"], "“A” “B”"),
    ],
)
def test_join_texts(texts, joined):
    assert join_texts(texts) == joined
