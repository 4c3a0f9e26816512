import pytest

from stapes.results import Segment, Token, Word
from stapes.text.chinese import in_script
from stapes.text.languages import chinese_script


@pytest.mark.parametrize(
    ("tag", "script"),
    [
        ("zh-TW", "Hant"),
        ("zh_Hant", "Hant"),
        ("zh-Hant-CN", "Hant"),
        ("zh-HK", "Hant-HK"),
        ("zh-Hans-TW", "Hans"),
        ("zh-CN", "Hans"),
        ("Mandarin", None),
        ("en-TW", None),
    ],
)
def test_the_script_that_a_tag_asks_for(tag, script):
    assert chinese_script(tag) == script


def test_a_character_takes_the_form_that_its_neighbours_call_for_in_text_words_and_tokens():
    def segment(text):
        words = [*text[:5], "AI", *text[-2:]]
        return Segment(
            text,
            0,
            1,
            words=tuple(Word(word, 0, 1, 1) for word in words),
            tokens=tuple(Token(0, sign, 0, 0) for sign in text),
        )

    assert in_script(segment("头发和发展 AI 项目"), "Hant") == segment("頭髮和發展 AI 項目")
    assert in_script(segment("頭髮和發展 AI 項目"), "Hans") == segment("头发和发展 AI 项目")
