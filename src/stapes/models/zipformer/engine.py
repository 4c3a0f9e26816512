"""Runs a prepared encoder."""

from functools import partial

from stapes.errors import CannotAccelerateError
from stapes.models.zipformer._encoder import Encoder, State
from stapes.models.zipformer.encoders import Chunking, Encode, EnterStage
from stapes.protocols import Floats, Tree

_OVERLAPS = (13, 14)  # Mel frames beyond a chunk that the front end's convolutions need; it ignores an odd last one.


class FusedEncoder:
    def __init__(self, tree: Tree) -> None:
        self._encoder = Encoder(tree["weights"])
        self.chunking = Chunking(*tree["chunking"]) if tree["chunking"] else None
        _check_chunking(self.chunking, tree["weights"])
        self.width: int = tree["weights"]["output"]["n_outputs"]
        self.most_chunks = self._encoder.most_chunks

    def open(self) -> Encode:
        return partial(self._encode, state=State(self._encoder)) if self.chunking else self._encode

    def _encode(self, mels: Floats, enter_stage: EnterStage | None = None, state: State | None = None) -> Floats:
        return self._encoder.encode(mels, state or State(self._encoder), enter_stage)


def _check_chunking(chunking: Chunking | None, weights: Tree) -> None:
    shift = 2 * weights["chunk"]
    fitting = [Chunking(shift + overlap, shift) for overlap in _OVERLAPS] if weights["streaming"] else [None]
    if chunking not in fitting:
        raise CannotAccelerateError(f"the encoder's layers do not take {chunking}")
