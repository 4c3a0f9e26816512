"""What Cohere Transcribe takes and can do, whichever engine runs it."""

from typing import Final

from stapes.models.seq2seq.model import Seq2SeqModel
from stapes.models.seq2seq.nemo import Encoder, Network, TextDecoder
from stapes.models.seq2seq.task import Abilities
from stapes.protocols import PieceLengths
from stapes.results import ModelInfo
from stapes.text.vocabulary import Vocabulary

LANGUAGES: Final = ("ar", "de", "el", "en", "es", "fr", "it", "ja", "ko", "nl", "pl", "pt", "vi", "zh")
LENGTHS: Final = PieceLengths(preferred=25, longest=35)

_ABILITIES = Abilities("Cohere Transcribe", prompt_options={"punctuation"})


def build_model(
    info: ModelInfo, encoder: Encoder, decoder: TextDecoder, vocabulary: Vocabulary, n_positions: int
) -> Seq2SeqModel:
    return Seq2SeqModel(info, _ABILITIES, Network(encoder, decoder, vocabulary, LENGTHS, n_positions, word_mark=True))
