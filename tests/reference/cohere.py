"""A tiny untrained model with the interface of onnx-community's Cohere Transcribe, and the plain loop over it.

Only that interface is known for certain, so the decoder comes in several builds that all honour it:

    fused   GroupQueryAttention and MultiHeadAttention; projects the encoder frames that are not cached yet
    branch  the same, but an If node chooses between projecting the frames and passing the caches on
    forgets like Optimum's Whisper: the cross caches come back empty after the first step
    plain   Concat, MatMul and Softmax in place of the fused operators
"""

import json

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

SUFFIXES = {"quantized": "_quantized", "fp32": "", "fp16": "_fp16", "q4": "_q4", "q4f16": "_q4f16"}
LANGUAGES = ["ar", "de", "el", "en", "es", "fr", "it", "ja", "ko", "nl", "pl", "pt", "vi", "zh"]
_CONTROLS = "nospeech endoftext startoftranscript pnc nopnc startofcontext noitn notimestamp nodiarize emo:undefined"
SPECIAL = ["<unk>", "<pad>", *(f"<|{tag}|>" for tag in [*_CONTROLS.split(), *LANGUAGES])]
PIECES = [*SPECIAL, "▁", *(mark + letter for mark in ("▁", "") for letter in "abcdefghijklmnopqrstuvwxyz")]
END = PIECES.index("<|endoftext|>")

LAYERS, HEADS, HEAD_SIZE, WIDTH, BLOCK = 2, 2, 32, 64, 32
MICROSOFT = "com.microsoft"
FLOAT, INT32, INT64 = TensorProto.FLOAT, TensorProto.INT32, TensorProto.INT64
describe = helper.make_tensor_value_info


class Graph:
    def __init__(self, variant):
        self.bits = {"quantized": 8, "q4": 4, "q4f16": 4}.get(variant)
        self.dtype = np.dtype(np.float16 if variant.endswith("16") else np.float32)
        self.type = helper.np_dtype_to_tensor_dtype(self.dtype)
        self.random = np.random.default_rng(5)
        self.nodes, self.weights, self.count = [], [], 0

    def value(self, operand):
        if isinstance(operand, str):
            return operand
        array = np.asarray(operand)
        array = array.astype(self.dtype) if array.dtype == np.float64 else array
        self.weights.append(numpy_helper.from_array(array, f"weight{len(self.weights)}"))
        return self.weights[-1].name

    def op(self, op_type, *operands, outputs=None, **attributes):
        self.count += 1
        outputs = outputs or [f"value{self.count}"]
        self.nodes.append(helper.make_node(op_type, list(map(self.value, operands)), outputs, **attributes))
        return outputs[0]

    def linear(self, x, n_in=WIDTH, n_out=WIDTH, gain=1.0):
        n_drawn = min(n_out, 16384 // n_in)  # A large matrix is only ballast, and repeats a few rows.
        weights, rows = self.random.normal(0, gain / np.sqrt(n_in), (n_drawn, n_in)), np.arange(n_out) % n_drawn
        if not self.bits:
            return self.op("MatMul", x, weights[rows].T)
        blocks, middle = weights.reshape(n_drawn, -1, BLOCK), 2 ** (self.bits - 1)
        scales = np.abs(blocks).max(axis=2) / (middle - 1)
        packed = np.rint(blocks / scales[..., None] + middle).astype(np.uint8)
        if self.bits == 4:
            packed = packed[..., ::2] | packed[..., 1::2] << 4
        sizes = {"K": n_in, "N": n_out, "bits": self.bits, "block_size": BLOCK}
        return self.op("MatMulNBits", x, packed[rows], scales[rows], domain=MICROSOFT, **sizes)

    def norm(self, x):
        return self.op("LayerNormalization", x, np.ones(WIDTH), np.zeros(WIDTH))

    def by_head(self, x, outputs=None):
        split = self.op("Reshape", x, [0, 0, HEADS, HEAD_SIZE])
        return self.op("Transpose", split, perm=[0, 2, 1, 3], outputs=outputs)

    def attend(self, query, keys, values, bias=None):
        scores = self.op("MatMul", self.by_head(query), self.op("Transpose", keys, perm=[0, 1, 3, 2]))
        scores = self.op("Mul", scores, HEAD_SIZE**-0.5)
        weights = self.op("Softmax", self.op("Add", scores, bias) if bias else scores)
        return self.op(
            "Reshape", self.op("Transpose", self.op("MatMul", weights, values), perm=[0, 2, 1, 3]), [0, 0, -1]
        )

    def branch(self, build):
        outer, self.nodes = self.nodes, []
        result = build()
        inner, self.nodes = self.nodes, outer
        return helper.make_graph(inner, f"branch{self.count}", [], [describe(result, self.type, None)])

    def model(self, inputs, outputs):
        graph = helper.make_graph(self.nodes, "cohere", inputs, outputs, self.weights)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid(MICROSOFT, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def encoder(variant, n_layers, hidden):
    g = Graph(variant)
    frames = g.op("Cast", g.op("Slice", "input_features", [0], [2**62], [1], [8]), to=g.type)
    for n_in in [128] + [WIDTH] * (n_layers - 1):
        frames = g.norm(g.linear(g.op("Tanh", g.linear(frames, n_in, hidden, gain=0.3)), hidden))
    g.op("Cast", frames, to=FLOAT, outputs=["last_hidden_state"])
    return g.model(
        [describe("input_features", FLOAT, ["batch", "frames", 128])],
        [describe("last_hidden_state", FLOAT, ["batch", "states", WIDTH])],
    )


def self_attention(g, x, layer, build):
    pasts, presents = ([f"{role}.{layer}.decoder.{kind}" for kind in ("key", "value")] for role in ROLES)
    query, *new = (g.linear(g.norm(x), gain=1.5) for _ in range(3))
    total = g.op("Shape", "attention_mask", start=1)
    if build == "plain":
        for past, projected, present in zip(pasts, new, presents, strict=True):
            g.op("Concat", past, g.by_head(projected), axis=2, outputs=[present])
        future = g.op("Greater", g.op("Range", 0, g.op("Squeeze", total), 1), g.op("Unsqueeze", "position_ids", [1, 3]))
        return g.attend(query, *presents, bias=g.op("Where", future, -1e4, 0.0))
    lengths = g.op("Cast", g.op("Sub", g.op("ReduceSum", "attention_mask", [1], keepdims=0), 1), to=INT32)
    padding = g.op("Mul", g.op("Sub", 1.0, g.op("Cast", "attention_mask", to=g.type)), -1e4)
    rows = g.op("Concat", g.op("Shape", "input_ids", start=1), total, axis=0)
    bias = g.op("Expand", g.op("Unsqueeze", padding, [1, 2]), rows)
    operands = [query, *new, *pasts, lengths, g.op("Cast", g.op("Squeeze", total), to=INT32), "", "", "", bias]
    outputs = [f"attended{layer}", *presents]
    return g.op(
        "GroupQueryAttention", *operands, outputs=outputs, domain=MICROSOFT, num_heads=HEADS, kv_num_heads=HEADS
    )


def cross_cache(g, name, build):
    past, present = (f"{role}.{name}" for role in ROLES)
    states, cached = g.op("Cast", "encoder_hidden_states", to=g.type), g.op("Shape", past, start=2, end=3)
    if build == "branch":
        project, keep = g.branch(lambda: g.by_head(g.linear(states))), g.branch(lambda: g.op("Identity", past))
        return g.op("If", g.op("Equal", cached, 0), then_branch=project, else_branch=keep, outputs=[present])
    uncached = g.linear(g.op("Slice", states, cached, [2**62], [1]))
    new = g.by_head(uncached, outputs=[present] if build == "forgets" else None)
    return g.op("Concat", past, new, axis=2, outputs=None if build == "forgets" else [present])


ROLES = ("past_key_values", "present")
CACHES = [f"{i}.{side}.{kind}" for i in range(LAYERS) for side in ("decoder", "encoder") for kind in ("key", "value")]


def decoder(variant, build):
    g = Graph(variant)
    embedded = g.op("Gather", g.random.normal(size=(len(PIECES), WIDTH)), "input_ids")
    x = g.op("Add", embedded, g.op("Gather", g.random.normal(size=(1024, WIDTH)), "position_ids"))
    for layer in range(LAYERS):
        x = g.op("Add", x, g.linear(self_attention(g, x, layer, build)))
        query = g.linear(g.norm(x), gain=3)
        cross = [cross_cache(g, f"{layer}.encoder.{kind}", build) for kind in ("key", "value")]
        if build == "plain":
            attended = g.attend(query, *cross)
        else:
            attended = g.op("MultiHeadAttention", query, *cross, domain=MICROSOFT, num_heads=HEADS)
        x = g.op("Add", x, g.linear(attended))

    # Only text is likely, until its end grows likelier than any of it at about 20 tokens.
    is_end = (np.arange(len(PIECES)) == END).astype(np.float64)
    lateness = g.op("Cast", g.op("Unsqueeze", "position_ids", [2]), to=g.type)
    bias = g.op("Add", g.op("Mul", lateness, is_end), np.where(np.arange(len(PIECES)) < len(SPECIAL), -22.0, 0))
    logits = g.op("Add", g.linear(g.norm(x), n_out=len(PIECES), gain=4), bias)
    first_kept = g.op("Unsqueeze", g.op("Neg", "num_logits_to_keep"), [0])
    g.op("Slice", logits, first_kept, [2**62], [1], outputs=["logits"])

    inputs = [
        describe("input_ids", INT64, ["batch", "new"]),
        describe("attention_mask", INT64, ["batch", "total"]),
        describe("position_ids", INT64, ["batch", "new"]),
        describe("num_logits_to_keep", INT64, []),
        describe("encoder_hidden_states", FLOAT, ["batch", "states", WIDTH]),
    ]
    pasts, presents = (
        [describe(f"{role}.{name}", g.type, ["batch", HEADS, role + name[1:9], HEAD_SIZE]) for name in CACHES]
        for role in ROLES
    )
    return g.model(inputs + pasts, [describe("logits", g.type, ["batch", "kept", len(PIECES)]), *presents])


def write_export(folder, variant="fp32", *, build="fused", nested=True, external=True, encoder_layers=3, hidden=WIDTH):
    """Write one variant as it is published, and return the paths of its encoder and decoder."""
    graphs = folder / "onnx" if nested else folder
    graphs.mkdir(parents=True, exist_ok=True)
    added = [{"id": token, "content": piece, "special": True} for token, piece in enumerate(SPECIAL)]
    vocabulary = {piece: token for token, piece in enumerate(PIECES)}
    (folder / "tokenizer.json").write_text(json.dumps({"added_tokens": added, "model": {"vocab": vocabulary}}))
    files = [graphs / f"{stem}{SUFFIXES[variant]}.onnx" for stem in ("encoder_model", "decoder_model_merged")]
    models = encoder(variant, encoder_layers, hidden), decoder(variant, build)
    for file, model, n_data_files in zip(files, models, (2, 1), strict=True):
        large = [tensor for tensor in model.graph.initializer if external and len(tensor.raw_data) > 1000]
        for index, tensor in enumerate(large):
            onnx.external_data_helper.set_external_data(tensor, file.name + ("_data", "_data_1")[index % n_data_files])
        onnx.save(model, file)
    return files


class PlainLoop:
    """The published interface, used as its ports' names suggest."""

    def __init__(self, encoder_file, decoder_file, features, prompt):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        self.decoder = onnxruntime.InferenceSession(decoder_file, options)
        self.states = onnxruntime.InferenceSession(encoder_file, options).run(None, {"input_features": features[None]})[
            0
        ]
        self.prompt, self.known = prompt, {}

    def logits_after(self, tokens):
        if tokens not in self.known:
            self.known[tokens] = self.step(tokens)
        return self.known[tokens][0]

    def step(self, tokens):
        ports = [port for port in self.decoder.get_inputs() if port.name.startswith("past")]
        dtype = np.float16 if "16" in ports[0].type else np.float32
        empty = {port.name: np.zeros((1, port.shape[1], 0, port.shape[3]), dtype) for port in ports}
        caches, new = (self.known[tokens[:-1]][1], tokens[-1:]) if tokens else (empty, self.prompt)
        total = len(self.prompt) + len(tokens)
        inputs = {
            "input_ids": np.array([new]),
            "attention_mask": np.ones((1, total), np.int64),
            "position_ids": np.arange(total - len(new), total)[None],
            "num_logits_to_keep": np.array(1),
            "encoder_hidden_states": self.states,
        }
        logits, *presents = self.decoder.run(None, inputs | caches)
        grown = {name: present for name, present in zip(caches, presents, strict=True) if present.size}
        return logits[0, -1].astype(np.float32), caches | grown
