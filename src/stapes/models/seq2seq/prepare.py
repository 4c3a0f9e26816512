"""Making the tree that the engine opens, from a transformers checkpoint of Canary or Cohere Transcribe."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from stapes.errors import CannotAccelerateError, ModelError, OutOfMemoryError
from stapes.models.fastconformer.config import FEATURE_CONFIGS, check_features, require_settings
from stapes.models.fastconformer.prepare import write_encoder
from stapes.models.fastconformer.weights import EncoderWeights
from stapes.models.seq2seq.engine import FusedEncoder
from stapes.models.seq2seq.files import GENERATION_CONFIG, TOKENIZER
from stapes.models.seq2seq.nemo import END_OF_TEXT, FRAMES_PER_SECOND, PROMPT_ROOM, features_of
from stapes.models.seq2seq.weights import DecoderTensors
from stapes.models.transformer.prepare import write_decoder
from stapes.protocols import Floats, Tree
from stapes.sources.checkpoint import Checkpoint
from stapes.sources.checks import speech_like
from stapes.sources.folder import CONFIG, ModelFiles
from stapes.sources.memory import release_memory
from stapes.sources.room import usable_memory
from stapes.sources.store import Store
from stapes.text.files import read_json
from stapes.text.vocabulary import Vocabulary, read_tokenizer_json

# transformers reads neither: the second are the window and the mel filters, which follow from the settings.
_UNUSED = r"num_batches_tracked|^preprocessor\.featurizer\."
# The settings of transformers' `generate` that turn it from the likeliest token, with the values that do not.
_PLAIN_SEARCH: dict[str, tuple[object, ...]] = {
    "do_sample": (False, None),
    **dict.fromkeys(("num_beams", "repetition_penalty", "guidance_scale"), (1, None)),
    **dict.fromkeys(("min_length", "min_new_tokens", "no_repeat_ngram_size", "penalty_alpha"), (0, None)),
    **dict.fromkeys(("suppress_tokens", "begin_suppress_tokens", "bad_words_ids", "sequence_bias"), ([], None)),
    **dict.fromkeys(("forced_bos_token_id", "exponential_decay_length_penalty", "stop_strings"), (None,)),
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Parts:
    """What a family finds in its checkpoint."""

    checkpoint: Checkpoint
    config: Mapping[str, Any]
    encoder: EncoderWeights
    decoder: DecoderTensors
    positions: Floats
    vocabulary: Vocabulary
    first_piece: str
    """Of the prompt."""
    languages: Sequence[str]
    """Unless config.json lists them."""
    longest_seconds: float


def read_section(config: Mapping[str, Any], name: str) -> dict[str, Any]:
    section = config.get(name) or {}
    if not isinstance(section, dict):
        raise ModelError(f"config.json has no usable {name}; get it again")
    return section


def read_vocabulary(files: ModelFiles, decoder: DecoderTensors) -> Vocabulary:
    return read_tokenizer_json(files.folder / TOKENIZER, decoder.n_tokens)


def write_network(store: Store, files: ModelFiles, parts: Parts, precision: str) -> Tree:
    _check_settings(files, parts)
    tree = {"vocabulary": parts.vocabulary.to_tree(), "languages": _read_languages(parts), "precision": precision}
    n_bytes = parts.checkpoint.n_parameters * (1 if precision == "int8" else 4)
    _require_memory(files.source, n_bytes, precision)
    store.expect(n_bytes)
    try:
        tree |= _write_weights(store, parts, int8=precision == "int8")
    except CannotAccelerateError as error:
        raise CannotAccelerateError(f"{files.paths[0]} cannot run in int8: {error}; use precision='float32'") from error
    parts.checkpoint.refuse_unread(ignore=_UNUSED)
    return tree | {"n_positions": parts.decoder.n_positions}


def _write_weights(store: Store, parts: Parts, *, int8: bool) -> dict[str, Tree]:
    longest = math.ceil((parts.longest_seconds + 1) * FRAMES_PER_SECOND)
    encoder = write_encoder(store, parts.encoder, int8=int8, longest=longest)
    features = features_of(speech_like(1), parts.encoder.n_mels)
    states = FusedEncoder(store.read(encoder), threads=1).encode(features)[0]
    release_memory()
    weights, design = parts.decoder.read(parts.positions), parts.decoder.design
    return {"encoder": encoder, "decoder": write_decoder(store, weights, design, states, int8=int8, longest=longest)}


def _require_memory(model: str, n_bytes: int, precision: str) -> None:
    """With less it would run, but read every weight from the disk for every piece."""
    if n_bytes > (memory := usable_memory()):
        remedy = "choose a smaller model" if precision == "int8" else "precision='int8' needs a quarter of that"
        raise OutOfMemoryError(
            f"{model} needs {n_bytes / 1e6:.0f} MB of memory, and only {memory / 1e6:.0f} MB can be had; {remedy}"
        )


def _check_settings(files: ModelFiles, parts: Parts) -> None:
    if parts.decoder.n_positions < PROMPT_ROOM:
        raise ModelError("config.json has a max_position_embeddings that leaves no room for text; get it again")
    for name in set(FEATURE_CONFIGS).intersection(files.names):
        check_features(files.folder / name, parts.encoder.n_mels)
    first, end = parts.vocabulary.id_of(parts.first_piece), parts.vocabulary.id_of(END_OF_TEXT)
    supported = _PLAIN_SEARCH | {"decoder_start_token_id": (first, None), "eos_token_id": (end, [end], None)}
    name = GENERATION_CONFIG if GENERATION_CONFIG in files.names else CONFIG  # As in transformers.
    require_settings(read_json(files.folder / name), supported, name)


def _read_languages(parts: Parts) -> list[str]:
    languages = parts.config.get("supported_languages") or list(parts.languages)
    if not isinstance(languages, list) or None in (parts.vocabulary.find(f"<|{code}|>") for code in languages):
        raise ModelError(f"{TOKENIZER} lacks a tag for one of the supported_languages, {languages!r}")
    return languages
