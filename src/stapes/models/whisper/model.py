"""Putting a Whisper model together from its prepared graphs."""

import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from stapes.errors import ArgumentError, CannotAccelerateError
from stapes.models.seq2seq.model import Seq2SeqModel
from stapes.models.seq2seq.task import Abilities
from stapes.models.whisper.config import Config, read_config
from stapes.models.whisper.decoding import Whisper
from stapes.models.whisper.network import Network
from stapes.models.whisper.prompts import Prompts
from stapes.onnx.sessions import check_providers
from stapes.protocols import LoadSettings, PieceLengths
from stapes.results import ModelInfo
from stapes.sources.cache import Metadata, load_prepared
from stapes.text.vocabulary import Vocabulary, read_tokenizer_json, spell_gpt2_bytes

_RECIPE_VERSION = 4
_PIECES = "pieces.json"  # Reads ten times faster than the tokenizer's own file.

_WIDEST_POOLED = 768  # whisper-small
_POOLED_LENGTHS = PieceLengths(preferred=10, longest=20)
_FULL_LENGTHS = PieceLengths(preferred=22, longest=30)  # A full window costs the same however little it holds.


def load_whisper(
    weights: Sequence[Path], config_file: Path, generation_file: Path | None, tokenizer: Path, settings: LoadSettings
) -> Seq2SeqModel:
    _check_settings(settings)
    config = read_config(config_file, generation_file)
    sources = [*weights, config_file, tokenizer, *filter(None, [generation_file])]

    def prepared(precision: str) -> tuple[Network, Prompts]:
        build = partial(_build, weights, tokenizer, config, precision, settings)
        open_entry = partial(_open, tokenizer, config, settings)
        checked_on = () if settings.on_cpu else settings.providers
        recipe = "-".join(["whisper", precision, *checked_on, str(_RECIPE_VERSION)])
        return load_prepared(recipe, sources, build, open_entry)

    reason = _why_not_pooled(config, settings)
    pooled = reason is None
    precision = "int8" if settings.accelerate and settings.precision != "float32" else "float32"
    try:
        network, prompts = prepared(precision)
    except CannotAccelerateError as refusal:
        if precision == "float32" or settings.precision == "int8":
            raise CannotAccelerateError(f"{weights[0]} cannot run in {precision}: {refusal}") from refusal
        precision, reason = "float32", f"int8 was refused: {refusal}"
        network, prompts = prepared(precision)

    engine = "onnxruntime, pooled padding" if pooled else "onnxruntime, full window"
    info = ModelInfo("whisper", prompts.languages, precision, engine, reason, word_times=True)
    translations = {(language, "en") for language in prompts.languages if language != "en"}
    abilities = Abilities("Whisper", detects_language=config.multilingual, translations=translations, hotwords=True)
    lengths = _POOLED_LENGTHS if pooled else _FULL_LENGTHS
    return Seq2SeqModel(info, abilities, Whisper(network, prompts, lengths, pooled, hint_script=settings.accelerate))


def _check_settings(settings: LoadSettings) -> None:
    check_providers(settings.providers)  # Their names become part of a folder's.
    if settings.variant is not None:
        raise ArgumentError(f"Whisper has no variants, so none called {settings.variant!r}; leave out variant")
    if settings.precision == "int8" and not settings.accelerate:
        raise ArgumentError("without acceleration Whisper runs in float32; leave out precision or accelerate")


def _why_not_pooled(config: Config, settings: LoadSettings) -> str | None:
    if not settings.accelerate:
        return "accelerate is off"
    if not config.multilingual or config.width > _WIDEST_POOLED:
        return "pooled padding has been measured only on the multilingual tiny, base and small models"
    return None


def _build(
    weights: Sequence[Path], tokenizer: Path, config: Config, precision: str, settings: LoadSettings, folder: Path
) -> Metadata:
    from stapes.models.whisper.prepare import write_graphs

    vocabulary = read_tokenizer_json(tokenizer)
    prompts = Prompts(vocabulary, config)
    (folder / _PIECES).write_text(json.dumps(vocabulary.pieces[: prompts.n_tokens]), encoding="ascii")
    write_graphs(folder, weights, config, prompts, settings, int8=precision == "int8")
    return {}


def _open(
    tokenizer: Path, config: Config, settings: LoadSettings, folder: Path, metadata: Metadata
) -> tuple[Network, Prompts]:
    pieces = json.loads((folder / _PIECES).read_bytes())
    vocabulary = Vocabulary(pieces, spell_gpt2_bytes, exact_spaces=True, source=tokenizer)
    prompts = Prompts(vocabulary, config)
    return Network(folder, config, prompts.n_tokens, settings), prompts
