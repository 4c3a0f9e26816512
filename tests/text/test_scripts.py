import pytest

from stapes.text.scripts import TokenScripts
from stapes.text.vocabulary import Vocabulary

PIECES = ["<|en|>", "▁the", "ñ", "▁да", "▁και", "▁", "7", "×", "<blank>"]


@pytest.mark.parametrize(
    ("languages", "phrases", "foreign"),
    [
        (["es"], [], ["▁да", "▁και"]),
        (["uk"], [], ["▁the", "ñ", "▁και"]),
        (["el", "en"], [], ["▁да"]),
        (["ru"], ["iPhone"], ["▁και"]),
        (["de", "el", "bg"], [], []),
    ],
)
def test_only_letters_of_other_scripts_are_foreign(languages, phrases, foreign):
    assert [PIECES[token] for token in TokenScripts(Vocabulary(PIECES)).foreign_to(languages, phrases)] == foreign
