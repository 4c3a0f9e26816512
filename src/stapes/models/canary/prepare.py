"""Building Canary's faster graphs and checking them against the published ones.

A float32 rewrite is checked while it is still exact. Only then is it quantised and checked again, since the rounding
errors of int8 could hide a fault.
"""

from collections.abc import Callable, Mapping
from pathlib import Path

import onnx_ir as ir

from stapes.models.canary.network import (
    LONGEST_SECONDS,
    SHORTEST_SECONDS,
    CanaryEncoder,
    PublishedDecoder,
    SplitDecoder,
)
from stapes.models.canary.rewrites import split_decoder
from stapes.models.fastconformer.rewrites import rewrite_fastconformer
from stapes.models.seq2seq.nemo import FRAMES_PER_SECOND, Encoder, features_of
from stapes.models.seq2seq.probe import DecoderProbe
from stapes.onnx.editing import save
from stapes.onnx.published import open_published
from stapes.onnx.quantize import int8_or, quantize_products
from stapes.onnx.reading import read_graph
from stapes.onnx.sessions import Session
from stapes.protocols import Floats, LoadSettings
from stapes.sources.checks import EXACT, INT8_NETWORK, require_agreement, speech_like
from stapes.sources.memory import release_memory
from stapes.text.vocabulary import read_token_list


def build_encoder(folder: Path, source: Path, settings: LoadSettings, *, quantize: bool) -> None:
    published = CanaryEncoder(open_published(source, settings))
    probes = {
        seconds: features_of(speech_like(seconds), published.n_mels) for seconds in (SHORTEST_SECONDS, LONGEST_SECONDS)
    }
    # Copied, since an output keeps all of its session's memory alive.
    expected = {seconds: published.encode(features).copy() for seconds, features in probes.items()}
    del published

    def check(tolerance: float) -> None:
        prepared = CanaryEncoder(Session(folder / "encoder.onnx", settings))
        for seconds, features in probes.items():
            require_agreement(f"encoder at {seconds} s", prepared.encode(features), expected[seconds], tolerance)

    def rewrite() -> dict[str, ir.Model]:
        model = read_graph(source)
        rewrite_fastconformer(model, usual_frames=round(LONGEST_SECONDS * FRAMES_PER_SECOND) + 1)
        return {"encoder.onnx": model}

    _build(folder, rewrite, check)
    if quantize:
        _quantize(folder, check)


def build_decoder(
    folder: Path,
    source: Path,
    settings: LoadSettings,
    encoder: Encoder,
    tokens: Path,
    *,
    quantize: bool,
) -> None:
    published = PublishedDecoder(open_published(source, settings))
    vocabulary = read_token_list(tokens, published.n_vocabulary)
    probe = DecoderProbe(published, encoder, vocabulary, SHORTEST_SECONDS, LONGEST_SECONDS)
    del published

    def check(tolerance: float) -> None:
        probe.require_agreement(SplitDecoder(folder, settings), tolerance)

    def rewrite() -> dict[str, ir.Model]:
        return dict(zip(SplitDecoder.FILES, split_decoder(read_graph(source)), strict=True))

    _build(folder, rewrite, check)
    if quantize:  # The output layer is a tenth of the work, and would add over a quarter to the error.
        _quantize(folder, check, keep=lambda weights: weights.shape[1] == len(vocabulary))


def _build(folder: Path, rewrite: Callable[[], Mapping[str, ir.Model]], check: Callable[[float], None]) -> None:
    release_memory()
    published_as_int8 = _save(folder, rewrite())
    release_memory()
    check(INT8_NETWORK["canary"] if published_as_int8 else EXACT)


def _save(folder: Path, models: Mapping[str, ir.Model]) -> bool:
    """Write rewritten graphs, and return whether they were quantised already."""
    for name, model in models.items():
        save(model, folder / name)
    return any(node.op_type == "MatMulInteger" for model in models.values() for node in model.graph)


def _quantize(
    folder: Path, check: Callable[[float], None], keep: Callable[[Floats], bool] = lambda weights: False
) -> None:
    """Replace each saved graph. Reading it back maps its weights, so the float32 ones need not stay in memory."""
    release_memory()
    for file in list(folder.glob("*.onnx")):
        model = read_graph(file)
        quantize_products(model, int8_or("uint8"), keep)
        ir.external_data.load_to_model(model)
        save(model, file)
    check(INT8_NETWORK["canary"])
