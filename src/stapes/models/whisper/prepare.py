"""Storing Whisper's weights for the engine. Only the first load of a model imports this."""

from stapes.models.transformer._encoder import Encoder
from stapes.models.transformer.prepare import write_decoder, write_encoder
from stapes.models.transformer.weights import Design, pack_rotated
from stapes.models.whisper.config import WINDOW_FRAMES
from stapes.models.whisper.engine import FrontEnd
from stapes.models.whisper.weights import Weights
from stapes.models.whisper.window import Window, features_of, make_window
from stapes.protocols import Floats, Tree
from stapes.sources.checks import INT8_LAYER, require_agreement, speech_like
from stapes.sources.store import Store

_PROBE_SECONDS, _PROBE_POOLED_FRAMES = 3, 64


def write_network(store: Store, weights: Weights, *, int8: bool) -> Tree:
    config = weights.config
    design = Design(config.heads, "gelu")
    window = make_window(features_of(speech_like(_PROBE_SECONDS), config.n_mels), _PROBE_POOLED_FRAMES)
    front_end, frames = _write_front_end(store, weights, window, int8)
    encoder, frames = write_encoder(store, weights.encoder_layers(), design, frames, int8=int8, longest=WINDOW_FRAMES)
    norm = weights.encoder_norm()
    states = Encoder(encoder | {"layers": [], "norm": norm}).transform(frames)
    decoder = write_decoder(store, weights.decoder(), design, states, int8=int8, longest=WINDOW_FRAMES)
    return {"front_end": front_end, "encoder": encoder | {"norm": norm}, "decoder": decoder}


def _write_front_end(store: Store, weights: Weights, window: Window, int8: bool) -> tuple[Tree, Floats]:
    """The first convolution is small, and stays in float32."""
    config = weights.config
    first, second = (
        {**layer, "weights": layer["weights"].T.reshape(-1, config.width)} for layer in weights.convolutions()
    )
    tree = {
        "first": pack_rotated(first, int8=False),
        "second": pack_rotated(second, int8=False),
        "positions": weights.frame_positions(),
    }
    exact = FrontEnd(tree, config)(window)
    if int8:
        tree["second"] = pack_rotated(second, int8=True)
        require_agreement("front end", FrontEnd(tree, config)(window), exact, INT8_LAYER)
    return store.write(tree), exact
