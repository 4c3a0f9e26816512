"""What Canary takes and can do, whichever engine runs it."""

from itertools import permutations
from typing import Final

from stapes.models.seq2seq.model import Seq2SeqModel
from stapes.models.seq2seq.nemo import Encoder, Network, TextDecoder
from stapes.models.seq2seq.task import Abilities
from stapes.protocols import PieceLengths
from stapes.results import ModelInfo
from stapes.text.vocabulary import WORD_START, Vocabulary

SHORTEST_SECONDS: Final = 1
LONGEST_SECONDS: Final = 39  # It was trained on clips under 40 s.

_LENGTHS = PieceLengths(preferred=20, longest=LONGEST_SECONDS)
_FLASH_LANGUAGES = "en de es fr"
_V2_LANGUAGES = "bg cs da de el en es et fi fr hr hu it lt lv mt nl pl pt ro ru sk sl sv uk"


def languages_of(vocabulary: Vocabulary) -> tuple[str, ...]:
    """A vocabulary has tags for many languages that were never trained, but its build tells which model it is.

    The Flash models join one vocabulary for each language, so their pieces repeat. canary-1b-v2 has one for all.
    """
    trained = _FLASH_LANGUAGES if vocabulary.pieces.count(WORD_START) > 1 else _V2_LANGUAGES
    return tuple(code for code in trained.split() if vocabulary.find(f"<|{code}|>") is not None)


def build_model(
    info: ModelInfo, encoder: Encoder, decoder: TextDecoder, vocabulary: Vocabulary, n_positions: int
) -> Seq2SeqModel:
    """It translates between English and each of its other languages."""
    directions = {pair for pair in permutations(info.languages, 2) if "en" in pair}
    abilities = Abilities("Canary", translations=directions, prompt_options={"punctuation", "prefix"})
    return Seq2SeqModel(info, abilities, Network(encoder, decoder, vocabulary, _LENGTHS, n_positions, SHORTEST_SECONDS))
