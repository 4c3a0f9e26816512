"""Exact rewrites of NeMo's FastConformer encoder, which Canary and Sortformer share.

Each rewrite finds its place by the graph's structure, since every exporter names nodes in its own way, and leaves
alone what it does not recognise. The caller checks the result against the untouched graph.
"""

import onnx_ir as ir

from stapes.errors import CannotAccelerateError
from stapes.models.fastconformer.rewrites.attention import fuse_attention
from stapes.models.fastconformer.rewrites.convolutions import keep_channels_last
from stapes.models.fastconformer.rewrites.masks import drop_padding_masks
from stapes.onnx.editing import tidy


def rewrite_fastconformer(model: ir.Model, usual_frames: int) -> None:
    """Specialise an encoder for one unpadded clip of any length. Its inputs and outputs stay as they are.

    Work that depends only on position is done now for up to `usual_frames` encoder frames, and at run time beyond that.
    A graph that is already quantised only loses its masks.
    """
    n_changes = drop_padding_masks(model.graph)
    tidy(model)
    n_changes += fuse_attention(model.graph, usual_frames) + keep_channels_last(model.graph)
    tidy(model)
    if not n_changes:
        raise CannotAccelerateError("the encoder is not built like NeMo's FastConformer")
