"""A tiny Zipformer2 transducer from the `zipformer` package, and its export in icefall's layout."""

import functools
import os
import sys
from types import SimpleNamespace
from unittest.mock import MagicMock

import onnx_ir
import torch

# The package imports its whole training stack; the model and the exporter need none of these.
os.environ["K2_ONNX_EXPORT"] = "1"  # turns torch.compile off
for unused in ("atdataset", "torchaudio", "kaldifst", "ssentencepiece", "onnxconverter_common"):
    sys.modules[unused] = MagicMock()

from zipformer.bin import export as exporter  # noqa: E402
from zipformer.modules import scaling  # noqa: E402
from zipformer.modules.model import AsrModel  # noqa: E402
from zipformer.modules.subsampling import Conv2dSubsampling  # noqa: E402
from zipformer.modules.zipformer import CompactRelPositionalEncoding  # noqa: E402

FEATURES = 80
DIMS = (32, 32, 48, 64, 48, 32)
# The standard front end would take nine tenths of the training time, so a narrow one is trained and then widened.
NARROW_CHANNELS, STANDARD_CHANNELS = 32, 128
GRADIENT_SHAPERS = (scaling.Balancer, scaling.Whiten, scaling.ScaleGrad, scaling.Dropout2, scaling.Dropout3)


def swoosh(x, shift, offset):
    return torch.nn.functional.softplus(x - shift).sub(x, alpha=0.08).sub_(offset)


# The same activations in half the passes over memory. The exporter traces the package's own spelling.
scaling._swooshl = functools.partial(swoosh, shift=4.0, offset=0.035)
scaling._swooshr = functools.partial(swoosh, shift=1.0, offset=0.313261687)


def build_model(vocab_size, streaming):
    def listed(*values):
        return ",".join(map(str, values))

    model = AsrModel(
        feature_dim=FEATURES,
        downsampling_factor="1,2,4,8,4,2",
        num_encoder_layers="1,2,1,1,1,1",
        encoder_dim=listed(*DIMS),
        encoder_unmasked_dim=listed(*DIMS),
        feedforward_dim="48,64,64,64,64,48",
        num_heads="1,2,2,4,2,2",
        query_head_dim="32",
        value_head_dim="12",
        pos_head_dim="4",
        pos_dim=48,
        cnn_module_kernel="15,15,7,7,7,15",
        causal=streaming,
        chunk_size="16" if streaming else "-1",
        left_context_frames="64" if streaming else "-1",
        vocab_size=vocab_size,
        decoder_dim=48,
        joiner_dim=80,
    )
    model.encoder_embed = Conv2dSubsampling(FEATURES, DIMS[0], layer3_channels=NARROW_CHANNELS)
    with torch.no_grad():  # start as if the features were normalised
        first = model.encoder_embed.conv[0]
        first.weight /= 4
        first.bias += 7 * first.weight.sum(dim=(1, 2, 3))
    model.encoder_embed.to(memory_format=torch.channels_last)
    # Evaluation mode also while training: dropout and layer skipping only slow so short a run.
    return without_gradient_shapers(model).eval()


def replace_modules(model, kinds, make):
    for name, module in list(model.named_modules()):
        if isinstance(module, kinds):
            model.set_submodule(name, make(module))
    return model


def without_gradient_shapers(model):
    return replace_modules(model, GRADIENT_SHAPERS, lambda _: torch.nn.Identity())


def widen(narrow):
    """A standard front end that computes the same: channels are copied, and share out their outgoing weights."""
    copies = STANDARD_CHANNELS // NARROW_CHANNELS
    channels = torch.randperm(STANDARD_CHANNELS)
    hidden = torch.randperm(3 * STANDARD_CHANNELS)

    def copy_outputs(weight, order):
        return torch.cat([weight] * copies)[order]

    def split_inputs(weight, order):
        shares = torch.randn(copies, *weight.shape).mul(0.3).softmax(dim=0)
        return torch.cat(list(weight * shares), dim=1)[:, order]

    state = narrow.state_dict()
    outputs = {"conv.7": channels, "convnext.depthwise_conv": channels}
    outputs |= {"convnext.pointwise_conv1": hidden, "convnext.pointwise_conv2": channels}
    for layer, order in outputs.items():
        for key in (f"{layer}.weight", f"{layer}.bias"):
            state[key] = copy_outputs(state[key], order)
    for key, order in {"convnext.pointwise_conv1.weight": channels, "convnext.pointwise_conv2.weight": hidden}.items():
        state[key] = split_inputs(state[key], order)
    state["out.weight"] = split_inputs(state["out.weight"].unflatten(1, (NARROW_CHANNELS, -1)), channels).flatten(1)
    wide = without_gradient_shapers(Conv2dSubsampling(FEATURES, DIMS[0], layer3_channels=STANDARD_CHANNELS))
    wide.load_state_dict(state)
    return wide.eval()


def export(model, folder):
    model.encoder_embed = widen(model.encoder_embed)
    # A streaming step sees its left context and a chunk; the offline graph extends the tables as it runs.
    shrink_position_tables(model, frames=100 if model.encoder.causal else 2)
    torch.onnx.export = functools.partial(torch.onnx.export, dynamo=False)
    settings = SimpleNamespace(
        exp_dir=folder,
        suffix="new",
        feature_dim=FEATURES,
        dynamic_batch=True,
        enable_int8_quantization=True,
        export_fp16=False,
        use_external_data=False,
    )
    if model.encoder.causal:
        exporter.export_onnx_streaming_transducer(settings, model)
    else:
        export_offline(model, settings)
    for path in list(folder.glob("*-new.*")):
        if path.name.startswith("encoder"):
            shorten_names(path)
        path.replace(path.with_name(path.name.replace("-new", "")))


def export_offline(model, settings):
    replace_modules(model, scaling.SwooshL, lambda _: scaling.SwooshLOnnx())
    replace_modules(model, scaling.SwooshR, lambda _: scaling.SwooshROnnx())
    # As in icefall, positions are scripted so that their table grows with the input; a traced one stops at 20 s.
    replace_modules(model, CompactRelPositionalEncoding, torch.jit.script)
    export_encoder = exporter._export_encoder_model_onnx

    def export_traced(encoder, path, **options):
        example = torch.zeros(1, 100, FEATURES), torch.tensor([100])
        export_encoder(torch.jit.trace(encoder, example, check_trace=False), path, **options)

    exporter._export_encoder_model_onnx = export_traced
    exporter.export_onnx_transducer(settings, model)


def shrink_position_tables(model, frames):
    """The graph stores these tables, which start at 1000 frames."""
    for module in model.modules():
        if isinstance(module, CompactRelPositionalEncoding):
            module.pe = None
            module.extend_pe(torch.zeros(frames))


def shorten_names(path):
    """Number the nodes and inner values, as older exporters did. Their long names weigh as much as the weights."""
    model = onnx_ir.load(path)
    for number, node in enumerate(model.graph.all_nodes()):
        node.name = f"n{number}"
        for index, value in enumerate(node.outputs):
            if not value.is_graph_output():
                value.name, value.type, value.shape = f"{number}:{index}", None, None
    onnx_ir.save(model, path)
