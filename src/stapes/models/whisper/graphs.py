"""Whisper's two graphs. They use only operators that every supported onnxruntime has, and need no optimising."""

import numpy as np
import onnx_ir as ir

from stapes.models.whisper.config import HEAD_SIZE, WINDOW_FRAMES, Config
from stapes.models.whisper.layers import Layers
from stapes.models.whisper.tokens import TokenLayers
from stapes.onnx.editing import MICROSOFT

_SCORE_SCALE = HEAD_SIZE**-0.5


def encoder_graph(build: Layers, config: Config) -> ir.Model:
    """From a `Window` to the keys [heads, size, frames] and values [heads, frames, size] of each decoder layer."""
    features = build.input("features", np.float32, "feature_frames", config.n_mels)
    positions = build.input("positions", np.int64, "frames")
    log_weights = build.input("log_weights", np.float32, "frames")

    table = build.checkpoint.tensor("encoder.embed_positions.weight", WINDOW_FRAMES, config.width)
    stream = build.op("Add", _convolve(build, config, features), build.op("Gather", build.rotated(table), positions))
    for index in range(config.encoder_layers):
        layer = f"encoder.layers.{index}"
        attended = _encoder_attention(build, config, stream, log_weights, layer)
        stream = build.add_feed_forward(build.add_attended(stream, attended, f"{layer}.self_attn"), layer)

    encoded = build.normalize(stream)
    for index in range(config.decoder_layers):
        attention = f"decoder.layers.{index}.encoder_attn"
        for part, name, order in (("k", "audio_keys", (1, 2, 0)), ("v", "audio_values", (1, 0, 2))):
            projected = build.attention_inputs(encoded, "encoder.layer_norm", attention, part)
            build.output(f"{name}.{index}", _by_head(build, config, projected, order))
    return build.model()


def decoder_graph(build: Layers, config: Config, n_tokens: int) -> ir.Model:
    """Reads tokens at `positions` into caches that it updates in place.

    It gives `logits` [beams * scored, tokens] after the tokens whose indices are in `scored`, and `alignment`
    [alignment heads, beams * length, frames], the cross attention before its softmax.
    """
    tokens = build.input("tokens", np.int64, "beams", "length")
    positions = build.input("positions", np.int64, "length")
    scored = build.input("scored", np.int64, "scored")
    log_weights = build.input("log_weights", np.float32, "frames")

    vocabulary = TokenLayers(build, n_tokens)
    stream = vocabulary.embed(tokens, positions)
    last = build.op("Gather", build.op("Cast", positions, to=ir.DataType.INT32), -1)
    lengths = build.op("Expand", last, build.op("Shape", tokens, end=1)), build.op("Add", last, np.int32(1))
    shape = build.op("Shape", stream)
    alignment = []
    for index in range(config.decoder_layers):
        layer = f"decoder.layers.{index}"
        stream = build.add_attended(
            stream, _text_attention(build, config, stream, lengths, index), f"{layer}.self_attn"
        )
        attended, scores = _audio_attention(build, config, stream, log_weights, index)
        stream = build.add_attended(stream, build.op("Reshape", attended, shape), f"{layer}.encoder_attn")
        stream = build.add_feed_forward(stream, layer)
        if heads := [head for in_layer, head in config.alignment_heads if in_layer == index]:
            alignment.append(build.op("Gather", scores, heads))
    build.output("alignment", build.op("Concat", *alignment, axis=0))

    chosen = build.op("Reshape", build.op("Gather", stream, scored, axis=1), [-1, config.width])
    build.output("logits", vocabulary.logits(chosen))
    return build.model()


def _convolve(build: Layers, config: Config, features: ir.Value) -> ir.Value:
    values = build.op("Unsqueeze", build.op("Transpose", features), [0])
    for name, channels, stride in (("encoder.conv1", config.n_mels, 1), ("encoder.conv2", config.width, 2)):
        weights = build.checkpoint.tensor(f"{name}.weight", config.width, channels, 3)
        bias = build.checkpoint.tensor(f"{name}.bias", config.width)
        values = build.gelu(build.op("Conv", values, weights, bias, pads=[1, 1], strides=[stride]))
    channels_first = build.op("Squeeze", values, [0])
    if build.int8:
        return build.op("Gemm", channels_first, build.rotation, transA=1)
    return build.op("Transpose", channels_first)


def _encoder_attention(build: Layers, config: Config, stream: ir.Value, log_weights: ir.Value, layer: str) -> ir.Value:
    """One head at a time, so that its scores stay in the processor's cache and a full window needs little memory."""
    heads = config.heads
    joined = build.attention_inputs(
        build.normalize(stream), f"{layer}.self_attn_layer_norm", f"{layer}.self_attn", "qkv"
    )
    parts = build.ops(3 * heads, "Split", joined, axis=1, num_outputs=3 * heads)
    attended = []
    for head in range(heads):
        queries, keys, values = parts[head::heads]
        scores = build.op("Gemm", queries, keys, log_weights, transB=1, alpha=_SCORE_SCALE)
        attended.append(build.op("MatMul", build.op("Softmax", scores), values))
    return build.op("Concat", *attended, axis=1)


def _text_attention(
    build: Layers, config: Config, stream: ir.Value, lengths: tuple[ir.Value, ir.Value], index: int
) -> ir.Value:
    layer, heads = f"decoder.layers.{index}", config.heads
    joined = build.attention_inputs(
        build.normalize(stream), f"{layer}.self_attn_layer_norm", f"{layer}.self_attn", "qkv"
    )
    planes = 2 * index, 2 * index + 1
    past = [build.input(f"past.{plane}", np.float32, "beams", heads, "capacity", HEAD_SIZE) for plane in planes]
    operands = joined, None, None, *past, *lengths
    attended, *present = build.ops(
        3, "GroupQueryAttention", *operands, domain=MICROSOFT, num_heads=heads, kv_num_heads=heads
    )
    for plane, value in zip(planes, present, strict=True):
        build.output(f"present.{plane}", value)
    return attended


def _audio_attention(
    build: Layers, config: Config, stream: ir.Value, log_weights: ir.Value, index: int
) -> tuple[ir.Value, ir.Value]:
    """All beams' queries are rows of one product, so the audio's keys and values are held and read once."""
    layer = f"decoder.layers.{index}"
    keys = build.input(f"audio_keys.{index}", np.float32, config.heads, HEAD_SIZE, "frames")
    values = build.input(f"audio_values.{index}", np.float32, config.heads, "frames", HEAD_SIZE)
    queries = build.attention_inputs(
        build.normalize(stream), f"{layer}.encoder_attn_layer_norm", f"{layer}.encoder_attn", "q"
    )
    scaled = _by_head(build, config, build.op("Mul", queries, _SCORE_SCALE), (1, 0, 2))
    scores = build.op("Add", build.op("MatMul", scaled, keys), log_weights)
    attended = build.op("MatMul", build.op("Softmax", scores), values)
    return build.op("Transpose", attended, perm=[1, 0, 2]), scores


def _by_head(build: Layers, config: Config, rows: ir.Value, order: tuple[int, int, int]) -> ir.Value:
    return build.op("Transpose", build.op("Reshape", rows, [-1, config.heads, HEAD_SIZE]), perm=list(order))
