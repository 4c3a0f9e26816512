"""A Whisper checkpoint that is small enough to make in a test."""

import json

import numpy as np
from safetensors.numpy import save_file


def write_whisper(folder, width=64):
    """An untrained Whisper of one layer on each side, whose tokens are letters."""
    controls = "endoftext startoftranscript en de translate transcribe startoflm startofprev nospeech notimestamps"
    pieces = [*map(chr, range(33, 127)), "Ġ", *(f"<|{name}|>" for name in controls.split())]
    layers = {"encoder.conv1": (width, 80, 3), "encoder.conv2": (width, width, 3)}
    for side, attentions in {"encoder": ["self_attn"], "decoder": ["self_attn", "encoder_attn"]}.items():
        inner = {"fc1": (2 * width, width), "fc2": (width, 2 * width), "final_layer_norm": (width,)}
        inner |= {f"{name}.{part}_proj": (width, width) for name in attentions for part in ("q", "k", "v", "out")}
        inner |= {f"{name}_layer_norm": (width,) for name in attentions}
        layers |= {f"{side}.layers.0.{name}": shape for name, shape in inner.items()} | {f"{side}.layer_norm": (width,)}
    shapes = {f"{name}.bias": shape[:1] for name, shape in layers.items()}
    layers |= {"encoder.embed_positions": (1500, width), "decoder.embed_positions": (448, width)}
    layers |= {"decoder.embed_tokens": (len(pieces), width)}
    shapes |= {f"{name}.weight": shape for name, shape in layers.items()}
    sizes = {f"{side}_{size}": 1 for side in ("encoder", "decoder") for size in ("layers", "attention_heads")}
    files = {
        "config": {"model_type": "whisper", "d_model": width, "num_mel_bins": 80, "vocab_size": 51_865, **sizes},
        "generation_config": {"suppress_tokens": [1, 7], "begin_suppress_tokens": [94], "alignment_heads": [[0, 0]]},
        "tokenizer": {"model": {"vocab": {piece: token for token, piece in enumerate(pieces)}}},
    }
    folder.mkdir()
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    normal = np.random.default_rng(0).standard_normal
    save_file({name: 0.1 * normal(shape, np.float32) for name, shape in shapes.items()}, folder / "model.safetensors")
