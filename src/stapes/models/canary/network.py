"""What Canary takes and can do, whichever engine runs it."""

from typing import Final

from stapes.models.seq2seq.model import Seq2SeqModel
from stapes.models.seq2seq.nemo import Encoder, Network, TextDecoder
from stapes.models.seq2seq.task import Abilities
from stapes.protocols import PieceLengths
from stapes.results import ModelInfo
from stapes.text.vocabulary import Vocabulary

SHORTEST_SECONDS: Final = 1
LONGEST_SECONDS: Final = 39  # It was trained on clips under 40 s.
LANGUAGES: Final = ("en", "de", "es", "fr")

_LENGTHS = PieceLengths(preferred=20, longest=LONGEST_SECONDS)


def build_model(
    info: ModelInfo, encoder: Encoder, decoder: TextDecoder, vocabulary: Vocabulary, n_positions: int
) -> Seq2SeqModel:
    """It translates between English and each of its other languages."""
    directions = {pair for other in info.languages if other != "en" for pair in (("en", other), (other, "en"))}
    abilities = Abilities("Canary", translations=directions, prompt_options={"punctuation", "prefix"})
    return Seq2SeqModel(info, abilities, Network(encoder, decoder, vocabulary, _LENGTHS, n_positions, SHORTEST_SECONDS))
