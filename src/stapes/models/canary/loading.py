"""Loading a Canary model: its prepared graphs, or else the published ones."""

from pathlib import Path

from stapes.errors import ModelError
from stapes.models.canary.files import FLOAT32, INT8, VOCABULARY
from stapes.models.canary.network import (
    LONGEST_SECONDS,
    SHORTEST_SECONDS,
    CanaryEncoder,
    PublishedDecoder,
    SplitDecoder,
)
from stapes.models.seq2seq.model import Seq2SeqModel
from stapes.models.seq2seq.nemo import Network, TextDecoder
from stapes.models.seq2seq.parts import GraphRecipe, join_reasons
from stapes.models.seq2seq.task import Abilities
from stapes.onnx.sessions import Session
from stapes.protocols import PieceLengths, Tree
from stapes.results import ModelInfo
from stapes.sources.fallback import load_or_fall_back
from stapes.sources.folder import CONFIG, ModelFiles
from stapes.sources.store import Store
from stapes.text.files import read_json
from stapes.text.vocabulary import read_token_list

_LANGUAGES = ("en", "de", "es", "fr")
_ABILITIES = Abilities(
    "Canary",
    translations={pair for other in _LANGUAGES[1:] for pair in (("en", other), (other, "en"))},
    prompt_options={"punctuation", "prefix"},
)
_LENGTHS = PieceLengths(preferred=20, longest=LONGEST_SECONDS)
_N_POSITIONS = 1024
_PROMPT_ROOM = 16
_WITHOUT_INT8 = "int8 cannot be made from it, so use precision='float32', or accelerate=False for the published int8"


def load(files: ModelFiles) -> Seq2SeqModel:
    n_positions = _read_positions(files.folder / CONFIG) if CONFIG in files.names else _N_POSITIONS
    graphs = FLOAT32 if FLOAT32[0] in files.names else INT8
    quantize = files.settings.precision == "int8" and graphs == FLOAT32
    encoder, encoder_reason = load_or_fall_back(EncoderRecipe(files, graphs[0], quantize), files.settings)
    decoder, decoder_reason = load_or_fall_back(DecoderRecipe(files, graphs[1], quantize, encoder), files.settings)
    vocabulary = read_token_list(files.folder / VOCABULARY, decoder.n_vocabulary)
    network = Network(encoder, decoder, vocabulary, _LENGTHS, n_positions, SHORTEST_SECONDS)
    precision = "int8" if quantize or graphs == INT8 else "float32"
    engine = "onnxruntime, split decoder" if isinstance(decoder, SplitDecoder) else "onnxruntime"
    info = ModelInfo("canary", _LANGUAGES, precision, engine, join_reasons(encoder_reason, decoder_reason))
    return Seq2SeqModel(info, _ABILITIES, network)


class EncoderRecipe(GraphRecipe):
    def __init__(self, files: ModelFiles, graph: str, quantize: bool) -> None:
        super().__init__(f"canary-encoder-{'int8-' * quantize}4", files, graph, _WITHOUT_INT8 * quantize)
        self._quantize = quantize

    def build(self, store: Store) -> Tree:
        from stapes.models.canary import prepare

        prepare.build_encoder(store.folder, self.graph, self.settings, quantize=self._quantize)
        return store.folder

    def open(self, tree: Tree) -> CanaryEncoder:
        return CanaryEncoder(Session(tree / "encoder.onnx", self.settings, plan_memory=False))

    def fall_back(self, reason: str) -> CanaryEncoder:
        return CanaryEncoder(self.published(reason))


class DecoderRecipe(GraphRecipe):
    def __init__(self, files: ModelFiles, graph: str, quantize: bool, encoder: CanaryEncoder) -> None:
        super().__init__(f"canary-decoder-{'int8-' * quantize}4", files, graph, _WITHOUT_INT8 * quantize)
        self._quantize, self._encoder, self._tokens = quantize, encoder, files.folder / VOCABULARY

    def build(self, store: Store) -> Tree:
        from stapes.models.canary.prepare import build_decoder

        build_decoder(store.folder, self.graph, self.settings, self._encoder, self._tokens, quantize=self._quantize)
        return store.folder

    def open(self, tree: Tree) -> TextDecoder:
        return SplitDecoder(tree, self.settings)

    def fall_back(self, reason: str) -> TextDecoder:
        return PublishedDecoder(self.published(reason))


def _read_positions(config: Path) -> int:
    n_positions = read_json(config).get("max_sequence_length", _N_POSITIONS)
    if not isinstance(n_positions, int) or n_positions < _PROMPT_ROOM:
        raise ModelError(f"{config} gives max_sequence_length as {n_positions!r}; get the file again")
    return n_positions
