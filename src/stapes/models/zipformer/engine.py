"""Loads a prepared encoder and runs it."""

from functools import partial
from pathlib import Path

from stapes.errors import CannotAccelerateError
from stapes.models.zipformer._encoder import Encoder, State
from stapes.models.zipformer.encoders import Chunking, Encode, EnterStage
from stapes.nn import instruction_set
from stapes.protocols import Floats, LoadSettings, Tree
from stapes.sources.arrays import map_arrays
from stapes.sources.cache import Metadata, load_prepared

WEIGHTS_FILE = "encoder.weights"
_OVERLAPS = (13, 14)  # Mel frames beyond a chunk that the front end's convolutions need; it ignores an odd last one.


class FusedEncoder:
    def __init__(self, folder: Path, metadata: Metadata) -> None:
        self._encoder = Encoder(map_arrays(folder / WEIGHTS_FILE, metadata["weights"]))
        self.chunking = Chunking(*metadata["chunking"]) if metadata["chunking"] else None
        _check_chunking(self.chunking, metadata["weights"])
        self.width: int = metadata["weights"]["output"]["n_outputs"]
        self.most_chunks = self._encoder.most_chunks

    def open(self) -> Encode:
        return partial(self._encode, state=State(self._encoder)) if self.chunking else self._encode

    def _encode(self, mels: Floats, enter_stage: EnterStage | None = None, state: State | None = None) -> Floats:
        return self._encoder.encode(mels, state or State(self._encoder), enter_stage)


def _check_chunking(chunking: Chunking | None, weights: Tree) -> None:
    shift = 2 * weights["chunk"]
    fitting = [Chunking(shift + overlap, shift) for overlap in _OVERLAPS] if weights["streaming"] else [None]
    if chunking not in fitting:
        raise ValueError(f"its layers do not take {chunking}")


def fused_precision(settings: LoadSettings) -> str:
    return "float32" if settings.precision == "float32" else "int8"


def load_fused(sources: list[Path], settings: LoadSettings) -> FusedEncoder:
    """Load the encoder whose graph is the first of `sources`, or say why it cannot be fused."""
    if not settings.on_cpu:
        raise CannotAccelerateError(f"the fused encoder does not run on {settings.providers[0]}")
    if instruction_set() == "portable":
        raise CannotAccelerateError("the fused encoder needs AVX2 or NEON")

    def build(folder: Path) -> Metadata:
        from stapes.models.zipformer.prepare import prepare

        return prepare(sources[0], settings, folder)

    return load_prepared(f"zipformer-encoder-{fused_precision(settings)}-3", sources, build, FusedEncoder)
