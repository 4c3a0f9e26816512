"""A transformers checkpoint's settings, and its head's weights by name."""

from pathlib import Path
from typing import Any

from stapes.errors import ModelError
from stapes.features import FRAME_LENGTH, HOP, NEMO
from stapes.models.parakeet.model import MOST_SYMBOLS
from stapes.nn.packing import pack
from stapes.protocols import SAMPLE_RATE, Tree
from stapes.sources.checkpoint import Checkpoint
from stapes.text.files import read_json

_HEAD_DEFAULTS: dict[str, Any] = {"num_decoder_layers": 2, "hidden_act": "relu", "durations": [0, 1, 2, 3, 4]}
_FEATURES = {
    "sampling_rate": SAMPLE_RATE,
    "hop_length": HOP,
    "win_length": FRAME_LENGTH,
    "n_fft": NEMO.fft_size,
    "preemphasis": NEMO.signal_preemphasis,
}


def check_features(file: Path, n_mels: int) -> None:
    stated = read_json(file)
    stated = stated.get("feature_extractor") or stated
    for name, value in {**_FEATURES, "feature_size": n_mels}.items():
        _require(file.name, name, stated.get(name, value), value)


def read_ctc_head(checkpoint: Checkpoint, config: dict[str, Any], width: int) -> Tree:
    """In float32 whatever the encoder's precision, for it is a small part of the work."""
    weights = checkpoint.tensor("ctc_head.weight", None, width, 1)[..., 0].T
    n_tokens = weights.shape[1]
    _require("config.json", "pad_token_id", config.get("pad_token_id", n_tokens - 1), n_tokens - 1)
    return {"output": pack(weights, checkpoint.tensor("ctc_head.bias", n_tokens), int8=False)}


def read_lstm_head(checkpoint: Checkpoint, config: dict[str, Any], width: int, *, int8: bool) -> Tree:
    config = _HEAD_DEFAULTS | config
    durations = config["durations"] if config.get("model_type") == "parakeet_tdt" else []
    _require_counts("durations", durations, least=0)
    _require_counts("num_decoder_layers", [config["num_decoder_layers"]], least=1)
    embedding = checkpoint.tensor("decoder.embedding.weight", None, None)
    n_tokens, size = embedding.shape
    _require("config.json", "hidden_act", config["hidden_act"], "relu")
    _require("config.json", "blank_token_id", config.get("blank_token_id", n_tokens - 1), n_tokens - 1)

    def gates(name: str) -> Tree:
        weights = checkpoint.tensor(f"decoder.lstm.weight_{name}", 4 * size, size).T
        return pack(weights, checkpoint.tensor(f"decoder.lstm.bias_{name}", 4 * size), int8=int8)

    layers = range(config["num_decoder_layers"])
    return {
        "embedding": embedding,
        "layers": [{"input": gates(f"ih_l{index}"), "recurrent": gates(f"hh_l{index}")} for index in layers],
        "prediction_projection": pack(*checkpoint.linear("decoder.decoder_projector", size, size), int8=int8),
        "frame_projection": pack(*checkpoint.linear("encoder_projector", width, size), int8=int8),
        "output": pack(*checkpoint.linear("joint.head", size, n_tokens + len(durations)), int8=int8),
        "durations": durations,
    }


def read_most_symbols(config: dict[str, Any]) -> int:
    most_symbols: int = config.get("max_symbols_per_step", MOST_SYMBOLS)
    _require_counts("max_symbols_per_step", [most_symbols], least=1)
    return most_symbols


def _require_counts(name: str, counts: object, least: int) -> None:
    if not (isinstance(counts, list) and all(type(count) is int and least <= count < 100 for count in counts)):
        raise ModelError(f"config.json has no usable {name}; get it again")


def _require(file: str, name: str, stated: object, supported: object) -> None:
    if stated != supported:
        raise ModelError(f"{file} has {name} {stated!r}, and stapes runs this model only with {supported!r}")
