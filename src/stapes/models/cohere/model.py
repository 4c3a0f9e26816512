"""Putting a Cohere Transcribe model together from its prepared graphs, or the published ones."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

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
from stapes.models.seq2seq.parts import PartLoader
from stapes.models.seq2seq.task import Abilities
from stapes.protocols import LoadSettings, PieceLengths
from stapes.results import ModelInfo
from stapes.sources.cache import Metadata
from stapes.text.vocabulary import read_tokenizer_json

_LANGUAGES = ("ar", "de", "el", "en", "es", "fr", "it", "ja", "ko", "nl", "pl", "pt", "vi", "zh")
_ABILITIES = Abilities("Cohere Transcribe", prompt_options={"punctuation"})
_LENGTHS = PieceLengths(preferred=25, longest=LONGEST_SECONDS)
_N_POSITIONS = 1024


def load_cohere(folder: Path, names: Sequence[str], settings: LoadSettings) -> Seq2SeqModel:
    export = choose_export(names, settings)
    assert export is not None
    parts = PartLoader(folder, names, settings)
    read_vocabulary = partial(read_tokenizer_json, folder / TOKENIZER)

    def build_encoder(entry: Path, source: Path) -> Metadata:
        from stapes.models.cohere import prepare

        return prepare.build_encoder(entry, source, settings)

    def open_encoder(entry: Path, metadata: Metadata) -> CohereEncoder | None:
        return CohereEncoder(open_prepared(entry, metadata, "encoder", settings)) if metadata else None

    def build_decoder(entry: Path, source: Path) -> Metadata:
        from stapes.models.cohere import prepare

        return prepare.build_decoder(entry, source, settings, encoder, read_vocabulary)

    def open_decoder(entry: Path, metadata: Metadata) -> CohereDecoder | None:
        if "refusal" in metadata:
            parts.refusals.append(metadata["refusal"])
        return open_prepared_decoder(entry, metadata, settings) if "graphs" in metadata else None

    encoder = parts.load("cohere-encoder-1", export.graphs[0], build_encoder, open_encoder, CohereEncoder)
    decoder = parts.load("cohere-decoder-1", export.graphs[1], build_decoder, open_decoder, open_published_decoder)
    network = Network(encoder, decoder, read_vocabulary(decoder.n_vocabulary), _LENGTHS, _N_POSITIONS, word_mark=True)
    engine = "onnxruntime, split decoder" if decoder.is_split else "onnxruntime"
    info = ModelInfo("cohere", _LANGUAGES, export.precision, engine, parts.fallback_reason)
    return Seq2SeqModel(info, _ABILITIES, network)
