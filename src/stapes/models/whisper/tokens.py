"""Both ends of the decoder graph, which share the embeddings: from tokens to vectors, and from vectors to logits.

Reading the vocabulary's matrix is the largest part of a step. So for int8 a 4-bit copy ranks all tokens, and only the
best few are scored again from their exact rows.
"""

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from stapes.models.whisper.config import TEXT_POSITIONS
from stapes.models.whisper.layers import Layers
from stapes.onnx.editing import MICROSOFT
from stapes.onnx.quantize import INT8_ARITHMETIC
from stapes.protocols import Floats

_BLOCK = 64
_RESCORED = 32


class TokenLayers:
    def __init__(self, build: Layers, n_tokens: int) -> None:
        self._build = build
        self._rows = build.rotated(build.checkpoint.embeddings("decoder.embed_tokens", n_tokens, build.width))
        self._table = build.constant(self._rows.astype(np.float16) if build.int8 else self._rows)

    def embed(self, tokens: ir.Value, positions: ir.Value) -> ir.Value:
        build = self._build
        placed = build.checkpoint.tensor("decoder.embed_positions.weight", TEXT_POSITIONS, build.width)
        return build.op("Add", self._look_up(tokens), build.op("Gather", build.rotated(placed), positions))

    def logits(self, stream: ir.Value) -> ir.Value:
        """From [rows, width] to [rows, tokens]."""
        build = self._build
        gain, shift = build.checkpoint.norm("decoder.layer_norm", build.width)
        scaling = build.rotated(build.rotated(np.diag(gain)).T)
        final = build.op("Gemm", build.normalize(stream), scaling, build.rotated(shift))
        if not build.int8:
            return build.op("Gemm", final, self._table, transB=1)

        # Taking away the mean row moves all logits alike, and leaves less to round.
        mean = self._rows.mean(axis=0)
        shape = {"N": len(self._rows), "K": build.width, "bits": 4, "block_size": _BLOCK}
        operands = final, *_in_four_bits(self._rows - mean)
        rough = build.op("MatMulNBits", *operands, domain=MICROSOFT, accuracy_level=INT8_ARITHMETIC, **shape)
        _, best = build.ops(2, "TopK", rough, [_RESCORED], sorted=0)
        exact = build.op("MatMul", build.op("Sub", self._look_up(best), mean), build.op("Unsqueeze", final, [2]))
        return build.op("ScatterElements", rough, best, build.op("Squeeze", exact, [2]), axis=1)

    def _look_up(self, tokens: ir.Value) -> ir.Value:
        return self._build.op("Cast", self._build.op("Gather", self._table, tokens), to=ir.DataType.FLOAT)


def _in_four_bits(rows: Floats) -> tuple[NDArray[np.uint8], Floats]:
    """Pairs of values from -8 to 7, stored plus 8, and a scale per block that puts its largest value at -8."""
    blocks = rows.reshape(len(rows), -1, _BLOCK)
    highest, lowest = blocks.max(axis=2), blocks.min(axis=2)
    scales = np.where(highest > -lowest, highest, lowest) / -8
    scales[scales == 0] = 1
    blocks /= scales[:, :, None]
    blocks += 8.5
    values = np.clip(blocks, 0, 15, out=blocks).astype(np.uint8)
    return np.asarray(values[:, :, 0::2] | values[:, :, 1::2] << 4, np.uint8), scales
