"""Putting a Canary model together from its prepared graphs, or the published ones where those cannot be had."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from stapes.errors import ModelError
from stapes.models.canary.files import CONFIG, FLOAT32, INT8, VOCABULARY
from stapes.models.canary.network import (
    LONGEST_SECONDS,
    SHORTEST_SECONDS,
    CanaryEncoder,
    PublishedDecoder,
    SplitDecoder,
)
from stapes.models.seq2seq.model import Seq2SeqModel
from stapes.models.seq2seq.nemo import Network, TextDecoder
from stapes.models.seq2seq.parts import PartLoader
from stapes.models.seq2seq.task import Abilities
from stapes.onnx.sessions import Session
from stapes.protocols import LoadSettings, PieceLengths
from stapes.results import ModelInfo
from stapes.sources.cache import Metadata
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


def load_canary(folder: Path, names: Sequence[str], settings: LoadSettings) -> Seq2SeqModel:
    n_positions = _read_positions(folder / CONFIG) if CONFIG in names else _N_POSITIONS
    graphs = FLOAT32 if FLOAT32[0] in names else INT8
    quantize = settings.precision == "int8" and graphs == FLOAT32
    parts = PartLoader(folder, names, settings, remedy=_WITHOUT_INT8 if quantize else "")
    read_vocabulary = partial(read_token_list, folder / VOCABULARY)

    def build_encoder(entry: Path, source: Path) -> Metadata:
        from stapes.models.canary import prepare

        return prepare.build_encoder(entry, source, settings, quantize=quantize)

    def open_encoder(entry: Path, metadata: Metadata) -> CanaryEncoder:
        return CanaryEncoder(Session(entry / "encoder.onnx", settings, plan_memory=False))

    def build_decoder(entry: Path, source: Path) -> Metadata:
        from stapes.models.canary import prepare

        return prepare.build_decoder(entry, source, settings, encoder, read_vocabulary, quantize=quantize)

    def open_decoder(entry: Path, metadata: Metadata) -> TextDecoder:
        return SplitDecoder(entry, settings)

    recipe = "int8-3" if quantize else "1"
    encoder = parts.load(f"canary-encoder-{recipe}", graphs[0], build_encoder, open_encoder, CanaryEncoder)
    decoder = parts.load(f"canary-decoder-{recipe}", graphs[1], build_decoder, open_decoder, PublishedDecoder)
    network = Network(encoder, decoder, read_vocabulary(decoder.n_vocabulary), _LENGTHS, n_positions, SHORTEST_SECONDS)
    precision = "int8" if quantize or graphs == INT8 else "float32"
    engine = "onnxruntime, split decoder" if isinstance(decoder, SplitDecoder) else "onnxruntime"
    info = ModelInfo("canary", _LANGUAGES, precision, engine, parts.fallback_reason)
    return Seq2SeqModel(info, _ABILITIES, network)


def _read_positions(config: Path) -> int:
    n_positions = read_json(config).get("max_sequence_length", _N_POSITIONS)
    if not isinstance(n_positions, int) or n_positions < _PROMPT_ROOM:
        raise ModelError(f"{config} gives max_sequence_length as {n_positions!r}; get the file again")
    return n_positions
