"""Chooses the fastest engine for each part of a transducer that the files and settings allow."""

from pathlib import Path

from stapes.errors import ArgumentError, CannotAccelerateError, ModelError
from stapes.models.zipformer.encoders import Encoder
from stapes.models.zipformer.engine import FusedEncoder, fused_precision, load_fused
from stapes.models.zipformer.model import Transducer
from stapes.nn import instruction_set
from stapes.protocols import LoadSettings
from stapes.results import ModelInfo
from stapes.search.transducer._head import CompiledHead, Head
from stapes.sources.arrays import map_arrays
from stapes.sources.cache import Metadata, load_prepared
from stapes.text.vocabulary import read_token_list

_HEAD_FILE = "head.weights"


def assemble(
    encoder_files: list[Path], decoder: Path, joiner: Path, tokens: Path, settings: LoadSettings
) -> Transducer:
    encoder, encoder_reason = _load_encoder(encoder_files, settings)
    fused = isinstance(encoder, FusedEncoder)
    precision = fused_precision(settings) if fused else _precision_of(encoder_files[0])
    if settings.precision == "int8" and precision != "int8":
        raise ArgumentError(f"{encoder_files[0]} is {precision} and cannot be made int8: {encoder_reason}")
    head, head_reason = _load_head(decoder, joiner, settings, int8=precision == "int8")
    if encoder.width != head.width:
        raise ModelError(f"{encoder_files[0]} and {joiner.name} belong to different models; use one model's files")
    info = ModelInfo(
        family="zipformer",
        languages=(),
        precision=precision,
        engine=f"fused ({instruction_set()})" if fused else "onnxruntime",
        fallback_reason="; ".join(filter(None, [encoder_reason, head_reason])) or None,
        streaming=encoder.chunking is not None,
        word_times=True,
    )
    vocabulary = read_token_list(tokens, head.n_tokens)
    # onnxruntime spreads one call over the threads. The fused loop gives each thread a piece or a pass.
    return Transducer(info, encoder, head, vocabulary, threads=settings.threads if fused else 1)


def _load_encoder(files: list[Path], settings: LoadSettings) -> tuple[Encoder, str | None]:
    if not settings.accelerate:
        reason = "accelerate is off"
    else:
        try:
            return load_fused(files, settings), None
        except CannotAccelerateError as refusal:
            reason = str(refusal)
    from stapes.models.zipformer.sessions import SessionEncoder

    return SessionEncoder(files[0], settings), reason


def _load_head(decoder: Path, joiner: Path, settings: LoadSettings, *, int8: bool) -> tuple[Head, str | None]:
    def build(folder: Path) -> Metadata:
        from stapes.models.zipformer.prepare_head import prepare_head

        return {"weights": prepare_head(decoder, joiner, folder / _HEAD_FILE, int8=int8)}

    def open_entry(folder: Path, metadata: Metadata) -> Head:
        return CompiledHead(map_arrays(folder / _HEAD_FILE, metadata["weights"]))

    reason = None
    if settings.accelerate:
        try:
            recipe = f"zipformer-head-{'int8' if int8 else 'float'}-3"
            return load_prepared(recipe, [decoder, joiner], build, open_entry), None
        except CannotAccelerateError as refusal:
            reason = f"the search calls onnxruntime, because {refusal}"
    from stapes.models.zipformer.sessions import open_head

    return open_head(decoder, joiner, settings), reason


def _precision_of(graph: Path) -> str:
    return {".int8": "int8", ".fp16": "float16"}.get(Path(graph.stem).suffix, "float32")
