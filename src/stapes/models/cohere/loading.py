"""Loading a Cohere Transcribe model. Its ONNX files run on onnxruntime."""

from stapes.models.cohere.files import TOKENIZER, choose_export
from stapes.models.seq2seq.model import Seq2SeqModel
from stapes.models.seq2seq.nemo import Network
from stapes.models.seq2seq.task import Abilities
from stapes.protocols import PieceLengths
from stapes.results import ModelInfo
from stapes.sources.folder import ModelFiles
from stapes.text.vocabulary import read_tokenizer_json

_LANGUAGES = ("ar", "de", "el", "en", "es", "fr", "it", "ja", "ko", "nl", "pl", "pt", "vi", "zh")
_ABILITIES = Abilities("Cohere Transcribe", prompt_options={"punctuation"})
_LENGTHS = PieceLengths(preferred=25, longest=35)
_N_POSITIONS = 1024


def load(files: ModelFiles) -> Seq2SeqModel:
    from stapes.models.cohere.sessions import SessionDecoder, SessionEncoder

    export = choose_export(files.names, files.settings)
    assert export is not None
    encoder = SessionEncoder(files.folder / export.graphs[0], files.settings)
    decoder = SessionDecoder(files.folder / export.graphs[1], files.settings)
    vocabulary = read_tokenizer_json(files.folder / TOKENIZER, decoder.n_vocabulary)
    network = Network(encoder, decoder, vocabulary, _LENGTHS, _N_POSITIONS, word_mark=True)
    reason = None if files.settings.accelerate else "accelerate is off"
    return Seq2SeqModel(ModelInfo("cohere", _LANGUAGES, export.precision, "onnxruntime", reason), _ABILITIES, network)
