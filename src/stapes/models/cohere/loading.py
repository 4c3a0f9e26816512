"""Loading a Cohere Transcribe model: its prepared graphs, or else the published ones."""

from stapes.errors import CannotAccelerateError
from stapes.models.cohere.files import TOKENIZER, choose_export
from stapes.models.cohere.network import (
    LONGEST_SECONDS,
    CohereDecoder,
    CohereEncoder,
    open_prepared,
    open_prepared_decoder,
    open_published_decoder,
)
from stapes.models.seq2seq.model import Seq2SeqModel
from stapes.models.seq2seq.nemo import Network
from stapes.models.seq2seq.parts import GraphRecipe, join_reasons
from stapes.models.seq2seq.task import Abilities
from stapes.protocols import PieceLengths, Tree
from stapes.results import ModelInfo
from stapes.sources.fallback import load_or_fall_back
from stapes.sources.folder import ModelFiles
from stapes.sources.store import Store
from stapes.text.vocabulary import read_tokenizer_json

_LANGUAGES = ("ar", "de", "el", "en", "es", "fr", "it", "ja", "ko", "nl", "pl", "pt", "vi", "zh")
_ABILITIES = Abilities("Cohere Transcribe", prompt_options={"punctuation"})
_LENGTHS = PieceLengths(preferred=25, longest=LONGEST_SECONDS)
_N_POSITIONS = 1024


def load(files: ModelFiles) -> Seq2SeqModel:
    export = choose_export(files.names, files.settings)
    assert export is not None
    encoder_recipe = EncoderRecipe("cohere-encoder-2", files, export.graphs[0])
    encoder, encoder_reason = load_or_fall_back(encoder_recipe, files.settings)
    (decoder, unsplit), reason = load_or_fall_back(DecoderRecipe(files, export.graphs[1], encoder), files.settings)
    vocabulary = read_tokenizer_json(files.folder / TOKENIZER, decoder.n_vocabulary)
    network = Network(encoder, decoder, vocabulary, _LENGTHS, _N_POSITIONS, word_mark=True)
    engine = "onnxruntime, split decoder" if decoder.is_split else "onnxruntime"
    info = ModelInfo("cohere", _LANGUAGES, export.precision, engine, join_reasons(encoder_reason, unsplit, reason))
    return Seq2SeqModel(info, _ABILITIES, network)


class EncoderRecipe(GraphRecipe):
    def build(self, store: Store) -> Tree:
        from stapes.models.cohere.prepare import build_encoder

        return build_encoder(store.folder, self.graph, self.settings) | {"folder": store.folder}

    def open(self, tree: Tree) -> CohereEncoder:
        if "graphs" not in tree:  # There was nothing to change.
            return CohereEncoder(self.published())
        return CohereEncoder(open_prepared(tree["folder"], tree, "encoder", self.settings))

    def fall_back(self, reason: str) -> CohereEncoder:
        return CohereEncoder(self.published())


class DecoderRecipe(GraphRecipe):
    """It opens as the decoder, and the reason if that could not be split."""

    def __init__(self, files: ModelFiles, graph: str, encoder: CohereEncoder) -> None:
        super().__init__("cohere-decoder-2", files, graph)
        self._encoder, self._tokenizer = encoder, files.folder / TOKENIZER

    def build(self, store: Store) -> Tree:
        from stapes.models.cohere.prepare import build_decoder

        tree = build_decoder(store.folder, self.graph, self.settings, self._encoder, self._tokenizer)
        if "graphs" not in tree:
            raise CannotAccelerateError(tree["refusal"])
        return tree | {"folder": store.folder}

    def open(self, tree: Tree) -> tuple[CohereDecoder, str | None]:
        return open_prepared_decoder(tree["folder"], tree, self.settings), tree.get("refusal")

    def fall_back(self, reason: str) -> tuple[CohereDecoder, str | None]:
        return open_published_decoder(self.published()), None
