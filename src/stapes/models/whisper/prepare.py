"""Writing a checkpoint's graphs and checking them. Only the first load of a model imports this."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from stapes.models.whisper.config import TEXT_POSITIONS, Config
from stapes.models.whisper.graphs import decoder_graph, encoder_graph
from stapes.models.whisper.layers import Layers
from stapes.models.whisper.network import DECODER, ENCODER, Network, TextDecoder
from stapes.models.whisper.plain import PlainWhisper
from stapes.models.whisper.prompts import Prompts
from stapes.models.whisper.window import features_of, make_window
from stapes.onnx.editing import save
from stapes.protocols import Floats, LoadSettings
from stapes.sources.checkpoint import Checkpoint
from stapes.sources.checks import EXACT, INT8_NETWORK, require_agreement, speech_like

_SCORED_TOKENS = 32
_PROBES = ((0.5, 8), (30, TEXT_POSITIONS))  # Seconds of audio and tokens of text: the least and the most.


def write_graphs(
    folder: Path, weights: Sequence[Path], config: Config, prompts: Prompts, settings: LoadSettings, *, int8: bool
) -> None:
    checkpoint, n_tokens = Checkpoint(weights), prompts.n_tokens
    save(encoder_graph(Layers(checkpoint, config, int8=int8), config), folder / ENCODER)
    save(decoder_graph(Layers(checkpoint, config, int8=int8), config, n_tokens), folder / DECODER)
    network, plain = Network(folder, config, n_tokens, settings), PlainWhisper(checkpoint, config, n_tokens)
    for seconds, length in _PROBES:
        words = np.random.default_rng(0).integers(prompts.end // 10, size=length).tolist()
        tokens = [*prompts.opening(prompts.languages[0], translate=False), *words][:length]
        _check(network, plain, seconds, tokens, INT8_NETWORK["whisper"] if int8 else EXACT)


def _check(network: Network, plain: PlainWhisper, seconds: float, tokens: list[int], tolerance: float) -> None:
    window = make_window(features_of(speech_like(seconds), network.config.n_mels), pooled=True)
    encoded, audio = network.encode(window), plain.encode(window)
    for index in range(network.config.decoder_layers):
        expected = plain.linear(audio, f"decoder.layers.{index}.encoder_attn.k_proj").T
        keys = encoded[f"audio_keys.{index}"].reshape(expected.shape)
        require_agreement(f"encoder at {seconds} s", _centred(keys), _centred(expected), tolerance)

    # All but the last token are read as a prompt is, and that one as a step.
    decoder, last = TextDecoder(network, encoded, beams=1), len(tokens) - 1
    scored = range(0, last, max(last // _SCORED_TOKENS, 1))
    expected = _centred(plain.logits(window, audio, tokens, [*scored, last]))
    prompt = _centred(decoder.read(tokens[:last], scored))
    require_agreement(f"decoder over {last} tokens", prompt, expected[:-1], tolerance)
    step = _centred(decoder.advance(np.array(tokens[last:]), last))
    require_agreement(f"decoder's step after {last} tokens", step, expected[-1:], tolerance)


def _centred(rows: Floats) -> Floats:
    """A softmax ignores what a row's values have in common, and so must a measure of their error."""
    rows -= rows.mean(axis=1, keepdims=True)
    return rows
