"""Putting a Cohere Transcribe model together from its prepared graphs, or the published ones."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from stapes.attention.cohere.bundle import TOKENIZER, choose_export
from stapes.attention.cohere.networks import (
    LONGEST_SECONDS,
    CohereDecoder,
    CohereEncoder,
    open_prepared,
    open_prepared_decoder,
    open_published_decoder,
)
from stapes.attention.model import AttentionModel
from stapes.attention.nemo import Network
from stapes.attention.parts import PartLoader
from stapes.attention.task import Abilities
from stapes.interfaces import LoadSettings
from stapes.pieces import PieceLengths
from stapes.prepared.cache import Facts
from stapes.results import ModelInfo
from stapes.text.vocabulary import read_tokenizer_json

_LANGUAGES = ("ar", "de", "el", "en", "es", "fr", "it", "ja", "ko", "nl", "pl", "pt", "vi", "zh")
_ABILITIES = Abilities("Cohere Transcribe", prompt_options={"punctuation"})
_LENGTHS = PieceLengths(preferred=25, longest=LONGEST_SECONDS)
_N_POSITIONS = 1024


def load_cohere(folder: Path, names: Sequence[str], settings: LoadSettings) -> AttentionModel:
    export = choose_export(names, settings)
    assert export is not None
    parts = PartLoader(folder, names, settings)
    read_vocabulary = partial(read_tokenizer_json, folder / TOKENIZER)

    def build_encoder(entry: Path, source: Path) -> Facts:
        from stapes.attention.cohere import prepare

        return prepare.build_encoder(entry, source, settings)

    def open_encoder(entry: Path, facts: Facts) -> CohereEncoder | None:
        return CohereEncoder(open_prepared(entry, facts, "encoder", settings)) if facts else None

    def build_decoder(entry: Path, source: Path) -> Facts:
        from stapes.attention.cohere import prepare

        return prepare.build_decoder(entry, source, settings, encoder, read_vocabulary)

    def open_decoder(entry: Path, facts: Facts) -> CohereDecoder | None:
        if "refusal" in facts:
            parts.refusals.append(facts["refusal"])
        return open_prepared_decoder(entry, facts, settings) if "graphs" in facts else None

    encoder = parts.load("cohere-encoder-1", export.graphs[0], build_encoder, open_encoder, CohereEncoder)
    decoder = parts.load("cohere-decoder-1", export.graphs[1], build_decoder, open_decoder, open_published_decoder)
    network = Network(encoder, decoder, read_vocabulary(decoder.n_vocabulary), _N_POSITIONS, word_mark=True)
    engine = "onnxruntime, split decoder" if decoder.is_split else "onnxruntime"
    info = ModelInfo("cohere", _LANGUAGES, export.precision, engine, parts.fallback_reason)
    return AttentionModel(info, network.vocabulary, _ABILITIES, _LENGTHS, network.open_reader)
