"""Building Cohere Transcribe's lighter graphs and checking them against the published ones.

The published session is closed before a prepared one opens, so that the weights are never in memory twice.
"""

from dataclasses import asdict
from pathlib import Path

import onnx_ir as ir

from stapes.errors import ModelError
from stapes.models.cohere.network import (
    LONGEST_SECONDS,
    SHORTEST_SECONDS,
    CohereEncoder,
    Shortcuts,
    open_prepared,
    open_prepared_decoder,
    open_published_decoder,
)
from stapes.models.cohere.rewrites import appends_in_place, set_accuracy_level, share_cross_caches, split_cross_caches
from stapes.models.seq2seq.nemo import Encoder, features_of
from stapes.models.seq2seq.probe import DecoderProbe
from stapes.onnx.editing import save
from stapes.onnx.published import open_published
from stapes.onnx.reading import read_graph, serialize, weights_folder
from stapes.protocols import LoadSettings, Tree
from stapes.sources.checks import EXACT, INT8_NETWORK, require_agreement, speech_like
from stapes.text.vocabulary import read_tokenizer_json

_ROUNDING_OPERATORS = {"MatMulNBits", "MatMulInteger", "DynamicQuantizeMatMul"}


def build_encoder(folder: Path, source: Path, settings: LoadSettings) -> Tree:
    """The only change is the accuracy level. That has nothing to do with length, so a short probe will do."""
    model = read_graph(source)
    if not set_accuracy_level(model):
        return {}
    published = CohereEncoder(open_published(source, settings))
    features = features_of(speech_like(2), published.n_mels)
    expected = published.encode(features).copy()  # An output keeps all of its session's memory alive.
    del published
    metadata = _save(folder, encoder=model)
    prepared = CohereEncoder(open_prepared(folder, metadata, "encoder", settings))
    require_agreement("encoder", prepared.encode(features), expected, INT8_NETWORK["cohere"])
    return metadata


def build_decoder(
    folder: Path,
    source: Path,
    settings: LoadSettings,
    encoder: Encoder,
    tokenizer: Path,
) -> Tree:
    published = open_published_decoder(open_published(source, settings))
    self_names, cross_names = published.self_names, published.cross_names
    vocabulary = read_tokenizer_json(tokenizer, published.n_vocabulary)
    probe = DecoderProbe(published, encoder, vocabulary, SHORTEST_SECONDS, LONGEST_SECONDS)
    del published

    def attempt(*, split: bool) -> Tree:
        step = read_graph(source)
        tolerance = INT8_NETWORK["cohere"] if _rounds(step) else EXACT
        changed = set_accuracy_level(step)
        if split:
            cross, step = split_cross_caches(step, cross_names)
            shortcuts = Shortcuts(share_cross_caches(step, cross_names), appends_in_place(step, self_names))
            metadata = _save(folder, cross=cross, step=step) | {"shortcuts": asdict(shortcuts)}
        elif changed:
            metadata = _save(folder, step=step) | {"shortcuts": {}}
        else:
            return {}
        probe.require_agreement(open_prepared_decoder(folder, metadata, settings), tolerance)
        return metadata

    try:
        return attempt(split=True)
    except ModelError as refusal:
        reason = str(refusal)
    for file in folder.iterdir():
        file.unlink()
    return attempt(split=False) | {"refusal": reason}  # The accuracy level matters far more than the split.


def _rounds(model: ir.Model) -> bool:
    """Whether a graph rounds its activations, so that two right ways to run it differ."""
    half_precision = any(value.dtype == ir.DataType.FLOAT16 for value in model.graph.inputs)
    return half_precision or any(node.op_type in _ROUNDING_OPERATORS for node in model.graph.all_nodes())


def _save(folder: Path, **models: ir.Model) -> Tree:
    """Write each graph alone if its weights lie in the publisher's external files, which it goes on using."""
    borrowed = {part: weights_folder(model) for part, model in models.items()}
    for part, model in models.items():
        if borrowed[part]:
            (folder / f"{part}.onnx").write_bytes(serialize(model))
        else:
            save(model, folder / f"{part}.onnx")
    return {"graphs": borrowed}
