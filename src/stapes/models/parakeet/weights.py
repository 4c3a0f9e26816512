"""A transformers checkpoint's settings, and its head's weights by name."""

from typing import Any

from stapes.errors import ModelError
from stapes.models.fastconformer.config import require_settings
from stapes.models.parakeet.model import MOST_SYMBOLS
from stapes.nn.packing import pack
from stapes.protocols import Tree
from stapes.sources.checkpoint import Checkpoint

_HEAD_DEFAULTS: dict[str, Any] = {"num_decoder_layers": 2, "durations": [0, 1, 2, 3, 4]}


def read_ctc_head(checkpoint: Checkpoint, config: dict[str, Any], width: int) -> Tree:
    """In float32 whatever the encoder's precision, for it is a small part of the work."""
    weights = checkpoint.tensor("ctc_head.weight", None, width, 1)[..., 0].T
    n_tokens = weights.shape[1]
    require_settings(config, {"pad_token_id": n_tokens - 1})
    return {"output": pack(weights, checkpoint.tensor("ctc_head.bias", n_tokens), int8=False)}


def read_lstm_head(checkpoint: Checkpoint, config: dict[str, Any], width: int, *, int8: bool) -> Tree:
    config = _HEAD_DEFAULTS | config
    durations = config["durations"] if config.get("model_type") == "parakeet_tdt" else []
    _require_counts("durations", durations, least=0)
    _require_counts("num_decoder_layers", [config["num_decoder_layers"]], least=1)
    embedding = checkpoint.tensor("decoder.embedding.weight", None, None)
    n_tokens, size = embedding.shape
    require_settings(config, {"hidden_act": "relu", "blank_token_id": n_tokens - 1})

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
