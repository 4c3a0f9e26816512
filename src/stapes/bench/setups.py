"""What one side of a comparison runs, and how a peer is given the same job as stapes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final, cast

from stapes.errors import ArgumentError, MissingExtraError
from stapes.results import ModelInfo
from stapes.sources.catalog import CATALOG, DEFAULT_MODEL

if TYPE_CHECKING:
    from stapes.protocols import Precision

UNTOUCHED: Final = "untouched"
"""The published graphs as they are, run by stapes with `accelerate=False`."""
PEERS_OF_FAMILY: Final = {
    "zipformer": ("sherpa-onnx",),
    "parakeet": ("onnx-asr", "sherpa-onnx"),
    "canary": ("onnx-asr",),
    "whisper": ("faster-whisper", "faster-whisper-batched", "openvino-genai"),
}
PRECISIONS: Final = ("float32", "int8")
"""stapes itself, in the precision that it is not being measured in."""
PEERS: Final = (*dict.fromkeys(peer for peers in PEERS_OF_FAMILY.values() for peer in peers), UNTOUCHED, *PRECISIONS)

# Each peer's own export of a catalogue checkpoint.
_PEER_MODELS = {
    ("parakeet-tdt-0.6b-v3", "onnx-asr"): "istupakov/parakeet-tdt-0.6b-v3-onnx",
    ("parakeet-tdt-0.6b-v3", "sherpa-onnx"): "csukuangfj/sherpa-onnx-nemo-parakeet-tdt-0.6b-v3-int8",
}
_TOKEN_LISTS = {"onnx-asr": "vocab.txt", "sherpa-onnx": "tokens.txt"}


@dataclass(frozen=True, slots=True)
class Chunks:
    """How stapes takes a streaming encoder through the start and end of a recording. Sizes are in mel frames."""

    window: int
    shift: int
    lead_in_seconds: float
    tail_seconds: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Setup:
    """Everything needed to load one engine, in this process or a fresh one."""

    engine: str = "stapes"
    label: str = "stapes"
    model: str = DEFAULT_MODEL
    precision: "Precision" = "auto"
    variant: str | None = None
    threads: int = 1
    accelerate: bool = True
    language: str | None = None
    beam_size: int | None = None
    latency: str | None = None
    decoding: Mapping[str, Any] = field(default_factory=dict)
    """Further arguments of `transcribe` and `stream`, which peers do not get."""
    family: str = ""
    files: tuple[Path, ...] = ()
    """For a peer: the files that stapes runs."""
    chunks: Chunks | None = None


def peer_setup(peer: str, ours: Setup, info: ModelInfo, peer_model: str | None = None) -> Setup:
    """The same files, precision, threads, beam and added silence. `peer_model` is another copy of the same weights."""
    if peer == info.precision:
        raise ArgumentError(f"this model already runs in {peer}; compare it against the other precision")
    if peer in PRECISIONS:
        return replace(ours, label=f"stapes {peer}", precision=cast("Precision", peer))
    if peer == UNTOUCHED:
        return replace(ours, engine=peer, label=peer, accelerate=False)
    if peer not in (possible := PEERS_OF_FAMILY.get(info.family, ())):
        choices = " or ".join([*possible, UNTOUCHED])
        raise ArgumentError(f"{peer} does not run this {info.family} model's files; compare it against {choices}")
    package = peer.removesuffix("-batched")
    if find_spec(package.replace("-", "_")) is None:
        raise MissingExtraError(f"{package} is not installed: pip install {package}")
    precision: Precision = "int8" if info.precision == "int8" else "float32"
    setup = replace(ours, engine=peer, label=peer, precision=precision, decoding={})
    if package == "faster-whisper":
        return replace(setup, model=peer_model or _converted_name(ours.model))
    if peer == "openvino-genai":
        if not peer_model:
            raise ArgumentError("openvino-genai needs these weights exported for OpenVINO; give them as --peer-model")
        return replace(setup, model=peer_model)
    if peer == "onnx-asr" and (ours.beam_size or 1) > 1:
        raise ArgumentError("onnx-asr has no beam search; leave --beam-size out")
    model = peer_model or _PEER_MODELS.get((ours.model, peer), ours.model)
    files = model_files(replace(setup, model=model, accelerate=False), info.family)
    if not any(file.name == _TOKEN_LISTS[peer] for file in files):
        raise ArgumentError(f"{peer} needs its own ONNX export of {model}; give that as --peer-model")
    return replace(setup, family=info.family, files=files, chunks=_read_chunks(files[0]) if info.streaming else None)


def _converted_name(model: str) -> str:
    if model not in CATALOG:
        raise ArgumentError("faster-whisper needs these weights converted for CTranslate2; give them as --peer-model")
    return model.removeprefix("whisper-")


def model_files(setup: Setup, family: str) -> tuple[Path, ...]:
    from stapes.loading import check_settings
    from stapes.sources.locating import locate

    settings = check_settings(
        setup.precision, setup.variant, setup.threads, accelerate=setup.accelerate, providers=None
    )
    return tuple(locate(setup.model, [family], settings).paths)


def _read_chunks(encoder: Path) -> Chunks:
    from stapes.models.zipformer.streaming import LEAD_IN_SECONDS, TAIL_SECONDS
    from stapes.onnx.files import read_metadata

    metadata = read_metadata(encoder)
    return Chunks(int(metadata["T"]), int(metadata["decode_chunk_len"]), LEAD_IN_SECONDS, TAIL_SECONDS)
